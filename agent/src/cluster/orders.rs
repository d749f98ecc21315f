//! Carries out what the controller asks for.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::requests::Promote;
use tracing::info;

use super::opening::Opening;
use super::{Agent, QUICK_TICK};

const ELECTION_TIMEOUT: Duration = Duration::from_secs(3);

impl Agent {
    pub(super) async fn carry_out(&mut self, order: Order) -> anyhow::Result<()> {
        self.observe().await;
        match order {
            Order::Introduce(addresses) => self.pod.peer_hints.set(addresses),
            Order::Serve(slots) => self.serve(&slots).await?,
            Order::Forget(stale_nodes) => {
                for stale_node in
                    stale_nodes.iter().filter(|stale_node| self.state.node.view.nodes.contains_key(stale_node))
                {
                    info!(%stale_node, "forgetting a node that is gone");
                    self.server.run(&["CLUSTER", "FORGET", stale_node.as_str()]).await?;
                }
            }
            Order::Move { slots, to } => self.start_move(slots, to, false).await?,
        }
        Ok(())
    }

    async fn serve(&mut self, slots: &Slots) -> anyhow::Result<()> {
        ensure!(self.state.node.view.me().is_some_and(|me| me.follows.is_none()), "its server is no master");
        if self.start_merge(slots).await? {
            return Ok(());
        }
        let view = &self.state.node.view;
        let new = slots - &view.own_slots();
        let is_opening = !new.is_empty() && view.own_slots().is_empty() && self.state.node.keys == 0;
        info!(slots = %new, "heading the shard");
        // A claim counts only in an epoch above that of the last owner.
        let mut commands = redis::pipe();
        commands.cmd("CLUSTER").arg("BUMPEPOCH");
        for (verb, slots) in [("DELSLOTSRANGE", &new & &view.covered()), ("ADDSLOTSRANGE", new)] {
            if !slots.is_empty() {
                commands.cmd("CLUSTER").arg(verb).arg(slots.bounds());
            }
        }
        self.server.connection().await?.pipeline::<()>(&commands).await?;
        if is_opening && self.opening == Opening::Done {
            self.opening = Opening::GotSlots(Instant::now());
        }
        self.state.note_chosen();
        Ok(())
    }

    pub(super) async fn promote(&mut self, request: &Promote) -> anyhow::Result<u64> {
        ensure!(!self.state.is_stopping(), "the pod is stopping");
        info!(request.needs_votes, "taking the master's place");
        self.server.run(&["CLUSTER", "FAILOVER", if request.needs_votes { "FORCE" } else { "TAKEOVER" }]).await?;
        let started = Instant::now();
        loop {
            self.observe().await;
            if self.state.node.view.me().is_some_and(|me| me.follows.is_none()) {
                self.state.note_chosen();
                self.reconcile().await;
                return self.state.master_epoch().context("another pod has come first");
            }
            ensure!(started.elapsed() < ELECTION_TIMEOUT, "the masters have not voted for it");
            tokio::time::sleep(QUICK_TICK).await;
        }
    }
}
