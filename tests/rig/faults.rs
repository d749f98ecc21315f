//! Faults under load, with the controller up and down. A `Trial` judges each round by the promises.

mod addresses;
mod firewalls;
mod machines;
mod processes;
mod sentinels;
mod volumes;

use anyhow::Result;
use redisop_tests::rig::{Rig, RigInstance};
use redisop_tests::{REDIS_8, on_each_server};
use serde_json::{Value, json};

type Trial<'a> = redisop_tests::trial::Trial<'a, RigInstance>;
type Round<'a> = redisop_tests::trial::Round<'a, RigInstance>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Controller {
    Up,
    Down,
}

fn spec(image: &str) -> Value {
    json!({"image": image, "haproxy": {"enabled": true, "replicas": 1}})
}

fn run(spec: Value, controller: Controller, rounds: impl FnOnce(&mut Trial<'_>) -> Result<()>) -> Result<()> {
    let instance = Rig::new()?.start("cache", spec)?;
    let _stopped = (controller == Controller::Down).then(|| instance.stop_controller());
    rounds(&mut Trial::new(&instance))
}

on_each_server!(a_master_is_killed_frozen_or_left_alone);
fn a_master_is_killed_frozen_or_left_alone(image: &str) -> Result<()> {
    run(spec(image), Controller::Up, processes::rounds)
}

#[test]
fn a_master_is_killed_frozen_or_left_alone_without_the_controller() -> Result<()> {
    run(spec(REDIS_8), Controller::Down, processes::rounds)
}

on_each_server!(a_firewall_rejects_the_master_or_blocks_one_direction_or_port);
fn a_firewall_rejects_the_master_or_blocks_one_direction_or_port(image: &str) -> Result<()> {
    run(spec(image), Controller::Down, firewalls::rounds)
}

#[test]
#[ignore = "a repeat with another downAfter"]
fn the_masters_node_is_lost_with_the_shortest_down_after() -> Result<()> {
    let mut spec = machines::one_of_each_on_three_nodes();
    spec["sentinel"] = json!({"downAfter": "500ms"});
    run(spec, Controller::Down, machines::rounds)
}

on_each_server!(sentinels_are_lost);
fn sentinels_are_lost(image: &str) -> Result<()> {
    run(spec(image), Controller::Up, sentinels::rounds)
}

#[test]
#[ignore = "a repeat without the controller"]
fn sentinels_are_lost_without_the_controller() -> Result<()> {
    run(spec(REDIS_8), Controller::Down, sentinels::rounds)
}

on_each_server!(a_volume_is_stale_or_full);
fn a_volume_is_stale_or_full(image: &str) -> Result<()> {
    run(volumes::with_storage(spec(image)), Controller::Up, |trial| volumes::rounds(trial, Controller::Up))
}

#[test]
#[ignore = "a repeat without the controller"]
fn a_volume_is_stale_or_full_without_the_controller() -> Result<()> {
    run(volumes::with_storage(spec(REDIS_8)), Controller::Down, |trial| volumes::rounds(trial, Controller::Down))
}

#[test]
fn the_masters_node_is_cut_off_and_killed() -> Result<()> {
    run(machines::one_of_each_on_three_nodes(), Controller::Up, machines::rounds)
}

#[test]
#[ignore = "a repeat without the controller"]
fn the_masters_node_is_cut_off_and_killed_without_the_controller() -> Result<()> {
    run(machines::one_of_each_on_three_nodes(), Controller::Down, machines::rounds)
}
