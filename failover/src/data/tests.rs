use std::time::Duration;

use redisop_protocol::info::{Fork, Upstream};
use redisop_protocol::report::{FENCE_SHUT, Unreachable};
use redisop_protocol::site::SiteRole;
use redisop_topology::fixtures::{Scene, data_ip};

use super::steps::{STAND_BACK, WRONG_MASTER_FOR};
use super::*;
use crate::diverged_copy::CopyStep;
use crate::handover::{SEEK_SUCCESSOR_FOR, ShutdownStep};

/// The state of a pod that has been running in the scene, and has taken its latest reading.
fn running(scene: &mut Scene, ordinal: u8, now: Instant) -> DataState {
    let mut state = DataState::new(data_ip(ordinal), None);
    read(&mut state, scene, ordinal, now);
    state
}

/// The steps but for those of the fence, which are taken.
fn read(state: &mut DataState, scene: &mut Scene, ordinal: u8, now: Instant) -> Vec<DataStep> {
    state.server = scene.data(ordinal).server.clone();
    state.update(&scene.peer_reports_at(now), &scene.settings(), now);
    let mut steps = state.steps(&scene.peer_reports(), now);
    steps.extract_if(.., |step| matches!(step, DataStep::SetFence(_))).for_each(|step| state.note_outcome(&step, true));
    steps
}

fn master_loss(state: &DataState, scene: &Scene, now: Instant) -> Option<MasterLoss> {
    state.master_loss(&scene.peer_reports(), &scene.settings(), now)
}

fn to_pod_1() -> Announcement {
    Announcement { epoch: 6, from: data_ip(0), to: data_ip(1), deadline: Duration::from_secs(2) }
}

#[test]
fn a_healthy_instance_needs_no_step() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    for ordinal in 0..3 {
        let state = running(&mut scene, ordinal, now);
        assert_eq!(state.report(), *scene.data(ordinal));
        assert_eq!(state.steps(&scene.peer_reports(), now), []);
    }
}

#[test]
fn a_master_that_is_back_stays_fenced_until_another_leads() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    scene.restart(0, None);
    let mut state = DataState::new(data_ip(0), None);
    assert!(
        matches!(read(&mut state, &mut scene, 0, now)[..], [DataStep::KeepFenced(reason)] if reason.contains("was the master"))
    );
    scene.promote(2, 6);
    assert_eq!(read(&mut state, &mut scene, 0, now), [DataStep::StartFollowing(data_ip(2))]);
}

#[test]
fn newer_data_is_not_given_up_to_an_older_master() {
    let state = DataState::new(data_ip(1), Some(Position { epoch: 9, ..Default::default() }));
    let steps = state.steps(&Scene::healthy().peer_reports(), Instant::now());
    assert!(matches!(steps[..], [DataStep::KeepFenced(reason)] if reason.contains("newer")), "{steps:?}");
}

#[test]
fn a_replica_cannot_be_promoted_before_its_first_sync() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    scene.info(1).upstream.as_mut().unwrap().linked = false;
    let state = running(&mut scene, 1, now);
    assert_eq!(state.steps(&scene.peer_reports(), now), [DataStep::SetPriority(NEVER_PROMOTE)]);
    assert!(!state.is_ready());
}

#[test]
fn the_target_leads_only_on_the_starters_word() {
    for completed in [true, false] {
        let (mut scene, now) = (Scene::healthy(), Instant::now());
        let mut target = running(&mut scene, 1, now);
        target.expect(to_pod_1(), now).unwrap();
        scene.info(1).upstream = None;
        assert_eq!((read(&mut target, &mut scene, 1, now), target.master_epoch), (vec![], None));

        scene.data(0).last_handover = Some(HandoverEnd { epoch: 6, completed, ..Default::default() });
        let expected = if completed { (vec![], Some(6)) } else { (vec![DataStep::Follow(data_ip(0))], None) };
        assert_eq!((read(&mut target, &mut scene, 1, now), target.master_epoch), expected);
    }
}

#[test]
fn the_epoch_of_a_failed_handover_is_not_used_again() {
    let mut scene = Scene::healthy();
    scene.data(0).last_handover = Some(HandoverEnd { epoch: 6, completed: false, ..Default::default() });
    assert_eq!(scene.peer_reports().highest_epoch(), 6);
}

