//! One `Redis` in two labs: `east` is the lab that the test runs in, and `west` is started for it.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::{Connection, RedisConnectionInfo};
use redisop_api::redis::{AVAILABLE, READY, Redis, RedisStatus};
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::site::SiteRole;
use serde_json::{Value, json};

use crate::instance::{ask, connect_in_haste};
use crate::load::{Load, Way};
use crate::relay::Link;
use crate::shell::{self, Output};
use crate::space::{self, Space};
use crate::writer::Manner;
use crate::{Cleanup, eventually, nodes};

/// The name of the `Redis` at both sites.
pub const NAME: &str = "orders";
/// Of each direction.
pub const DELAY: Duration = Duration::from_millis(50);
const PASSWORD: &str = "the same at both sites";
/// Where each lab has its API server, and where its pods reach the link.
const HUB: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 88, 0, 1));
const FIRST_NODE: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 88, 0, 11));
const ANY_LOCAL_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// Of the Service for the other site.
pub const NODE_PORT: u16 = 30082;

/// Both sites, and the link between them.
pub struct Pair {
    pub east: Site,
    pub west: Site,
    pub link: Arc<Link>,
}

/// The `Redis` in one lab.
pub struct Site {
    /// Its context in the kubeconfig that has both.
    pub context: &'static str,
    pub kubeconfig: PathBuf,
    namespace: String,
    hub: File,
}

fn lab(directory: &Path, args: &[&str]) -> Result<String> {
    shell::run(Command::new(nodes::lab_program()).env("LAB", directory).args(args), "")?.ok()
}

fn hub_of(directory: &Path) -> Result<File> {
    Ok(File::open(lab(directory, &["netns", "hub"])?.trim())?)
}

impl Pair {
    /// As [`Self::run_empty`], once both labs have a `Redis` with this spec.
    pub fn run(built: &Path, spec: &Value, scenario: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        Self::run_empty(built, |pair| {
            pair.east.create(spec, "Primary", pair.way_to(&pair.west)?)?;
            pair.west.create(spec, "Standby", pair.way_to(&pair.east)?)?;
            pair.wait_in_step()?;
            scenario(pair)
        })
    }

    /// Starts a second lab with the programs in `built`, and runs a scenario in a namespace that both have.
    pub fn run_empty(built: &Path, scenario: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        nodes::require_alone()?;
        let own = PathBuf::from(std::env::var_os("LAB").context("this needs the lab")?);
        let peer = PathBuf::from(format!("{}-peer", own.display()));
        let _down = Cleanup(|| lab(&peer, &["down"]).map(drop));
        lab(&peer, &["up", "1"])?;
        let deploy = concat!(env!("CARGO_MANIFEST_DIR"), "/lab/deploy");
        shell::run(Command::new(deploy).env("LAB", &peer).arg(built), "")?.ok()?;
        Space::run("sites", |space| {
            let kubeconfig = peer.join("both-sites");
            let east = Site::reach("east", &own, &kubeconfig, &space.name)?;
            let west = Site::reach("west", &peer, &kubeconfig, &space.name)?;
            west.kubectl(&["create", "namespace", &space.name])?.ok()?;
            scenario(&Self { east, west, link: Link::with_delay(DELAY) })
        })
    }

    /// Returns an address at which the other site's pods reach the [`NODE_PORT`] of this one, over the link.
    pub fn way_to(&self, site: &Site) -> Result<SocketAddr> {
        let other = if site.context == self.east.context { &self.west } else { &self.east };
        self.link.relay(&other.hub, (HUB, 0).into(), &site.hub, (FIRST_NODE, NODE_PORT).into())
    }

    /// Waits until both sites are ready and agree on their roles. Returns the primary, and then the standby.
    pub fn wait_in_step(&self) -> Result<(&Site, &Site)> {
        eventually("one site follows the other", || {
            let (east, west) = (self.east.status()?, self.west.status()?);
            ensure!(east.common.is(READY) && west.common.is(READY) && east.epoch == west.epoch, "{east:#?} {west:#?}");
            match (east.site.map(|site| site.role), west.site.map(|site| site.role)) {
                (Some(SiteRole::Primary), Some(SiteRole::Standby)) => Ok((&self.east, &self.west)),
                (Some(SiteRole::Standby), Some(SiteRole::Primary)) => Ok((&self.west, &self.east)),
                roles => anyhow::bail!("the roles are {roles:?}"),
            }
        })
    }

    /// Starts an application that tries the other site whenever a write fails, through the Service with this suffix.
    pub fn start_application(&self, service: &str, manner: Manner) -> Result<Load> {
        let addresses = [self.east.service(service)?, self.west.service(service)?];
        let (mut load, mut turns) = (Load::default(), addresses.into_iter().cycle());
        let dial = move || connect_in_haste(turns.next().unwrap_or(addresses[0]), &login());
        load.add_routed(NAME, Way::Proxy(addresses[0]), manner, |_| Box::new(dial));
        load.wait_for_writes().map(|()| load)
    }
}

