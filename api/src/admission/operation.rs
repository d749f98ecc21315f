//! The admission of a `RedisopOperation`. In a cluster, its schema and CEL rules do this.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use redisop_protocol::names::TargetKind;
use serde_json::Value;

use crate::Kind;
use crate::findings::Findings;
use crate::operation::RedisopOperationSpec;
use crate::operation::rules::*;

/// Repeats the checks of the schema and the CEL rules, for `kubectl redisop check`.
pub(crate) fn inspect(object: &Value, stored: Option<&Value>, findings: &mut Findings) {
    let is_changed = |stored: &Value| {
        let (before, after) = (&stored["spec"], &object["spec"]);
        let is_taken_back = before["cancel"] == true && after["cancel"] != true;
        is_taken_back || FIXED.iter().any(|field| before[field] != after[field])
    };
    if stored.is_some_and(is_changed) {
        findings.refuse("spec", UNCHANGEABLE);
    }
    let shape = Kind::Operation.spec_shape();
    let Some(spec) = shape.decode::<RedisopOperationSpec>("spec", &object["spec"], findings) else { return };
    let to = spec.failover.as_ref().and_then(|failover| failover.to.as_ref());
    let pod = spec.restart.as_ref().and_then(|restart| restart.pod.as_ref());
    for (field, name) in
        [("spec.target.name", Some(&spec.target.name)), ("spec.failover.to", to), ("spec.restart.pod", pod)]
    {
        if name.is_some_and(|name| !(1..=253).contains(&name.chars().count())) {
            findings.refuse(field, "this is empty or too long; give a name of 1 to 253 characters");
        }
    }
    if spec.restart.as_ref().is_some_and(|restart| restart.is_full() && (pod.is_some() || restart.component.is_some()))
    {
        findings.refuse("spec.restart", FULL_IS_WHOLE);
    }
    if spec.failover.as_ref().is_some_and(|failover| failover.force == Some(true) && to.is_none()) {
        findings.refuse("spec.failover", FORCE_NEEDS_A_POD);
    }
    match (spec.target.kind, spec.failover.as_ref().map(|failover| failover.shard)) {
        (_, Some(Some(..0))) => findings.refuse("spec.failover.shard", "this is negative; shards count from 0"),
        (TargetKind::Redis, Some(Some(_))) => findings.refuse("spec", HAS_NO_SHARDS),
        (TargetKind::RedisCluster, Some(None)) if to.is_none() => findings.refuse("spec", NEEDS_A_SHARD),
        (TargetKind::NfsServer, Some(_)) => findings.refuse("spec", HAS_NO_MASTER),
        (TargetKind::StatefulSet, Some(shard)) if shard.is_some() || !object["spec"]["failover"]["force"].is_null() => {
            findings.refuse("spec", ONLY_HANDS_OVER);
        }
        _ => {}
    }
    let is_switchover = spec.failover.as_ref().is_some_and(|failover| failover.to_peer_site.is_some());
    if is_switchover && (spec.target.kind != TargetKind::Redis || to.is_some()) {
        findings.refuse("spec", SWITCHOVER_GOES_ALONE);
    }
    match ["failover", "restart", "backup"].map(|field| object["spec"][field].is_null()) {
        [true, true, true] => findings.refuse("spec", NOTHING_TO_DO),
        [false, false, _] => findings.refuse("spec", TOO_MUCH_TO_DO),
        [false, _, false] | [_, false, false] => findings.refuse("spec", BACKUP_GOES_ALONE),
        [_, _, false] if !TargetKind::DATABASES.contains(&spec.target.kind) => findings.refuse("spec", HAS_NO_BACKUPS),
        _ => {}
    }
    if spec.start_within.is_some_and(|given| !is_strict_duration(&given.0)) {
        findings.refuse("spec.startWithin", NO_DURATION);
    }
}

fn is_strict_duration(given: &IntOrString) -> bool {
    let is_whole = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_part =
        |part: &str| part.strip_suffix(['s', 'm', 'h']).is_some_and(|number| number.splitn(2, '.').all(is_whole));
    match given {
        IntOrString::Int(seconds) => *seconds > 0,
        IntOrString::String(text) if text.is_empty() => false,
        IntOrString::String(text) => {
            is_whole(text) || text.replace("ms", "s").split_inclusive(['s', 'm', 'h']).all(is_part)
        }
    }
}
