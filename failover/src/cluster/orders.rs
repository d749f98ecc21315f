//! Carries out what the controller asks of a cluster's pod, besides a handover.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::NodeId;
use redisop_protocol::requests::Promote;
use tracing::info;

use super::agent::NodeAgent;
use super::first_slots::FirstSlots;
use super::host::NodeHost;
use crate::io::{Connection, Network};

const ELECTION_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl<H: NodeHost> NodeAgent<H> {
    /// Carries out an order, and publishes the new report before it returns.
    pub async fn carry_out(&mut self, order: Order) -> Result<()> {
        self.observe().await;
        let outcome = match order {
            Order::Introduce(addresses) => {
                self.host.add_peers(addresses);
                Ok(())
            }
            Order::Serve(slots) => self.serve(&slots).await,
            Order::Forget(nodes) => self.forget(&nodes).await,
            Order::Move { slots, to } => self.start_move(slots, to).await,
        };
        self.reconcile().await;
        outcome
    }

    /// Makes this replica the master of its shard, and returns the new epoch.
    pub async fn promote(&mut self, request: &Promote) -> Result<u64> {
        ensure!(!self.state.is_stopping(), "the pod is stopping");
        info!(request.needs_votes, "taking the master's place");
        self.host.run(&["CLUSTER", "FAILOVER", if request.needs_votes { "FORCE" } else { "TAKEOVER" }]).await?;
        let started = self.now();
        loop {
            self.observe().await;
            if self.state.node.view.me().is_some_and(|me| me.follows.is_none()) {
                self.state.note_chosen();
                self.reconcile().await;
                return self.state.master_epoch().context("another pod has come first");
            }
            ensure!(self.now() - started < ELECTION_TIMEOUT, "the masters have not voted for it");
            self.host.network().sleep(POLL_INTERVAL).await;
        }
    }

    async fn forget(&mut self, nodes: &[NodeId]) -> Result<()> {
        for node in nodes.iter().filter(|node| self.state.node.view.nodes.contains_key(node)) {
            info!(%node, "forgetting a node that is gone");
            self.host.run(&["CLUSTER", "FORGET", node.as_str()]).await?;
        }
        Ok(())
    }

    async fn serve(&mut self, slots: &Slots) -> Result<()> {
        ensure!(self.state.node.view.me().is_some_and(|me| me.follows.is_none()), "its server is no master");
        if self.start_merge(slots).await? {
            return Ok(());
        }
        let view = &self.state.node.view;
        let new = slots - &view.own_slots();
        let are_first = !new.is_empty() && view.own_slots().is_empty() && self.state.node.keys == 0;
        info!(slots = %new, "serving slots as the shard's master");
        let [taken, added] = [&new & &view.covered(), new].map(|slots| bounds_as_text(&slots));
        // A claim to slots counts only in an epoch above that of their last owner.
        let mut commands = vec![vec!["CLUSTER", "BUMPEPOCH"]];
        for (verb, bounds) in [("DELSLOTSRANGE", &taken), ("ADDSLOTSRANGE", &added)] {
            if !bounds.is_empty() {
                commands.push(["CLUSTER", verb].into_iter().chain(bounds.iter().map(String::as_str)).collect());
            }
        }
        self.host.server().await?.run_all(&commands).await?;
        if are_first && self.first_slots == FirstSlots::Done {
            self.first_slots = FirstSlots::GotSlots(self.now());
        }
        self.state.note_chosen();
        Ok(())
    }
}

fn bounds_as_text(slots: &Slots) -> Vec<String> {
    slots.bounds().iter().map(ToString::to_string).collect()
}
