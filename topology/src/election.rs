//! Elects a master when the Sentinels cannot: at the first start, after every pod has stopped, when two pods claim the
//! same epoch, and when the master has missed a later epoch.

use std::time::Duration;

use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::Instance;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, Position};
use redisop_protocol::requests::{Member, Promote};
use redisop_protocol::sentinel::needed_for_failover;
use redisop_protocol::site::SiteRole;

use crate::pod_set::PodSet;
use crate::site::Sites;

/// How long a missed epoch must last to count. During a handover, reports from different moments can look like one.
const MISSED_EPOCH_FOR: Duration = Duration::from_secs(5);

/// What an election needs to know beyond the pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// For how long an election has been due.
    pub masterless_for: Duration,
    /// The last epoch in the resource's status. It outlives the pods.
    pub recorded_epoch: u64,
    /// One more than the highest ordinal that has a PVC.
    pub pvcs: u32,
}

/// The pod that is to become the master, and the request to send it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Elected {
    pub member: Member,
    pub request: Promote,
}

/// What an election is waiting for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// This pod is already the master, but is not serving yet or cannot be reached.
    Master(String),
    Sentinels,
    /// This pod has not said what data it holds, and may have the best copy.
    Pod(String),
    /// Some Sentinels cannot be reached, and could be promoting a replica.
    UnseenSentinels,
    /// The last master's copy may be on a PVC that has no pod. This many pods would mount every PVC.
    Pvcs(u32),
    /// This pod may hold the best copy, and one of its files is damaged.
    Damaged(String),
    /// A restore or a migration has not delivered the data yet.
    Data,
    /// The latest term is the other site's.
    Standby,
    /// The other site has just handed over, and has chosen the pod itself.
    Switchover,
    /// The other site has not been heard. It may have been promoted, or hold more.
    PeerSite,
    PeerSiteHasMore,
}

impl Wait {
    /// Describes the wait as a problem, with the user's next step.
    pub fn problem(&self) -> Problem {
        let (message, next_step) = match self {
            Self::Master(pod) => (
                format!("{pod} is the master, but is not serving"),
                "Wait for it, or for the Sentinels to replace it".into(),
            ),
            Self::Data => ("its data has not arrived".into(), "Wait".into()),
            Self::Standby => ("this site is the standby".into(), "Write to the other site".into()),
            Self::Switchover => ("the other site is handing over".into(), "Wait".into()),
            Self::PeerSite => (
                "none is elected until the other site says what data it holds, and whether it has been promoted".into(),
                "Create that site, or restore the link. To go on without it: kubectl redisop promote NAME".into(),
            ),
            Self::PeerSiteHasMore => (
                "the other site holds data that this one lacks".into(),
                "Run there: kubectl redisop promote NAME. To give that data up, run it here".into(),
            ),
            Self::Sentinels => ("the master is gone".into(), "Wait: the Sentinels are promoting a replica".into()),
            Self::Pod(pod) => (
                format!("none is elected until {pod} says what data it holds"),
                format!(
                    "Get {pod} running: it may have the best copy. To go on without it: \
                     kubectl redisop failover NAME --force --to POD"
                ),
            ),
            Self::Damaged(pod) => (
                format!("{pod} may have the newest data, and one of its files is damaged"),
                format!("See the problem DamagedFile of {pod}"),
            ),
            Self::UnseenSentinels => (
                "too few Sentinels answer to rule out a failover of their own".into(),
                "Get a majority of the Sentinels running. To go on without them: \
                 kubectl redisop failover NAME --force --to POD"
                    .into(),
            ),
            Self::Pvcs(count) => (
                "the newest data may be on the PVC of a pod that a scale-in has removed".into(),
                format!(
                    "Set spec.replicas to {count} until there is a master, or delete the PVCs that you do not want"
                ),
            ),
        };
        Problem::new(Reason::NoMaster, format!("there is no master: {message}"), next_step)
    }
}

