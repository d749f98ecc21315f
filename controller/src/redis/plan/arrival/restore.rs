//! Plans a restore: each shard's first pod fetches its file, and the servers start only once all files are there.

use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::ArrivalPhase::{Fetching, Loading, Restored};
use redisop_api::redis::{ArrivalStatus, Restore};
use redisop_protocol::names::Component;
use redisop_protocol::transfer::{Fetched, Transfer, Work};
use redisop_topology::arrival::is_first;
use redisop_topology::cluster::layout::Layout;
use redisop_topology::pod_set::PodView;
use serde_json::json;

use super::{Arrival, has_current_access, member};
use crate::objects::short_digest;
use crate::redis::observation::Observation;

const AFRESH: &str = "Delete the resource and its PVCs, and create it anew";

fn fetched(pod: &PodView) -> Option<&Fetched> {
    pod.data()?.disk.fetched.as_deref()
}

impl Arrival {
    fn refuse(&mut self, cause: &str, next_step: &str) {
        self.problem =
            Some(Problem::new(Reason::RestoreRefused, format!("nothing is restored, since {cause}"), next_step));
    }

    pub(super) fn fetch(&mut self, seen: &Observation) {
        let pods = || seen.pod_set.of(Component::Redis);
        let has_own_data = |pod: &&PodView| {
            pod.data().is_some_and(|data| data.position.is_some() || !data.server.is_waiting())
                && fetched(pod).is_none()
        };
        let shards = seen.instance.sharding.as_ref().map_or(1, |sharding| sharding.shards);
        let has_data = |shard: u32| pods().filter(has_own_data).any(|pod| pod.shard.unwrap_or(0) == shard);
        // A pod that has not answered may hold data too.
        let is_one_missing =
            pods().filter_map(PodView::data).count() < seen.instance.total(Component::Redis).max(1) as usize;
        // The resource has come back from a backup of the namespace, perhaps with its volumes.
        let is_repeat = seen.instance.arrival.is_marked_done;
        if is_repeat && (0..shards).all(has_data) {
            return self.enter(Restored);
        }
        if is_repeat && is_one_missing {
            return;
        }
        if let Some(pod) = pods().find(has_own_data) {
            let next_step = "To keep that data, remove spec.restoreFrom. To discard it, delete the PVCs and the pods";
            return self.refuse(&format!("{} holds data", pod.name), next_step);
        }
        if is_one_missing {
            return;
        }
        let url = match &seen.instance.arrival.restore {
            Some(Restore::Store(location)) => Some((location.url(), &location.endpoint)),
            _ => None,
        };
        let origin = short_digest(&json!([seen.uid(), url, shards, seen.instance.data.image]));
        let fetches = |pod: &&PodView| is_first(pod) && pod.shard < Some(shards);
        let held = |pod: &PodView| {
            fetched(pod).filter(|fetched| fetched.origin == origin).map(|fetched| fetched.backup.clone())
        };
        // A newer backup may complete while the shards look for the latest, so all must agree on the newest.
        let newest = pods().filter(fetches).filter_map(held).max();
        let lacking: Vec<&PodView> =
            pods().filter(fetches).filter(|pod| newest.is_none() || held(pod) != newest).collect();
        if let Some(backup) = newest.as_ref().filter(|_| lacking.is_empty()) {
            self.status =
                Some(ArrivalStatus { phase: Loading, notes: vec![format!("it starts from the backup {backup}")] });
        }
        if let Some(other) = lacking.iter().find_map(|pod| held(pod)).filter(|_| url.is_none()) {
            let cause = format!("the shards were sent different backups, {other} and {}", newest.unwrap_or_default());
            return self.refuse(&cause, AFRESH);
        }
        for pod in lacking.into_iter().filter(|pod| has_current_access(seen, pod)) {
            let backup = held(pod).and(newest.clone());
            let id = format!("fetch/{origin}/{}/{}", seen.access.revision, backup.as_deref().unwrap_or_default());
            match pod.data().and_then(|data| data.transfer.as_ref()).filter(|report| report.id == id) {
                Some(report) if let Some(Err(cause)) = &report.outcome => {
                    self.refuse(
                        cause,
                        "Correct the spec, or name another backup. To have it fetched again, delete the pods",
                    );
                }
                Some(_) => {}
                None => {
                    let work = Work::Fetch { backup, shards, origin: origin.clone() };
                    self.orders.extend(member(pod).map(|member| (member, Transfer { id, work })));
                }
            }
        }
    }

    pub(super) fn load(&mut self, seen: &Observation) {
        let is_served = match seen.instance.sharding {
            Some(_) => Layout::new(&seen.instance, &seen.pod_set).unserved().is_empty(),
            None => seen.pod_set.master().is_some(),
        };
        // Without storage, the fetched file is lost with its pod.
        let is_empty =
            |pod: &PodView| pod.data().is_some_and(|data| data.position.is_none() && data.server.is_waiting());
        let has_lost_its_part = |pod: &&PodView| {
            let node = pod.data().and_then(|data| data.cluster.as_ref()?.view.me());
            is_first(pod)
                && fetched(pod).is_none()
                && node.is_some_and(|me| me.slots.is_empty() && me.follows.is_none())
        };
        if is_served {
            self.enter(Restored);
        } else if seen.name.kind.is_redis() && seen.pod_set.of(Component::Redis).all(is_empty) {
            self.status = Some(ArrivalStatus { phase: Fetching, notes: vec![] });
        } else if let Some(pod) = seen.pod_set.pods.iter().find(has_lost_its_part) {
            self.refuse(&format!("{} has lost its part of the backup", pod.name), AFRESH);
        }
    }
}

#[cfg(test)]
mod tests {
    use redisop_api::cluster::RedisClusterSpec;
    use redisop_api::findings::Findings;
    use redisop_api::redis::ARRIVED_ANNOTATION;
    use redisop_topology::fixtures::Scene;

    use super::*;
    use crate::redis::plan::arrival::plan;
    use crate::redis::plan::tests::{edit, observed};

    /// Returns a resource without a status, whose pods hold data, and whose annotation names a restore from `s3://a/b`.
    fn created_again(url: &str) -> Observation {
        let mut seen = observed(Scene::healthy());
        edit(&mut seen, json!({"restoreFrom": {"url": url}}));
        seen.metadata
            .annotations
            .get_or_insert_default()
            .insert(ARRIVED_ANNOTATION.into(), "cache from s3://a/b".into());
        seen.instance.arrival.catch_up(&seen.metadata, &seen.status, None);
        seen
    }

    #[test]
    fn a_restore_counts_as_done_only_for_the_same_backup_and_with_data_in_every_shard() {
        let outcome = |seen: &Observation| {
            let arrival = plan(seen, true);
            (arrival.status.unwrap().phase, arrival.problem.map(|problem| problem.reason))
        };
        assert_eq!(outcome(&created_again("s3://a/b")), (Restored, None));
        assert_eq!(outcome(&created_again("s3://a/other")), (Fetching, Some(Reason::RestoreRefused)));

        let mut with_one_shard = created_again("s3://a/b");
        with_one_shard.instance.sharding = RedisClusterSpec::default().resolve(&mut Findings::default()).sharding;
        assert_eq!(outcome(&with_one_shard).0, Fetching);
    }
}