#[test]
fn the_old_master_takes_over_again_if_a_stranger_has_its_targets_address() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut starter = running(&mut scene, 0, now);
    starter.note_outgoing(to_pod_1(), Default::default());
    scene.info(0).upstream = Some(Upstream { ip: Some(data_ip(1)), linked: false, priority: USUAL_PRIORITY });
    (scene.data(0).master_epoch, scene.view(0).master, scene.view(0).epoch) = (None, data_ip(1), 6);
    scene.pod("cache-redis-1").answer = Err(Unreachable::Stranger);
    read(&mut starter, &mut scene, 0, now);
    assert_eq!(master_loss(&starter, &scene, now), Some(MasterLoss::Unfinished { epoch: 6 }));
}

#[test]
fn a_bystander_stands_back_and_then_follows() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut other = running(&mut scene, 2, now);
    other.expect(to_pod_1(), now).unwrap();
    assert_eq!(read(&mut other, &mut scene, 2, now), [DataStep::SetPriority(STAND_BACK)]);
    scene.promote(1, 6);
    assert_eq!(read(&mut other, &mut scene, 2, now), [DataStep::Follow(data_ip(1))]);
}

#[test]
fn a_server_that_sentinels_just_moved_is_not_moved_back_by_a_stale_picture() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let (mut promoted, mut moved) = (running(&mut scene, 1, now), running(&mut scene, 2, now));
    scene.info(1).upstream = None;
    scene.info(2).upstream.as_mut().unwrap().ip = Some(data_ip(1));
    assert_eq!(read(&mut promoted, &mut scene, 1, now), []);
    assert_eq!(read(&mut moved, &mut scene, 2, now), []);
    assert_eq!(read(&mut moved, &mut scene, 2, now + WRONG_MASTER_FOR * 2), [DataStep::Follow(data_ip(0))]);
}

#[test]
fn a_promoted_server_takes_no_write_until_its_pod_is_named() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let (mut promoted, mut target) = (running(&mut scene, 1, now), running(&mut scene, 1, now));
    target.expect(to_pod_1(), now).unwrap();
    scene.info(1).upstream = None;
    read(&mut promoted, &mut scene, 1, now);
    read(&mut target, &mut scene, 1, now);
    assert_eq!((promoted.report().fence, target.report().fence), (fence::UNCONFIRMED, ARMED));
    read(&mut target, &mut scene, 1, now + to_pod_1().deadline);
    assert_eq!(target.report().fence, fence::UNCONFIRMED);

    scene.promote(1, 6);
    read(&mut promoted, &mut scene, 1, now);
    assert_eq!((promoted.master_epoch, promoted.report().fence <= ARMED), (Some(6), true));
}

#[test]
fn a_deposed_master_shuts_its_fence_keeps_a_snapshot_and_follows() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut deposed = running(&mut scene, 0, now);
    scene.promote(1, 6);
    let mut take = |scene: &mut Scene| {
        let steps = read(&mut deposed, scene, 0, now);
        steps.iter().for_each(|step| deposed.note_outcome(step, true));
        assert_eq!((deposed.master_epoch, deposed.report().fence), (None, FENCE_SHUT));
        steps
    };
    assert_eq!(take(&mut scene), [DataStep::KeepCopy(CopyStep::TakeSnapshot), DataStep::CloseClients]);
    scene.info(0).saving = true;
    assert_eq!(take(&mut scene), []);
    scene.info(0).saving = false;
    assert_eq!(take(&mut scene), [DataStep::KeepCopy(CopyStep::KeepFiles(5))]);
    assert_eq!(take(&mut scene), [DataStep::Follow(data_ip(1))]);
}

