//! Faults of a pod's network and processes. `tests/rig/rig_faults.rs` shows that each does what it says.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use super::network::BRIDGE;
use super::{Pod, script, state_path};
use crate::nodes::Victim;
use crate::{eventually, shell};

/// Servers listen below the kernel's range of ports for clients, so a packet's ports tell who has connected.
const SERVER_PORTS: &str = "< 32768";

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

/// What becomes of a blocked packet.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// It vanishes.
    Drop,
    /// Its sender gets a TCP reset.
    Reset,
    /// Its sender gets an ICMP "port unreachable", as from `iptables -j REJECT`.
    Icmp,
}

/// Which of a pod's traffic is blocked. That within the pod never is.
#[derive(Clone, Copy)]
pub enum Traffic<'a> {
    All,
    /// All but that with these pods, as when their node is cut off.
    AllExcept(&'a [&'a Pod]),
    /// The connections that others make to the pod.
    Incoming,
    /// The connections that the pod makes.
    Outgoing,
    /// The connections that others make to this port of the pod.
    Port(u16),
    /// Every packet that the pod sends. Requests on open connections still reach it.
    SentPackets,
}

impl Traffic<'_> {
    /// The nftables matches for the packets that arrive, and for those that leave.
    fn matches(self) -> [Option<String>; 2] {
        match self {
            Self::All => [Some(String::new()), Some(String::new())],
            Self::AllExcept(pods) => {
                let spared: Vec<String> = pods.iter().map(|pod| pod.host.ip.to_string()).collect();
                ["saddr", "daddr"].map(|end| Some(format!("ip {end} != {{ {} }}", spared.join(", "))))
            }
            Self::Incoming => ["dport", "sport"].map(|end| Some(format!("tcp {end} {SERVER_PORTS}"))),
            Self::Outgoing => ["sport", "dport"].map(|end| Some(format!("tcp {end} {SERVER_PORTS}"))),
            Self::Port(port) => ["dport", "sport"].map(|end| Some(format!("tcp {end} {port}"))),
            Self::SentPackets => [None, Some(String::new())],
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
        let (spare_own_resets, verdict) = match verdict {
            Verdict::Drop => ("", "drop"),
            Verdict::Reset => ("tcp flags rst accept;", "reject with tcp reset"),
            Verdict::Icmp => ("", "reject with icmp type port-unreachable"),
        };
        // The kernel would limit the pod's ICMP messages, and so turn some rejections into drops.
        script(&format!("ip netns exec {} sysctl -qw net.ipv4.icmp_ratemask=0", self.host.link))?;
        let table = format!("table ip fault{}", next_number());
        let mut rules = format!("{table} {{\n");
        for ((hook, interface), matched) in [("input", "iif"), ("output", "oif")].into_iter().zip(traffic.matches()) {
            if let Some(matched) = matched {
                rules += &format!(
                    "chain {hook} {{ type filter hook {hook} priority 0; {interface} lo accept; {spare_own_resets}
                     ip protocol tcp {matched} {verdict}; }}\n"
                );
            }
        }
        self.firewall(&(rules + "}\n"))?;
        Ok(Fault::ended_by(move || self.firewall(&format!("delete {table}"))))
    }

    fn firewall(&self, rules: &str) -> Result<()> {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.host.namespace_path().display())).args(["nft", "-f", "-"]);
        shell::run(&mut command, rules)?.ok().map(drop)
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

    /// Kills the processes. The agent restarts its server, and the rig restarts a container after a second.
    pub fn kill(&self, victim: Victim) -> Result<()> {
        self.signal(Signal::SIGKILL, victim)
    }
}
