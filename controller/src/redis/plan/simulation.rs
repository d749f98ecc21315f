//! The planner and the executor in a simulated cluster under write load, with the controller killed before each of its changes in turn.
//!
//! A seed decides how long pods take to stop, start and sync. The simulated agents have no safety net of their own: a
//! master that is told to stop does not hand over, so only the planner's order of steps keeps the writes.

mod backups;
mod cluster;
mod controller;
mod io;
mod reports;

use std::sync::Arc;

use redisop_api::operation::Phase;
use redisop_api::redis::{READY, RECREATE_ANNOTATION, RESTART_ANNOTATION};
use redisop_protocol::names::Component;
use redisop_rollout::nodes::Retiring;
use serde_json::{Value, json};

use self::cluster::World;

/// Returns how many seeds each scenario runs with. `make test-full` asks for more than one.
fn seed_count() -> u64 {
    std::env::var("PLAN_SEEDS").map_or(1, |count| count.parse().unwrap())
}

type Event = fn(&mut World);

struct Scenario {
    spec: Value,
    /// Each comes once all is quiet after the one before.
    events: &'static [Event],
    /// How many pods are made, of each component.
    made: [usize; 3],
    handovers: usize,
    operations: usize,
    backups: usize,
    /// The pod that must be the master in the end, if it matters.
    master: Option<&'static str>,
}

impl Scenario {
    fn new(events: &'static [Event], made: [usize; 3], handovers: usize, operations: usize) -> Self {
        Self {
            spec: json!({"haproxy": {"enabled": true}}),
            events,
            made,
            handovers,
            operations,
            backups: 0,
            master: None,
        }
    }

    fn with_storage(mut self) -> Self {
        self.spec["storage"] = json!({"size": "1Gi"});
        self
    }

    fn with_backups(mut self, count: usize) -> Self {
        self.spec["backup"] = json!({"url": "s3://backups"});
        self.backups = count;
        self
    }

    fn ending_with_master(mut self, pod: &'static str) -> Self {
        self.master = Some(pod);
        self
    }

    fn check(self) {
        for seed in 1..=seed_count() {
            let mut start = World::new(self.spec.clone(), seed);
            settle(&mut start);
            (start.made, start.changes) = Default::default();
            for change in 1..=self.run(start.clone()) {
                self.run(World { dies_before: Some(change), ..start.clone() });
            }
        }
    }

    /// Returns how many changes the controller made.
    fn run(&self, mut world: World) -> usize {
        for event in self.events {
            event(&mut world);
            settle(&mut world);
        }
        let made = [Component::Redis, Component::Sentinel, Component::Haproxy]
            .map(|component| world.made.iter().filter(|each| **each == component).count());
        let phases: Vec<Phase> = world.operations.iter().map(|operation| operation.phase()).collect();
        let expected = (self.made, self.handovers, vec![Phase::Succeeded; self.operations]);
        assert_eq!((made, world.handovers, phases), expected, "{}", world.describe());
        if let Some(master) = self.master {
            assert_eq!(world.master().unwrap().name, master, "{}", world.describe());
        }
        assert_eq!(world.store.files.len(), self.backups, "{}", world.describe());
        assert_eq!(world.store.indexes.len(), self.backups, "{}", world.describe());
        assert_eq!(world.redis.metadata.annotations.clone().unwrap_or_default(), [].into(), "{}", world.describe());
        for status in world.operations.iter().filter_map(|operation| operation.status.as_ref()) {
            let has = |words: &str| status.steps.iter().any(|step| step.description.contains(words));
            assert!(has("every redis pod") || !has("every sentinel pod"), "{}", world.describe());
        }
        world.changes
    }
}

/// Runs until the instance is as specified, and the controller has nothing more to change.
fn settle(world: &mut World) {
    for _ in 0..300 {
        let before = world.changes;
        world.reconcile();
        let is_ready = world.redis.status.as_ref().is_some_and(|status| status.common.is(READY));
        let is_stopped = world.redis.spec.replicas == Some(0) && world.pods.is_empty();
        if world.changes == before
            && (is_ready || is_stopped)
            && world.operations.iter().all(|each| each.phase().is_final())
        {
            return;
        }
        world.pass_time();
    }
    panic!("it does not settle: {}", world.describe());
}

