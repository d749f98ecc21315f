//! Scenarios that share one instance, since starting pods is what the lab spends most on.

use anyhow::{Context, Result};
use redisop_tests::instance::Instance;
use redisop_tests::space::Space;
use redisop_tests::{nodes, on_each_server, sandbox};
use serde_json::{Value, json};

use crate::{crashes, handover, internal_passwords, isolation, on_call, plugin, restart, settings};

const DEBIAN_13_SERVERS: [&str; 2] = ["redis:8.0", "valkey:8.1"];
const DEBIAN_13_HAPROXY: &str = "haproxy:3.0";

/// Runs the steps in order on one `Redis` named `cache`. Each finds it ready, and a failure names its step.
macro_rules! journey {
    ($name:literal, $spec:expr, [$($step:path),+ $(,)?]) => {
        run($name, $spec, &[$((stringify!($step), $step)),+])
    };
}

type Step = fn(&Instance<'_>) -> Result<()>;

fn run(name: &str, spec: Value, steps: &[(&'static str, Step)]) -> Result<()> {
    Space::run(name, |space| {
        let instance = space.start("cache", spec)?;
        for (name, step) in steps {
            println!("step {name}");
            step(&instance).and_then(|()| instance.wait_ready()).context(*name)?;
        }
        Ok(())
    })
}

/// Debian 13's servers run behind its own HAProxy.
fn haproxy_beside(image: &str) -> Value {
    json!({"enabled": true, "image": DEBIAN_13_SERVERS.contains(&image).then_some(DEBIAN_13_HAPROXY)})
}

fn on_debian_13(image: &str) -> Result<()> {
    for image in [image, DEBIAN_13_HAPROXY] {
        let archive = sandbox::extra_tools()?.join(format!("images/{}.tar", image.replace(':', "-")));
        nodes::lab(&["load", &archive.to_string_lossy()])?.ok()?;
    }
    a_night_on_call(image).and_then(|()| data_outlives_its_pods(image))
}

#[test]
#[ignore = "it needs the extra tools"]
fn both_on_the_redis_of_debian_13() -> Result<()> {
    on_debian_13(DEBIAN_13_SERVERS[0])
}

#[test]
#[ignore = "it needs the extra tools"]
fn both_on_the_valkey_of_debian_13() -> Result<()> {
    on_debian_13(DEBIAN_13_SERVERS[1])
}

on_each_server!(a_night_on_call);
fn a_night_on_call(image: &str) -> Result<()> {
    journey!(
        "on-call",
        json!({"image": image, "haproxy": haproxy_beside(image)}),
        [
            plugin::it_works_from_outside_the_pod_network_with_few_rights,
            handover::an_unfit_target_is_refused,
            internal_passwords::they_rotate_without_a_restart_or_a_failover,
            handover::failovers_and_a_deletion_lose_nothing,
            isolation::nothing_changes_without_credentials_and_none_are_given_away,
            crashes::the_master_service_follows_a_kill_and_a_freeze,
            restart::a_rolling_restart_replaces_every_pod_moves_the_master_once_and_loses_nothing,
            on_call::the_history_and_the_events_tell_crashes_from_planned_work,
            on_call::top_shows_the_load_and_the_slow_log,
        ]
    )
}

on_each_server!(data_outlives_its_pods);
fn data_outlives_its_pods(image: &str) -> Result<()> {
    journey!(
        "stored",
        json!({"image": image, "storage": {"size": "1Gi"}, "haproxy": haproxy_beside(image)}),
        [
            crashes::deleting_every_pod_loses_nothing,
            restart::a_full_restart_stops_every_pod_before_it_starts_one_and_loses_nothing,
            crashes::a_crash_of_all_is_explained_until_the_master_is_back,
            settings::persistence_and_haproxy_settings_restart_no_pod,
            settings::a_refreshed_default_reaches_the_servers,
        ]
    )
}
