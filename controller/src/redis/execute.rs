//! Carries out a plan. A request that fails becomes a problem in the status, and the rest goes on.

mod action;
mod data;
pub mod io;
pub mod kubernetes;
mod orders;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use redisop_api::cluster::{RedisClusterStatus, ShardingStatus};
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{ARRIVED_ANNOTATION, RedisStatus};
use redisop_client::credential::Credential;
use redisop_protocol::names::ROLE_LABEL;
use serde_json::{Value, json};
use tracing::{info, warn};

use self::io::{ExecutorIo, Write};
use super::access::AccessPlan;
use super::manifests::secrets;
use super::observe::Observation;
use super::plan::{ObjectChanges, Plan, Requests, no_pod_monitors, status};
use crate::objects::{Kind, ObjectKey};

/// Carries out the plan, writes the status, and returns that.
pub async fn execute(
    io: &impl ExecutorIo,
    seen: &Observation,
    mut plan: Plan,
    access: AccessPlan,
    token: Option<&Credential>,
) -> kube::Result<Outcome> {
    let status = seen.redis.status.clone().unwrap_or_default();
    let mut run = Run { io, seen, status, sharding: seen.sharding.clone(), failures: vec![] };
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
    for claim in &plan.pvcs_to_grow {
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
        io.write_operation(operation).await?;
    }
    run.move_data(&mut plan, token).await?;
    if let Some(mark) = &plan.arrival.mark_done {
        run.mark_arrived(mark).await;
    }
    Ok(Outcome { status: run.status, has_failures: !run.failures.is_empty() })
}

/// What is stored once a plan has been carried out.
pub struct Outcome {
    pub status: RedisStatus,
    /// Some request has failed, and is to be repeated.
    pub has_failures: bool,
}

struct Run<'a, I> {
    io: &'a I,
    seen: &'a Observation,
    /// The status as it is currently stored.
    status: RedisStatus,
    sharding: ShardingStatus,
    failures: Vec<Problem>,
}

impl<I: ExecutorIo> Run<'_, I> {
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
        let outcome = self.io.write(Write::PatchPod { name: pod, metadata: &metadata }).await;
        self.check_unless_gone(format!("update the pod {pod}"), outcome)
    }

    /// Marks the pod as not ready, as the node controller would much later. The kubelet makes the pod ready again once
    /// it runs and the probe passes.
    async fn withdraw(&mut self, pod: &str, uid: &str) {
        info!(pod, "taking a silent pod out of its Service");
        let outcome = self.io.write(Write::MarkPodUnready { name: pod, uid }).await;
        self.check_unless_overtaken(format!("mark the pod {pod} as not ready"), outcome);
    }

    async fn grow(&mut self, claim: &str) {
        let outcome = self.io.write(Write::GrowPvc(claim)).await;
        if !self.check_unless_gone(format!("grow the PVC {claim}"), outcome)
            && let Some(failure) = self.failures.last_mut()
        {
            failure.next_step = "Set allowVolumeExpansion in the storage class, or take spec.storage.size back".into();
        }
    }

    async fn serve(&mut self, requests: &Requests) {
        if let Some(annotations) = &requests.annotate {
            let version = &self.seen.redis.metadata.resource_version;
            let outcome = self
                .io
                .write(Write::PatchResource(&json!({"annotations": annotations, "resourceVersion": version})))
                .await;
            self.check_unless_overtaken("update the restart annotation".into(), outcome);
        }
        for operation in &requests.create {
            let outcome = self.io.write(Write::CreateOperation(operation)).await;
            self.check_unless_overtaken(format!("create the operation {}", operation.name_any()), outcome);
        }
        for name in &requests.prune {
            let outcome = self.io.write(Write::DeleteOperation(name)).await;
            self.check_unless_gone(format!("delete the old operation {name}"), outcome);
        }
    }

    async fn mark_arrived(&mut self, mark: &str) {
        let uid = &self.seen.redis.metadata.uid;
        let outcome =
            self.io.write(Write::PatchResource(&json!({"annotations": {ARRIVED_ANNOTATION: mark}, "uid": uid}))).await;
        self.check_unless_overtaken(format!("add the annotation {ARRIVED_ANNOTATION}"), outcome);
    }

    async fn write_secrets(&mut self, AccessPlan { writes, notices, .. }: AccessPlan) {
        for secret in writes {
            let name = secret.name_any();
            info!(secret = name, "writing");
            let outcome = self.io.write(Write::Secret(&secret)).await;
            if outcome.is_err() {
                self.check_unless_overtaken(format!("write the Secret {name}"), outcome);
                return;
            }
        }
        for notice in notices {
            self.io.publish(notice).await;
        }
    }

    async fn change_objects(&mut self, changes: &ObjectChanges) {
        for secret in &changes.generate {
            info!(secret = secret.name, "generating");
            let Ok(manifest) = secrets::generate(&self.seen.name, secret) else {
                return self.fail("there is no source of randomness".into());
            };
            let outcome = self.io.write(Write::Secret(&manifest)).await;
            if !self.check(format!("create the Secret {}", secret.name), outcome) {
                return;
            }
        }
        for (key, manifest) in &changes.apply {
            self.apply(key, manifest).await;
        }
        let deletions = changes.delete.iter().map(|each| (each, DeleteParams::background()));
        for ((key, uid), params) in deletions.chain(changes.orphan.iter().map(|each| (each, DeleteParams::orphan()))) {
            info!(%key, "deleting");
            let params = params.preconditions(Preconditions { uid: Some(uid.clone()), resource_version: None });
            let outcome = self.io.write(Write::Delete(key, &params)).await;
            self.check_unless_overtaken(format!("delete the {key}"), outcome);
        }
    }

    async fn apply(&mut self, key: &ObjectKey, manifest: &Value) -> bool {
        info!(%key, "applying");
        let outcome = self.io.write(Write::Apply(key, manifest)).await;
        if key.kind == Kind::PodMonitor && matches!(&outcome, Err(kube::Error::Api(status)) if status.code == 404) {
            self.failures.push(no_pod_monitors());
            return false;
        }
        self.check(format!("apply the {key}"), outcome)
    }

    async fn write_status(&mut self, plan: &Plan) -> kube::Result<()> {
        let now = self.io.now();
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
        self.io.write(Write::Status(&whole)).await?;
        let of_shards = status::shard_notices(&self.sharding, &plan.sharding.status);
        for notice in of_shards.into_iter().chain(status::notices(&self.status, &status)) {
            self.io.publish(notice).await;
        }
        (self.status, self.sharding) = (status, plan.sharding.status.clone());
        Ok(())
    }
}
