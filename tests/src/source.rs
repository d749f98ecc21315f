//! A master, a replica and three Sentinels that are plain pods, and know nothing of redisop.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use redis::sentinel::{SentinelClient, SentinelNodeConnectionInfo, SentinelServerType};
use redis::{Connection, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};
use serde_json::{Value, json};

use crate::eventually;
use crate::instance::{ask, connect_in_haste, info};
use crate::load::{Load, Way};
use crate::space::Space;
use crate::writer::Manner;

pub const MASTER_NAME: &str = "mymaster";
const PASSWORD: &str = "old-password";
/// The second is not the usual one, as with hosts that run several.
const PORTS: [u16; 2] = [6379, 7000];

pub struct Source {
    pub servers: Vec<SocketAddr>,
    pub sentinels: Vec<SocketAddr>,
}

impl Source {
    /// Its Sentinels are behind the Service `old-sentinels`, and its password is in the Secret `old`.
    pub fn start(space: &Space, image: &str) -> Result<Self> {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "old"}, "stringData": {"pw": PASSWORD}});
        let spec = json!({"selector": {"app": "old-sentinel"}, "ports": [{"port": 26379}]});
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "old-sentinels"}, "spec": spec});
        let server = |port: u16| {
            format!("port {port}\nrequirepass {PASSWORD}\nmasterauth {PASSWORD}\nrepl-diskless-sync-delay 0")
        };
        apply(space, [secret, service, pod("old-server", 0, image, &server(PORTS[0]))])?;
        let master = address(space, "old-server-0", PORTS[0])?;
        let monitor = [
            format!("monitor {MASTER_NAME} {} {} 2", master.ip(), master.port()),
            format!("auth-pass {MASTER_NAME} {PASSWORD}"),
            format!("down-after-milliseconds {MASTER_NAME} 5000"),
            format!("failover-timeout {MASTER_NAME} 5000"),
        ];
        let sentinel = format!("protected-mode no\nsentinel {}", monitor.join("\nsentinel "));
        let replica = format!("{}\nreplicaof {} {}", server(PORTS[1]), master.ip(), master.port());
        let sentinels = (0..3).map(|number| pod("old-sentinel", number, image, &sentinel));
        apply(space, [pod("old-server", 1, image, &replica)].into_iter().chain(sentinels))?;
        let source = Self {
            servers: vec![master, address(space, "old-server-1", PORTS[1])?],
            sentinels: (0..3)
                .map(|number| address(space, &format!("old-sentinel-{number}"), 26379))
                .collect::<Result<_>>()?,
        };
        source.wait_calm().map(|_| source)
    }

    /// Returns the master, once the Sentinels know each other, and a replica follows it.
    pub fn wait_calm(&self) -> Result<SocketAddr> {
        eventually("the source is calm", || {
            let master = self.named_master()?;
            for sentinel in &self.sentinels {
                let state = info(&mut connect_in_haste(*sentinel, &Default::default())?, "master0")?;
                ensure!(
                    state.contains(&format!("status=ok,address={master}")) && state.contains("sentinels=3"),
                    "{state}"
                );
                ensure!(!state.contains("slaves=0"));
            }
            for replica in self.servers.iter().filter(|server| **server != master) {
                let mut replica = self.connect(*replica)?;
                ensure!(
                    info(&mut replica, "master_link_status")? == "up"
                        && info(&mut replica, "master_host")? == master.ip().to_string()
                );
            }
            Ok(master)
        })
    }

    pub fn named_master(&self) -> Result<SocketAddr> {
        let (ip, port): (String, u16) = self.ask_sentinel(&format!("GET-MASTER-ADDR-BY-NAME {MASTER_NAME}"))?;
        Ok((ip.parse::<IpAddr>()?, port).into())
    }

    pub fn ask_sentinel<T: redis::FromRedisValue>(&self, words: &str) -> Result<T> {
        Ok(ask(&mut connect_in_haste(self.sentinels[0], &Default::default())?, &format!("SENTINEL {words}"))?)
    }

    pub fn connect(&self, server: SocketAddr) -> Result<Connection> {
        Ok(connect_in_haste(server, &login())?)
    }

    /// A writer that knows only these Sentinels, by their addresses.
    pub fn load(&self) -> Result<Load> {
        let address =
            |each: &SocketAddr| ConnectionAddr::Tcp(each.ip().to_string(), each.port()).into_connection_info();
        let sentinels = self.sentinels.iter().map(address).collect::<Result<Vec<_>, _>>()?;
        let servers = SentinelNodeConnectionInfo::default().set_redis_connection_info(login());
        let mut client = SentinelClient::build(sentinels, MASTER_NAME, Some(servers), SentinelServerType::Master)?;
        let mut load = Load::default();
        load.add_routed("old", Way::Sentinel, Manner::Plain, |_| Box::new(move || client.get_connection()));
        load.wait_for_writes().map(|()| load)
    }
}

fn login() -> RedisConnectionInfo {
    RedisConnectionInfo::default().set_password(PASSWORD)
}

fn apply(space: &Space, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    space.apply(&json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)}))?.ok().map(drop)
}

fn address(space: &Space, pod: &str, port: u16) -> Result<SocketAddr> {
    eventually("the pod has an address", || {
        let ip: IpAddr =
            space.get("v1", &format!("pods/{pod}"))?["status"]["podIP"].as_str().context("none")?.parse()?;
        Ok((ip, port).into())
    })
}

fn pod(app: &str, number: u32, image: &str, config: &str) -> Value {
    let flag = if app == "old-sentinel" { "--sentinel" } else { "" };
    // The loop stands for a supervisor.
    let script = format!(r#"cd /data; echo "$0" >redis.conf; while :; do redis-server /data/redis.conf {flag}; done"#);
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("{app}-{number}"), "labels": {"app": app}},
        "spec": {
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 999, "seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": [{"name": "data", "emptyDir": {}}],
            "containers": [{
                "name": "redis", "image": image, "command": ["sh", "-c", script, config],
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}
