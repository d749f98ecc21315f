//! The master's side of a handover within a shard. Everything that can refuse comes first, while writes go on.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::select_ok;
use redisop_protocol::history::Cause;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::HandoverEnd;
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{HandOver, HandedOver, Member};
use tracing::{info, warn};

use super::agent::NodeAgent;
use super::host::{NodeConnection, NodeHost};
use super::roster::Peer;
use super::slot_move::PEER_TIMEOUT;
use crate::candidate::candidates;
use crate::handover::{BETWEEN_TRIES, CATCH_UP, KEEP_TRYING, Stopwatch};
use crate::io::{Connection, Network};

/// How long to wait for the masters' votes before the target takes over without them. Masters refuse to vote twice in a
/// short time, and writes stay paused meanwhile.
const VOTES_WITHIN: Duration = Duration::from_millis(150);
/// The servers' own timeout for `CLUSTER FAILOVER`. Writes stay paused that long, so a late failover loses none.
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);
/// The agent ends the pause itself. This limit is well past its last try, so that no write slips in before the fence
/// closes.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

impl<H: NodeHost> NodeAgent<H> {
    /// Hands the shard to a replica, as the controller has asked. It tries for a few seconds.
    pub async fn hand_over_on_request(&mut self, request: &HandOver) -> Result<HandedOver, Refusal> {
        let started = self.now();
        loop {
            self.reconcile().await;
            if self.state.master_epoch() != Some(request.epoch) {
                return Err(Refusal { undecided: true, ..Refusal::new("it is not the master of that epoch any more") });
            }
            match self.hand_over(request.to.as_ref(), &request.among, request.cause).await {
                // If the server has exited, return: the loop has to report the exit, so that the replica takes over.
                Err(_) if self.now() - started < KEEP_TRYING && !self.host.has_exited() => {
                    self.host.network().sleep(BETWEEN_TRIES).await
                }
                outcome => return outcome.map_err(|failure| Refusal::new(format!("{failure:#}"))),
            }
        }
    }

    pub(super) async fn hand_over_to_stop(&mut self) {
        if let Err(failure) = self.hand_over(None, &[], Cause::PodDeleted).await {
            warn!("cannot hand over yet: {failure:#}");
            self.state.note_refused_handover(self.now());
            self.host.network().sleep(BETWEEN_TRIES).await;
        }
    }

    async fn hand_over(&mut self, wanted: Option<&Member>, among: &[String], cause: Cause) -> Result<HandedOver> {
        let mut watch = Stopwatch::start(self.now());
        let peers = self.observe().await;
        ensure!(!self.state.are_slots_moving(&peers), "slots are being moved");
        ensure!(self.state.node.is_serving, "it reaches too few masters");
        let (target, mut server) = self.choose_target(wanted, among, &peers).await?;
        watch.lap(format!("checked that {} is in sync", target.pod), self.now());

        let epoch = self.switch(&mut server).await.with_context(|| format!("{} did not take over", target.pod))?;
        let pause_milliseconds = Some(watch.milliseconds_in_step(self.now()));
        watch.lap(format!("paused writes until {} had caught up and taken over", target.pod), self.now());
        info!(to = target.pod, epoch, "handed over");
        self.state.note_handover(HandoverEnd { epoch, completed: true, cause, pause_milliseconds }, self.now());
        self.observe().await;
        Ok(HandedOver { to: target.pod, steps: watch.steps })
    }

    /// Returns the fit replica that catches up first, which is the one with the least lag.
    async fn choose_target(
        &mut self,
        wanted: Option<&Member>,
        among: &[String],
        peers: &PeerReports,
    ) -> Result<(Member, H::Connection)> {
        let master = self.host.server().await?.replication().await?;
        let mut own_shard = peers.clone();
        own_shard.answers.retain(|ip, answer| {
            let peer = answer.as_ref().ok().and_then(|report| Peer::new(*ip, report));
            peer.is_none_or(|peer| peer.place.shard == self.state.place.shard)
        });
        let fit = candidates(self.host.member().ip, &master, wanted, among, &own_shard, self.host.settings())?;
        let races = fit.into_iter().map(|member| Box::pin(self.catch_up(member, master.offset, peers)));
        Ok(select_ok(races).await?.0)
    }

    async fn catch_up(&self, member: Member, offset: u64, peers: &PeerReports) -> Result<(Member, H::Connection)> {
        let peer = peers.report(member.ip).and_then(|report| Peer::new(member.ip, report)).context("it is no node")?;
        ensure!(peer.is_current_with(&self.state.node.view), "{} has not caught up with the last move", member.pod);
        let mut server = self.connect_to(peer.id(), peer.ip, PEER_TIMEOUT).await?.server;
        let started = self.now();
        while server.replication().await?.offset < offset {
            ensure!(self.now() - started < CATCH_UP, "{} lags", member.pod);
            self.host.network().sleep(POLL_INTERVAL).await;
        }
        Ok((member, server))
    }

    /// Makes the target the master, and returns its epoch.
    async fn switch(&mut self, target: &mut H::Connection) -> Result<u64> {
        let step = self.state.before_handover();
        self.take(&step).await?;
        self.state.note_outcome(&step, true, self.now());
        if self.state.node.view.own_slots().is_empty() {
            // The servers hold no election for a master without slots. It takes no writes, so a takeover is safe.
            target.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await?;
        } else {
            self.fail_over_to(target).await?;
        }
        let view = target.cluster_view().await?;
        Ok(view.me().filter(|me| me.follows.is_none()).context("another pod came first")?.epoch)
    }

    /// Returns once the server has stepped down.
    async fn fail_over_to(&mut self, target: &mut H::Connection) -> Result<()> {
        let mut has_forced_takeover = false;
        let outcome = self.pause_and_step_down(target, &mut has_forced_takeover).await;
        if outcome.is_err() && has_forced_takeover {
            // The fence closes before the pause ends, since there may be another master.
            self.state.note_unconfirmed_takeover(self.now());
            self.reconcile().await;
        }
        self.host.run(&["CLIENT", "UNPAUSE"]).await?;
        outcome
    }

    async fn pause_and_step_down(&mut self, target: &mut H::Connection, has_forced_takeover: &mut bool) -> Result<()> {
        let (network, own_ip) = (self.host.network().clone(), self.host.member().ip);
        let own = self.host.server().await?;
        own.run(&["CLIENT", "PAUSE", &LONGEST_PAUSE.as_millis().to_string(), "WRITE"]).await?;
        // A demoted server would answer blocked clients with `UNBLOCKED`. When they reconnect and block again, the
        // pause holds them until they get a `MOVED`.
        own.disconnect_blocked_clients().await?;
        let started = network.now();
        target.run(&["CLUSTER", "FAILOVER"]).await?;
        while own.replication().await?.is_master() {
            let waited = network.now() - started;
            ensure!(waited < GIVE_UP_AFTER, "the master has not heard from it within {} s", GIVE_UP_AFTER.as_secs());
            if waited > VOTES_WITHIN {
                let (sent, received) = (own.replication().await?, target.replication().await?);
                if sent.is_master() && received.points_at(own_ip) && received.offset >= sent.offset {
                    *has_forced_takeover = true;
                    // The server refuses this if the votes have just come in.
                    let _ = target.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await;
                }
            }
            network.sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}
