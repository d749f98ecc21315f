//! One `RedisCluster` under test.

pub mod load;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::cluster::{ClusterClient, ClusterConnection, cluster_pipe};
use redis::{Connection, RedisResult};
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::{REDIS_PORT, TargetKind};
use redisop_simulation::promises;
use redisop_topology::pod_set::{PodSet, PodView};
use serde_json::{Value, json};

use crate::instance::{Instance, ask};
use crate::space::{self, Space};
use crate::{Database, eventually, shell, tls};

const CLIENT_TIMEOUT: Duration = Duration::from_secs(1);

pub type ClusterDial = Box<dyn Fn() -> RedisResult<ClusterConnection> + Send>;

/// The shards at the two ends of a move of slots.
pub struct Move {
    pub source: u32,
    pub target: u32,
}

impl Space {
    /// Applies a RedisCluster, without waiting for it.
    pub fn create_cluster(&self, name: &str, spec: Value) -> Result<Instance<'_>> {
        self.apply(&space::resource("RedisCluster", name, spec))?.ok()?;
        Ok(Instance { space: self, name: name.to_owned(), kind: TargetKind::RedisCluster })
    }

    pub fn start_cluster(&self, name: &str, spec: Value) -> Result<Instance<'_>> {
        let cluster = self.create_cluster(name, spec)?;
        cluster.wait_sound().map(|_| cluster)
    }
}

/// What a test does with a `RedisCluster`, on the rig or in the lab.
pub trait Sharded: Database + Sized {
    /// Waits until the agents and the controller find nothing wrong, and has `redis-cli --cluster check` judge it.
    fn wait_sound(&self) -> Result<PodSet> {
        let pod_set = eventually("it is whole", || {
            self.wait_converged()?;
            // The spec is read anew, since it also tells how far a restore has come.
            let (spec, pod_set) = (self.spec()?, self.pod_set()?);
            promises::the_cluster_is_whole(&self.full_name(), &spec, &pod_set)?;
            Ok(pod_set)
        })?;
        let address = format!("{}:{REDIS_PORT}", pod_set.pods[0].ip.context("no address")?);
        let mut check = Command::new("redis-cli");
        check.env("REDISCLI_AUTH", self.internal_password(InternalUser::Operator)?);
        let authorities = tempfile::NamedTempFile::new()?;
        if let Some(pem) = tls::trusted().and_then(|trusted| trusted.root_cert) {
            std::fs::write(&authorities, pem)?;
            check.args(["--tls", "--cacert"]).arg(authorities.path());
        }
        check.args(["--user", &InternalUser::Operator.name(), "--cluster", "check", &address]);
        let verdict = shell::run(&mut check, "")?;
        verdict.expect(0, &["All nodes agree about slots configuration", "All 16384 slots covered"])?;
        // During a `CLUSTER MEET` with a node that is known already, redis-cli lists that node twice.
        let listed: BTreeSet<&str> =
            verdict.stdout.lines().filter(|line| line.contains("M: ") || line.contains("S: ")).collect();
        ensure!(listed.len() == pod_set.pods.len() && !verdict.stdout.contains("WARNING"), "{}", verdict.stdout);
        Ok(pod_set)
    }

    /// Returns a way to open the redis crate's own cluster client, which starts from the Service.
    fn cluster_dial(&self) -> Result<ClusterDial> {
        let (route, login) = (self.route("cluster")?, self.client_login()?);
        Ok(Box::new(move || {
            let builder = ClusterClient::builder([tls::address(route())?])
                .password(login.password().unwrap_or_default())
                .connection_timeout(CLIENT_TIMEOUT)
                .response_timeout(CLIENT_TIMEOUT * 5);
            let builder = match tls::trusted() {
                Some(roots) => builder.certs(roots).danger_accept_invalid_hostnames(true),
                None => builder,
            };
            builder.retries(3).max_retry_wait(100).min_retry_wait(10).build()?.get_connection()
        }))
    }

    fn connect(&self) -> Result<ClusterConnection> {
        let dial = self.cluster_dial()?;
        eventually("the Service answers", || Ok(dial()?))
    }

    fn master(&self, shard: u32) -> Result<PodView> {
        eventually("the shard has a master", || {
            self.pod_set()?.group(Some(shard)).master().cloned().context("it has none")
        })
    }

    /// Waits until each shard's master has answered, and returns them.
    fn all_masters(&self) -> Result<Vec<PodView>> {
        eventually("each shard has a master", || {
            let pod_set = self.pod_set()?;
            ensure!(masters(&pod_set).len() == pod_set.groups().count(), "{:?}", masters(&pod_set));
            Ok(masters(&pod_set))
        })
    }

    fn fill(&self, count: usize) -> Result<()> {
        self.all_masters()?.iter().try_for_each(|pod| Ok(fill(&mut self.admin(&pod.name)?, count)?))
    }

