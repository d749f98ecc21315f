//! Sends the agents their orders for backups and restores, and requests the cutover of a migration.

use futures::future::join_all;
use redisop_api::redis::{ArrivalPhase, ArrivalStatus};
use redisop_client::credential::Credential;
use redisop_protocol::requests::Member;
use redisop_protocol::transfer::Transfer;
use tracing::{info, warn};

use super::Run;
use super::io::ExecutorIo;
use crate::redis::plan::Plan;

impl<I: ExecutorIo> Run<'_, I> {
    pub(super) async fn move_data(&mut self, plan: &mut Plan, token: Option<&Credential>) -> kube::Result<()> {
        for step in &plan.backups {
            self.io.write_operation(&step.operation).await?;
            self.send(&step.orders, token).await;
        }
        self.send(&plan.arrival.orders, token).await;
        let Some(((Member { pod, ip }, request), token)) = plan.arrival.cutover.take().zip(token) else {
            return Ok(());
        };
        info!(pod, ?request, "cutting over");
        let (phase, notes) = match self.io.call(ip, token, &request).await {
            Ok(notes) if request.is_withdrawn => (ArrivalPhase::Following, notes),
            Ok(notes) => (ArrivalPhase::CutOver, notes),
            Err(error) => (ArrivalPhase::CuttingOver, vec![error.to_string()]),
        };
        plan.arrival.status = Some(ArrivalStatus { phase, notes });
        self.write_status(plan).await
    }

    /// Sends the orders and only logs failures. The next observation shows the outcome.
    async fn send(&self, orders: &[(Member, Transfer)], token: Option<&Credential>) {
        let Some(token) = token else { return };
        let send = async |(member, transfer): &(Member, Transfer)| {
            info!(pod = member.pod, transfer = transfer.id, "ordering");
            if let Err(error) = self.io.call(member.ip, token, transfer).await {
                warn!(pod = member.pod, %error, "a transfer was not started");
            }
        };
        join_all(orders.iter().map(send)).await;
    }
}
