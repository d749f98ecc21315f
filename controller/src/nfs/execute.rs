//! Carries out the plan of an NFS server. A request that fails becomes a problem in the status, and the rest goes on.

use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource};
use redisop_api::operation::RedisopOperation;
use redisop_api::problem::{Problem, Reason};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::observe::Observation;
use super::plan::Plan;
use super::{diagnosis, manifests};
use crate::objects::{ObjectKey, random_password};
use crate::pods::TOUCH_ANNOTATION;
use crate::{Common, MANAGER, events, operation};

// The pod's readiness follows its exports, and triggers a reconcile. These timers cover the PVCs and the grace period.
const WHEN_SETTLED: Duration = Duration::from_secs(30);
const WHEN_WAITING: Duration = Duration::from_secs(1);
const WHEN_STUCK: Duration = Duration::from_secs(5);
const STUCK_AFTER_SECONDS: i64 = 60;

/// Carries out the plan, writes the status, and returns the delay until the next reconcile.
pub async fn execute(common: &Common, seen: &Observation, plan: Plan) -> kube::Result<Duration> {
    let (client, namespace) = (&common.client, &seen.name.namespace);
    let mut problems = plan.problems.clone();
    for (what, error) in change(common, seen, &plan).await {
        let cause = match error.downcast() {
            // A conflict means that the observation was stale. The next reconcile sees the change.
            Ok(kube::Error::Api(status)) if status.code == 409 => continue,
            Ok(kube::Error::Api(status)) => status.message,
            Ok(error) => error.to_string(),
            Err(error) => error.to_string(),
        };
        warn!("cannot {what}: {cause}");
        let next_step = "Remove the cause. The request is repeated";
        problems.push(Problem::new(Reason::RequestFailed, format!("cannot {what}: {cause}"), next_step));
    }

    let (before, now) = (seen.resource.status.clone().unwrap_or_default(), Timestamp::now());
    let status = diagnosis::status(seen, problems, now);
    if status != before {
        crate::status::write(client, &seen.name, &seen.resource.metadata, json!(status)).await?;
        for notice in diagnosis::notices(&before, &status) {
            events::publish(&common.recorder, &seen.resource.object_ref(&()), notice).await;
        }
    }
    if let Some(next) = &plan.operation {
        operation::write(client, next).await?;
    }
    for name in &plan.prune {
        Api::<RedisopOperation>::namespaced(client.clone(), namespace).delete(name, &DeleteParams::default()).await?;
    }
    let is_recent = |since: Timestamp| now.as_second() - since.as_second() < STUCK_AFTER_SECONDS;
    Ok(match () {
        () if status.problems.is_empty() && status.in_grace != Some(true) => WHEN_SETTLED,
        () if status.conditions.iter().any(|each| is_recent(each.last_transition_time.0)) => WHEN_WAITING,
        () => WHEN_STUCK,
    })
}

/// Makes the plan's changes. Returns a description and the error of each request that failed.
async fn change(common: &Common, seen: &Observation, plan: &Plan) -> Vec<(String, anyhow::Error)> {
    let (client, namespace, pod) = (&common.client, &seen.name.namespace, seen.name.nfs_pod());
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let mut failures = vec![];
    let mut note =
        |what: String, outcome: anyhow::Result<()>| failures.extend(outcome.err().map(|error| (what, error)));
    if plan.creates_secret {
        let create = async {
            let token = random_password().map_err(|_| anyhow!("there is no source of randomness"))?;
            Api::namespaced(client.clone(), namespace)
                .create(&PostParams::default(), &manifests::secret(seen, &token)?)
                .await?;
            Ok(())
        };
        note(format!("create the Secret {}", manifests::secret_name(&seen.name)), create.await);
    }
    if plan.creates_recovery_claim {
        let create = async {
            Api::namespaced(client.clone(), namespace)
                .create(&PostParams::default(), &manifests::recovery_claim(seen)?)
                .await?;
            Ok(())
        };
        note(format!("create the PVC {}", seen.recovery_claim()), create.await);
    }
    for (slot, manifest) in &plan.apply {
        info!(%slot, "applying");
        let outcome = apply(client, namespace, slot, manifest).await;
        let before = seen.stored.get(slot).map(|stored| &**stored);
        if let Some(notice) =
            outcome.as_ref().ok().and_then(|after| common.caches.note_apply(slot, manifest, before, after))
        {
            events::publish(&common.recorder, &seen.resource.object_ref(&()), notice).await;
        }
        note(format!("apply the {slot}"), outcome.map(drop).map_err(Into::into));
    }
    let unless_gone = |outcome: kube::Result<()>| match outcome {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        outcome => Ok(outcome?),
    };
    if let Some(touch) = &plan.touch {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {TOUCH_ANNOTATION: touch}}}));
        let outcome = pods.patch_metadata(&pod, &PatchParams::default(), &patch).await;
        note(format!("update the pod {pod}"), unless_gone(outcome.map(drop)));
    }
    if let Some(uid) = &plan.replace {
        info!(pod, "replacing");
        let params =
            DeleteParams::default().preconditions(Preconditions { uid: Some(uid.clone()), resource_version: None });
        note(format!("delete the pod {pod}"), unless_gone(pods.delete(&pod, &params).await.map(drop)));
    }
    failures
}

async fn apply(client: &Client, namespace: &str, slot: &ObjectKey, manifest: &Value) -> kube::Result<DynamicObject> {
    let (api, params) = (slot.kind.api(client, namespace), PatchParams::apply(MANAGER).force());
    match api.patch(&slot.name, &params, &Patch::Apply(manifest)).await {
        // The previous ClusterIP is taken, or is from another cluster. Let Kubernetes choose a new one.
        Err(kube::Error::Api(status)) if status.is_invalid() && manifest["spec"]["clusterIP"].is_string() => {
            let mut anywhere = manifest.clone();
            anywhere["spec"].as_object_mut().map(|spec| spec.remove("clusterIP"));
            api.patch(&slot.name, &params, &Patch::Apply(anywhere)).await
        }
        outcome => outcome,
    }
}
