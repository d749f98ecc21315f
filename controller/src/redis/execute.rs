//! Carries out a plan. A request that fails becomes a problem in the status, and the rest goes on.

mod action;
mod data;
mod orders;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use redisop_api::cluster::{RedisClusterStatus, ShardingStatus};
use redisop_api::operation::{RedisopOperation, api_resource};
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{ARRIVED_ANNOTATION, READY, RedisStatus};
use redisop_client::credential::Credential;
use redisop_protocol::names::ROLE_LABEL;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::Context;
use super::access::AccessPlan;
use super::manifests::secrets;
use super::observe::Observation;
use super::plan::{ObjectChanges, Plan, Requests, no_pod_monitors, status};
use crate::events::{self, Notice};
use crate::objects::{Kind, ObjectKey};
use crate::{MANAGER, operation};

// Watches and the agents' reports trigger reconciles. These timers cover what has no event: time passing.
const WHEN_HEALTHY: Duration = Duration::from_secs(180);
/// Shorter, because a cluster spreads its masters once they have shared a node for a while.
const WHEN_HEALTHY_AND_SHARDED: Duration = Duration::from_secs(30);
const WHEN_WAITING: Duration = Duration::from_secs(2);
/// Quotas and other teams' webhooks are not watched.
const WHEN_A_SUCCESSOR_IS_REFUSED: Duration = Duration::from_secs(5);

/// Carries out the plan, writes the status, and returns the delay until the next reconcile.
pub async fn execute(
    context: &Context,
    seen: &Observation,
    mut plan: Plan,
    access: AccessPlan,
    token: Option<&Credential>,
) -> kube::Result<Duration> {
    let status = seen.redis.status.clone().unwrap_or_default();
    let mut run = Run { context, seen, status, sharding: seen.sharding.clone(), failures: vec![] };
    if let Some(token) = token {
        run.repair(&plan.sharding.repair, token).await;
    }
    for (pod, role) in &plan.roles {
        info!(pod, ?role, "labelling");
        if !run.patch_pod(pod, json!({"labels": {ROLE_LABEL: role}})).await {
            // Going on could leave two pods in the master's Service.
            break;
        }
    }
    for (pod, uid) in &plan.withdrawals {
        run.withdraw(pod, uid).await;
    }
    run.write_secrets(access).await;
    run.change_objects(&plan.objects).await;
    for (pod, metadata) in &plan.pod_patches {
        run.patch_pod(pod, metadata.clone()).await;
    }
    for claim in &plan.claims_to_grow {
        run.grow(claim).await;
    }
    run.serve(&plan.requests).await;

    if let Some(action) = plan.action.take() {
        if (&plan.rollout.handover, &plan.rollout.moved) != (&run.status.handover, &run.status.moved) {
            run.write_status(&plan).await?;
        }
        let failure = run.act(action, token).await?;
        if let Some((tries, failure)) = plan.rollout.handover.as_mut().zip(failure) {
            tries.failure = Some(failure);
        }
    }
    run.write_status(&plan).await?;
    for operation in &plan.operations {
        operation::write(&context.common.client, operation).await?;
    }
    run.move_data(&mut plan, token).await?;
    if let Some(mark) = &plan.arrival.mark_done {
        run.mark_arrived(mark).await;
    }
    let is_waiting = !run.status.is(READY) && (seen.instance.data.count > 0 || !seen.pod_set.pods.is_empty());
    context.common.metrics.note(&seen.name, &seen.instance, &run.status, seen.access.certificate_end);
    let again = match () {
        () if is_waiting || !seen.operations.is_empty() || !run.failures.is_empty() => WHEN_WAITING,
        () if !seen.successor_refusals.is_empty() => WHEN_A_SUCCESSOR_IS_REFUSED,
        () if seen.name.kind.is_redis() => WHEN_HEALTHY,
        () => WHEN_HEALTHY_AND_SHARDED,
    };
    let next_stage = seen.access.next_stage.into_iter().chain(plan.backup_record.wake_at).min();
    let next_stage = next_stage.map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    Ok(again.min(next_stage.unwrap_or(again)))
}

struct Run<'a> {
    context: &'a Context,
    seen: &'a Observation,
    /// The status as it is currently stored.
    status: RedisStatus,
    sharding: ShardingStatus,
    failures: Vec<Problem>,
}