/// Chooses the master for an instance that has none, or returns what the election has to wait for.
pub fn elect(name: &InstanceName, instance: &Instance, pod_set: &PodSet, history: &History) -> Result<Elected, Wait> {
    if crate::arrival::is_awaited(instance, pod_set) {
        return Err(Wait::Data);
    }
    let sites = Sites::of(instance, pod_set, history.recorded_epoch);
    if sites.as_ref().is_some_and(|sites| sites.role() == SiteRole::Standby) {
        return Err(Wait::Standby);
    }
    let peers = pod_set.peer_reports();
    let needs_votes = can_vote(instance, pod_set);
    let replaces = missed_epoch(&peers, history);
    match peers.named_master().filter(|master| peers.claims().any(|claim| claim == *master)) {
        Some(master) if peers.is_contested() => return settle_contest(master, &peers, pod_set, needs_votes),
        Some(master) if replaces.is_none() => return Err(Wait::Master(pod_set.name_of(master.ip))),
        _ => {}
    }

    let tuning = &instance.sentinels.tuning;
    let has_replica = peers.data_pods().any(|(_, _, data)| data.synced && !data.server.is_waiting());
    // The Sentinels get enough time for one failed election and a second one.
    let their_turn = tuning.down_after + tuning.failover_timeout * 4 + Duration::from_secs(2);
    if needs_votes && has_replica && replaces.is_none() && history.masterless_for < their_turn {
        return Err(Wait::Sentinels);
    }

    let members = settled_members(name, instance, pod_set)?;
    let is_unseen = pod_set.of(Component::Sentinel).any(|pod| pod.ip.is_some() && pod.answer.is_err());
    if !needs_votes && has_replica && is_unseen {
        return Err(Wait::UnseenSentinels);
    }

    let (damaged, intact): (Vec<_>, Vec<_>) =
        members.iter().cloned().partition(|(_, data)| data.disk.damaged_file.is_some());
    let best = best_copy(&intact, instance);
    let best_reach = best.and_then(|(_, position)| Position::reach(position));
    if let Some((member, _)) = damaged.iter().find(|(_, data)| Position::reach(data.position) > best_reach) {
        return Err(Wait::Damaged(member.pod.clone()));
    }
    let (member, position) = best.ok_or_else(|| Wait::Pod(name.pod(Component::Redis, 0)))?;
    if position.is_none() && instance.arrival.phase.is_some() {
        return Err(Wait::Data);
    }
    let epoch = position.map(|position| position.epoch);
    let has_last_master =
        members.iter().filter_map(|(_, data)| data.position).any(|each| each.as_master && Some(each.epoch) == epoch);
    let is_live = members.iter().any(|(each, data)| each == member && data.synced);
    let is_latest = epoch >= Some(history.recorded_epoch) && (has_last_master || is_live);
    if history.pvcs > members.len() as u32 && !is_latest {
        return Err(Wait::Pvcs(history.pvcs));
    }
    // A copy with a damaged record ranks last. That is safe only if the best copy is known to be the latest, or if
    // there is no other copy.
    let copies = members.iter().filter(|(_, data)| data.position.is_some());
    let unranked = copies.clone().find(|(_, data)| data.disk.has_damaged_record);
    if let Some((member, _)) = unranked.filter(|_| !is_latest && copies.count() > 1) {
        return Err(Wait::Damaged(member.pod.clone()));
    }
    sites.map_or(Ok(()), |sites| sites.check_election(position, has_replica, history))?;
    let above_epoch = peers.highest_epoch().max(history.recorded_epoch);
    let request = Promote { position, above_epoch, needs_votes, replaces, forced: false };
    Ok(Elected { member: member.clone(), request })
}

/// Returns true if the instance needs an election: it has no master, or its master is contested or out of date.
pub fn is_due(instance: &Instance, pod_set: &PodSet) -> bool {
    let peers = pod_set.peer_reports();
    let is_in_doubt = peers.is_contested() || peers.missed_epoch().is_some();
    instance.data.count > 0 && !peers.is_standby() && (pod_set.presumed_master().is_none() || is_in_doubt)
}

