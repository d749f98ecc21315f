//! Turns the restart annotation and `spec.restartedAt` into operations, and bounds the history of those.
//!
//! Each request fixes the name of its operation before that is created, so that it cannot be created twice.

use kube::ResourceExt;
use redisop_api::names::is_object_name;
use redisop_api::operation::{RedisopOperation, RedisopOperationSpec, Restart, RestartMode};
use redisop_api::redis::{Problem, RESTART_ANNOTATION, reason};
use redisop_api::target::owner_reference;
use serde_json::{Value, json};

use crate::redis::manifests::short_digest;
use crate::redis::observe::Observation;

/// The operation that serves the restart annotation. Both are removed in one write.
const OPERATION_ANNOTATION: &str = "redisop.dev/restart-operation";
/// Follows the name once the operation has been seen, so that one which is deleted is not created again.
const CREATED: &str = " (created)";

#[derive(Debug, Default, PartialEq)]
pub struct Requests {
    /// A merge patch of the resource's annotations, for the version that was observed.
    pub annotate: Option<Value>,
    pub create: Vec<RedisopOperation>,
    /// The names of finished operations.
    pub prune: Vec<String>,
    /// For the status.
    pub restarted_at: Option<String>,
    pub problem: Option<Problem>,
}

impl Requests {
    /// Whether an operation is about to appear.
    pub fn is_open(&self) -> bool {
        self.annotate.is_some() || !self.create.is_empty()
    }
}

pub fn plan(seen: &Observation) -> Requests {
    let mut requests =
        Requests { prune: crate::operation::surplus(&seen.finished, serving(seen)), ..Requests::default() };
    by_annotation(seen, &mut requests);
    by_field(seen, &mut requests);
    requests
}

fn serving(seen: &Observation) -> Option<&str> {
    let name = seen.redis.annotations().get(OPERATION_ANNOTATION)?.trim_end_matches(CREATED);
    is_object_name(name).then_some(name)
}

fn by_annotation(seen: &Observation, requests: &mut Requests) {
    let annotations = seen.redis.annotations();
    let (serving, was_created) =
        (serving(seen), annotations.get(OPERATION_ANNOTATION).is_some_and(|text| text.ends_with(CREATED)));
    let done = json!({OPERATION_ANNOTATION: null, RESTART_ANNOTATION: null});
    match (annotations.get(RESTART_ANNOTATION).map(|text| text.parse::<RestartMode>()), serving) {
        (None, None) => {}
        (None, Some(_)) => requests.annotate = Some(json!({OPERATION_ANNOTATION: null})),
        (Some(Err(cause)), _) => {
            let message = format!("metadata.annotations.{RESTART_ANNOTATION}: {cause}");
            requests.problem = Some(Problem::new(reason::INVALID_SPEC, message, "Correct or remove the annotation"));
        }
        (Some(Ok(_)), None) => {
            let name = operation_name(seen, json!({"version": seen.redis.resource_version()}));
            requests.annotate = Some(json!({OPERATION_ANNOTATION: name}));
        }
        (Some(Ok(mode)), Some(name)) => match named(seen, name) {
            None if was_created => requests.annotate = Some(done),
            None => requests.create.push(operation(seen, name, mode)),
            Some(_) if !was_created => {
                requests.annotate = Some(json!({OPERATION_ANNOTATION: format!("{name}{CREATED}")}))
            }
            Some(operation) if !operation.phase().is_final() => {}
            Some(operation) if operation.spec.restart.as_ref().and_then(|restart| restart.mode) == Some(mode) => {
                requests.annotate = Some(done);
            }
            // The other mode was asked for meanwhile.
            Some(_) => requests.annotate = Some(json!({OPERATION_ANNOTATION: null})),
        },
    }
}

fn by_field(seen: &Observation, requests: &mut Requests) {
    let status = seen.redis.status.as_ref();
    requests.restarted_at = status.and_then(|status| status.restarted_at.clone());
    let Some(value) = seen.instance.restarted_at.as_ref().filter(|value| requests.restarted_at.as_ref() != Some(value))
    else {
        return;
    };
    let name = operation_name(seen, json!({"restartedAt": value}));
    // Pods that do not exist yet need no restart.
    if status.is_none() || seen.survey.pods.is_empty() || named(seen, &name).is_some() {
        requests.restarted_at = Some(value.clone());
    } else {
        requests.create.push(operation(seen, &name, RestartMode::Rolling));
    }
}

fn named<'a>(seen: &'a Observation, name: &str) -> Option<&'a RedisopOperation> {
    seen.operations.iter().chain(&seen.finished).find(|operation| operation.metadata.name.as_deref() == Some(name))
}

fn operation_name(seen: &Observation, request: Value) -> String {
    format!("{}-restart-{}", seen.name.name, &short_digest(&json!([seen.redis.uid(), request]))[..10])
}

fn operation(seen: &Observation, name: &str, mode: RestartMode) -> RedisopOperation {
    let restart = Some(Restart { mode: Some(mode), ..Restart::default() });
    let spec = RedisopOperationSpec { restart, ..RedisopOperationSpec::for_target(seen.name.kind, &seen.name.name) };
    let mut operation = RedisopOperation::new(name, spec);
    operation.metadata.owner_references = seen.redis.uid().map(|uid| vec![owner_reference(&seen.name, &uid)]);
    operation
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use redisop_api::operation::Phase;
    use redisop_topology::fixtures::Scene;

    use super::*;
    use crate::operation::with_phase;
    use crate::redis::plan::tests::{NOW, failover, observed};

    #[test]
    fn deleting_the_operation_of_an_annotation_ends_the_request() {
        let mut seen = observed(Scene::healthy());
        let annotations = [(RESTART_ANNOTATION, "Rolling"), (OPERATION_ANNOTATION, "cache-restart-1 (created)")];
        seen.redis.annotations_mut().extend(annotations.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let Requests { annotate, create, .. } = plan(&seen);
        assert_eq!((annotate, create), (Some(json!({OPERATION_ANNOTATION: null, RESTART_ANNOTATION: null})), vec![]));
    }

    #[test]
    fn the_oldest_are_pruned_unless_git_would_bring_them_back() {
        let mut seen = observed(Scene::healthy());
        for age in 0..23 {
            let mut operation = with_phase(&failover(&format!("f{age}"), None), Phase::Failed, String::new(), NOW);
            operation.status.as_mut().unwrap().finished_at = Some(Time(NOW - std::time::Duration::from_secs(age)));
            seen.finished.push(operation);
        }
        seen.finished[21].labels_mut().insert("kustomize.toolkit.fluxcd.io/name".into(), "apps".into());
        assert_eq!(plan(&seen).prune, ["f20", "f22"]);
    }
}
