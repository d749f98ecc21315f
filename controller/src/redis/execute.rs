//! Carries out a plan. A request that fails becomes a problem in the status, and the rest goes on.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Pod, Secret};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::events::{Event, EventType};
use kube::{Api, Resource};
use redisop_api::names::ROLE_LABEL;
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_api::redis::{Problem, Redis, RedisStatus, reason};
use redisop_topology::client::CallError;
use redisop_topology::election::Elected;
use redisop_topology::requests::HandOver;
use redisop_topology::settings::Credential;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::Context;
use super::manifests::secrets;
use super::observe::Observation;
use super::operation::{self, with_failure, with_phase};
use super::plan::status::{self, Notice};
use super::plan::{Action, ObjectChanges, Plan};
use crate::MANAGER;
use crate::objects::{Kind, Slot};

// Watches and the agents' reports trigger reconciles. These timers cover what has no event: time passing, and Secrets.
const WHEN_HEALTHY: Duration = Duration::from_secs(30);
const WHEN_WAITING: Duration = Duration::from_secs(2);
const LONGEST_NOTE: usize = 1000;

/// Returns when to look again.
pub async fn execute(
    context: &Context,
    seen: &Observation,
    plan: Plan,
    token: Option<&Credential>,
) -> kube::Result<Duration> {
    let mut run = Run { context, seen, failures: vec![] };
    for (pod, role) in &plan.roles {
        info!(pod, ?role, "labelling");
        if !run.patch_pod(pod, json!({"labels": {ROLE_LABEL: role}})).await {
            // Going on could leave two pods in the master's Service.
            break;
        }
    }
    run.change_objects(&plan.objects).await;
    match (plan.action, token) {
        (Some(Action::Elect(elected)), Some(token)) => run.elect(&elected, token).await,
        (Some(Action::HandOver { operation, master, request }), Some(token)) => {
            run.hand_over(&operation, master, &request, token).await?;
        }
        (Some(Action::Replace { operation, pod, uid }), _) => {
            run.replace(&operation, &pod, uid).await?;
        }
        _ => {}
    }

    let problems = [std::mem::take(&mut run.failures), plan.problems].concat();
    let is_waiting = !problems.is_empty() || !seen.operations.is_empty();
    if let Some(status) = status::next(seen, problems, plan.objects != ObjectChanges::default(), Timestamp::now()) {
        run.write_status(&status).await?;
    }
    for operation in &plan.operations {
        operation::write(&context.client, operation).await?;
    }
    Ok(if is_waiting { WHEN_WAITING } else { WHEN_HEALTHY })
}

struct Run<'a> {
    context: &'a Context,
    seen: &'a Observation,
    failures: Vec<Problem>,
}

