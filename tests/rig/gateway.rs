//! The gateway, between real clients and real servers.

mod crashes;
mod libraries;
mod limits;
mod planned;
mod transparency;

use anyhow::{Result, ensure};
use redisop_tests::instance::info;
use redisop_tests::rig::{Rig, RigInstance, Stop};
use redisop_tests::wire::Wire;
use redisop_tests::{Database, eventually};
use serde_json::{Value, json};

const GATEWAY: &str = "cache-gateway-0";
const OTHER_GATEWAY: &str = "cache-gateway-1";

/// Starts an instance with two gateways, and with this merged into its spec.
fn start(image: &str, more: Value) -> Result<RigInstance> {
    let mut spec = json!({"image": image, "gateway": {"enabled": true}});
    json_patch::merge(&mut spec, &more);
    Rig::new()?.start("cache", spec)
}

fn client(instance: &RigInstance) -> Result<Wire> {
    Wire::log_in(instance, GATEWAY, "default")
}

fn wait_blocked(instance: &RigInstance, clients: usize) -> Result<()> {
    let mut master = instance.admin(&instance.wait_master()?)?;
    eventually("the commands block", || {
        ensure!(info(&mut master, "blocked_clients")? == clients.to_string());
        Ok(())
    })
}

fn hand_over(instance: &RigInstance) -> Result<()> {
    instance.wait_converged()?;
    instance.hand_over(None).map(drop)
}

/// Replaces the data pods, the master last, and then the Sentinels.
fn restart(instance: &RigInstance) -> Result<()> {
    let master = instance.wait_master()?;
    for pod in [instance.others(&master)?, vec![master], instance.pod_names("sentinel")?].concat() {
        instance.delete_pods(&[pod], Stop::Gracefully)?;
        instance.wait_converged()?;
    }
    Ok(())
}
