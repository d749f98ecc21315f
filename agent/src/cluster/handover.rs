//! The master's side of a handover. Everything that can refuse comes first, while writes go on.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use futures::future::select_ok;
use redisop_client::server::Server;
use redisop_failover::candidate::{Unfit, candidates};
use redisop_failover::cluster::roster::Peer;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::HandoverEnd;
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{HandOver, HandedOver, Member};
use tokio::time::sleep;
use tracing::{info, warn};

use super::{Agent, PEER_TIMEOUT};
use crate::data::handover::{BETWEEN_TRIES, CATCH_UP, KEEP_TRYING, Stopwatch};

/// Masters refuse to vote twice in a short time, and the writes stay paused while they do.
const VOTES_WITHIN: Duration = Duration::from_millis(150);
/// As long as the servers give a `CLUSTER FAILOVER`, so a late one finds no write that it lacks.
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);
/// The agent ends the pause itself. This is well past its last try, so that no write slips in before the fence.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

impl Agent {
    pub(super) async fn hand_over_on_request(&mut self, request: &HandOver) -> Result<HandedOver, Refusal> {
        let started = Instant::now();
        loop {
            self.reconcile().await;
            if self.state.master_epoch() != Some(request.epoch) {
                return Err(Refusal { undecided: true, ..Refusal::new("it does not lead in that epoch any more") });
            }
            match self.hand_over(request.to.as_ref(), &request.among).await {
                Err(_) if started.elapsed() < KEEP_TRYING => sleep(BETWEEN_TRIES).await,
                outcome => return outcome.map_err(|failure| Refusal::new(format!("{failure:#}"))),
            }
        }
    }

    pub(super) async fn hand_over_to_stop(&mut self) {
        if let Err(failure) = self.hand_over(None, &[]).await {
            warn!("cannot hand over yet: {failure:#}");
            self.state.note_refused_handover(Instant::now());
            sleep(BETWEEN_TRIES).await;
        }
    }

    async fn hand_over(&mut self, wanted: Option<&Member>, among: &[String]) -> anyhow::Result<HandedOver> {
        let mut watch = Stopwatch::start();
        let peers = self.observe().await;
        ensure!(!self.state.is_busy(&peers), "slots are being moved");
        ensure!(self.state.node.is_serving, "it reaches too few masters");
        let (target, mut server) = self.choose(wanted, among, peers).await?;
        watch.lap(format!("checked that {} is in sync", target.pod));

        let epoch = self.switch(&mut server).await.with_context(|| format!("{} did not take over", target.pod))?;
        watch.lap(format!("paused writes until {} had them all and took over", target.pod));
        info!(to = target.pod, epoch, "handed over");
        self.last_handover = Some(HandoverEnd { epoch, completed: true });
        self.state.note_handover(Instant::now());
        self.observe().await;
        Ok(HandedOver { to: target.pod, steps: watch.steps })
    }

    /// The first to catch up is the one with the least lag.
    async fn choose(
        &mut self,
        wanted: Option<&Member>,
        among: &[String],
        mut peers: PeerReports,
    ) -> anyhow::Result<(Member, Server)> {
        let master = self.server.connection().await?.replication().await?;
        let is_fellow = |peer: Peer<'_>| peer.place.shard == self.place.shard;
        peers
            .answers
            .retain(|ip, answer| answer.as_ref().ok().and_then(|report| Peer::new(*ip, report)).is_none_or(is_fellow));
        let fit = candidates(self.pod.ip, &master, wanted, among, &peers, &self.pod.settings)
            .map_err(|unfit| anyhow!(unfit.iter().map(Unfit::to_string).collect::<Vec<_>>().join("; ")))?;
        let catch_up = async |member: Member| {
            let peer =
                peers.report(member.ip).and_then(|report| Peer::new(member.ip, report)).context("it is no node")?;
            ensure!(peer.is_current_with(&self.state.node.view), "{} has not caught up with the last move", member.pod);
            let (mut server, started) = (self.connect_to(peer.id(), peer.ip, PEER_TIMEOUT).await?, Instant::now());
            while server.replication().await?.offset < master.offset {
                ensure!(started.elapsed() < CATCH_UP, "{} lags", member.pod);
                sleep(Duration::from_millis(2)).await;
            }
            Ok((member, server))
        };
        Ok(select_ok(fit.into_iter().map(|member| Box::pin(catch_up(member)))).await?.0)
    }

    /// Returns the target's epoch.
    async fn switch(&mut self, target: &mut Server) -> anyhow::Result<u64> {
        let step = self.state.before_handover();
        self.take(&step).await?;
        self.state.note_outcome(&step, true, Instant::now());
        if self.state.node.view.own_slots().is_empty() {
            // The votes for a master without slots are never asked for, and it takes no write.
            target.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await?;
        } else {
            self.fail_over_to(target).await?;
        }
        let (_, node) = target.cluster_state().await?;
        Ok(node.view.me().filter(|me| me.follows.is_none()).context("another pod came first")?.epoch)
    }

    /// Returns once the server has stepped down.
    async fn fail_over_to(&mut self, target: &mut Server) -> anyhow::Result<()> {
        let mut has_forced_takeover = false;
        let outcome = self.pause_and_step_down(target, &mut has_forced_takeover).await;
        if outcome.is_err() && has_forced_takeover {
            // The fence closes before the pause ends, since there may be another master.
            self.state.note_unconfirmed_takeover(Instant::now());
            self.reconcile().await;
        }
        self.server.run(&["CLIENT", "UNPAUSE"]).await?;
        outcome
    }

    async fn pause_and_step_down(&mut self, target: &mut Server, has_forced_takeover: &mut bool) -> anyhow::Result<()> {
        let own = self.server.connection().await?;
        own.run(&["CLIENT", "PAUSE", &LONGEST_PAUSE.as_millis().to_string(), "WRITE"]).await?;
        // A demoted server would answer them with `UNBLOCKED`. When they block again, the pause holds them for a `MOVED`.
        own.disconnect_blocked_clients().await?;
        let started = Instant::now();
        target.run(&["CLUSTER", "FAILOVER"]).await?;
        while own.replication().await?.is_master() {
            ensure!(started.elapsed() < GIVE_UP_AFTER, "no word from it within {} s", GIVE_UP_AFTER.as_secs());
            if started.elapsed() > VOTES_WITHIN {
                let (sent, received) = (own.replication().await?, target.replication().await?);
                if sent.is_master() && received.points_at(self.pod.ip) && received.offset >= sent.offset {
                    *has_forced_takeover = true;
                    // Refused if the votes have just come in.
                    let _ = target.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await;
                }
            }
            sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }
}
