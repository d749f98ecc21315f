mod cases;
mod expressions;
mod policy;
mod properties;
mod redis;
mod rules;

use std::sync::Arc;

use redisop_api::admission::{self, Context, Verdict};
use redisop_api::findings::Findings;
use redisop_api::policy::{Namespace, Policies, Policy};
use redisop_api::{API_VERSION, Kind};
use serde_json::{Value, json};

const NOW: &str = "2030-01-15T00:00:00Z";

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn redis(spec: Value) -> Value {
    object("Redis", "cache", spec)
}

/// From a map of names to specs.
fn policies(specs: Value) -> Policies {
    let resolve = |(name, spec): (&String, &Value)| {
        Arc::new(Policy::resolve(&object("RedisopPolicy", name, spec.clone()), &mut Findings::default()))
    };
    let all: Vec<_> = specs.as_object().into_iter().flatten().map(resolve).collect();
    let mut namespace = Namespace::named("shop");
    namespace.labels.insert("team".into(), "shop".into());
    Policies::of_namespace(&all, namespace, NOW.parse().expect("it is a time"))
}

fn review(object: Value, stored: Option<&Value>, policies: &Policies) -> Verdict {
    let kind = object["kind"].as_str().and_then(Kind::named).expect("one of our kinds");
    admission::review(kind, object, Context { stored, policies })
}

fn create(spec: Value) -> Verdict {
    review(redis(spec), None, Policies::NONE)
}

fn update(stored: &Value, spec: Value) -> Verdict {
    review(redis(spec), Some(stored), Policies::NONE)
}

#[track_caller]
fn accepted(verdict: Verdict) -> Value {
    assert_eq!(verdict.findings.faults, []);
    verdict.object
}

#[track_caller]
fn assert_refused(findings: &Findings, field: &str, reason: &str) {
    let faults = &findings.faults;
    assert!(matches!(&faults[..], [fault] if fault.field == field && fault.message.contains(reason)), "{faults:?}");
}
