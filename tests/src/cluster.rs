//! One `RedisCluster` under test.

pub mod load;

use std::collections::BTreeSet;
use std::ops::Deref;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::cluster::{ClusterClient, ClusterConnection, cluster_pipe};
use redis::{Connection, RedisResult};
use redisop_api::names::REDIS_PORT;
use redisop_api::operation::TargetKind;
use redisop_api::redis::READY;
use redisop_simulation::promises;
use redisop_topology::settings::InternalUser;
use redisop_topology::survey::{PodView, Survey};
use serde_json::{Value, json};

use crate::instance::Instance;
use crate::space::{self, Space};
use crate::{eventually, shell, tls};

const CLIENT_PATIENCE: Duration = Duration::from_secs(1);

pub struct Cluster<'a>(Instance<'a>);

impl<'a> Deref for Cluster<'a> {
    type Target = Instance<'a>;

    fn deref(&self) -> &Instance<'a> {
        &self.0
    }
}

impl Space {
    /// Applies a RedisCluster, without waiting for it.
    pub fn create_cluster(&self, name: &str, spec: Value) -> Result<Cluster<'_>> {
        self.apply(&space::resource("RedisCluster", name, spec))?.ok()?;
        Ok(Cluster(Instance { space: self, name: name.to_owned(), kind: TargetKind::RedisCluster }))
    }

    pub fn start_cluster(&self, name: &str, spec: Value) -> Result<Cluster<'_>> {
        let cluster = self.create_cluster(name, spec)?;
        cluster.wait_sound().map(|_| cluster)
    }
}

impl Cluster<'_> {
    /// Waits until the agents and the controller find nothing wrong, and has `redis-cli --cluster check` judge it.
    pub fn wait_sound(&self) -> Result<Survey> {
        let spec = self.target()?.instance;
        let survey = eventually("it is whole", || {
            self.wait_for("it is ready", |status| status.is(READY))?;
            let survey = self.survey()?;
            promises::the_cluster_is_whole(&self.full_name(), &spec, &survey)?;
            Ok(survey)
        })?;
        let address = format!("{}:{REDIS_PORT}", survey.pods[0].ip.context("no address")?);
        let mut check = Command::new("redis-cli");
        check
            .env("REDISCLI_AUTH", self.space.secret(&format!("{}-internal", self.name), InternalUser::Operator.key())?);
        let authorities = tempfile::NamedTempFile::new()?;
        if let Some(pem) = tls::trusted().and_then(|trusted| trusted.root_cert) {
            std::fs::write(&authorities, pem)?;
            check.args(["--tls", "--cacert"]).arg(authorities.path());
        }
        check.args(["--user", &InternalUser::Operator.name(), "--cluster", "check", &address]);
        let verdict = shell::run(&mut check, "")?;
        verdict.expect(0, &["All nodes agree about slots configuration", "All 16384 slots covered"])?;
        let listed = verdict.stdout.lines().filter(|line| line.contains("M: ") || line.contains("S: ")).count();
        ensure!(listed == survey.pods.len() && !verdict.stdout.contains("WARNING"), "{}", verdict.stdout);
        Ok(survey)
    }

    /// The redis crate's own cluster client, which starts from the Service.
    pub fn cluster_client(&self) -> Result<ClusterClient> {
        let builder = ClusterClient::builder([tls::address(self.service("cluster")?)?])
            .password(self.space.secret(&format!("{}-auth", self.name), "password")?)
            .connection_timeout(CLIENT_PATIENCE)
            .response_timeout(CLIENT_PATIENCE * 5);
        let builder = match tls::trusted() {
            Some(roots) => builder.certs(roots).danger_accept_invalid_hostnames(true),
            None => builder,
        };
        Ok(builder.retries(3).max_retry_wait(100).min_retry_wait(10).build()?)
    }

    pub fn connect(&self) -> Result<ClusterConnection> {
        let client = self.cluster_client()?;
        eventually("the Service answers", || Ok(client.get_connection()?))
    }

    pub fn master(&self, shard: u32) -> Result<PodView> {
        eventually("the shard has a master", || {
            self.survey()?.group(Some(shard)).master().cloned().context("it has none")
        })
    }

    pub fn fill(&self, count: usize) -> Result<()> {
        masters(&self.survey()?).iter().try_for_each(|pod| Ok(fill(&mut self.admin(&pod.name)?, count)?))
    }

    /// How many of the keys of [`Self::fill`] a client does not find with their value.
    pub fn missing(&self, count: usize) -> Result<usize> {
        let mut reads = cluster_pipe();
        for number in 0..count {
            reads.get(format!("key:{number}"));
        }
        let values: Vec<Option<usize>> = reads.query(&mut self.connect()?)?;
        Ok(values.into_iter().enumerate().filter(|(number, value)| *value != Some(*number)).count())
    }

    /// Scales the StatefulSets of these shards behind the controller's back.
    pub fn scale_sets(&self, shards: impl IntoIterator<Item = u32>, pods: u32) -> Result<()> {
        let sets: Vec<String> = shards.into_iter().map(|shard| self.full_name().shard(shard)).collect();
        let replicas = format!("--replicas={pods}");
        let words = ["scale", "statefulset", &replicas].into_iter().chain(sets.iter().map(String::as_str));
        self.space.kubectl(&words.collect::<Vec<_>>())?.ok().map(drop)
    }

    /// Waits until no two masters share a node.
    pub fn wait_spread(&self) -> Result<Survey> {
        eventually("the masters have spread", || {
            // Each edit has the controller look again.
            self.patch(json!({"spreadMastersAfter": format!("{}ms", fastrand::u32(1..1000))}))?;
            let survey = self.wait_sound()?;
            let nodes: Vec<_> = masters(&survey).into_iter().map(|pod| pod.node).collect();
            ensure!(BTreeSet::from_iter(&nodes).len() == nodes.len(), "{nodes:?}");
            Ok(survey)
        })
    }

    pub fn wait_no_pods(&self) -> Result<()> {
        eventually("the pods are gone", || self.pods("redis")?.is_empty().then_some(()).context("some are left"))
    }
}

/// By shard.
pub fn masters(survey: &Survey) -> Vec<PodView> {
    survey.groups().filter_map(|group| group.master().cloned()).collect()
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
