//! A forced failover: a user chooses the master, for when the best copy may be out of reach.

use redisop_api::redis::Instance;
use redisop_failover::cluster::roster::Peer;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::report::Position;
use redisop_protocol::requests::{Member, Promote};

use crate::cluster::repair::promotion;
use crate::election::{Elected, History, can_vote, missed_epoch};
use crate::pod_set::PodSet;
use crate::site::Sites;

/// Unreachable pods may have used epochs that no other pod has heard of. The new epoch skips this many to outrank them.
const EPOCH_MARGIN: u64 = 100;

/// The error for a forced failover of an instance that does not accept data loss.
pub const NO_CONSENT: &str = "a forced failover can lose writes; to allow that, set spec.acceptDataLoss: true";

/// The error for a promotion of a standby whose primary is in order.
pub const PEER_SITE_SERVES: &str = "the other site answers and has a master; kubectl redisop switchover loses no write";

/// Returns true if no master takes the clients' writes. A master that does can hand over as usual, without loss.
pub fn is_needed(pod_set: &PodSet, history: &History) -> bool {
    pod_set.presumed_master().is_none_or(|master| master.data().is_some_and(|data| data.is_cut_off()))
        || missed_epoch(&pod_set.peer_reports(), history).is_some()
}

/// Returns the request that makes `chosen` the master, whatever data it holds. The spec must accept data loss.
pub fn elect(instance: &Instance, pod_set: &PodSet, history: &History, chosen: &str) -> Result<Elected, String> {
    if !instance.accepts_data_loss {
        return Err(NO_CONSENT.into());
    }
    let pod = pod_set.named(chosen).filter(|pod| !pod.is_stopping());
    let Some((ip, data)) = pod.and_then(|pod| pod.ip.zip(pod.data())) else {
        return Err(format!("{chosen} is not a data pod that answers; choose one that does"));
    };
    if let Some(peer) = pod.and_then(|pod| Peer::new(ip, pod.report()?)) {
        let is_replica = peer.is_running() && !peer.is_master();
        return is_replica
            .then(|| promotion(peer, false))
            .ok_or(format!("{chosen} is not a replica that runs; choose one"));
    }
    let sites = Sites::of(instance, pod_set, history.recorded_epoch);
    if sites.as_ref().and_then(Sites::peer_master).is_some() {
        return Err(PEER_SITE_SERVES.into());
    }
    let floor = sites.map_or(0, |sites| sites.epoch_floor());
    let last_epoch = pod_set.peer_reports().highest_epoch().max(history.recorded_epoch).max(floor);
    let request = Promote {
        position: data.position,
        above_epoch: last_epoch + EPOCH_MARGIN,
        needs_votes: can_vote(instance, pod_set),
        replaces: Some(last_epoch),
        forced: true,
    };
    Ok(Elected { member: Member { pod: chosen.to_owned(), ip }, request })
}

/// Lists what may be lost if `chosen` becomes the master, as one clause for each cause.
pub fn at_stake(
    name: &InstanceName,
    instance: &Instance,
    pod_set: &PodSet,
    history: &History,
    chosen: &str,
) -> Vec<String> {
    if let Some((shard, _)) = name.place(chosen) {
        return vec![format!("whatever only another pod of shard {shard} holds")];
    }
    let own = pod_set.named(chosen).and_then(|pod| pod.data()?.position);
    let ordinals = 0..instance.data.count.max(history.pvcs);
    let mut pods: Vec<String> = ordinals.map(|each| name.pod(Component::Redis, each)).collect();
    pods.extend(pod_set.of(Component::Redis).map(|pod| pod.name.clone()));
    pods.sort();
    pods.dedup();
    let stake = |pod: &String| match (pod_set.named(pod).and_then(|pod| pod.data()).map(|data| data.position), own) {
        (None, _) => Some(format!("whatever only {pod} holds, which cannot be asked")),
        (Some(Some(theirs)), Some(own)) if theirs.epoch == own.epoch && !(theirs.exact && own.exact) => {
            let is_behind = theirs.exact && theirs.offset <= own.offset;
            (!is_behind).then(|| format!("the last writes of {pod}, if it is ahead, which a crash has left open"))
        }
        (Some(theirs), _) if Position::reach(theirs) <= Position::reach(own) => None,
        (Some(Some(theirs)), Some(own)) if theirs.epoch == own.epoch => {
            Some(format!("the {} bytes of writes by which {pod} is ahead", theirs.offset - own.offset))
        }
        (Some(_), Some(own)) => Some(format!("all that {pod} has taken since epoch {}", own.epoch)),
        (Some(_), None) => Some(format!("all the data on {pod}, since {chosen} is empty")),
    };
    let of_sites =
        Sites::of(instance, pod_set, history.recorded_epoch).and_then(|sites| sites.at_stake(pod_set.named(chosen)));
    of_sites.into_iter().chain(pods.iter().filter(|pod| *pod != chosen).filter_map(stake)).collect()
}

#[cfg(test)]
mod tests {
    use redisop_protocol::report::Unreachable;

    use super::*;
    use crate::fixtures::Scene;

    #[test]
    fn it_needs_consent_and_names_each_copy_that_may_be_better() {
        let mut scene = Scene::healthy();
        assert!(!is_needed(&scene.pod_set, &History::default()));
        scene.pod("cache-redis-0").answer = Err(Unreachable::Refused);
        assert!(!is_needed(&scene.pod_set, &History::default()), "the Sentinels still see it at work");
        (0..3).for_each(|ordinal| scene.view(ordinal).master_down = true);
        scene.restart(1, Some(Position { epoch: 5, offset: 900, as_master: false, exact: true }));
        assert!(is_needed(&scene.pod_set, &History::default()));
        assert_eq!(
            at_stake(&scene.name, &scene.instance, &scene.pod_set, &History::default(), "cache-redis-1"),
            [
                "whatever only cache-redis-0 holds, which cannot be asked",
                "the 100 bytes of writes by which cache-redis-2 is ahead"
            ]
        );
        scene.restart(2, Some(Position { epoch: 5, offset: 800, ..Position::default() }));
        let history = History { pvcs: 4, ..Default::default() };
        assert_eq!(
            at_stake(&scene.name, &scene.instance, &scene.pod_set, &history, "cache-redis-1")[1..],
            [
                "the last writes of cache-redis-2, if it is ahead, which a crash has left open",
                "whatever only cache-redis-3 holds, which cannot be asked"
            ]
        );

        let choose = |scene: &Scene, pod: &str| elect(&scene.instance, &scene.pod_set, &History::default(), pod);
        assert_eq!(choose(&scene, "cache-redis-1"), Err(NO_CONSENT.into()));
        scene.instance.accepts_data_loss = true;
        assert!(choose(&scene, "cache-redis-0").unwrap_err().contains("not a data pod that answers"));
        assert_eq!(choose(&scene, "cache-redis-1").unwrap().request.above_epoch, 105);
    }
}
