use redisop_protocol::report::{AccessReport, SettingsReport, Unreachable};
use redisop_topology::fixtures::Scene;
use serde_json::json;

use super::*;
use crate::redis::plan::requests::subject;
use crate::redis::plan::tests::{NOW, edit, observed};

fn asked() -> Observation {
    let mut scene = Scene::healthy();
    (0..3).for_each(|ordinal| scene.data(ordinal).transfer = Some(Box::default()));
    let mut seen = observed(scene);
    edit(&mut seen, json!({"backup": {"url": "s3://backups", "schedule": "1h"}}));
    for report in seen.pod_set.pods.iter_mut().filter_map(|pod| pod.answer.as_mut().ok()) {
        report.settings = Some(SettingsReport { access: Some(AccessReport::default()), ..SettingsReport::default() });
    }
    let spec = json!({"target": {"kind": "Redis", "name": "cache"}, "backup": {}});
    seen.operations.push(RedisopOperation::new("backup", serde_json::from_value(spec).unwrap()));
    seen.operations[0].metadata.creation_timestamp = Some(Time(NOW));
    seen
}

/// Stores the next step, and has each pod that gets an order end it like this.
fn step(seen: &mut Observation, outcome: Result<(), &str>) -> Vec<String> {
    let (operations, orders) = plan(seen, NOW);
    seen.operations = operations;
    for (member, transfer) in &orders {
        let pod = seen.pod_set.pods.iter_mut().find(|pod| pod.name == member.pod).unwrap();
        let redisop_protocol::report::Detail::Redis(data) = &mut pod.answer.as_mut().unwrap().detail else { panic!() };
        let outcome = Some(outcome.map(|()| Content::default()).map_err(str::to_owned));
        data.transfer = Some(TransferReport { id: transfer.id.clone(), outcome, ..TransferReport::default() }.into());
    }
    orders
        .iter()
        .map(|(member, transfer)| format!("{} {}", member.pod, transfer.id.split_once('/').unwrap().1))
        .collect()
}

#[test]
fn the_index_is_written_only_after_a_replica_has_sent_a_whole_file() {
    let mut seen = asked();
    assert!(step(&mut seen, Ok(())).is_empty());
    assert_eq!(step(&mut seen, Err("cut off")), ["cache-redis-1 dump.rdb"]);
    assert_eq!(step(&mut seen, Ok(())), ["cache-redis-2 dump.2.rdb"]);
    assert_eq!(step(&mut seen, Ok(())), ["cache-redis-0 index"]);
    assert_eq!(seen.operations[0].phase(), Phase::Running);
    step(&mut seen, Ok(()));
    assert_eq!(seen.operations[0].phase(), Phase::Succeeded);
}

#[test]
fn a_backup_that_keeps_failing_is_discarded_and_recorded() {
    let mut seen = asked();
    let orders: Vec<String> = (0..5).flat_map(|_| step(&mut seen, Err("full"))).collect();
    assert_eq!(orders[2..], ["cache-redis-1 dump.3.rdb", "cache-redis-1 discard"]);
    seen.finished = std::mem::take(&mut seen.operations);
    let problem = record(&seen, &subject(&seen), NOW).problem.unwrap();
    assert_eq!(problem.message, "a backup has failed, and there is none yet: cache-redis-1: full");
}

#[test]
fn the_master_is_not_asked_while_its_replicas_are_away() {
    let mut seen = asked();
    seen.pod_set.pods[1..3].iter_mut().for_each(|pod| pod.answer = Err(Unreachable::Silent));
    let mut message = |now| {
        seen.operations = plan(&seen, now).0;
        seen.operations[0].status.clone().unwrap().message.unwrap()
    };
    assert_eq!(message(NOW), "no replica is in sync");
    assert_eq!(message(NOW + Duration::from_secs(302)), "it did not start within 5m: no replica is in sync");
}

#[test]
fn one_backup_makes_up_for_all_the_times_that_have_passed() {
    let mut seen = asked();
    seen.operations.clear();
    let look = |seen: &mut Observation, hours: u64| {
        let Record { status, due, .. } = record(seen, &subject(seen), NOW + Duration::from_secs(hours * 3600));
        seen.status.backup = status;
        seen.finished.extend(due.clone());
        due.is_some()
    };
    assert_eq!([0, 5, 5, 5, 6].map(|hours| look(&mut seen, hours)), [false, true, false, false, true]);
}

#[test]
fn only_a_backup_that_someone_asked_for_is_named_as_requested() {
    let is_requested = |seen: &Observation| {
        let started = plan(seen, NOW).0.remove(0);
        started.status.unwrap().backup.unwrap().url.contains("Z-requested-")
    };
    let mut seen = asked();
    assert!(is_requested(&seen));
    seen.operations.clear();
    seen.status.backup = record(&seen, &subject(&seen), NOW).status;
    let due = record(&seen, &subject(&seen), NOW + Duration::from_secs(3600)).due;
    seen.operations.extend(due);
    assert!(!is_requested(&seen));
}
