//! Admission: fills in an object's defaults and validates it before Kubernetes stores it. Start with [`review`].

mod document;
mod edit;
mod nfs;
mod operation;
mod policy;
mod redis;
mod risks;
mod server_names;
mod size;

use serde_json::{Map, Value};

pub use self::document::{identify, review_document};
use crate::findings::{Fault, Findings};
use crate::policy::{Breach, Footprint, Policies, Policy};
use crate::{Kind, defaults};

/// The result of admitting an object.
#[derive(Debug)]
pub struct Verdict {
    /// The object with its defaults filled in.
    pub object: Value,
    pub findings: Findings,
}

impl Verdict {
    /// Returns the JSON Patch that turns `input` into the defaulted object, or `None` if they are equal.
    pub fn patch_from(&self, input: &Value) -> Option<Vec<u8>> {
        let patch = json_patch::diff(input, &self.object);
        serde_json::to_vec(&patch).ok().filter(|_| !patch.is_empty())
    }
}

/// What admission needs to know besides the object itself.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The object that an update replaces.
    pub stored: Option<&'a Value>,
    pub policies: &'a Policies,
}

impl Context<'_> {
    /// The context for creating an object in a namespace that has no policy.
    pub const NEW: Self = Self { stored: None, policies: Policies::NONE };
}

/// Fills in the defaults of an object, and checks the result. This is the verdict of both webhooks together.
pub fn review(kind: Kind, mut object: Value, context: Context<'_>) -> Verdict {
    let mut findings = fill(kind, &mut object, context);
    findings.extend(judge(kind, &object, context));
    Verdict { object, findings }
}

/// Like [`review`], for the mutating webhook. Other webhooks may still add what a policy's rule asks for, so rules wait
/// for [`judge`], unless the object is refused anyway and its author should get all faults at once.
pub fn mutate(kind: Kind, mut object: Value, context: Context<'_>) -> Verdict {
    let mut findings = fill(kind, &mut object, context);
    let found = judge_without_rules(kind, &object, context);
    findings.extend(if found.faults.is_empty() {
        found.shortened()
    } else {
        with_rules(found, kind, &object, context)
    });
    Verdict { object, findings }
}

/// Validates an object without filling in defaults. Faults that the stored object already had become warnings.
pub fn judge(kind: Kind, object: &Value, context: Context<'_>) -> Findings {
    with_rules(judge_without_rules(kind, object, context), kind, object, context)
}

/// Returns each violation of a limit or a rule by a stored resource, also those that an exception allows.
pub fn audit<'a>(kind: Kind, object: &Value, policies: &'a Policies) -> Vec<Breach<'a>> {
    let ignored = &mut Findings::default();
    if kind == Kind::NfsServer {
        policies.breaches(kind, object, nfs::resolve(object, ignored).as_ref().map(Footprint::of_nfs).as_ref())
    } else {
        policies.breaches(kind, object, redis::resolve(kind, object, ignored).as_ref().map(Footprint::of).as_ref())
    }
}

fn fill(kind: Kind, object: &mut Value, context: Context<'_>) -> Findings {
    let mut findings = Findings::default();
    if kind != Kind::Operation && object.is_object() && size::excess(&object["spec"]).is_none() {
        let spec = &mut object["spec"];
        kind.spec_shape().drop_nulls(spec);
        if spec.is_null() {
            *spec = Map::new().into();
        }
        match kind {
            Kind::Redis | Kind::RedisCluster => redis::fill(kind, object, context, &mut findings),
            Kind::NfsServer => nfs::fill(object, context),
            Kind::Policy => policy::normalise(spec),
            Kind::Operation => {}
        }
        if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations.remove(defaults::REFRESH_ANNOTATION);
        }
    }
    findings
}

fn judge_without_rules(kind: Kind, object: &Value, context: Context<'_>) -> Findings {
    let mut findings = inspect(kind, object, context);
    if let Some(stored) = context.stored.filter(|_| !findings.faults.is_empty() && !findings.is_full()) {
        forgive(&mut findings, inspect(kind, stored, context).faults, object, stored);
    }
    findings
}

/// Adds the violations of rules to the other findings, and makes the whole ready to be shown.
fn with_rules(mut findings: Findings, kind: Kind, object: &Value, context: Context<'_>) -> Findings {
    if size::excess(&object["spec"]).is_none() {
        context.policies.enforce_rules(kind, object, context.stored, &mut findings);
    }
    let mut findings = findings.shortened();
    if !findings.faults.is_empty() {
        defaults::name_policies(object, &mut findings.faults);
    }
    findings
}

/// Validates the `Redis` or `RedisCluster` that would result from a request to its scale subresource.
pub fn judge_scale(stored: &Value, replicas: i64, policies: &Policies) -> Findings {
    let kind = if stored["kind"] == "RedisCluster" { Kind::RedisCluster } else { Kind::Redis };
    let mut scaled = stored.clone();
    defaults::Path::parse(redis::scaled_field(kind)).set(&mut scaled, replicas.into());
    judge(kind, &scaled, Context { stored: Some(stored), policies })
}

fn inspect(kind: Kind, object: &Value, context: Context<'_>) -> Findings {
    let mut findings = Findings::default();
    match (size::excess(&object["spec"]), kind) {
        (Some(excess), _) => findings.refuse("spec", excess),
        (None, Kind::Redis | Kind::RedisCluster) => redis::inspect(kind, object, context, &mut findings),
        (None, Kind::NfsServer) => nfs::inspect(object, context, &mut findings),
        (None, Kind::Policy) => drop(Policy::resolve(object, &mut findings)),
        (None, Kind::Operation) => operation::inspect(object, context.stored, &mut findings),
    }
    findings
}

/// Turns the faults that the stored object already had (`known`) into warnings. An edit is refused only for the faults
/// that it adds, so that a broken object can be fixed step by step.
fn forgive(findings: &mut Findings, mut known: Vec<Fault>, object: &Value, stored: &Value) {
    let without_indexes = |field: &str| field.replace(|c: char| c.is_ascii_digit(), "");
    let is_same = |fault: &Fault, before: &Fault| {
        // Removing a list item shifts the indexes of later faults, and editing another field can reword a fault.
        let has_moved = fault.message == before.message
            && (fault.field == before.field
                || (fault.field.contains('[') && without_indexes(&fault.field) == without_indexes(&before.field)));
        let pointer = || format!("/{}", fault.field.replace(['.', '['], "/").replace(']', ""));
        let is_untouched = || object.pointer(&pointer()).is_some_and(|now| stored.pointer(&pointer()) == Some(now));
        has_moved || (fault.field == before.field && is_untouched())
    };
    for fault in std::mem::take(&mut findings.faults) {
        match known.iter().position(|before| is_same(&fault, before)) {
            Some(index) => {
                known.swap_remove(index);
                findings.warn(&fault.field, format_args!("still faulty: {}", fault.message));
            }
            None => findings.faults.push(fault),
        }
    }
}

/// Returns the object's name. An object that uses `generateName` has none yet when the webhook first sees it.
pub(crate) fn name_of(object: &Value) -> Option<&str> {
    object["metadata"]["name"].as_str().filter(|name| !name.is_empty())
}