fn retire(world: &mut World, nodes: &[&str], how: Retiring) {
    let all = Arc::make_mut(&mut world.nodes);
    all.retiring = nodes.iter().map(|node| (node.to_string(), how)).collect();
    all.staying =
        cluster::NODES.iter().filter(|node| !nodes.contains(node)).map(|node| (node.to_string(), vec![])).collect();
}

#[test]
fn a_rolling_restart() {
    Scenario::new(&[|world| world.request("restart", json!({}))], [3, 3, 2], 1, 1).check();
}

#[test]
fn a_failover() {
    Scenario::new(&[|world| world.request("failover", json!({}))], [0, 0, 0], 1, 1).check();
}

#[test]
fn two_failovers_to_named_pods_that_are_asked_for_at_once() {
    let events: &[Event] = &[|world| {
        world.request("failover", json!({"to": "cache-redis-2"}));
        world.request("failover", json!({"to": "cache-redis-1"}));
    }];
    Scenario::new(events, [0, 0, 0], 2, 2).ending_with_master("cache-redis-1").check();
}

#[test]
fn two_backups_that_are_asked_for_at_once() {
    let events: &[Event] = &[|world| {
        world.request("backup", json!({}));
        world.request("backup", json!({}));
    }];
    Scenario::new(events, [0, 0, 0], 0, 2).with_backups(2).check();
}

#[test]
fn an_upgrade() {
    Scenario::new(&[|world| world.edit(json!({"image": "redis:8.9"}))], [3, 3, 0], 1, 0).check();
}

#[test]
fn a_resource_change_that_comes_with_restarted_at() {
    let edit: &[Event] =
        &[|world| world.edit(json!({"resources": {"limits": {"memory": "1Gi"}}, "restartedAt": "now"}))];
    Scenario::new(edit, [3, 3, 2], 1, 1).check();
}

#[test]
fn a_master_that_asks_to_be_recreated() {
    let ask: &[Event] = &[|world| drop(world.pods[0].annotations.insert(RECREATE_ANNOTATION.into(), "True".into()))];
    Scenario::new(ask, [1, 0, 0], 1, 0).check();
}

#[test]
fn three_five_two_with_the_master_among_those_that_go() {
    let events: &[Event] = &[
        |world| world.edit(json!({"replicas": 5})),
        |world| world.hand_over(&["cache-redis-4".into()]),
        |world| world.edit(json!({"replicas": 2})),
    ];
    Scenario::new(events, [2, 0, 0], 2, 0).check();
}

#[test]
fn a_drain_of_every_node_in_turn() {
    let events: &[Event] = &[
        |world| retire(world, &["node1", "node2", "node3"], Retiring::Draining),
        |world| retire(world, &cluster::NODES, Retiring::Draining),
        |world| retire(world, &["node4"], Retiring::Draining),
        |world| world.evict_from("node4"),
    ];
    Scenario::new(events, [2, 0, 0], 2, 0).check();
}

#[test]
fn nodes_that_lose_the_readiness_label() {
    Scenario::new(&[|world| retire(world, &["node1", "node2"], Retiring::Unlabelled)], [2, 0, 0], 1, 0).check();
}

#[test]
fn a_full_restart_that_comes_with_an_upgrade() {
    let events: &[Event] = &[|world| {
        world.edit(json!({"image": "redis:8.9"}));
        world.redis.metadata.annotations = Some([(RESTART_ANNOTATION.into(), "fullcluster".into())].into());
    }];
    Scenario::new(events, [3, 3, 2], 0, 1).with_storage().check();
}

#[test]
fn a_full_restart_that_comes_with_a_scale_in_of_the_master() {
    let events: &[Event] = &[
        |world| world.hand_over(&["cache-redis-2".into()]),
        |world| {
            world.edit(json!({"replicas": 2}));
            world.request("restart", json!({"mode": "FullCluster"}));
        },
    ];
    Scenario::new(events, [2, 3, 2], 2, 1).with_storage().check();
}

#[test]
fn zero_and_back() {
    let events: &[Event] = &[|world| world.edit(json!({"replicas": 0})), |world| world.edit(json!({"replicas": 3}))];
    Scenario::new(events, [3, 3, 2], 0, 0).with_storage().check();
}
