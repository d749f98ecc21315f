use redisop_topology::fixtures::Scene;

use super::*;

struct Watch {
    scene: Scene,
    recorder: Recorder,
    now: Instant,
}

impl Watch {
    fn new() -> Self {
        let mut watch = Self { scene: Scene::healthy(), recorder: Recorder::default(), now: Instant::now() };
        watch.after(0, |_| {});
        watch
    }

    fn after(&mut self, milliseconds: u64, change: impl FnOnce(&mut Scene)) {
        self.now += Duration::from_millis(milliseconds);
        change(&mut self.scene);
        self.recorder.observe(&self.scene.peer_reports_at(self.now), self.now, Timestamp::UNIX_EPOCH);
    }

    fn settled(&mut self) -> Vec<String> {
        self.after(5000, |_| {});
        let line = |change: &MasterChange| {
            let from = change.from.as_deref().unwrap_or("-");
            assert_eq!(change.planned, !change.writes_may_be_lost);
            let pause = change.pause_milliseconds.map_or("-".into(), |pause| pause.to_string());
            format!("{from} {} {:?} planned={} {pause}", change.to, change.cause, change.planned)
        };
        self.recorder.changes().iter().map(line).collect()
    }
}

fn files(epoch: u64, exact: bool) -> Option<Position> {
    Some(Position { epoch, offset: 1000, as_master: true, exact })
}

fn start_as_master(scene: &mut Scene, ordinal: u8, epoch: u64) {
    scene.data(ordinal).server = Process::Running(Default::default());
    scene.promote(ordinal, epoch);
}

#[test]
fn a_healthy_instance_and_its_first_master_have_no_history() {
    assert_eq!(Watch::new().settled(), [""; 0]);
    let mut watch = Watch { recorder: Recorder::default(), ..Watch::new() };
    watch.after(0, |scene| (0..3).for_each(|ordinal| scene.restart(ordinal, None)));
    watch.after(100, |scene| start_as_master(scene, 0, 1));
    assert_eq!(watch.settled(), [""; 0]);
}

#[test]
fn a_handover_is_planned_though_the_target_reports_first() {
    let mut watch = Watch::new();
    watch.after(10, |scene| scene.promote(1, 6));
    watch.after(3000, |_| {});
    assert_eq!(watch.recorder.changes(), []);
    watch.after(10, |scene| {
        scene.hand_over(1, 6);
        scene.data(0).last_handover =
            Some(HandoverEnd { epoch: 6, completed: true, cause: Cause::Rollout, pause_milliseconds: Some(4) });
    });
    assert_eq!(watch.settled(), ["cache-redis-0 cache-redis-1 Rollout planned=true 4"]);
}

#[test]
fn the_first_sign_of_trouble_is_the_cause() {
    type Fault = fn(&mut Scene);
    let faults: [(Fault, &str); 4] = [
        (|scene| scene.restart(0, None), "ServerExited"),
        (|scene| scene.data(0).server = Process::Silent, "ServerHung"),
        (|scene| scene.pod("cache-redis-0").answer = Err(Unreachable::Refused), "PodUnreachable"),
        (|scene| (scene.report("cache-redis-0").stopping, scene.data(0).master_epoch) = (true, None), "NoHandover"),
    ];
    for (fault, cause) in faults {
        let mut watch = Watch::new();
        watch.after(10, fault);
        watch.after(30, |scene| scene.pod("cache-redis-0").answer = Err(Unreachable::Silent));
        watch.after(10, |scene| scene.promote(2, 6));
        assert_eq!(watch.settled(), [format!("cache-redis-0 cache-redis-2 {cause} planned=false 40")]);
    }
}

#[test]
fn trouble_that_has_passed_is_no_cause() {
    let mut watch = Watch::new();
    watch.after(10, |scene| scene.data(0).server = Process::Silent);
    watch.after(10, |scene| *scene = Scene::healthy());
    watch.after(10, |scene| scene.restart(0, None));
    watch.after(25, |scene| scene.promote(1, 6));
    assert_eq!(watch.settled(), ["cache-redis-0 cache-redis-1 ServerExited planned=false 25"]);
}

#[test]
fn a_start_from_files_loses_nothing_only_if_the_last_master_saved_them() {
    for (files, line) in [
        (files(5, true), "FullStop planned=true"),
        (files(4, true), "ServerExited planned=false"),
        (files(5, false), "ServerExited planned=false"),
        (None, "StartedEmpty planned=false"),
    ] {
        let mut watch = Watch::new();
        watch.after(10, |scene| (0..3).for_each(|ordinal| scene.restart(ordinal, files)));
        watch.after(900, |scene| start_as_master(scene, 0, 6));
        assert_eq!(watch.settled(), [format!("cache-redis-0 cache-redis-0 {line} 900")]);
    }
}

#[test]
fn a_new_pod_records_an_election_and_copies_what_the_others_know() {
    let mut watch = Watch { recorder: Recorder::default(), ..Watch::new() };
    watch.after(0, |scene| (0..3).for_each(|ordinal| scene.restart(ordinal, files(5, false))));
    watch.after(900, |scene| start_as_master(scene, 1, 6));
    let known = watch.settled();
    assert_eq!(known, ["- cache-redis-1 AllPodsCrashed planned=false -"]);

    watch.scene.report("cache-sentinel-2").history = watch.recorder.changes().to_vec();
    watch.recorder = Recorder::default();
    assert_eq!(watch.settled(), known);
}

#[test]
fn a_dead_node_is_blamed_though_its_last_report_outlasts_the_failover() {
    let mut watch = Watch::new();
    let died_at = watch.now;
    watch.scene.promote(1, 6);
    let mut peers = watch.scene.peer_reports_at(died_at);
    watch.recorder.observe(&peers, died_at + Duration::from_millis(600), Timestamp::UNIX_EPOCH);
    peers.answers.insert(redisop_topology::fixtures::data_ip(0), Err(Unreachable::Silent));
    watch.recorder.observe(&peers, died_at + Duration::from_secs(2), Timestamp::UNIX_EPOCH);
    assert_eq!(watch.settled(), ["cache-redis-0 cache-redis-1 PodUnreachable planned=false 600"]);
}

#[test]
fn the_clean_files_of_an_earlier_master_lack_the_writes_of_a_later_one() {
    for (epoch, line) in [(6, "FullStop planned=true"), (7, "AllPodsCrashed planned=false")] {
        let mut watch = Watch { recorder: Recorder::default(), ..Watch::new() };
        watch.after(0, |scene| (0..3).for_each(|ordinal| scene.restart(ordinal, files(5, true))));
        watch.after(900, |scene| start_as_master(scene, 0, epoch));
        assert_eq!(watch.settled(), [format!("- cache-redis-0 {line} -")]);
    }
}
