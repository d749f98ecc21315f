//! Describes the pods of a `Redis` or `RedisCluster` to the engine. The controller and `restart --dry-run` share this.

use redisop_api::redis::{ArrivalPhase, Instance};
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::process::Process;
use redisop_topology::pod_set::{PodSet, PodView};

use crate::engine::{Member, Tenure};
use crate::nodes::Nodes;

/// An instance's pods, with what decides their place in a rollout.
#[derive(Clone, Copy)]
pub struct RedisPods<'a> {
    pub name: &'a InstanceName,
    pub instance: &'a Instance,
    pub pod_set: &'a PodSet,
    pub nodes: &'a Nodes,
}

impl RedisPods<'_> {
    /// Returns the pod as the engine sees it.
    pub fn member(&self, pod: &PodView, must_go: bool) -> Member {
        Member {
            name: pod.name.clone(),
            // The data pods go first, while the Sentinels that vote on the handover are undisturbed.
            stage: pod.component as u8,
            must_go,
            group: pod.shard.unwrap_or(0),
            is_primary: self.pod_set.is_master(pod),
            tenure: if pod.component == Component::Redis { self.tenure(pod) } else { Tenure::Staying },
            is_in_sync: self.pod_set.is_in_sync(pod),
            is_stopping: pod.is_stopping(),
            is_broken: self.is_broken(pod),
        }
    }

    /// Returns whether the data pod stays, is on a retiring node, or is being removed by a scale-in.
    pub fn tenure(&self, pod: &PodView) -> Tenure {
        let count = self.instance.data.count;
        match self.name.ordinal(Component::Redis, &pod.name) {
            Some(ordinal) if ordinal >= count && count > 0 => Tenure::Leaving,
            _ if self.nodes.retiring(pod.node.as_ref()).is_some() => Tenure::Retiring,
            _ => Tenure::Staying,
        }
    }

    /// Returns true if the pod only holds a copy of a migration's source, so that no client relies on it yet.
    pub fn only_follows(&self, pod: &PodView) -> bool {
        let arrival = &self.instance.arrival;
        arrival.phase == Some(ArrivalPhase::Following)
            && arrival.source.as_ref().is_some_and(|source| !source.cuts_over)
            && pod.data().is_some_and(|data| data.source.is_some() && data.position.is_none_or(|own| own.epoch == 0))
    }

    /// Returns true if the pod is out of service and not starting, loading or syncing, or only follows a migration's
    /// source. The rollout engine may replace such a pod without waiting for a healthy instance.
    pub fn is_broken(&self, pod: &PodView) -> bool {
        if self.only_follows(pod) {
            return true;
        }
        let Some((data, info)) = pod.data().and_then(|data| Some((data, data.info()?))) else {
            return !pod.ready && pod.data().is_none_or(|data| data.server != Process::Starting);
        };
        let group = self.pod_set.group(pod.shard);
        let master = group.master().and_then(|master| master.data()?.info());
        let is_being_served = master.is_some_and(|master| master.replicas.iter().any(|link| Some(link.ip) == pod.ip));
        if info.loading || info.syncing {
            false
        } else if info.long_unlinked {
            master.is_some() && !is_being_served
        } else {
            !pod.ready && data.synced
        }
    }
}
