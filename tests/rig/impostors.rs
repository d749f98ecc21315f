//! Whatever answers at a pod's old address is not believed.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns};
use redisop_protocol::names::AGENT_PORT;
use redisop_tests::Database;
use redisop_tests::rig::{Rig, Stop};
use serde_json::json;

#[test]
fn an_impostor_at_an_old_address_cannot_claim_an_epoch() -> Result<()> {
    let rig = Rig::new()?;
    let instance = rig.start("cache", json!({"haproxy": {"enabled": true, "replicas": 1}}))?;
    let pod_set = instance.wait_whole()?;
    let (master, epoch) = (pod_set.master().context("there is no master")?, instance.epoch()?);
    let replica = instance.others(&master.name)?.remove(0);
    let mut forged = json!(master.report());
    (forged["pod"], forged["redis"]["leads"]) = (json!(replica), json!(99));

    let address = instance.ip(&replica)?;
    instance.stop_pods(&[&replica], Stop::ByForce)?;
    let impostor = rig.add_host_at(address)?;
    let (namespace, (asked, requests)) = (impostor.namespace()?, mpsc::channel());
    thread::spawn(move || -> Result<()> {
        setns(namespace, CloneFlags::CLONE_NEWNET)?;
        for mut stream in TcpListener::bind((address, AGENT_PORT))?.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            thread::sleep(Duration::from_millis(20));
            let _ = stream.write_all(format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{forged}").as_bytes());
            asked.send(stream.peer_addr().ok().map(|peer| peer.ip()))?;
        }
        Ok(())
    });
    // A pod asks again only after it has taken in the first answer.
    for pod in instance.pods() {
        for _ in 0..3 {
            while requests.recv_timeout(Duration::from_secs(150))? != Some(pod.host.ip) {}
        }
    }
    let peers = instance.pod_set()?.peer_reports();
    assert_eq!((peers.highest_epoch(), peers.master().map(|leader| leader.ip)), (epoch, master.ip));
    Ok(())
}