#[test]
fn a_deposed_master_that_has_not_diverged_follows_at_once_and_closes_its_clients_twice() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut deposed = running(&mut scene, 0, now);
    scene.promote(1, 6);
    scene.info(1).fork = Some(Fork { replication_id: "history".into(), offset: 1000 });
    assert_eq!(read(&mut deposed, &mut scene, 0, now)[0], DataStep::Follow(data_ip(1)));

    scene.info(0).upstream = scene.info(2).upstream.clone();
    scene.info(0).upstream.as_mut().unwrap().ip = Some(data_ip(1));
    for (after, closes) in [(0, true), (1, false), (3, true), (60, false)] {
        let steps = read(&mut deposed, &mut scene, 0, now + Duration::from_secs(after));
        assert_eq!(steps.contains(&DataStep::CloseClients), closes, "after {after} s");
        steps.iter().for_each(|step| deposed.note_outcome(step, true));
    }
}

#[test]
fn a_stopping_master_hands_over_while_anyone_stays() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut master = running(&mut scene, 0, now);
    assert_eq!(master.shutdown_step(&scene.peer_reports(), now), None);
    master.begin_stopping(now);
    scene.report("cache-redis-1").stopping = true;
    assert_eq!(master.shutdown_step(&scene.peer_reports(), now), Some(ShutdownStep::HandOver));
    assert_eq!(master.shutdown_step(&scene.peer_reports(), now + SEEK_SUCCESSOR_FOR), Some(ShutdownStep::Exit));
    scene.report("cache-redis-2").stopping = true;
    assert_eq!(master.shutdown_step(&scene.peer_reports(), now), Some(ShutdownStep::Exit));
}

#[test]
fn a_target_sees_an_accepted_handover_through_but_accepts_none_once_stopping() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut target = running(&mut scene, 1, now);
    target.expect(to_pod_1(), now).unwrap();
    target.begin_stopping(now);
    assert_eq!(target.shutdown_step(&scene.peer_reports(), now), Some(ShutdownStep::Wait));
    assert_eq!(target.expect(to_pod_1(), now), Err(Refusal::new("it is stopping")));
}

#[test]
fn an_election_is_refused_after_the_data_was_lost_or_a_master_appeared() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut replica = running(&mut scene, 1, now);
    let request = Promote {
        position: replica.report().position,
        above_epoch: 5,
        needs_votes: true,
        replaces: None,
        forced: false,
    };
    assert_eq!(
        replica.check_promotion(&request, &scene.peer_reports()),
        Err(Refusal::new("there is a master already"))
    );
    scene.restart(0, None);
    assert_eq!(replica.check_promotion(&request, &scene.peer_reports()), Ok(()));
    replica.note_exit(None);
    assert!(replica.check_promotion(&request, &scene.peer_reports()).unwrap_err().message.contains("no longer holds"));
}

#[test]
fn a_deposed_master_cannot_be_promoted_until_it_has_synced_but_one_that_handed_over_can() {
    for handed_over in [true, false] {
        let (mut scene, now) = (Scene::healthy(), Instant::now());
        let mut former = running(&mut scene, 0, now);
        if handed_over {
            former.note_outgoing(to_pod_1(), Default::default());
        }
        scene.promote(1, 6);
        scene.info(1).replication_id = "next".into();
        scene.info(0).upstream = Some(Upstream { ip: Some(data_ip(1)), linked: false, priority: USUAL_PRIORITY });
        let steps = read(&mut former, &mut scene, 0, now);
        assert_eq!(steps.contains(&DataStep::SetPriority(NEVER_PROMOTE)), !handed_over);
        assert_eq!(former.report().position.map(|position| position.epoch), Some(5));
    }
}

#[test]
fn a_replica_that_lost_its_link_does_not_outlive_a_stopping_master_as_a_candidate() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut replica = running(&mut scene, 1, now);
    scene.info(1).upstream.as_mut().unwrap().linked = false;
    assert_eq!(read(&mut replica, &mut scene, 1, now), []);
    scene.report("cache-redis-0").stopping = true;
    assert_eq!(read(&mut replica, &mut scene, 1, now), [DataStep::SetPriority(NEVER_PROMOTE)]);
}

#[test]
fn a_sync_that_finishes_loading_after_the_master_died_counts_as_a_copy() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    scene.info(1).loading = true;
    scene.info(1).upstream.as_mut().unwrap().linked = false;
    let mut replica = running(&mut scene, 1, now);
    assert_eq!(replica.report().position, None);
    scene.restart(0, None);
    scene.info(1).loading = false;
    read(&mut replica, &mut scene, 1, now);
    assert_eq!(replica.report().position, Some(Position { epoch: 5, offset: 1000, as_master: false, exact: true }));
}