impl Run<'_> {
    fn api<K>(&self) -> Api<K>
    where
        K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.context.common.client.clone(), &self.seen.name.namespace)
    }

    fn own_api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(
            self.context.common.client.clone(),
            &self.seen.name.namespace,
            &api_resource(self.seen.name.kind),
        )
    }

    /// Returns true if the request succeeded. Otherwise records the failure as a problem.
    fn check<T>(&mut self, what: String, outcome: kube::Result<T>) -> bool {
        let cause = match outcome {
            Ok(_) => return true,
            Err(kube::Error::Api(status)) => status.message,
            Err(error) => error.to_string(),
        };
        self.fail(format!("cannot {what}: {cause}"));
        false
    }

    /// Like [`Self::check`], but a missing object counts as success, since there is nothing left to do.
    fn check_unless_gone<T>(&mut self, what: String, outcome: kube::Result<T>) -> bool {
        matches!(&outcome, Err(kube::Error::Api(status)) if status.is_not_found()) || self.check(what, outcome)
    }

    /// Like [`Self::check_unless_gone`], but a conflict counts as success too: the next reconcile sees the change.
    fn check_unless_overtaken<T>(&mut self, what: String, outcome: kube::Result<T>) -> bool {
        matches!(&outcome, Err(kube::Error::Api(status)) if status.code == 409) || self.check_unless_gone(what, outcome)
    }

    fn fail(&mut self, message: String) {
        warn!("{message}");
        self.failures.push(Problem::new(Reason::RequestFailed, message, "Remove the cause. The request is repeated"));
    }

    async fn patch_pod(&mut self, pod: &str, metadata: Value) -> bool {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let outcome = self.api::<Pod>().patch_metadata(pod, &PatchParams::default(), &patch).await;
        self.check_unless_gone(format!("update the pod {pod}"), outcome)
    }

    /// Marks the pod as not ready, as the node controller would much later. The kubelet makes the pod ready again once
    /// it runs and the probe passes.
    async fn withdraw(&mut self, pod: &str, uid: &str) {
        info!(pod, "taking a silent pod out of its Service");
        let condition = json!({
            "type": "Ready", "status": "False", "reason": "AgentSilent", "lastTransitionTime": Time(Timestamp::now()),
        });
        let patch = Patch::Strategic(json!({"metadata": {"uid": uid}, "status": {"conditions": [condition]}}));
        let outcome = self.api::<Pod>().patch_status(pod, &PatchParams::default(), &patch).await;
        self.check_unless_overtaken(format!("mark the pod {pod} as not ready"), outcome);
    }

    async fn grow(&mut self, claim: &str) {
        let size = self.seen.instance.storage.as_ref().map(|storage| &storage.size_as_written);
        let patch = Patch::Merge(json!({"spec": {"resources": {"requests": {"storage": size}}}}));
        let outcome = self.api::<PersistentVolumeClaim>().patch(claim, &PatchParams::default(), &patch).await;
        if !self.check_unless_gone(format!("grow the PVC {claim}"), outcome)
            && let Some(failure) = self.failures.last_mut()
        {
            failure.next_step = "Set allowVolumeExpansion in the storage class, or take spec.storage.size back".into();
        }
    }

    async fn serve(&mut self, requests: &Requests) {
        if let Some(annotations) = &requests.annotate {
            let version = &self.seen.redis.metadata.resource_version;
            let patch = Patch::Merge(json!({"metadata": {"annotations": annotations, "resourceVersion": version}}));
            let outcome = self.own_api().patch_metadata(&self.seen.name.name, &PatchParams::default(), &patch).await;
            self.check_unless_overtaken("update the restart annotation".into(), outcome);
        }
        for operation in &requests.create {
            let outcome = self.api::<RedisopOperation>().create(&PostParams::default(), operation).await;
            self.check_unless_overtaken(format!("create the operation {}", operation.name_any()), outcome);
        }
        for name in &requests.prune {
            let outcome = self.api::<RedisopOperation>().delete(name, &DeleteParams::default()).await;
            self.check_unless_gone(format!("delete the old operation {name}"), outcome);
        }
    }

    async fn mark_arrived(&mut self, mark: &str) {
        let (name, uid) = (&self.seen.name.name, &self.seen.redis.metadata.uid);
        let patch = Patch::Merge(json!({"metadata": {"annotations": {ARRIVED_ANNOTATION: mark}, "uid": uid}}));
        let outcome = self.own_api().patch_metadata(name, &PatchParams::default(), &patch).await;
        self.check_unless_overtaken(format!("add the annotation {ARRIVED_ANNOTATION}"), outcome);
    }

    async fn write_secrets(&mut self, AccessPlan { writes, notices, .. }: AccessPlan) {
        let (api, params) = (self.api::<Secret>(), PostParams::default());
        for secret in writes {
            let name = secret.name_any();
            info!(secret = name, "writing");
            let outcome = match secret.metadata.resource_version {
                Some(_) => api.replace(&name, &params, &secret).await,
                None => api.create(&params, &secret).await,
            };
            if outcome.is_err() {
                self.check_unless_overtaken(format!("write the Secret {name}"), outcome);
                return;
            }
        }
        for notice in notices {
            self.publish(notice).await;
        }
    }

    async fn change_objects(&mut self, changes: &ObjectChanges) {
        let (client, name) = (&self.context.common.client, &self.seen.name);
        for secret in &changes.generate {
            info!(secret = secret.name, "generating");
            let Ok(manifest) = secrets::generate(name, secret) else {
                return self.fail("there is no source of randomness".into());
            };
            let outcome = self.api::<Secret>().create(&PostParams::default(), &manifest).await;
            if !self.check(format!("create the Secret {}", secret.name), outcome) {
                return;
            }
        }
        for (slot, manifest) in &changes.apply {
            self.apply(slot, manifest).await;
        }
        let deletions = changes.delete.iter().map(|each| (each, DeleteParams::background()));
        for ((slot, uid), params) in deletions.chain(changes.orphan.iter().map(|each| (each, DeleteParams::orphan()))) {
            info!(%slot, "deleting");
            let params = params.preconditions(Preconditions { uid: Some(uid.clone()), resource_version: None });
            let outcome = slot.kind.api(client, &name.namespace).delete(&slot.name, &params).await;
            self.check_unless_overtaken(format!("delete the {slot}"), outcome);
        }
    }

    async fn apply(&mut self, slot: &ObjectKey, manifest: &Value) -> bool {
        info!(%slot, "applying");
        let api = slot.kind.api(&self.context.common.client, &self.seen.name.namespace);
        let mut outcome = api.patch(&slot.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(manifest)).await;
        if slot.kind == Kind::PodDisruptionBudget
            && matches!(&outcome, Err(kube::Error::Api(status)) if status.is_invalid())
        {
            // Someone swapped `maxUnavailable` and `minAvailable`. An apply cannot remove their field, and a PDB with
            // both is invalid.
            let spec = &manifest["spec"];
            let limits =
                json!({"spec": {"maxUnavailable": spec["maxUnavailable"], "minAvailable": spec["minAvailable"]}});
            outcome = api.patch(&slot.name, &PatchParams::default(), &Patch::Merge(limits)).await;
        }
        match &outcome {
            Ok(after) => {
                let before = self.seen.stored.get(slot).map(|stored| &**stored);
                if let Some(notice) = self.context.common.caches.note_apply(slot, manifest, before, after) {
                    self.publish(notice).await;
                }
            }
            Err(kube::Error::Api(status)) if status.code == 404 && slot.kind == Kind::PodMonitor => {
                self.failures.push(no_pod_monitors());
                return false;
            }
            Err(_) => {}
        }
        self.check(format!("apply the {slot}"), outcome)
    }

    async fn write_status(&mut self, plan: &Plan) -> kube::Result<()> {
        let now = Timestamp::now();
        let mut status = status::next(self.seen, plan, &self.failures, now);
        status.updated_at.clone_from(&self.status.updated_at);
        if (&status, &plan.sharding.status) == (&self.status, &self.sharding) {
            return Ok(());
        }
        status.updated_at = Some(Time(now));
        let whole = if self.seen.name.kind.is_redis() {
            json!(status)
        } else {
            json!(RedisClusterStatus::new(&status, plan.sharding.status.clone()))
        };
        crate::status::write(&self.context.common.client, &self.seen.name, &self.seen.redis.metadata, whole).await?;
        let of_shards = status::shard_notices(&self.sharding, &plan.sharding.status);
        for notice in of_shards.into_iter().chain(status::notices(&self.status, &status)) {
            self.publish(notice).await;
        }
        (self.status, self.sharding) = (status, plan.sharding.status.clone());
        Ok(())
    }

    async fn publish(&self, notice: Notice) {
        let about = ObjectReference { kind: Some(self.seen.name.kind.to_string()), ..self.seen.redis.object_ref(&()) };
        events::publish(&self.context.common.recorder, &about, notice).await;
    }
}
