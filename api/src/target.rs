//! A `Redis` or a `RedisCluster`, for code that serves both.

use std::ops::{Deref, DerefMut};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::core::{DynamicObject, ObjectMeta};
use redisop_protocol::names::{InstanceName, TargetKind};
use serde::Serialize;

use crate::api_resource;
use crate::cluster::{self, RedisCluster, RedisClusterStatus, ShardStatus, ShardingStatus};
use crate::defaults;
use crate::findings::Findings;
use crate::redis::{self, CommonStatus, Instance, Redis, RedisStatus};

/// A stored `Redis` or `RedisCluster`, with its spec resolved.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: InstanceName,
    pub metadata: ObjectMeta,
    pub instance: Instance,
    /// Empty until the controller has written it.
    pub status: InstanceStatus,
}

impl Target {
    /// Resolves a stored `Redis`, and records the faults in its name and spec.
    pub fn of_redis(resource: Redis, findings: &mut Findings) -> Self {
        let name = InstanceName::new(resource.namespace().unwrap_or_default(), resource.name_any());
        redis::check_name(&name.name, findings);
        let listed = resource.annotations().get(defaults::ANNOTATION).map(String::as_str);
        let instance = Instance::resolve(&redis::without_built_in_timeouts(&resource.spec, listed), findings);
        Self::new(name, resource.metadata, instance, InstanceStatus::Redis(resource.status.unwrap_or_default()))
    }

    /// Resolves a stored `RedisCluster`, and records the faults in its name and spec.
    pub fn of_cluster(resource: RedisCluster, findings: &mut Findings) -> Self {
        let name = InstanceName::new(resource.namespace().unwrap_or_default(), resource.name_any());
        cluster::check_name(&name.name, findings);
        let status = InstanceStatus::Cluster(resource.status.unwrap_or_default());
        Self::new(name.of_kind(TargetKind::RedisCluster), resource.metadata, resource.spec.resolve(findings), status)
    }

    fn new(name: InstanceName, metadata: ObjectMeta, mut instance: Instance, status: InstanceStatus) -> Self {
        instance.arrival.catch_up(&metadata, &status, status.epoch());
        Self { name, metadata, instance, status }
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

/// The status of a `Redis` or of a `RedisCluster`. It dereferences to the fields that both have.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum InstanceStatus {
    Redis(RedisStatus),
    Cluster(RedisClusterStatus),
}

impl InstanceStatus {
    /// Returns the status of a `Redis`, or `None` for a cluster.
    pub fn redis(&self) -> Option<&RedisStatus> {
        if let Self::Redis(status) = self { Some(status) } else { None }
    }

    /// Returns the fields that only a cluster has, or `None` for a `Redis`.
    pub fn sharding(&self) -> Option<&ShardingStatus> {
        if let Self::Cluster(status) = self { Some(&status.sharding) } else { None }
    }

    /// Returns the master of a `Redis`. A cluster's masters are in its [`Self::shards`].
    pub fn master(&self) -> Option<&String> {
        self.redis()?.master.as_ref()
    }

    /// Returns the epoch of a `Redis`. A cluster's status has none.
    pub fn epoch(&self) -> Option<i64> {
        self.redis()?.epoch
    }

    /// Returns the epoch as the agents count it, which is 0 if none is recorded.
    pub fn recorded_epoch(&self) -> u64 {
        self.epoch().map_or(0, i64::unsigned_abs)
    }

    /// Returns a cluster's shards. A `Redis` has none.
    pub fn shards(&self) -> &[ShardStatus] {
        self.sharding().map_or(&[], |sharding| &sharding.shards)
    }
}

impl Deref for InstanceStatus {
    type Target = CommonStatus;

    fn deref(&self) -> &CommonStatus {
        let (Self::Redis(RedisStatus { common, .. }) | Self::Cluster(RedisClusterStatus { common, .. })) = self;
        common
    }
}

impl DerefMut for InstanceStatus {
    fn deref_mut(&mut self) -> &mut CommonStatus {
        let (Self::Redis(RedisStatus { common, .. }) | Self::Cluster(RedisClusterStatus { common, .. })) = self;
        common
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
