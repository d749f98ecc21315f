//! The nftables rules that block a pod's TCP traffic over IPv4, on the rig and in the lab.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU32, Ordering};

/// Servers listen below the kernel's range of ports for clients, so a packet's ports tell who has connected.
const SERVER_PORTS: &str = "< 32768";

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
#[derive(Clone, Copy, Debug)]
pub enum Traffic<'a> {
    All,
    /// All but that with these addresses, as when their node is cut off.
    AllExcept(&'a [IpAddr]),
    /// The connections that others make to the pod.
    Incoming,
    /// The connections that the pod makes.
    Outgoing,
    /// The connections that others make to this port of the pod.
    Port(u16),
    /// The connections that the pod makes to this port of others.
    ToPort(u16),
    /// Every packet that the pod sends. Requests on open connections still reach it.
    SentPackets,
}

impl Traffic<'_> {
    /// The nftables matches for the packets that arrive, and for those that leave.
    fn matches(self) -> [Option<String>; 2] {
        match self {
            Self::All => [Some(String::new()), Some(String::new())],
            Self::AllExcept(addresses) => {
                let spared: Vec<String> = addresses.iter().map(IpAddr::to_string).collect();
                ["saddr", "daddr"].map(|end| Some(format!("ip {end} != {{ {} }}", spared.join(", "))))
            }
            Self::Incoming => ["dport", "sport"].map(|end| Some(format!("tcp {end} {SERVER_PORTS}"))),
            Self::Outgoing => ["sport", "dport"].map(|end| Some(format!("tcp {end} {SERVER_PORTS}"))),
            Self::Port(port) => ["dport", "sport"].map(|end| Some(format!("tcp {end} {port}"))),
            Self::ToPort(port) => ["sport", "dport"].map(|end| Some(format!("tcp {end} {port}"))),
            Self::SentPackets => [None, Some(String::new())],
        }
    }
}

/// Two shell scripts to run in the pod's network namespace. The rules hit open connections as well as new ones.
pub(crate) struct Firewall {
    pub add: String,
    pub remove: String,
}

impl Firewall {
    pub fn new(traffic: Traffic<'_>, verdict: Verdict) -> Self {
        static TABLES: AtomicU32 = AtomicU32::new(0);
        let (spare_own_resets, verdict) = match verdict {
            Verdict::Drop => ("", "drop"),
            Verdict::Reset => ("tcp flags rst accept;", "reject with tcp reset"),
            Verdict::Icmp => ("", "reject with icmp type port-unreachable"),
        };
        let table = format!("table ip fault{}", TABLES.fetch_add(1, Ordering::Relaxed));
        let mut chains = String::new();
        for ((hook, interface), matched) in [("input", "iif"), ("output", "oif")].into_iter().zip(traffic.matches()) {
            if let Some(matched) = matched {
                chains += &format!(
                    "chain {hook} {{ type filter hook {hook} priority 0; {interface} lo accept; {spare_own_resets}
                     ip protocol tcp {matched} {verdict}; }}\n"
                );
            }
        }
        Self {
            // The kernel would limit the pod's ICMP messages, and so turn some rejections into drops.
            add: format!("sysctl -qw net.ipv4.icmp_ratemask=0; echo '{table} {{\n{chains}}}' | nft -f -"),
            remove: format!("nft delete {table}"),
        }
    }
}
