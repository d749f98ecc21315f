//! Faults under load, with the operator up and down. A `Trial` judges each round by the promises.

mod addresses;
mod machines;
mod processes;
mod sentinels;
mod volumes;

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redisop_api::operation::TargetKind;
use redisop_tests::instance::Instance;
use redisop_tests::nodes::{self, Victim, lab};
use redisop_tests::space::{self, Space};
use redisop_tests::trial::{Operator, Trial};
use redisop_tests::{Afterwards, REDIS_8, chaos, eventually, operator};
use serde_json::{Value, json};

use crate::on_each_server;

type Scenario = fn(&mut Trial<'_>) -> Result<()>;

fn spec(image: &str) -> Value {
    json!({"image": image, "haproxy": {"enabled": true, "replicas": 1}})
}

on_each_server!(a_master_is_killed_frozen_or_left_alone);
fn a_master_is_killed_frozen_or_left_alone(image: &str) -> Result<()> {
    Space::run("processes", |space| processes::run(&mut Trial::new(&space.start("cache", spec(image))?, Operator::Up)))
}

on_each_server!(sentinels_are_lost);
fn sentinels_are_lost(image: &str) -> Result<()> {
    Space::run("watchers", |space| sentinels::run(&mut Trial::new(&space.start("cache", spec(image))?, Operator::Up)))
}

on_each_server!(a_volume_is_stale_or_full);
fn a_volume_is_stale_or_full(image: &str) -> Result<()> {
    Space::run("volumes", |space| {
        let (spec, _disks) = volumes::on_small_disks(space, spec(image))?;
        volumes::run(&mut Trial::new(&space.start("cache", spec)?, Operator::Up))
    })
}

#[test]
fn masters_sentinels_and_volumes_fail_without_the_operator() -> Result<()> {
    Space::run("alone", |space| {
        let (stored, _disks) = volumes::on_small_disks(space, spec(REDIS_8))?;
        let scenarios: [(Instance<'_>, Scenario); 3] = [
            (space.create("processes", spec(REDIS_8))?, processes::run),
            (space.create("sentinels", spec(REDIS_8))?, sentinels::run),
            (space.create("volumes", stored)?, volumes::run),
        ];
        scenarios.iter().try_for_each(|(instance, _)| instance.wait_ready().map(drop))?;
        let _controller = operator::stop_controller()?;
        thread::scope(|scope| {
            let runs = scenarios
                .each_ref()
                .map(|(instance, run)| scope.spawn(move || run(&mut Trial::new(instance, Operator::Down))));
            runs.into_iter().try_for_each(|run| run.join().unwrap())
        })
    })
}

#[test]
fn masters_fail_while_the_api_server_is_away_for_a_minute() -> Result<()> {
    Space::run("no-api", |space| {
        let instance = space.start("cache", spec(REDIS_8))?;
        Trial::new(&instance, Operator::Up).round("the API server is away", |round| {
            let back_at = Instant::now() + Duration::from_secs(60);
            let api = Afterwards(|| lab(&["resume-api"])?.ok().map(drop));
            lab(&["pause-api"])?.ok()?;
            nodes::signal(&round.master, "KILL", Victim::Server)?;
            round.master = round.wait_successor()?;
            // Late enough for whatever Kubernetes had cached to have aged.
            thread::sleep(Duration::from_secs(35));
            let frozen = nodes::freeze(&round.master)?;
            round.wait_successor()?;
            drop(frozen);
            thread::sleep(back_at.saturating_duration_since(Instant::now()));
            drop(api);
            eventually("Kubernetes is back", || {
                operator::kubectl(&["wait", "nodes", "--all", "--for=condition=Ready"])?.ok()?;
                ensure!(space.dry_run(&space::redis("probe", json!({})))?.is_success);
                Ok(())
            })
        })?;
        assert_eq!(Some(&instance.wait_ready()?), instance.survey()?.master().map(|pod| &pod.name));
        Ok(())
    })
}

#[test]
fn a_minute_of_chaos_breaks_no_promise() -> Result<()> {
    chaos_for(TargetKind::Redis, 60)
}

#[test]
fn chaos_on_a_cluster_breaks_no_promise() -> Result<()> {
    chaos_for(TargetKind::RedisCluster, 25)
}

fn chaos_for(kind: TargetKind, seconds: u64) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let timeline = folder.path().join("chaos.svg");
    chaos::run(&chaos::Options { kind, seed: 1, time: Duration::from_secs(seconds), timeline: timeline.clone() })?;
    let drawn = std::fs::read_to_string(timeline)?;
    assert!(["class=\"fault\"", "class=\"master\"", "class=\"pause\""].iter().all(|mark| drawn.contains(mark)));
    Ok(())
}