impl Run<'_> {
    fn api<K>(&self) -> Api<K>
    where
        K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.context.client.clone(), &self.seen.name.namespace)
    }

    /// Whether the request went through, or had nothing left to do.
    fn check<T>(&mut self, what: String, outcome: kube::Result<T>) -> bool {
        let cause = match outcome {
            Ok(_) => return true,
            Err(kube::Error::Api(status)) if status.is_not_found() => return true,
            Err(kube::Error::Api(status)) => status.message,
            Err(error) => error.to_string(),
        };
        self.fail(format!("cannot {what}: {cause}"));
        false
    }

    fn fail(&mut self, message: String) {
        warn!("{message}");
        self.failures.push(Problem::new(reason::REQUEST_FAILED, message, "Remove the cause. The request is repeated"));
    }

    async fn patch_pod(&mut self, pod: &str, metadata: Value) -> bool {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let outcome = self.api::<Pod>().patch_metadata(pod, &PatchParams::default(), &patch).await;
        self.check(format!("update the pod {pod}"), outcome)
    }

    async fn replace(&mut self, operation: &RedisopOperation, pod: &str, uid: String) -> kube::Result<()> {
        let operation = operation::write(&self.context.client, operation).await?;
        info!(pod, "replacing");
        let params = DeleteParams::default().preconditions(Preconditions { uid: Some(uid), resource_version: None });
        let outcome = self.api::<Pod>().delete(pod, &params).await;
        // On a conflict, its successor has the name already.
        let is_gone = matches!(&outcome, Err(kube::Error::Api(status)) if status.is_conflict());
        if !is_gone && !self.check(format!("delete the pod {pod}"), outcome) {
            let failure = self.failures.last().map(|failure| failure.message.clone()).unwrap_or_default();
            operation::write(&self.context.client, &with_failure(&operation, failure, Timestamp::now())).await?;
        }
        Ok(())
    }

    async fn change_objects(&mut self, changes: &ObjectChanges) {
        let (client, name) = (&self.context.client, &self.seen.name);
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
        for (slot, uid) in &changes.delete {
            info!(%slot, "deleting");
            let only_ours = Preconditions { uid: Some(uid.clone()), resource_version: None };
            let params = DeleteParams::background().preconditions(only_ours);
            let outcome = slot.kind.api(client, &name.namespace).delete(&slot.name, &params).await;
            self.check(format!("delete the {slot}"), outcome);
        }
    }

    async fn apply(&mut self, slot: &Slot, manifest: &Value) {
        info!(%slot, "applying");
        let api = slot.kind.api(&self.context.client, &self.seen.name.namespace);
        let mut outcome = api.patch(&slot.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(manifest)).await;
        if slot.kind == Kind::PodDisruptionBudget
            && matches!(&outcome, Err(kube::Error::Api(status)) if status.is_invalid())
        {
            // Someone swapped its limit for the other kind. An apply cannot remove their field, and both are invalid.
            let spec = &manifest["spec"];
            let limits =
                json!({"spec": {"maxUnavailable": spec["maxUnavailable"], "minAvailable": spec["minAvailable"]}});
            outcome = api.patch(&slot.name, &PatchParams::default(), &Patch::Merge(limits)).await;
        }
        if let (Kind::ConfigMap, Ok(settings)) = (slot.kind, &outcome) {
            // The kubelet refreshes a pod's mounted settings within a minute, or at once if the pod changes.
            let touch = json!({"annotations": {"redisop.dev/settings-version": settings.metadata.resource_version}});
            for pod in &self.seen.survey.pods {
                self.patch_pod(&pod.name, touch.clone()).await;
            }
        }
        self.check(format!("apply the {slot}"), outcome);
    }

    async fn elect(&mut self, Elected { member, request }: &Elected, token: &Credential) {
        let pod = &member.pod;
        match self.context.agents.call(member.ip, token, request).await {
            Ok(epoch) => {
                info!(pod, epoch, "elected");
                let (is_warning, reason, note) = match request.position {
                    Some(position) if position.exact => (false, "Elected", format!("{pod} holds the newest data")),
                    Some(_) => (
                        true,
                        "ElectedAfterCrash",
                        format!("{pod} holds the newest data, but its last writes may be lost"),
                    ),
                    None if self.seen.history.recorded_epoch == 0 => {
                        (false, "Elected", format!("{pod} is the first master"))
                    }
                    None => (true, "StartedEmpty", format!("no pod holds any data, so {pod} starts afresh")),
                };
                self.publish(Notice { is_warning, reason: reason.into(), note, pod: Some(pod.clone()) }).await;
            }
            Err(error) => warn!(pod, %error, "the election did not take effect"),
        }
    }

    async fn hand_over(
        &self,
        operation: &RedisopOperation,
        master: IpAddr,
        request: &HandOver,
        token: &Credential,
    ) -> kube::Result<()> {
        let is_failover = operation.spec.failover.is_some();
        let mut operation = operation::write(&self.context.client, operation).await?;
        match self.context.agents.call(master, token, request).await {
            Ok(done) => {
                let status = operation.status.get_or_insert_default();
                status.to = Some(done.to);
                // To a restart, the whole handover is one step.
                if is_failover {
                    status.steps = done.steps;
                }
            }
            Err(error) if !is_failover => {
                let message = format!("{} did not hand over: {error}", self.seen.survey.name_of(master));
                operation = with_failure(&operation, message, Timestamp::now());
            }
            Err(CallError::Refused(refusal)) if !refusal.undecided => {
                let message = format!("{} did not hand over: {refusal}", self.seen.survey.name_of(master));
                operation = with_phase(&operation, Phase::Failed, message, Timestamp::now());
            }
            Err(error) => {
                warn!(%error, "the outcome of a handover is open until the next look");
                return Ok(());
            }
        }
        operation::write(&self.context.client, &operation).await.map(drop)
    }

    async fn write_status(&self, status: &RedisStatus) -> kube::Result<()> {
        let body = json!({"apiVersion": Redis::api_version(&()), "kind": Redis::kind(&()), "status": status});
        self.api::<Redis>()
            .patch_status(&self.seen.name.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(body))
            .await?;
        for notice in status::notices(&self.seen.redis.status.clone().unwrap_or_default(), status) {
            self.publish(notice).await;
        }
        Ok(())
    }

    async fn publish(&self, Notice { is_warning, reason, mut note, pod }: Notice) {
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        // The recorder merges events that differ only in their note, so the pod also keeps them apart.
        let secondary = pod.map(|pod| ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace: Some(self.seen.name.namespace.clone()),
            name: Some(pod),
            ..Default::default()
        });
        let type_ = if is_warning { EventType::Warning } else { EventType::Normal };
        let event = Event { type_, reason, note: Some(note), action: "Reconcile".into(), secondary };
        if let Err(error) = self.context.recorder.publish(&event, &self.seen.redis.object_ref(&())).await {
            warn!(%error, "cannot record an event");
        }
    }
}