fn login() -> RedisConnectionInfo {
    RedisConnectionInfo::default().set_password(PASSWORD)
}

impl Site {
    /// Adds a context for the lab in `directory` to the kubeconfig.
    fn reach(context: &'static str, directory: &Path, kubeconfig: &Path, namespace: &str) -> Result<Self> {
        let site =
            Self { context, kubeconfig: kubeconfig.into(), namespace: namespace.into(), hub: hub_of(directory)? };
        let (server, authority) = (site.forward((HUB, 6443).into())?, directory.join("ca.crt"));
        let tokens = fs::read_to_string(directory.join("tokens.csv"))?;
        let token = tokens.split(',').next().context("the lab has no token")?;
        for line in [
            format!("set-cluster {context} --server=https://{server} --certificate-authority={}", authority.display()),
            format!("set-credentials {context} --token={token}"),
            format!("set-context {context} --cluster={context} --user={context} --namespace={namespace}"),
        ] {
            shell::run(site.command().arg("config").args(line.split(' ')), "")?.ok()?;
        }
        Ok(site)
    }

    /// Returns a local address that leads to one in this site's lab, without a delay.
    fn forward(&self, target: SocketAddr) -> Result<SocketAddr> {
        Link::with_delay(Duration::ZERO).relay(&nodes::network_of("hub")?, ANY_LOCAL_PORT, &self.hub, target)
    }

    fn create(&self, spec: &Value, starts_as: &str, other: SocketAddr) -> Result<()> {
        let values = json!({"key": "a key of more than thirty-two characters", "password": PASSWORD});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pair"}, "stringData": values});
        let mut redis = space::redis(NAME, spec.clone());
        redis["spec"]["auth"] = json!({"secretName": "pair"});
        redis["spec"]["peerSite"] =
            json!({"startsAs": starts_as, "address": other, "secretName": "pair", "service": {"nodePort": NODE_PORT}});
        let objects = json!({"apiVersion": "v1", "kind": "List", "items": [secret, redis]}).to_string();
        shell::run(self.command().args(["apply", "--filename=-", "--context", self.context]), &objects)?.ok().map(drop)
    }

    fn command(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.env("KUBECONFIG", &self.kubeconfig);
        kubectl
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<Output> {
        shell::run(self.command().args(args).args(["--context", self.context]), "")
    }

    /// Returns the plugin's command that hands over from this site. kubectl becomes the plugin, so a kill reaches that.
    pub fn switchover_to(&self, other: &Self) -> Command {
        let mut kubectl = self.command();
        kubectl.args(["redisop", "switchover", NAME, "--from", self.context, "--to", other.context]);
        kubectl
    }

    fn get(&self, api: &str, object: &str) -> Result<String> {
        self.kubectl(&["get", "--raw", &format!("/{api}/namespaces/{}/{object}", self.namespace)])?.ok()
    }

    pub fn status(&self) -> Result<RedisStatus> {
        let redis: Redis = serde_json::from_str(&self.get("apis/redisop.dev/v1alpha1", &format!("redises/{NAME}"))?)?;
        redis.status.context("it has no status")
    }

    pub fn wait_available(&self) -> Result<()> {
        eventually("the site has a master", || self.status()?.common.is(AVAILABLE).then_some(()).context("it has none"))
    }

    /// Returns a local address that leads to the Service with this suffix.
    pub fn service(&self, suffix: &str) -> Result<SocketAddr> {
        let service: Value = serde_json::from_str(&self.get("api/v1", &format!("services/{NAME}-{suffix}"))?)?;
        self.forward(SocketAddr::new(service["spec"]["clusterIP"].as_str().context("no address")?.parse()?, REDIS_PORT))
    }

    /// An application's connection through a Service, once that leads to a server.
    pub fn client(&self, suffix: &str) -> Result<Connection> {
        let address = self.service(suffix)?;
        eventually(&format!("the {suffix} Service answers"), || {
            let mut connection = connect_in_haste(address, &login())?;
            ask::<()>(&mut connection, "PING")?;
            Ok(connection)
        })
    }

    /// Adds a writer that only ever tries this site.
    pub fn add_writer(&self, load: &mut Load) -> Result<()> {
        let address = self.service("master")?;
        load.add_routed(NAME, Way::Direct(address), Manner::Plain, |_| {
            Box::new(move || connect_in_haste(address, &login()))
        });
        Ok(())
    }

    /// Returns how many full syncs the site's running servers have served.
    pub fn full_syncs(&self) -> Result<u64> {
        let of_pod = |ordinal: i32| {
            let pod = format!("{NAME}-redis-{ordinal}");
            let args = ["redisop", "cli", NAME, "--context", self.context, "--pod", &pod, "--", "INFO", "stats"];
            let stats = shell::run(self.command().args(args), "")?.ok()?;
            let count = stats.lines().find_map(|line| line.trim().strip_prefix("sync_full:"));
            Ok(count.context("INFO has no sync_full")?.parse::<u64>()?)
        };
        (0..self.status()?.common.replicas.unwrap_or(0)).map(of_pod).sum()
    }
}