#[test]
fn a_stopping_master_waits_for_its_busy_server() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut master = running(&mut scene, 0, now);
    master.begin_stopping(now);
    master.server = Process::Silent;
    assert_eq!(master.shutdown_step(&scene.peer_reports(), now), Some(ShutdownStep::Wait));
    assert_eq!(master.shutdown_step(&scene.peer_reports(), now + SEEK_SUCCESSOR_FOR), Some(ShutdownStep::Exit));
    master.load.note_no_answer(true, now);
    assert_eq!(master.shutdown_step(&scene.peer_reports(), now + SEEK_SUCCESSOR_FOR), Some(ShutdownStep::Wait));
}

#[test]
fn an_exit_leads_to_three_tries_with_the_freshest_replica() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut master = running(&mut scene, 0, now);
    assert_eq!(master_loss(&master, &scene, now), None);
    master.note_exit(Some(Position { epoch: 5, offset: 2000, as_master: true, exact: false }));
    let exited = MasterLoss::Exited { epoch: 5, candidates: vec![data_ip(1), data_ip(2)] };
    for second in 0..3 {
        assert_eq!(master_loss(&master, &scene, now + Duration::from_secs(second)).as_ref(), Some(&exited));
        master.note_try(&exited, now + Duration::from_secs(second));
    }
    assert_eq!(master_loss(&master, &scene, now + Duration::from_secs(9)), None);

    scene.info(1).offset += 1;
    let readings = [1, 2].map(|each| (data_ip(each), scene.info(each).clone()));
    assert_eq!(master.successor(data_ip(0), 5, &readings).unwrap().0, data_ip(1));
}

#[test]
fn a_master_that_wrote_alone_returns_from_its_own_file() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    (scene.info(0).replicas, scene.info(0).appending) = (vec![], true);
    scene.info(0).offset += 1;
    let mut master = running(&mut scene, 0, now);
    master.note_exit(Some(Position { epoch: 5, offset: 0, as_master: true, exact: false }));
    assert_eq!(master.successor(data_ip(0), 5, &[(data_ip(1), scene.info(1).clone())]).unwrap().0, data_ip(0));

    scene.restart(0, None);
    [1, 2].into_iter().for_each(|replica| scene.info(replica).long_unlinked = true);
    assert_eq!(master_loss(&master, &scene, now), Some(MasterLoss::Exited { epoch: 5, candidates: vec![] }));
    assert_eq!(master.successor(data_ip(0), 5, &[]).unwrap().0, data_ip(0));
}

#[test]
fn a_server_that_is_promoted_before_its_files_have_its_sync_records_nothing_until_they_do() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    scene.info(1).rewriting_aof = true;
    let mut promoted = running(&mut scene, 1, now);
    scene.promote(1, 6);
    let mut recorded_while = |is_rewriting| {
        scene.info(1).rewriting_aof = is_rewriting;
        read(&mut promoted, &mut scene, 1, now);
        promoted.to_record().map(|(position, _)| position.epoch)
    };
    assert_eq!([true, false, true].map(&mut recorded_while), [None, Some(6), Some(6)]);
}

#[test]
fn the_target_finishes_once_the_starter_is_down_unless_another_has_more() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut target = running(&mut scene, 1, now);
    target.expect(to_pod_1(), now).unwrap();
    scene.view(0).master_down = true;
    assert_eq!(master_loss(&target, &scene, now), None);
    scene.view(1).master_down = true;
    assert_eq!(master_loss(&target, &scene, now), Some(MasterLoss::Unfinished { epoch: 5 }));
    assert_eq!(master_loss(&target, &scene, now + Duration::from_secs(9)), None);
    scene.data(2).position.as_mut().unwrap().offset += 1;
    assert_eq!(master_loss(&target, &scene, now), None);
}

