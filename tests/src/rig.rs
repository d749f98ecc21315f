//! The rig: the real agent with real servers, each pod in Linux namespaces of its own, and no Kubernetes.
//!
//! Start with [`Rig::start`]. [`Pod`] has the faults. The rig stands in for the kubelet by restarting containers, and
//! for the controller by writing settings and by holding elections with the controller's own functions.

mod controller;
mod disk;
mod faults;
mod instance;
mod network;
mod nfs;
mod pod;

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use redisop_protocol::access::BusStage;
use redisop_protocol::names::TargetKind;
use serde_json::Value;

pub use self::disk::Damage;
pub use self::faults::Fault;
pub use self::instance::{RigInstance, Stop};
pub use self::network::Host;
use self::network::Network;
pub use self::nfs::RigNfs;
pub use self::pod::Pod;
pub use crate::firewall::{Traffic, Verdict};
use crate::{Database, REDIS_7, sandbox, shell};

/// On the sandbox's own tmpfs, so nothing has to be cleaned up.
const STATE_DIR: &str = "/run/rig";

/// A pod network with any number of instances. A test has one, and it ends with the test's sandbox.
pub struct Rig {
    network: Arc<Network>,
}

impl Rig {
    pub fn new() -> Result<Self> {
        sandbox::require()?;
        fs::create_dir(STATE_DIR).context("a test can have only one rig")?;
        Ok(Self { network: Arc::new(Network::new()?) })
    }

    /// Starts the pods of a `Redis` or a `RedisCluster` with this spec, without waiting for them.
    pub fn create(&self, kind: TargetKind, name: &str, spec: Value) -> Result<RigInstance> {
        let bus_stage = if spec["image"] == REDIS_7 { BusStage::Switching } else { BusStage::Done };
        RigInstance::create(&self.network, kind, name, spec, bus_stage)
    }

    /// Starts a `Redis` with this spec, and waits until it is healthy.
    pub fn start(&self, name: &str, spec: Value) -> Result<RigInstance> {
        let instance = self.create(TargetKind::Redis, name, spec)?;
        instance.wait_converged().map(|()| instance)
    }

    /// Starts a `RedisCluster` with this spec, and waits until it is healthy.
    pub fn start_cluster(&self, name: &str, spec: Value) -> Result<RigInstance> {
        let cluster = self.create(TargetKind::RedisCluster, name, spec)?;
        cluster.wait_converged().map(|()| cluster)
    }

    /// As [`Self::start_cluster`], with the unauthenticated bus that a cluster has until its upgrade has ended.
    pub fn start_with_plain_bus(&self, name: &str, spec: Value) -> Result<RigInstance> {
        let cluster = RigInstance::create(&self.network, TargetKind::RedisCluster, name, spec, BusStage::Plain)?;
        cluster.wait_converged().map(|()| cluster)
    }

    /// Starts an `NFSServer` with this spec, and waits until it serves its exports.
    pub fn start_nfs(&self, name: &str, spec: Value) -> Result<RigNfs> {
        RigNfs::start(&self.network, name, spec)
    }

    /// Copies a file to where every pod can read it, and returns its path there.
    pub fn share_with_pods(&self, file: &Path) -> Result<PathBuf> {
        let name = file.file_name().context("it is no file")?;
        fs::copy(file, Network::dns_dir().join(name))?;
        Ok(Path::new("/dns").join(name))
    }

    /// Adds a host with an address of its own and no process, for a client to run on.
    pub fn add_host(&self) -> Result<Host> {
        self.network.attach(None)
    }

    /// Adds such a host at the address that a pod has given up.
    pub fn add_host_at(&self, address: IpAddr) -> Result<Host> {
        self.network.attach(Some(address))
    }
}

fn state_path(name: impl AsRef<Path>) -> PathBuf {
    Path::new(STATE_DIR).join(name)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Replaces a file in one step, since agents read theirs at any moment.
fn replace_file(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let fresh = path.with_extension("new");
    fs::write(&fresh, content)?;
    fs::rename(&fresh, path).with_context(|| format!("cannot write {}", path.display()))
}

/// Runs a shell script that must succeed.
fn script(lines: &str) -> Result<()> {
    shell::run(Command::new("sh").args(["-ec", lines]), "")?.ok().map(drop).with_context(|| lines.to_owned())
}