/// Returns a later epoch that the master has missed, if that has lasted longer than a handover explains.
pub(crate) fn missed_epoch(peers: &PeerReports, history: &History) -> Option<u64> {
    peers.missed_epoch().filter(|_| history.masterless_for > MISSED_EPOCH_FOR)
}

/// Returns true if enough Sentinels run to promote a replica.
pub(crate) fn can_vote(instance: &Instance, pod_set: &PodSet) -> bool {
    let sentinels = pod_set.of(Component::Sentinel).count().max(instance.count(Component::Sentinel) as usize) as u32;
    let running = pod_set.peer_reports().running_sentinels().count() as u32;
    running > 0 && running >= needed_for_failover(sentinels, instance.sentinels.tuning.quorum)
}

/// Of two masters in one epoch, elects the one with more writes. Its new epoch deposes the other.
fn settle_contest(master: Master, peers: &PeerReports, pod_set: &PodSet, needs_votes: bool) -> Result<Elected, Wait> {
    let claimants = peers.data_pods().filter(|(_, _, data)| data.master_epoch == Some(master.epoch));
    let best = claimants.max_by_key(|(_, _, data)| Position::reach(data.position));
    let (ip, report, data) = best.ok_or_else(|| Wait::Master(pod_set.name_of(master.ip)))?;
    let (above_epoch, replaces) = (peers.highest_epoch(), Some(master.epoch));
    let request = Promote { position: data.position, above_epoch, needs_votes, replaces, forced: false };
    Ok(Elected { member: Member { pod: report.pod.clone(), ip }, request })
}

/// Returns every data pod, once each has answered and none is starting, loading, failing over or stopping.
fn settled_members<'a>(
    name: &InstanceName,
    instance: &Instance,
    pod_set: &'a PodSet,
) -> Result<Vec<(Member, &'a DataReport)>, Wait> {
    let mut wanted = (0..instance.data.count).map(|ordinal| name.pod(Component::Redis, ordinal));
    if let Some(absent) = wanted.find(|pod| pod_set.named(pod).is_none()) {
        return Err(Wait::Pod(absent));
    }
    let is_settled = |data: &&DataReport| match &data.server {
        Process::Waiting { .. } => true,
        Process::Running(info) => !info.loading && !info.failing_over,
        Process::Starting | Process::Silent => false,
    };
    pod_set
        .of(Component::Redis)
        .map(|pod| match (pod.ip, pod.data().filter(is_settled)) {
            (Some(ip), Some(data)) if !pod.is_stopping() => Ok((Member { pod: pod.name.clone(), ip }, data)),
            _ => Err(Wait::Pod(pod.name.clone())),
        })
        .collect()
}

