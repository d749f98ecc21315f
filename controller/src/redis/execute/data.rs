//! Sends the orders of backups and restores, and asks for a cutover.

use futures::future::join_all;
use redisop_api::redis::{ArrivalPhase, ArrivalStatus};
use redisop_topology::requests::Member;
use redisop_topology::settings::Credential;
use redisop_topology::transfer::{CutOver, Transfer};
use tracing::{info, warn};

use super::Run;
use crate::operation;
use crate::redis::plan::Plan;

impl Run<'_> {
    pub(super) async fn move_data(&mut self, plan: &mut Plan, token: Option<&Credential>) -> kube::Result<()> {
        for step in &plan.backups {
            operation::write(&self.context.common.client, &step.operation).await?;
            self.send(&step.orders, token).await;
        }
        self.send(&plan.arrival.orders, token).await;
        let Some((Member { pod, ip }, token)) = plan.arrival.cutover.take().zip(token) else { return Ok(()) };
        info!(pod, "cutting over");
        plan.arrival.status = Some(match self.context.common.agents.call(ip, token, &CutOver {}).await {
            Ok(notes) => ArrivalStatus { phase: ArrivalPhase::CutOver, notes },
            Err(error) => ArrivalStatus { phase: ArrivalPhase::CuttingOver, notes: vec![error.to_string()] },
        });
        self.write_status(plan).await
    }

    /// The next observation shows what has become of them.
    async fn send(&self, orders: &[(Member, Transfer)], token: Option<&Credential>) {
        let Some(token) = token else { return };
        let send = async |(member, transfer): &(Member, Transfer)| {
            info!(pod = member.pod, transfer = transfer.id, "ordering");
            if let Err(error) = self.context.common.agents.call(member.ip, token, transfer).await {
                warn!(pod = member.pod, %error, "a transfer was not started");
            }
        };
        join_all(orders.iter().map(send)).await;
    }
}