#[test]
fn the_starter_takes_the_role_back_from_a_target_that_never_claims_it() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut starter = running(&mut scene, 0, now);
    starter.note_outgoing(to_pod_1(), Default::default());
    scene.hand_over(1, 6);
    read(&mut starter, &mut scene, 0, now);
    assert_eq!(master_loss(&starter, &scene, now), None);
    assert_eq!(master_loss(&starter, &scene, now + Duration::from_secs(2)), Some(MasterLoss::Unfinished { epoch: 5 }));
    scene.restart(1, None);
    assert_eq!(master_loss(&starter, &scene, now), Some(MasterLoss::Unfinished { epoch: 5 }));
}

#[test]
fn the_last_replica_stays_until_its_master_has_lifted_the_fence() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut replica = running(&mut scene, 1, now);
    replica.begin_stopping(now);
    assert_eq!(replica.shutdown_step(&scene.peer_reports(), now), Some(ShutdownStep::Exit));
    scene.info(0).replicas.pop();
    assert_eq!(replica.shutdown_step(&scene.peer_reports(), now), Some(ShutdownStep::Wait));
    scene.data(0).fence = 0;
    assert_eq!(replica.shutdown_step(&scene.peer_reports(), now), Some(ShutdownStep::Exit));
}

#[test]
fn only_the_first_replica_replaces_a_master_and_only_once_it_and_most_sentinels_saw_the_lease_expire() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let (mut first, mut second) = (running(&mut scene, 1, now), running(&mut scene, 2, now));
    (first.masters_lease, second.masters_lease) = (LeaseState::Expired(5), LeaseState::Expired(5));
    for pod in ["cache-sentinel-0", "cache-sentinel-2"] {
        assert_eq!(master_loss(&first, &scene, now), None);
        let redisop_protocol::report::Detail::Sentinel(sentinel) = &mut scene.report(pod).detail else { panic!() };
        sentinel.expired_lease = Some(5);
    }
    let expired = MasterLoss::Expired { epoch: 5, master: data_ip(0), candidates: vec![data_ip(1), data_ip(2)] };
    assert_eq!((master_loss(&first, &scene, now), master_loss(&second, &scene, now)), (Some(expired), None));
    first.masters_lease = LeaseState::RecentlyExpired(5);
    assert_eq!(master_loss(&first, &scene, now), None);
}

#[test]
fn a_master_that_stays_busy_is_killed_only_if_a_replica_can_take_over() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut master = running(&mut scene, 0, now);
    master.server = Process::Silent;
    master.load.note_no_answer(true, now);
    let steps = |scene: &Scene, seconds| master.steps(&scene.peer_reports(), now + Duration::from_secs(seconds));
    assert_eq!((steps(&scene, 59), steps(&scene, 61)), (vec![], vec![DataStep::KillServer]));
    (1..3).for_each(|ordinal| scene.restart(ordinal, None));
    assert_eq!(steps(&scene, 61), []);
}

#[test]
fn a_replica_that_stays_busy_is_killed_unless_it_syncs_or_its_master_is_gone() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    let mut replica = running(&mut scene, 1, now);
    let steps = |replica: &DataState, scene: &Scene, seconds| {
        replica.steps(&scene.peer_reports(), now + Duration::from_secs(seconds))
    };
    replica.server = Process::Silent;
    replica.load.note_no_answer(true, now);
    assert_eq!((steps(&replica, &scene, 59), steps(&replica, &scene, 61)), (vec![], vec![DataStep::KillServer]));

    let mut without_master = Scene::healthy();
    without_master.restart(0, None);
    assert_eq!(steps(&replica, &without_master, 61), []);

    replica.load.note_reading(&Info { syncing: true, ..Info::default() }, now);
    replica.load.note_no_answer(true, now);
    assert_eq!(steps(&replica, &scene, 61), []);
}

#[test]
fn a_pod_follows_its_own_sites_master_once_a_mistaken_role_is_corrected() {
    let (mut scene, now) = (Scene::healthy(), Instant::now());
    scene.restart(1, None);
    let mut state = DataState::new(data_ip(1), None);
    state.set_site(Some(SiteRole::Standby));
    assert!(matches!(read(&mut state, &mut scene, 1, now)[..], [DataStep::KeepFenced(_)]));
    state.set_site(Some(SiteRole::Primary));
    assert_eq!(read(&mut state, &mut scene, 1, now), [DataStep::StartFollowing(data_ip(0))]);
}
