//! Carries out a [`Plan`], for every kind of resource. The executor decides nothing: it takes the steps in their order,
//! and reports how they went.

mod action;
mod io;
mod kubernetes;
mod removal;
mod status;

use futures::future::join_all;
use redisop_api::problem::Problem;
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::request::Request;
use redisop_protocol::requests::Member;
use tracing::{info, warn};

pub use self::io::ExecutorIo;
pub use self::kubernetes::{Kubernetes, PodClient};
use crate::plan::{Action, Disruption, Effect, Outcome, Plan, Write};

/// How a plan has gone. The planner turns this into the resource's status.
pub struct Report {
    /// A problem for each write that has failed, other than by a conflict or a PDB.
    pub failures: Vec<Problem>,
    pub disruption: Option<(Action, Outcome)>,
}

/// Carries out the plan. Returns an error, and takes no further step, if a status or an operation cannot be stored.
pub async fn execute(io: &impl ExecutorIo, plan: Plan) -> kube::Result<Report> {
    let mut executor = Executor { io, failures: vec![] };
    for effect in &plan.effects {
        executor.perform(effect).await?;
    }
    let disruption = match plan.disruption {
        Some(disruption) => Some(executor.disrupt(disruption).await?),
        None => None,
    };
    Ok(Report { failures: executor.failures, disruption })
}

struct Executor<'a, I> {
    io: &'a I,
    failures: Vec<Problem>,
}

/// Why a write has not had its effect.
enum WriteError {
    /// Someone else has changed the object first. That is no problem, since the next observation shows the change.
    Conflict,
    Failed(String),
}

impl<I: ExecutorIo> Executor<'_, I> {
    async fn perform(&mut self, effect: &Effect) -> kube::Result<()> {
        match effect {
            Effect::Write(writes) => {
                for write in writes {
                    if self.write(write).await.is_err() {
                        break;
                    }
                }
            }
            Effect::Status(status) => self.io.write_status(status).await?,
            Effect::Operation(operation) => drop(self.io.write_operation(operation).await?),
            Effect::Repair { orders, promotions } => {
                for (member, order) in orders.iter().filter(|(_, order)| !matches!(order, Order::Introduce(_))) {
                    info!(pod = member.pod, ?order, "sending an order");
                }
                let promotions = join_all(promotions.iter().map(|promotion| self.promote(promotion)));
                tokio::join!(self.send_all(orders), promotions);
            }
            Effect::Transfer(transfers) => {
                for (member, transfer) in transfers {
                    info!(pod = member.pod, transfer = transfer.id, "starting a transfer");
                }
                self.send_all(transfers).await;
            }
        }
        Ok(())
    }

    async fn disrupt(&mut self, Disruption { operation, action }: Disruption) -> kube::Result<(Action, Outcome)> {
        let stored = match operation {
            Some(operation) => Some(self.io.write_operation(&operation).await?),
            None => None,
        };
        let outcome = self.act(&action).await;
        if let Some(next) = stored.and_then(|operation| outcome.recorded_in(operation, self.io.now())) {
            self.io.write_operation(&next).await?;
        }
        Ok((action, outcome))
    }

    async fn write(&mut self, write: &Write) -> Result<(), WriteError> {
        info!("about to {write}");
        let Err(error) = self.io.write(write).await else { return Ok(()) };
        match &error {
            // An object that is gone needs no change.
            kube::Error::Api(status) if status.code == 404 && !write.can_create() => Ok(()),
            kube::Error::Api(status) if status.code == 409 => Err(WriteError::Conflict),
            // A refusal by a PDB is no problem of the resource: another disruption came first.
            kube::Error::Api(status) if matches!(write, Write::EvictPod(_)) && removal::is_refused_by_pdb(status) => {
                Err(WriteError::Failed(format!("cannot {write}: its PDB does not allow that now")))
            }
            _ => {
                let problem = write.problem(&error);
                warn!("{}", problem.message);
                self.failures.push(problem.clone());
                Err(WriteError::Failed(problem.message))
            }
        }
    }

    async fn send_all<R: Request + Sync>(&self, requests: &[(Member, R)]) {
        let send = async |(member, request): &(Member, R)| {
            if let Err(error) = self.io.call(member.ip, request).await {
                warn!(pod = member.pod, path = R::PATH, %error, "the agent has not carried out the request");
            }
        };
        join_all(requests.iter().map(send)).await;
    }
}

#[cfg(test)]
mod tests;
