//! The admission of a `Redis` or a `RedisCluster`.

use redisop_protocol::memory::exceeds_memory_limit;
use serde_json::Value;

use super::{Context, edit, name_of, risks, server_names};
use crate::Kind;
use crate::cluster::{self, RedisClusterSpec};
use crate::defaults::{self, Authors, Path};
use crate::findings::{Findings, is_within};
use crate::policy::Footprint;
use crate::redis::{Accepted, Instance, RedisSpec, built_in, check_name};

/// Records the default that the [`scaled_field`] got. A request to the scale subresource changes that field and leaves
/// no other trace, so only a difference from this value shows that the user has scaled.
const REPLICAS_ANNOTATION: &str = "redisop.dev/default-replicas";

/// Returns the field that `kubectl scale` sets.
pub fn scaled_field(kind: Kind) -> &'static str {
    if kind == Kind::RedisCluster { "spec.shards" } else { "spec.replicas" }
}

/// Fills in the defaults of a `Redis` or a `RedisCluster`. Those of policies win over the built-in ones.
pub fn fill(kind: Kind, object: &mut Value, context: Context<'_>, findings: &mut Findings) {
    defaults::warn_of_zeros(object, findings);
    let scaled_from = context.stored.and_then(|stored| scaled_from(kind, stored));
    fill_spec(kind, object, context, scaled_from.is_some(), findings);
    let annotation = Path::parse("metadata.annotations").child(REPLICAS_ANNOTATION);
    if defaults::has_listed(object, scaled_field(kind)) {
        let default = scaled_from.or_else(|| scale_of(kind, object)).unwrap_or_default();
        annotation.set(object, default.to_string().into());
    } else {
        annotation.remove(object);
    }
}

fn scale_of(kind: Kind, object: &Value) -> Option<i64> {
    object["spec"][scaled_field(kind).trim_start_matches("spec.")].as_i64()
}

/// Returns the default that the stored object had, if it has been scaled since.
fn scaled_from(kind: Kind, stored: &Value) -> Option<i64> {
    let recorded = stored["metadata"]["annotations"][REPLICAS_ANNOTATION].as_str().and_then(|text| text.parse().ok());
    // A cluster in format 1 has no record. If a policy gave it another number, that counts as scaled, and stays.
    let default = recorded.or((kind == Kind::RedisCluster).then_some(cluster::SHARDS.into()))?;
    (Some(default) != scale_of(kind, stored)).then_some(default)
}

fn fill_spec(kind: Kind, object: &mut Value, context: Context<'_>, was_scaled: bool, findings: &mut Findings) {
    let policies = context.policies.selecting(object);
    let fill_with = |object: &mut Value, is_refreshed: &dyn Fn(&Path) -> bool| {
        let of_policies = policies.iter().flat_map(|policy| policy.defaults_for(kind));
        let built_in = if kind == Kind::RedisCluster { &*cluster::DEFAULTS } else { &*built_in::DEFAULTS };
        defaults::apply(object, context.stored, of_policies.chain(built_in), is_refreshed);
    };
    let Some(stored) = context.stored.filter(|_| defaults::asks_for_refresh(object)) else {
        return fill_with(object, &|_| false);
    };
    // A refresh skips the defaults that cannot be applied to a running instance, so that the others still apply.
    let given = object.clone();
    let authors = Authors::of(&given);
    let mut held: Vec<String> = was_scaled.then(|| scaled_field(kind).to_owned()).into_iter().collect();
    loop {
        let is_held = |path: &Path| held.iter().any(|field| is_within(&path.as_str().to_lowercase(), field));
        fill_with(object, &|path| !is_held(path) && !authors.have_written(path));
        let mut change = Findings::default();
        if let Some(instance) = resolve(kind, object, &mut Findings::default()) {
            check_change(kind, object, stored, &instance, &mut change);
        }
        change.faults.retain(|fault| !held.contains(&fault.field.to_lowercase()));
        if change.faults.is_empty() {
            return;
        }
        for fault in change.faults {
            let cause = fault.message.split(';').next().unwrap_or_default();
            findings.warn(&fault.field, format_args!("not refreshed, since {cause}"));
            held.push(fault.field.to_lowercase());
        }
        object.clone_from(&given);
    }
}

