//! Takes a plan's [`Action`], and says how it has ended.

use redisop_client::agent::CallError;
use redisop_protocol::request::{Refusal, Request};
use redisop_protocol::requests::{HandedOver, Member};
use redisop_rollout::external::pod::Reply;
use tracing::{info, warn};

use super::io::ExecutorIo;
use super::{Executor, WriteError};
use crate::plan::{Action, Outcome, Promotion, Write};

/// How many bytes of a database's reply a message quotes.
const LONGEST_QUOTE: usize = 200;

impl<I: ExecutorIo> Executor<'_, I> {
    pub(super) async fn act(&mut self, action: &Action) -> Outcome {
        match action {
            Action::Promote(promotion) => self.promote(promotion).await,
            Action::HandOver { master, request } => self.hand_over(master, request).await,
            Action::HandOverSite { master, request } => self.hand_over(master, request).await,
            Action::CutOver { pod, request } => {
                info!(pod = pod.pod, ?request, "cutting over");
                match self.io.call(pod.ip, request).await {
                    Ok(notes) => Outcome::CutOver(notes),
                    Err(error) => call_failed(error.to_string(), &error),
                }
            }
            Action::SwitchOver { primary, to, path, body } => {
                info!(primary = primary.pod, to, "asking for a handover");
                let (cause, is_refusal) = match self.io.post(primary, path, body).await {
                    Ok(Reply { status: 200, .. }) => return Outcome::Done,
                    Ok(Reply { status, body }) => {
                        let quote = body[..body.floor_char_boundary(LONGEST_QUOTE)].trim();
                        (format!("it answers {status} {quote:?}"), (400..500).contains(&status))
                    }
                    Err(cause) => (cause, false),
                };
                Outcome::Failed { message: format!("{} has not handed over to {to}: {cause}", primary.pod), is_refusal }
            }
            Action::Evict(pod) => self.replace(vec![Write::EvictPod(pod.clone())]).await,
            Action::Delete(pods) => self.replace(pods.iter().cloned().map(Write::DeletePod).collect()).await,
            Action::RollDeployment(key, manifest) => {
                self.replace(vec![Write::Apply(key.clone(), manifest.clone())]).await
            }
        }
    }

    async fn hand_over(&self, master: &Member, request: &(impl Request<Reply = HandedOver> + Sync)) -> Outcome {
        info!(master = master.pod, "asking for a handover");
        match self.io.call(master.ip, request).await {
            Ok(done) => Outcome::HandedOver(done),
            Err(error) => call_failed(format!("{} did not hand over: {error}", master.pod), &error),
        }
    }

    pub(super) async fn promote(&self, Promotion { elected, notice }: &Promotion) -> Outcome {
        let pod = &elected.member.pod;
        match self.io.call(elected.member.ip, &elected.request).await {
            Ok(epoch) => {
                info!(pod, epoch, "promoted");
                self.io.write(&Write::Event(notice.clone())).await.ok();
                Outcome::Done
            }
            Err(error) => call_failed(format!("{pod} did not become the master: {error}"), &error),
        }
    }

    /// Makes the writes that replace pods. A conflict is no failure: the next observation shows what has changed.
    async fn replace(&mut self, writes: Vec<Write>) -> Outcome {
        for write in &writes {
            if let Err(WriteError::Failed(message)) = self.write(write).await {
                return Outcome::Failed { message, is_refusal: false };
            }
        }
        Outcome::Done
    }
}

fn call_failed(message: String, error: &CallError) -> Outcome {
    warn!("{message}");
    Outcome::Failed { message, is_refusal: matches!(error, CallError::Refused(Refusal { undecided: false, .. })) }
}
