//! Turns `spec.restartedAt` into a restart operation, in addition to the requests in [`crate::requests`].

use redisop_api::operation::RestartMode;
use serde_json::json;

use crate::redis::observation::Observation;
use crate::requests::{Requests, Subject};

/// Returns the instance as the target of requests.
pub fn subject(seen: &Observation) -> Subject<'_> {
    Subject { name: &seen.name, metadata: &seen.metadata, operations: &seen.operations, finished: &seen.finished }
}

/// Plans the operations to create and prune. Each new value of `spec.restartedAt` gives one rolling restart.
pub fn plan(seen: &Observation) -> Requests {
    let subject = subject(seen);
    let mut requests = subject.requests();
    requests.restarted_at.clone_from(&seen.status.restarted_at);
    let Some(value) = seen.instance.restarted_at.as_ref().filter(|value| requests.restarted_at.as_ref() != Some(value))
    else {
        return requests;
    };
    let name = subject.operation_name(json!({"restartedAt": value}));
    // Pods that do not exist yet need no restart.
    if seen.status.conditions.is_empty() || seen.pod_set.pods.is_empty() || subject.named(&name).is_some() {
        requests.restarted_at = Some(value.clone());
    } else {
        requests.create.push(subject.operation(&name, RestartMode::Rolling));
    }
    requests
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use kube::ResourceExt;
    use redisop_api::operation::Phase;
    use redisop_api::redis::RESTART_ANNOTATION;
    use redisop_topology::fixtures::Scene;

    use super::*;
    use crate::redis::plan::tests::{NOW, failover, observed};
    use crate::requests::OPERATION_ANNOTATION;
    use redisop_rollout::operation::with_phase;

    #[test]
    fn deleting_the_operation_of_an_annotation_ends_the_request() {
        let mut seen = observed(Scene::healthy());
        let annotations = [(RESTART_ANNOTATION, "Rolling"), (OPERATION_ANNOTATION, "cache-restart-1 (created)")];
        seen.metadata
            .annotations
            .get_or_insert_default()
            .extend(annotations.map(|(key, value)| (key.to_owned(), value.to_owned())));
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
