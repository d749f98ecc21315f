//! The pod network: a bridge in the test's own network namespace, a namespace for each host, and the pods' DNS.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;

use super::{lock, replace_file, script, state_path};

pub(super) const BRIDGE: &str = "bridge0";
/// The address from which the test itself connects.
const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);

pub(super) struct Network {
    hosts_made: AtomicU32,
    /// The addresses behind each headless Service.
    records: Mutex<BTreeMap<String, Vec<IpAddr>>>,
}

/// A network namespace on the pod network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub ip: IpAddr,
    /// The name of the namespace, and of the bridge's end of its link.
    pub(super) link: String,
}

impl Network {
    pub fn new() -> Result<Self> {
        fs::create_dir(Self::dns_dir())?;
        // With its own MAC address. A bridge would otherwise take that of a port, and change it when the port goes.
        script(&format!(
            "ip link add {BRIDGE} address {} type bridge; ip address add {GATEWAY}/16 dev {BRIDGE}; ip link set {BRIDGE} up",
            mac_address(GATEWAY)
        ))?;
        Ok(Self { hosts_made: AtomicU32::new(0), records: Mutex::default() })
    }

    /// The directory with the `hosts` file that all pods share.
    pub fn dns_dir() -> PathBuf {
        state_path("dns")
    }

    /// Adds a host at this address, or else at one that nobody has had.
    pub fn attach(&self, wanted: Option<IpAddr>) -> Result<Host> {
        let number = self.hosts_made.fetch_add(1, Ordering::Relaxed) + 1;
        let ip = match wanted {
            Some(IpAddr::V4(ip)) => ip,
            _ => Ipv4Addr::from_bits(GATEWAY.to_bits() + number),
        };
        let (link, mac) = (format!("host{number}"), mac_address(ip));
        script(&format!(
            "ip netns add {link}
             ip link add {link} master {BRIDGE} up type veth peer name eth0 address {mac} netns {link}
             printf 'link set lo up\\naddress add {ip}/16 dev eth0\\nlink set eth0 up\\n' | ip -netns {link} -batch -"
        ))?;
        Ok(Host { ip: ip.into(), link })
    }

    /// Sets the addresses that a headless Service resolves to.
    pub fn publish(&self, service: String, addresses: Vec<IpAddr>) -> Result<()> {
        let mut records = lock(&self.records);
        records.insert(service, addresses);
        let mut hosts = "127.0.0.1 localhost\n".to_owned();
        for (service, addresses) in records.iter() {
            hosts.extend(addresses.iter().map(|ip| format!("{ip} {service}\n")));
        }
        replace_file(&Self::dns_dir().join("hosts"), hosts)
    }
}

/// An address keeps its MAC address when it is reused, so no neighbour's ARP cache is ever stale.
fn mac_address(ip: Ipv4Addr) -> String {
    let [a, b, c, d] = ip.octets();
    format!("02:00:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
}

impl Host {
    pub fn namespace_path(&self) -> PathBuf {
        PathBuf::from("/run/netns").join(&self.link)
    }

    /// Opens the network namespace, for a thread to enter.
    pub fn namespace(&self) -> Result<File> {
        Ok(File::open(self.namespace_path())?)
    }

    /// Pulls the host's cable for good. Its peers hear nothing of that.
    pub(super) fn detach(&self) -> Result<()> {
        script(&format!("ip link delete {0}; ip netns delete {0}", self.link))
    }
}
