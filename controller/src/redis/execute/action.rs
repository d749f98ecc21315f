//! Carries out a plan's [`Action`]: an election, a handover, or a replacement of pods.

use std::net::IpAddr;

use redisop_api::operation::{Phase, RedisopOperation};
use redisop_client::agent::CallError;
use redisop_client::credential::Credential;
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::HandOver;
use redisop_topology::election::Elected;
use tracing::{info, warn};

use super::Run;
use super::io::{ExecutorIo, Write};
use crate::events::Notice;
use crate::operation::{with_failure, with_phase};
use crate::redis::plan::Action;

impl<I: ExecutorIo> Run<'_, I> {
    /// Takes the action. Returns the failure message if it was a handover without an operation, and failed.
    pub(super) async fn act(&mut self, action: Action, token: Option<&Credential>) -> kube::Result<Option<String>> {
        match (action, token) {
            (Action::Elect(elected), Some(token)) => self.elect(&elected, token).await,
            (Action::Force { operation, elected }, Some(token)) => self.force(&operation, &elected, token).await?,
            (Action::HandOver { operation: Some(operation), master, request }, Some(token)) => {
                self.hand_over(&operation, master, &request, token).await?;
            }
            (Action::HandOver { operation: None, master, request }, Some(token)) => {
                info!(%master, "asking for a handover");
                let outcome = self.io.call(master, token, &request).await;
                return Ok(outcome.err().map(|error| self.no_handover(master, &error)));
            }
            (Action::Elect(_) | Action::Force { .. } | Action::HandOver { .. }, None) => {}
            (Action::Replace { operation, pod, uid, is_eviction }, _) => {
                let operation = self.begin(operation.as_deref()).await?;
                let has_worked = self.remove(&pod, uid, is_eviction).await;
                self.end(operation, has_worked).await?;
            }
            (Action::RollProxies { operation, slot: key, manifest }, _) => {
                let operation = self.begin(Some(&operation)).await?;
                let has_worked = self.apply(&key, &manifest).await;
                self.end(operation, has_worked).await?;
            }
        }
        Ok(None)
    }

    async fn begin(&self, operation: Option<&RedisopOperation>) -> kube::Result<Option<RedisopOperation>> {
        let Some(operation) = operation else { return Ok(None) };
        self.io.write_operation(operation).await.map(Some)
    }

    async fn end(&self, operation: Option<RedisopOperation>, has_worked: bool) -> kube::Result<()> {
        if let Some((operation, failure)) = operation.zip(self.failures.last()).filter(|_| !has_worked) {
            let failed = with_failure(&operation, failure.message.clone(), self.io.now());
            self.io.write_operation(&failed).await?;
        }
        Ok(())
    }

    /// Evicts or deletes the pod, and returns false if the request failed. A conflict means that the pod has already
    /// been replaced.
    async fn remove(&mut self, pod: &str, uid: String, is_eviction: bool) -> bool {
        info!(pod, "replacing");
        let outcome = self.io.write(Write::RemovePod { name: pod, uid: &uid, is_eviction }).await;
        self.check_unless_overtaken(format!("{} the pod {pod}", if is_eviction { "evict" } else { "delete" }), outcome)
    }

    async fn elect(&mut self, Elected { member, request }: &Elected, token: &Credential) {
        let pod = &member.pod;
        match self.io.call(member.ip, token, request).await {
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
                self.io.publish(Notice { is_warning, reason: reason.into(), note, pod: Some(pod.clone()) }).await;
            }
            Err(error) => warn!(pod, %error, "the election did not take effect"),
        }
    }

    async fn force(&self, operation: &RedisopOperation, elected: &Elected, token: &Credential) -> kube::Result<()> {
        let (operation, pod) = (self.io.write_operation(operation).await?, &elected.member.pod);
        match self.io.call(elected.member.ip, token, &elected.request).await {
            Ok(_) => {
                let note = operation.status.and_then(|status| status.message).unwrap_or_default();
                self.io
                    .publish(Notice { is_warning: true, reason: "Forced".into(), note, pod: Some(pod.clone()) })
                    .await;
            }
            Err(error @ CallError::Refused(_)) => {
                let failed = with_phase(&operation, Phase::Failed, format!("{pod} refused: {error}"), self.io.now());
                self.io.write_operation(&failed).await?;
            }
            Err(error) => warn!(%error, "the outcome of a forced failover is open until the next look"),
        }
        Ok(())
    }

    fn no_handover(&self, master: IpAddr, error: &CallError) -> String {
        format!("{} did not hand over: {error}", self.seen.pod_set.name_of(master))
    }

    async fn hand_over(
        &self,
        operation: &RedisopOperation,
        master: IpAddr,
        request: &HandOver,
        token: &Credential,
    ) -> kube::Result<()> {
        let is_failover = operation.spec.failover.is_some();
        let mut operation = self.io.write_operation(operation).await?;
        match self.io.call(master, token, request).await {
            Ok(done) => {
                let status = operation.status.get_or_insert_default();
                status.to = Some(done.to);
                // A restart records the whole handover as one step.
                if is_failover {
                    status.steps = done.steps;
                }
            }
            Err(error) if !is_failover => {
                operation = with_failure(&operation, self.no_handover(master, &error), self.io.now());
            }
            Err(error @ CallError::Refused(Refusal { undecided: false, .. })) => {
                operation = with_phase(&operation, Phase::Failed, self.no_handover(master, &error), self.io.now());
            }
            Err(error) => {
                warn!(%error, "the outcome of a handover is open until the next look");
                return Ok(());
            }
        }
        self.io.write_operation(&operation).await.map(drop)
    }
}
