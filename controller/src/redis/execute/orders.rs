//! Sends a cluster's repair orders and promotions to the agents. The next observation shows the outcome.

use futures::future::join_all;
use redisop_client::credential::Credential;
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::cluster::slots::{SLOTS, Slots};
use redisop_protocol::requests::Member;
use redisop_topology::cluster::repair::Plan;
use redisop_topology::election::Elected;
use tracing::{info, warn};

use super::Run;
use super::io::ExecutorIo;
use crate::events::Notice;

impl<I: ExecutorIo> Run<'_, I> {
    pub(super) async fn repair(&self, plan: &Plan, token: &Credential) {
        let send = async |(member, order): &(Member, Order)| {
            if !matches!(order, Order::Introduce(_)) {
                info!(pod = member.pod, ?order, "ordering");
            }
            if let Err(error) = self.io.call(member.ip, token, order).await {
                warn!(pod = member.pod, %error, "an order was not carried out");
            }
        };
        let promote = async |Elected { member, request }: &Elected| match self.io.call(member.ip, token, request).await
        {
            Ok(_) if request.needs_votes => {
                self.warn_of("Promoted", format!("{} was voted in", member.pod), Some(member)).await
            }
            Ok(_) => {
                self.warn_of("PromotedByForce", format!("{} took over without votes", member.pod), Some(member)).await
            }
            Err(error) => warn!(pod = member.pod, %error, "a promotion did not take effect"),
        };
        tokio::join!(join_all(plan.orders.iter().map(send)), join_all(plan.promotions.iter().map(promote)));

        for shard in &plan.emptied {
            self.warn_of("StartedEmpty", format!("shard {shard} has lost every copy, and starts afresh"), None).await;
        }
        let served = plan
            .orders
            .iter()
            .filter_map(|(_, order)| if let Order::Serve(slots) = order { Some(slots) } else { None });
        let has_had_slots = self.sharding.shards.iter().any(|shard| !shard.slots.is_empty());
        if has_had_slots && plan.emptied.is_empty() && served.collect::<Slots>().len() == SLOTS {
            self.warn_of("StartedEmpty", "no pod holds any data, so the cluster starts afresh".into(), None).await;
        }
    }

    async fn warn_of(&self, reason: &str, note: String, member: Option<&Member>) {
        let pod = member.map(|member| member.pod.clone());
        self.io.publish(Notice { is_warning: true, reason: reason.into(), note, pod }).await;
    }
}