fn best_copy<'a>(members: &'a [(Member, &DataReport)], instance: &Instance) -> Option<(&'a Member, Option<Position>)> {
    // Reversed, so that the first of equals wins: repeating an election must pick the same pod.
    let copies = || members.iter().rev().map(|(member, data)| (member, data.position));
    let rank = |position: &Position| (position.epoch, position.offset, position.as_master, position.exact);
    let best = copies().max_by_key(|(_, position)| position.as_ref().map(rank))?;
    let Some(Position { epoch, exact, .. }) = best.1 else {
        // A replica has no position if its master died before any agent confirmed it, and still has that master's data.
        // A server that has never synced reports an offset of 0 or 1, but so may one that has, of an idle master.
        let offset = |data: &DataReport| data.info().map(|info| info.offset.max(1));
        return members.iter().rev().max_by_key(|(_, data)| offset(data)).map(|(member, _)| (member, None));
    };
    // A master that still runs has all that its replicas have, even if its report is older than theirs.
    if let Some((member, data)) = members.iter().find(|(_, data)| data.master_epoch == Some(epoch)) {
        return Some((member, data.position));
    }
    if exact || instance.keeps_only_snapshots() {
        return Some(best);
    }
    // After a crash, append-only files hold at least what their record says, and a master's hold the most. But the
    // last writes of a copy that has not crashed may be missing from them.
    let of_epoch = || copies().filter_map(|(member, each)| Some((member, each.filter(|each| each.epoch == epoch)?)));
    let certain = of_epoch().filter(|(_, each)| each.exact).map(|(_, each)| each.offset).max();
    let master = of_epoch().find(|(_, each)| each.as_master && Some(each.offset) >= certain);
    Some(master.map_or(best, |(member, position)| (member, Some(position))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use redisop_protocol::report::{Detail, Report, Unreachable};

    use super::*;
    use crate::fixtures::Scene;

    fn at(epoch: u64, offset: u64) -> Position {
        Position { epoch, offset, as_master: false, exact: true }
    }

    fn restarted(positions: [Option<Position>; 3]) -> Scene {
        let mut scene = Scene::healthy();
        (0..).zip(positions).for_each(|(ordinal, position)| scene.restart(ordinal, position));
        scene
    }

    fn winner(scene: &Scene, history: History) -> Result<String, Wait> {
        elect(&scene.name, &scene.instance, &scene.pod_set, &history).map(|elected| elected.member.pod)
    }

    #[test]
    fn epoch_goes_before_offset_and_any_data_before_none() {
        let scene = restarted([None, Some(Position { as_master: true, ..at(4, 9000) }), Some(at(5, 10))]);
        assert_eq!(winner(&scene, History::default()), Ok("cache-redis-2".into()));
    }

    #[test]
    fn a_replica_with_data_of_an_unknown_epoch_goes_before_an_empty_pod() {
        let mut scene = Scene::healthy();
        [0, 2].into_iter().for_each(|ordinal| scene.restart(ordinal, None));
        (scene.data(1).position, scene.data(1).synced) = (None, false);
        assert_eq!(winner(&scene, History::default()), Ok("cache-redis-1".into()));
    }

    #[test]
    fn after_a_crash_of_all_the_master_goes_before_its_replicas() {
        let master = Position { as_master: true, exact: false, ..at(5, 100) };
        let crashed = Position { exact: false, ..at(5, 120) };
        assert_eq!(
            winner(&restarted([Some(crashed), Some(master), None]), History::default()),
            Ok("cache-redis-1".into())
        );
        let outlived = restarted([Some(at(5, 120)), Some(master), None]);
        assert_eq!(winner(&outlived, History::default()), Ok("cache-redis-0".into()));

        let mut snapshots = restarted([Some(crashed), Some(master), None]);
        snapshots.instance.config = [("save".into(), vec!["60 1".into()])].into();
        assert_eq!(winner(&snapshots, History::default()), Ok("cache-redis-0".into()));
    }

    #[test]
    fn nobody_is_elected_while_a_pod_is_absent_silent_or_stopping() {
        let changes: [fn(&mut Scene); 3] = [
            |scene| scene.pod_set.pods.retain(|pod| pod.name != "cache-redis-2"),
            |scene| scene.pod("cache-redis-2").answer = Err(Unreachable::Silent),
            |scene| scene.pod("cache-redis-2").terminating = true,
        ];
        for change in changes {
            let mut scene = restarted([None; 3]);
            change(&mut scene);
            assert_eq!(winner(&scene, History::default()), Err(Wait::Pod("cache-redis-2".into())));
        }
    }

    #[test]
    fn the_sentinels_go_first_and_an_empty_master_never_returns() {
        let mut scene = Scene::healthy();
        scene.restart(0, None);
        assert_eq!(winner(&scene, History::default()), Err(Wait::Sentinels));
        let late = History { masterless_for: Duration::from_secs(60), ..Default::default() };
        let elected = elect(&scene.name, &scene.instance, &scene.pod_set, &late).unwrap();
        assert_eq!((elected.member.pod.as_str(), elected.request.needs_votes), ("cache-redis-1", true));

        for sentinel in ["cache-sentinel-0", "cache-sentinel-1"] {
            scene.pod(sentinel).answer = Err(Unreachable::Silent);
        }
        assert_eq!(winner(&scene, late), Err(Wait::UnseenSentinels));
    }

    #[test]
    fn of_two_that_claim_one_epoch_the_one_with_more_writes_leads() {
        let mut scene = Scene::healthy();
        scene.promote(2, 5);
        scene.data(0).position.as_mut().unwrap().offset += 1;
        assert!(is_due(&scene.instance, &scene.pod_set));
        let Elected { member, request } =
            elect(&scene.name, &scene.instance, &scene.pod_set, &History::default()).unwrap();
        assert_eq!((member.pod.as_str(), request.replaces), ("cache-redis-0", Some(5)));
    }

    #[test]
    fn a_master_that_has_missed_an_epoch_gives_way_to_a_replica_that_has_not() {
        let mut scene = Scene::healthy();
        assert!(!is_due(&scene.instance, &scene.pod_set));
        scene.data(2).position = Some(at(6, 1));
        assert!(is_due(&scene.instance, &scene.pod_set));
        assert_eq!(winner(&scene, History::default()), Err(Wait::Master("cache-redis-0".into())));
        let late = History { masterless_for: MISSED_EPOCH_FOR * 2, ..Default::default() };
        let Elected { member, request } = elect(&scene.name, &scene.instance, &scene.pod_set, &late).unwrap();
        assert_eq!((member.pod.as_str(), request.replaces), ("cache-redis-2", Some(6)));
    }

    #[test]
    fn a_master_stays_if_only_an_haproxy_knows_the_epoch_that_it_missed() {
        let mut scene = Scene::healthy();
        let Ok(Report { detail: Detail::Haproxy(proxy), .. }) = &mut scene.pod("cache-haproxy-0").answer else {
            panic!("it is no HAProxy")
        };
        proxy.epoch = 6;
        scene.data(2).position.as_mut().unwrap().offset += 1;
        let late = History { masterless_for: MISSED_EPOCH_FOR * 2, ..Default::default() };
        assert_eq!(winner(&scene, late.clone()), Ok("cache-redis-0".into()));

        scene.pod("cache-redis-1").answer = Err(Unreachable::Silent);
        let problems = crate::diagnosis::diagnose(&scene.name, &scene.instance, &scene.pod_set, &late);
        assert_eq!(problems[0], Wait::Pod("cache-redis-1".into()).problem());
        assert!(crate::force::is_needed(&scene.pod_set, &late));
        assert!(!crate::force::is_needed(&scene.pod_set, &History::default()));
    }

    #[test]
    fn a_claim_without_a_pod_may_hold_the_last_master() {
        let history = History { pvcs: 5, ..Default::default() };
        assert_eq!(winner(&restarted([Some(at(5, 1)); 3]), history.clone()), Err(Wait::Pvcs(5)));
        let with_master = restarted([Some(Position { as_master: true, ..at(5, 1) }), None, None]);
        assert_eq!(winner(&with_master, history.clone()), Ok("cache-redis-0".into()));
        assert_eq!(winner(&with_master, History { recorded_epoch: 6, ..history }), Err(Wait::Pvcs(5)));
    }

    fn position() -> impl Strategy<Value = Option<Position>> {
        let parts = (0..9u64, 0..4u64, any::<bool>(), any::<bool>());
        prop::option::of(parts.prop_map(|(epoch, offset, as_master, exact)| Position {
            epoch,
            offset,
            as_master,
            exact,
        }))
    }

    proptest! {
        #[test]
        fn no_better_copy_is_passed_over(positions in [position(), position(), position()]) {
            let scene = restarted(positions);
            let Promote { position: chosen, above_epoch, .. } =
                elect(&scene.name, &scene.instance, &scene.pod_set, &History::default()).unwrap().request;
            for other in positions.into_iter().flatten() {
                let chosen = chosen.expect("an empty pod was elected over data");
                prop_assert!(above_epoch >= other.epoch && chosen.epoch >= other.epoch);
                if other.epoch == chosen.epoch && other.offset > chosen.offset {
                    prop_assert!(chosen.as_master, "a replica that is behind was elected");
                    prop_assert!(!other.exact, "a copy that has not crashed was passed over");
                }
            }
        }
    }
}
