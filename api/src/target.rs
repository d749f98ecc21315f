//! A `Redis` or a `RedisCluster`, for code that serves both.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::core::DynamicObject;
use redisop_protocol::names::{InstanceName, TargetKind};

use crate::cluster::{self, RedisCluster, ShardingStatus};
use crate::defaults;
use crate::findings::Findings;
use crate::operation::api_resource;
use crate::redis::{self, Instance, Redis};

/// A stored `Redis` or `RedisCluster` together with its resolved spec.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: InstanceName,
    /// The resource itself, or for a cluster the result of [`RedisCluster::as_redis`].
    pub redis: Redis,
    pub instance: Instance,
    /// Empty for a `Redis`.
    pub sharding: ShardingStatus,
}

impl Target {
    /// Resolves a stored `Redis`, and records the faults in its name and spec.
    pub fn of_redis(redis: Redis, findings: &mut Findings) -> Self {
        let name = InstanceName::new(redis.namespace().unwrap_or_default(), redis.name_any());
        redis::check_name(&name.name, findings);
        let listed = redis.annotations().get(defaults::ANNOTATION).map(String::as_str);
        let instance = Instance::resolve(&redis::without_built_in_timeouts(&redis.spec, listed), findings);
        Self { name, instance, redis, sharding: ShardingStatus::default() }.caught_up()
    }

    /// Resolves a stored `RedisCluster`, and records the faults in its name and spec.
    pub fn of_cluster(resource: RedisCluster, findings: &mut Findings) -> Self {
        let name = InstanceName::new(resource.namespace().unwrap_or_default(), resource.name_any());
        cluster::check_name(&name.name, findings);
        Self {
            name: name.of_kind(TargetKind::RedisCluster),
            redis: resource.as_redis(),
            instance: resource.spec.resolve(findings),
            sharding: resource.status.unwrap_or_default().sharding,
        }
        .caught_up()
    }

    fn caught_up(mut self) -> Self {
        self.instance.arrival.catch_up(&self.redis);
        self
    }

    /// Decodes and resolves an untyped object. Fails for a kind other than `Redis` and `RedisCluster`.
    pub fn decode(kind: TargetKind, object: DynamicObject, findings: &mut Findings) -> serde_json::Result<Self> {
        let object = serde_json::to_value(object)?;
        Ok(match kind {
            TargetKind::Redis => Self::of_redis(serde_json::from_value(object)?, findings),
            TargetKind::RedisCluster => Self::of_cluster(serde_json::from_value(object)?, findings),
            TargetKind::NfsServer | TargetKind::StatefulSet => {
                return Err(serde::de::Error::custom(format!("{kind} is no kind of Redis")));
            }
        })
    }
}

/// Returns the owner reference for an object that Kubernetes should delete together with the instance.
pub fn owner_reference(name: &InstanceName, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: api_resource(name.kind).api_version,
        kind: name.kind.to_string(),
        name: name.name.clone(),
        uid: uid.to_owned(),
        ..OwnerReference::default()
    }
}
