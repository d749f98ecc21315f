//! The `RedisCluster` resource. Like a `Redis`, it resolves to an [`Instance`], whose `data` describes each shard.

mod spec;
mod status;

use std::sync::LazyLock;
use std::time::Duration;

use redisop_protocol::cluster::view::MOST_SHARDS;
use redisop_protocol::settings::LONGEST_TIMEOUT;
use serde_json::json;

pub use self::spec::*;
pub use self::status::*;
use crate::defaults::FieldDefault;
use crate::duration::{self, DurationText};
use crate::findings::Findings;
use crate::redis::{IMAGE, Instance, RedisSpec, Sharding};

/// A comma-separated list of the node IDs of lost masters. Their slots are then served again, without their data.
pub const ACCEPT_LOSS_ANNOTATION: &str = "redisop.dev/accept-loss";
pub(crate) const MOST_REPLICAS: u32 = 7;
/// Limited because every agent reads every other agent's view of all nodes.
const MOST_PODS: u32 = 96;

pub(crate) const SHARDS: u32 = 3;
const REPLICAS_PER_SHARD: u32 = 1;
const NODE_TIMEOUT: Duration = Duration::from_secs(5);
const REPAIR_TRIES: u32 = 3;
const REPAIR_INTERVAL: Duration = Duration::from_secs(5);
const SPREAD_AFTER: Duration = Duration::from_secs(300);

pub(crate) static DEFAULTS: LazyLock<Vec<FieldDefault>> = LazyLock::new(|| {
    let time = |field: &'static str, value: Duration| FieldDefault::built_in(field, duration::format(value));
    vec![
        FieldDefault::built_in("spec.shards", SHARDS),
        FieldDefault::built_in("spec.replicasPerShard", REPLICAS_PER_SHARD),
        FieldDefault::built_in("spec.image", IMAGE),
        FieldDefault::built_in("spec.auth", json!({"enabled": true})),
        FieldDefault::built_in("spec.paused", false),
        time("spec.nodeTimeout", NODE_TIMEOUT),
        FieldDefault::built_in("spec.repair.tries", REPAIR_TRIES),
        time("spec.repair.interval", REPAIR_INTERVAL),
        time("spec.spreadMastersAfter", SPREAD_AFTER),
    ]
});

impl RedisClusterSpec {
    /// Validates the spec and fills in its defaults, as [`Instance::resolve`] does for a `Redis`.
    pub fn resolve(&self, findings: &mut Findings) -> Instance {
        let shards = findings.count("spec.shards", self.shards, SHARDS, 1..=MOST_SHARDS);
        let pods =
            1 + findings.count("spec.replicasPerShard", self.replicas_per_shard, REPLICAS_PER_SHARD, 0..=MOST_REPLICAS);
        if shards * pods > MOST_PODS {
            let cause =
                format!("{shards} shards of {pods} pods are more than the {MOST_PODS} pods that a cluster may have");
            findings.refuse("spec.shards", format!("{cause}; use at most {}, or fewer replicas", MOST_PODS / pods));
        }
        let repair = self.repair.clone().unwrap_or_default();
        let mut time = |field: &str, given: &Option<DurationText>, default: Duration| {
            findings
                .duration(field, given.as_ref(), Duration::from_secs(1)..=Duration::from_secs(3600))
                .unwrap_or(default)
        };
        let node_timeout = time("spec.nodeTimeout", &self.node_timeout, NODE_TIMEOUT);
        let repair_interval = time("spec.repair.interval", &repair.interval, REPAIR_INTERVAL);
        let spread_after = findings.duration(
            "spec.spreadMastersAfter",
            self.spread_masters_after.as_ref(),
            Duration::ZERO..=LONGEST_TIMEOUT,
        );
        let sharding = Sharding {
            shards,
            pods_per_shard: pods,
            node_timeout,
            repair_tries: findings.count("spec.repair.tries", repair.tries, REPAIR_TRIES, 1..=100),
            repair_interval,
            spread_after: Some(spread_after.unwrap_or(SPREAD_AFTER)).filter(|time| !time.is_zero()),
        };
        let shard = RedisSpec {
            replicas: if self.stopped == Some(true) { Some(0) } else { pods.try_into().ok() },
            image: self.image.clone(),
            config: self.config.clone(),
            resources: self.resources.clone(),
            storage: self.storage.clone(),
            auth: self.auth.clone(),
            users: self.users.clone(),
            tls: self.tls.clone(),
            service: self.service.clone(),
            announce: self.announce.clone(),
            external_access: self.external_access.clone(),
            network_policy: self.network_policy.clone(),
            monitoring: self.monitoring.clone(),
            pod_template: self.pod_template.clone(),
            pdb: self.pdb.clone(),
            paused: self.paused,
            restarted_at: self.restarted_at.clone(),
            accept_data_loss: self.accept_data_loss,
            backup: self.backup.clone(),
            restore_from: self.restore_from.clone(),
            ..RedisSpec::default()
        };
        Instance::resolve_sharded(&shard, Some(sharding), findings)
    }
}

/// Checks that the name of a `RedisCluster` is valid in the names of its Services and pods.
pub fn check_name(name: &str, findings: &mut Findings) {
    crate::naming::check_name(name, "-shard-NN", findings);
}
