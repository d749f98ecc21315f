use redisop_api::cluster::RedisClusterSpec;
use redisop_api::names::InstanceName;

use super::*;

const PLACE: Place = Place { shard: 0, ordinal: 0 };

/// Returns the switches after a reading in which the server is a master with slots.
fn switches_at(state: &mut State, now: Instant) -> Switches {
    let instance = RedisClusterSpec::default().resolve(&mut Default::default());
    let (settings, picture) = (Settings::new(&InstanceName::new("shop", "cache"), &instance), Picture::default());
    let view = View::parse("aa 10.0.0.1:6379@16379 myself,master - 0 0 3 connected 0-9\n").unwrap();
    state.note_reading(NodeReport { view, ..NodeReport::default() });
    state.server = Process::Running(Info::default());
    state.absorb(&picture, &settings, now);
    state.steps(&picture, now).iter().for_each(|step| state.note_outcome(step, true, now));
    state.switches
}

#[test]
fn a_master_refuses_writes_while_it_cannot_tell_whether_its_replica_has_taken_over() {
    let now = Instant::now();
    let mut state = State::new(PLACE, Files { view: View::default(), position: None }, now);
    assert!(!switches_at(&mut state, now).is_fenced);
    state.note_unconfirmed_takeover(now);
    // Twice the default nodeTimeout.
    let is_fenced = [0, 9, 11].map(|seconds| switches_at(&mut state, now + Duration::from_secs(seconds)).is_fenced);
    assert_eq!(is_fenced, [true, true, false]);
}
