//! Faults of a pod's network and processes. `tests/rig/rig_faults.rs` shows that each does what it says.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use super::network::BRIDGE;
use super::{Pod, script, state_path};
use crate::firewall::{Firewall, Traffic, Verdict};
use crate::nodes::Victim;
use crate::{eventually, shell};

/// A fault that lasts until this is dropped.
#[must_use = "the fault ends when this is dropped"]
pub struct Fault<'a>(Option<Box<dyn FnOnce() -> Result<()> + 'a>>);

impl<'a> Fault<'a> {
    pub(super) fn ended_by(end: impl FnOnce() -> Result<()> + 'a) -> Self {
        Self(Some(Box::new(end)))
    }
}

impl Drop for Fault<'_> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|end| end()) {
            eprintln!("cannot end a fault: {error:#}");
        }
    }
}

fn next_number() -> u32 {
    static FAULTS: AtomicU32 = AtomicU32::new(0);
    FAULTS.fetch_add(1, Ordering::Relaxed)
}

impl Pod {
    /// Blocks TCP traffic with a firewall in the pod. It hits open connections as well as new ones.
    pub fn block(&self, traffic: Traffic<'_>, verdict: Verdict) -> Result<Fault<'_>> {
        let (network, firewall) = (self.host.namespace_path(), Firewall::new(traffic, verdict));
        let run = move |script: String| {
            let mut command = Command::new("nsenter");
            command.arg(format!("--net={}", network.display())).args(["sh", "-ec", &script]);
            shell::run(&mut command, "")?.ok().map(drop)
        };
        run(firewall.add)?;
        Ok(Fault::ended_by(move || run(firewall.remove)))
    }

    /// Delays each packet to and from the pod by `delay`, give or take `jitter`.
    ///
    /// Not every kernel has netem, so the pod's link is led through VDE's wirefilter.
    pub fn delay(&self, delay: Duration, jitter: Duration) -> Result<Fault<'_>> {
        let (link, number) = (&self.host.link, next_number());
        let [detour, near, far] = ["detour", "near", "far"].map(|name| format!("{name}{number}"));
        let (state, delay, jitter) = (state_path(&detour), delay.as_millis(), jitter.as_millis());
        let state = state.display().to_string();
        script(&format!(
            "ip link add {detour} up type bridge
             ip tuntap add mode tap name {near}; ip link set {near} master {detour} up
             ip tuntap add mode tap name {far}; ip link set {far} master {BRIDGE} up
             exec </dev/null >{state}.log 2>&1
             vde_switch --daemon --hub --tap {near} --sock {state} --pidfile {state}.switch
             setsid -f sh -c 'echo $$ >{state}.filter; sleep infinity | wirefilter -v {state}:tap://{far} -d {delay}+{jitter}'"
        ))?;
        eventually("wirefilter has opened its tap device", || {
            let shown = shell::run(Command::new("ip").args(["link", "show", &far]), "")?.ok()?;
            ensure!(shown.contains("state UP"), "{shown}");
            Ok(())
        })?;
        script(&format!("ip link set {link} master {detour}"))?;
        Ok(Fault::ended_by(move || {
            script(&format!(
                "ip link set {link} master {BRIDGE}
                 kill -TERM -$(cat {state}.filter) $(cat {state}.switch)
                 for device in {far} {near} {detour}; do ip link delete $device; done"
            ))
        }))
    }

    /// Limits the pod's link to this many bytes a second, in each direction.
    pub fn slow_link(&self, bytes_per_second: u32) -> Result<Fault<'_>> {
        let link = &self.host.link;
        let bucket = format!("root tbf rate {bytes_per_second}bps burst 16kb latency 200ms");
        script(&format!("tc qdisc add dev {link} {bucket}; tc -netns {link} qdisc add dev eth0 {bucket}"))?;
        Ok(Fault::ended_by(move || {
            script(&format!("tc qdisc delete dev {link} root; tc -netns {link} qdisc delete dev eth0 root"))
        }))
    }

    /// Stops the processes with `SIGSTOP`. The pod's kernel goes on accepting connections and data.
    pub fn freeze(&self, victim: Victim) -> Result<Fault<'_>> {
        self.signal(Signal::SIGSTOP, victim)?;
        let frozen_agent = self.agent_pid()?;
        Ok(Fault::ended_by(move || match self.agent_pid() {
            Ok(agent) if agent == frozen_agent => self.signal(Signal::SIGCONT, victim),
            // The test has killed the frozen container.
            _ => Ok(()),
        }))
    }

    /// Limits the open files of the servers that the agent starts from now on. They lower `maxclients` to fit.
    pub fn limit_open_files(&self, files: u32) -> Result<()> {
        let (agent, account) = (self.agent_pid()?, self.spec.account);
        // Only a process's own user can do that without CAP_SYS_RESOURCE.
        script(&format!(
            "setpriv --reuid {account} --regid {account} --clear-groups prlimit --pid {agent} --nofile={files}"
        ))
    }

    /// Kills the processes. The agent restarts its server, and the rig restarts a container after a second.
    pub fn kill(&self, victim: Victim) -> Result<()> {
        self.signal(Signal::SIGKILL, victim)
    }
}
