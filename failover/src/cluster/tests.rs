use redisop_api::cluster::RedisClusterSpec;
use redisop_protocol::names::{InstanceName, TargetKind};
use redisop_protocol::report::{Detail, Report};

use super::*;

const PLACE: Place = Place { shard: 0, ordinal: 0 };

/// Returns the switches after a reading in which the server is a master with slots.
fn switches_at(state: &mut NodeState, now: Instant) -> Switches {
    let instance = RedisClusterSpec::default().resolve(&mut Default::default());
    let (settings, peers) = (instance.settings(&InstanceName::new("shop", "cache")), PeerReports::default());
    let view = View::parse("aa 10.0.0.1:6379@16379 myself,master - 0 0 3 connected 0-9\n").unwrap();
    state.note_reading(NodeReport { view, ..NodeReport::default() });
    state.server = Process::Running(Info::default());
    state.update(&peers, &settings, now);
    state.steps(&peers, now).iter().for_each(|step| state.note_outcome(step, true, now));
    state.switches
}

#[test]
fn a_master_refuses_writes_while_it_cannot_tell_whether_its_replica_has_taken_over() {
    let now = Instant::now();
    let mut state = NodeState::new(PLACE, Files { view: View::default(), position: None }, now);
    assert!(!switches_at(&mut state, now).is_fenced);
    state.note_unconfirmed_takeover(now);
    // Twice the default nodeTimeout.
    let is_fenced = [0, 9, 11].map(|seconds| switches_at(&mut state, now + Duration::from_secs(seconds)).is_fenced);
    assert_eq!(is_fenced, [true, true, false]);
}

fn running(place: Place, nodes: &str, now: Instant) -> NodeState {
    let mut state = NodeState::new(place, Files { view: View::default(), position: None }, now);
    state.note_reading(NodeReport { view: View::parse(nodes).unwrap(), ..NodeReport::default() });
    (state.server, state.synced) = (Process::Running(Info::default()), true);
    state
}

fn peer_reports_of(state: &NodeState) -> PeerReports {
    let instance = InstanceName { kind: TargetKind::RedisCluster, ..InstanceName::new("shop", "cache") };
    let (pod, detail) = (instance.shard_pod(0, state.place.ordinal), Detail::Redis(state.report()));
    let report =
        Report { instance, pod, revision: 0, ready: true, stopping: false, history: vec![], settings: None, detail };
    PeerReports { answers: [(state.node.view.me().unwrap().ip.unwrap(), Ok(report))].into(), ..PeerReports::default() }
}

#[test]
fn a_master_drops_the_marks_that_its_replica_has_kept_of_a_finished_move() {
    let now = Instant::now();
    let master = running(PLACE, "aa 10.0.0.1:6379@16379 myself,master - 0 0 3 connected 0-9\n", now);
    let nodes = "aa 10.0.0.1:6379@16379 master - 0 0 3 connected 0-9\n\
                 bb 10.0.0.2:6379@16379 myself,slave aa 0 0 3 connected [9-<-cc] [10->-cc] [11-<-cc]\n";
    let replica = running(Place { ordinal: 1, ..PLACE }, nodes, now);
    let closed = |state: &NodeState, other: &NodeState| {
        let mut steps = state.steps(&peer_reports_of(other), now).into_iter();
        steps.find_map(|step| if let NodeStep::Close(slots) = step { Some(slots.to_string()) } else { None })
    };
    assert_eq!((closed(&master, &replica), closed(&replica, &master)), (Some("9-10".into()), None));
}

#[test]
fn a_replica_that_stays_busy_is_killed_while_its_master_runs() {
    let now = Instant::now();
    let master = running(PLACE, "aa 10.0.0.1:6379@16379 myself,master - 0 0 3 connected 0-9\n", now);
    let nodes = "bb 10.0.0.2:6379@16379 myself,slave aa 0 0 3 connected\n";
    let mut replica = running(Place { ordinal: 1, ..PLACE }, nodes, now);
    replica.server = Process::Silent;
    replica.load.note_no_answer(true, now);
    let steps = |peers: &PeerReports, seconds| replica.steps(peers, now + Duration::from_secs(seconds));
    assert_eq!(steps(&peer_reports_of(&master), 59), []);
    assert_eq!(steps(&peer_reports_of(&master), 61), [NodeStep::KillServer]);
    assert_eq!(steps(&PeerReports::default(), 61), []);
}

#[test]
fn a_master_raises_its_epoch_only_for_a_replica_that_is_long_taken_for_an_empty_master() {
    let now = Instant::now();
    let instance = RedisClusterSpec::default().resolve(&mut Default::default());
    let settings = instance.settings(&InstanceName::new("shop", "cache"));
    let nodes = "bb 10.0.0.2:6379@16379 myself,slave aa 0 0 3 connected\n";
    let peers = peer_reports_of(&running(Place { ordinal: 1, ..PLACE }, nodes, now));
    let raises = |entry: &str| {
        let nodes = format!("aa 10.0.0.1:6379@16379 myself,master - 0 0 3 connected 0-9\nbb :0@0 {entry}\n");
        let mut master = running(PLACE, &nodes, now);
        master.node.is_serving = true;
        [0, 2, 4].map(|seconds| {
            let now = now + Duration::from_secs(seconds);
            master.update(&peers, &settings, now);
            master.steps(&peers, now).iter().any(|step| matches!(step, NodeStep::RaiseEpoch(_)))
        })
    };
    assert_eq!(raises("master - 0 0 4 connected"), [false, false, true]);
    for entry in ["master - 0 0 3 connected", "master - 0 0 4 connected 10", "slave aa 0 0 4 connected"] {
        assert_eq!(raises(entry), [false; 3], "{entry}");
    }
}