/// Validates a `Redis` or a `RedisCluster`: its name, its spec, the edit from the stored object, and policy limits.
pub fn inspect(kind: Kind, object: &Value, context: Context<'_>, findings: &mut Findings) {
    match name_of(object) {
        Some(name) if kind == Kind::RedisCluster => cluster::check_name(name, findings),
        Some(name) => check_name(name, findings),
        None => {}
    }
    edit::check_restart_annotation(object, findings);
    let Some(instance) = resolve(kind, object, findings) else { return };
    check_maxmemory(&instance, findings);
    server_names::check(object, &instance, findings);
    risks::warn(object, &instance, findings);
    let before = context.stored.and_then(|stored| check_change(kind, object, stored, &instance, findings));
    let footprint = Footprint::of(&instance);
    let before = before.as_ref().map(Footprint::of);
    context.policies.enforce_limits((object, &footprint), context.stored.zip(before.as_ref()), findings);
}

/// Resolves the spec of a `Redis` or a `RedisCluster`. Returns `None` if it cannot be decoded.
pub fn resolve(kind: Kind, object: &Value, findings: &mut Findings) -> Option<Instance> {
    if kind == Kind::RedisCluster {
        return Some(
            kind.spec_shape().decode::<RedisClusterSpec>("spec", &object["spec"], findings)?.resolve(findings),
        );
    }
    let spec: RedisSpec = Kind::Redis.spec_shape().decode("spec", &object["spec"], findings)?;
    Some(Instance::resolve(&spec, findings))
}

/// Checks the edit from `stored` to `object`, and returns the stored spec, resolved. It compares with
/// `status.accepted`, which shows what is in effect even if a bad spec got past the webhook, so that such a spec can be
/// reverted.
fn check_change(
    kind: Kind,
    object: &Value,
    stored: &Value,
    instance: &Instance,
    findings: &mut Findings,
) -> Option<Instance> {
    let status = &stored["status"];
    let mut faults_before = Findings::default();
    let recorded: Option<Accepted> = serde_json::from_value(status["accepted"].clone()).ok();
    let before = resolve(kind, stored, &mut faults_before);
    if recorded.is_some() {
        faults_before = Findings::default();
    }
    let accepted = recorded.or_else(|| before.as_ref().map(Accepted::of))?;
    let mut change = accepted.check_change(status["ledVersion"].as_str(), status["epoch"].as_i64(), instance);
    if status["replicas"].as_u64() > Some(0) {
        accepted.check_tls(instance, &mut change);
    }
    if let Some(before) = &before {
        edit::check_arrival(object, instance, stored, &mut change);
        edit::check_last_copy(object, instance, stored, before, &mut change);
        edit::check_scale_in(&status["fewestShards"], before, instance, &mut change);
        edit::warn_of_tls(before, instance, &mut change);
        edit::check_services(before, instance, &mut change);
    }
    // A value that is itself faulty, now or before, is not in effect.
    change.faults.retain(|fault| !findings.has_fault(&fault.field) && !faults_before.has_fault(&fault.field));
    findings.extend(change);
    before
}

/// Refuses a `maxmemory` above the memory limit in the same spec.
fn check_maxmemory(instance: &Instance, findings: &mut Findings) {
    if instance.data.memory_limit().is_some_and(|limit| exceeds_memory_limit(&instance.config, limit)) {
        findings.refuse(
            "spec.config.maxmemory",
            "it is above spec.resources.limits.memory, so the server would be killed before it reaches it; \
             raise the limit, or remove maxmemory to get 75% of the limit",
        );
    }
}
