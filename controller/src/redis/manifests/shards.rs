//! The objects that a cluster consists of.

use std::collections::BTreeMap;

use redisop_api::redis::Instance;
use redisop_protocol::names::{Component, InstanceName};

use super::{Setup, complete, config_map, pdb, pod, reach, stateful_set};
use crate::objects::{Kind, Object, ObjectKey};

/// Like [`super::wanted`], for a cluster. `shards` has each existing or wanted shard, with true if it stays for now.
pub fn wanted(
    name: &InstanceName,
    uid: &str,
    instance: &Instance,
    setup: Setup<'_>,
    shards: &BTreeMap<u32, bool>,
) -> BTreeMap<ObjectKey, Option<Object>> {
    let (redis, pods) = (Component::Redis, &instance.data);
    let mut bodies = vec![
        (Kind::ConfigMap, name.settings_config_map(), Some(config_map(name, instance, setup))),
        (Kind::Service, name.of(redis), Some(reach::headless(name, instance, redis))),
        (Kind::Service, name.cluster_service(), Some(reach::service(name, instance, redis, &instance.reach.service))),
    ];
    bodies.extend(reach::optional(name, instance, setup));
    for (&number, &stays) in shards {
        let shard = Some(number);
        let set = || {
            stateful_set(name, instance, redis, shard, pods, pod::template(name, instance, redis, shard, pods, setup))
        };
        let pdb = pods.pdb.filter(|_| stays).map(|limit| pdb(name, redis, shard, limit));
        bodies.push((Kind::PodDisruptionBudget, name.shard(number), pdb));
        bodies.push((Kind::StatefulSet, name.shard(number), stays.then(set)));
    }
    let manifest = |(kind, object, body): (Kind, String, Option<Object>)| {
        let slot = ObjectKey::new(kind, object);
        (slot.clone(), body.map(|body| complete(body, &slot, name, uid, (kind != Kind::ConfigMap).then_some(redis))))
    };
    bodies.into_iter().map(manifest).collect()
}