    /// Has `reshard` change the number of shards, and returns a move of these many `keys` that is under way.
    fn begin_move(&self, keys: usize, reshard: impl FnOnce() -> Result<()>) -> Result<Move> {
        const ROUND_MICROS: usize = 5_000_000;
        const ROUNDS_FOR_ALL_KEYS: usize = 16;
        let mut sources: Vec<_> = self.all_masters()?.iter().map(|pod| self.admin(&pod.name)).collect::<Result<_>>()?;
        // An atomic move can be over between two looks. Its child process keeps the delay that it was forked with.
        let mut delay_each_key = |micros: usize| {
            sources.iter_mut().try_for_each(|source| ask(source, &format!("CONFIG SET rdb-key-save-delay {micros}")))
        };
        delay_each_key(ROUND_MICROS * ROUNDS_FOR_ALL_KEYS / keys)?;
        reshard()?;
        let (source, target) = eventually("slots move", || {
            let pods = self.pod_set()?.pods;
            pods.iter().find_map(|pod| pod.shard.zip(pod.data()?.cluster.as_ref()?.moving_to)).context("nothing moves")
        })?;
        delay_each_key(0)?;
        Ok(Move { source, target })
    }

    /// How many of the keys of [`Self::fill`] a client does not find with their value.
    fn missing(&self, count: usize) -> Result<usize> {
        let mut reads = cluster_pipe();
        for number in 0..count {
            reads.get(format!("key:{number}"));
        }
        let values: Vec<Option<usize>> = reads.query(&mut self.connect()?)?;
        Ok(values.into_iter().enumerate().filter(|(number, value)| *value != Some(*number)).count())
    }
}

impl<D: Database> Sharded for D {}

impl Instance<'_> {
    /// Scales the StatefulSets of these shards behind the controller's back.
    pub fn scale_sets(&self, shards: impl IntoIterator<Item = u32>, pods: u32) -> Result<()> {
        let sets: Vec<String> = shards.into_iter().map(|shard| self.full_name().shard(shard)).collect();
        let replicas = format!("--replicas={pods}");
        let words = ["scale", "statefulset", &replicas].into_iter().chain(sets.iter().map(String::as_str));
        self.space.kubectl(&words.collect::<Vec<_>>())?.ok().map(drop)
    }

    pub fn wait_no_pods(&self) -> Result<()> {
        eventually("the pods are gone", || self.pods("redis")?.is_empty().then_some(()).context("some are left"))
    }

    /// Waits until no two masters share a node.
    pub fn wait_spread(&self) -> Result<PodSet> {
        eventually("the masters have spread", || {
            // Each edit has the controller look again.
            self.patch(json!({"spreadMastersAfter": format!("{}ms", fastrand::u32(1..1000))}))?;
            let pod_set = self.wait_sound()?;
            let nodes: Vec<_> = masters(&pod_set).into_iter().map(|pod| pod.node).collect();
            ensure!(BTreeSet::from_iter(&nodes).len() == nodes.len(), "{nodes:?}");
            Ok(pod_set)
        })
    }
}

/// By shard.
pub fn masters(pod_set: &PodSet) -> Vec<PodView> {
    pod_set.groups().filter_map(|group| group.master().cloned()).collect()
}

/// Each master with its epoch, which a failover would raise.
pub fn epochs(pod_set: &PodSet) -> Vec<(String, Option<u64>)> {
    masters(pod_set).into_iter().map(|pod| (pod.name.clone(), pod.data().and_then(|data| data.master_epoch))).collect()
}

/// Sets those of `key:0` and on that belong to this master, each to its number.
pub fn fill(master: &mut Connection, count: usize) -> RedisResult<()> {
    const SCRIPT: &str = "for n = tonumber(ARGV[1]), tonumber(ARGV[2]) do redis.pcall('SET', 'key:' .. n, n) end";
    const AT_ONCE: usize = 20_000;
    let set = |first: usize| {
        redis::cmd("EVAL").arg(SCRIPT).arg(0).arg(first).arg(count.min(first + AT_ONCE) - 1).exec(master)
    };
    (0..count).step_by(AT_ONCE).try_for_each(set)
}

/// A spec for three shards on three nodes, in which no node has two pods of a shard, and masters spread at once.
pub fn evenly_placed(name: &str) -> Value {
    let all = json!({"matchLabels": {"app.kubernetes.io/instance": name}});
    let key = "kubernetes.io/hostname";
    let apart = json!([{"topologyKey": key, "labelSelector": all, "matchLabelKeys": ["redisop.dev/shard"]}]);
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
    json!({"spreadMastersAfter": "1s", "podTemplate": {"spec": {"affinity": affinity}}})
}
