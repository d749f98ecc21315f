//! The master's side of a handover. `docs/failover.md` explains the protocol.
//!
//! Everything that can refuse comes first, while writes go on. Then the gateways hold their requests, the clients are
//! disconnected, and the server completes `FAILOVER` only once the target has every byte. The other pods learn the
//! outcome from the reports.

use std::net::IpAddr;
use std::time::Duration;

use futures::future::{join, join_all, select_ok};
use redisop_protocol::gateway::STAGE_TIMEOUT;
use redisop_protocol::history::Cause;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{Announcement, HandOver, HandedOver, Member};
use tracing::{info, warn};

use super::agent::DataAgent;
use super::host::{AckPrompt, DataHost};
use crate::ballot::NoVotes;
use crate::candidate::{NoCandidate, candidates};
use crate::handover::{BETWEEN_TRIES, CATCH_UP, KEEP_TRYING, Stopwatch};
use crate::io::{Connection, LOCAL_TIMEOUT, Network};

const TARGET_TIMEOUT: Duration = Duration::from_millis(500);
const FAILOVER_TIMEOUT: Duration = Duration::from_millis(500);
/// The server's timeout does not cover a target that freezes after catching up. The abort must come well
/// before Sentinels could take the pause for a failure, or it would race their failover.
const ABORT_AFTER: Duration = Duration::from_millis(600);
/// How long the other data pods expect the handover to take.
const DEADLINE: Duration = Duration::from_secs(3);
const CONFIRM_WITHIN: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("it is not the master any more")]
    NotMaster,
    #[error(transparent)]
    NoCandidate(#[from] NoCandidate),
    #[error("the server of {0} does not answer: {1}")]
    TargetSilent(String, anyhow::Error),
    #[error("{0} lags: it is {1} bytes behind after {ms} ms", ms = CATCH_UP.as_millis())]
    Lagging(String, u64),
    #[error(transparent)]
    Votes(#[from] NoVotes),
    #[error("{0} did not accept: {1}")]
    NotAccepted(String, anyhow::Error),
    #[error("{0} did not take over within {ms} ms", ms = ABORT_AFTER.as_millis())]
    RolledBack(String),
    #[error("the master's own server failed: {0}")]
    Local(#[from] anyhow::Error),
}

impl<H: DataHost> DataAgent<H> {
    /// Hands the master's role to a replica, as the controller has asked. It tries for a few seconds.
    pub async fn hand_over_on_request(&mut self, request: &HandOver) -> Result<HandedOver, Refusal> {
        let started = self.now();
        loop {
            let failure = match self.hand_over(Some(request)).await {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            // Another try after a rollback would pause the clients again. After an exit, the loop has to replace the
            // master.
            let is_final = matches!(failure, Failure::NotMaster | Failure::RolledBack(_)) || self.host.has_exited();
            if is_final || self.now() - started > KEEP_TRYING {
                warn!(%failure, "refused to hand over");
                let undecided = matches!(failure, Failure::NotMaster) || self.state.has_open_handover();
                return Err(Refusal { undecided, ..Refusal::new(failure) });
            }
            self.host.network().sleep(BETWEEN_TRIES).await;
        }
    }

    pub(super) async fn hand_over_to_stop(&mut self) {
        if let Err(failure) = self.hand_over(None).await {
            warn!(%failure, "cannot hand over yet");
            self.host.network().sleep(BETWEEN_TRIES).await;
        }
    }

    async fn hand_over(&mut self, request: Option<&HandOver>) -> Result<HandedOver, Failure> {
        let mut watch = Stopwatch::start(self.now());
        // Reconcile before each try: the tries can go on for seconds, and the fence must be updated meanwhile.
        let peers = self.reconcile().await;
        let is_meant = |epoch: &u64| request.is_none_or(|request| request.epoch == *epoch);
        let own_epoch = self.state.master_epoch.filter(is_meant).ok_or(Failure::NotMaster)?;
        let (target, mut prompt) = self.choose_target(request, &peers).await?;
        watch.lap(format!("checked that {} is in sync", target.pod), self.now());

        // The target would take the outcome of an earlier handover in the same epoch for the outcome of this one.
        let last_tried = self.state.last_handover.map_or(0, |end| end.epoch);
        let epoch = self.win_votes(&peers, own_epoch, peers.highest_epoch().max(own_epoch).max(last_tried)).await?;
        watch.lap(format!("won the Sentinels' votes for epoch {epoch}"), self.now());

        let has_gateways = self.host.gateways().are_present(self.now());
        let deadline = if has_gateways { DEADLINE + 2 * STAGE_TIMEOUT } else { DEADLINE };
        let handover = Announcement { epoch, from: self.state.me, to: target.ip, deadline };
        let mut outcome = self.announce(&handover, &target, &peers).await;
        watch.lap("announced the handover to the replicas", self.now());
        if outcome.is_ok() && has_gateways {
            if !self.hold_gateways(epoch, target.ip).await {
                return Err(Failure::NotMaster);
            }
            watch.lap("waited until the gateways were connected to the target and held their requests", self.now());
        }
        self.state.note_outgoing(handover, request.map_or(Cause::PodDeleted, |request| request.cause));
        if outcome.is_ok() {
            outcome = self.switch_with_longer_timeout(&target, &mut prompt).await;
            self.state.outgoing_end.pause_milliseconds = Some(watch.milliseconds_in_step(self.now()));
        }
        // This publishes the handover's outcome, which the other pods are waiting for.
        self.observe().await;
        if outcome.is_err() {
            self.open_listener().await;
        }
        outcome?;
        watch.lap(format!("paused writes until {} had caught up and taken over", target.pod), self.now());

        let is_confirmed = self.wait_for_sentinels(target.ip, epoch).await;
        let end = if is_confirmed {
            "waited until the Sentinels reported the new master"
        } else {
            "gave up waiting for the Sentinels to report the new master"
        };
        watch.lap(end, self.now());
        info!(to = target.pod, epoch, is_confirmed, "handed over");
        Ok(HandedOver { to: target.pod, steps: watch.steps })
    }

    /// Returns the fit replica that catches up first, which is the one with the least lag.
    async fn choose_target(
        &mut self,
        request: Option<&HandOver>,
        peers: &PeerReports,
    ) -> Result<(Member, H::AckPrompt), Failure> {
        let master = self.host.server().await?.replication().await?;
        let (wanted, among) = request.map_or((None, &[][..]), |request| (request.to.as_ref(), &request.among));
        let fit = candidates(self.state.me, &master, wanted, among, peers, self.host.settings())?;
        let races = fit.into_iter().map(|member| Box::pin(self.catch_up(member, master.offset)));
        Ok(select_ok(races).await?.0)
    }

    async fn catch_up(&self, member: Member, offset: u64) -> Result<(Member, H::AckPrompt), Failure> {
        let silent = |error: anyhow::Error| Failure::TargetSilent(member.pod.clone(), error);
        let mut server = self.host.network().connect(member.ip, TARGET_TIMEOUT).await.map_err(silent)?;
        let started = self.now();
        loop {
            let behind = offset.saturating_sub(server.replication().await.map_err(silent)?.offset);
            if behind == 0 {
                let prompt = self.host.connect_ack_prompt(member.ip, TARGET_TIMEOUT).await.map_err(silent)?;
                return Ok((member, prompt));
            }
            if self.now() - started > CATCH_UP {
                return Err(Failure::Lagging(member.pod, behind));
            }
            self.host.network().sleep(Duration::from_millis(2)).await;
        }
    }

    /// Announces the handover to the other data pods. Only the target must accept: any other replica that does not is
    /// unlikely to be promoted either.
    async fn announce(&self, handover: &Announcement, target: &Member, peers: &PeerReports) -> Result<(), Failure> {
        let tell = |ip: IpAddr| self.host.announce(ip, handover);
        let bystanders = peers.data_pods().map(|(ip, ..)| ip).filter(|ip| ![handover.from, handover.to].contains(ip));
        let (accepted, _) = join(tell(target.ip), join_all(bystanders.map(tell))).await;
        accepted.map_err(|error| Failure::NotAccepted(target.pod.clone(), error))
    }

    /// Runs [`Self::switch`] with a longer timeout. A `FAILOVER` that waits behind a slow command would still be
    /// executed after the agent had given up on it.
    async fn switch_with_longer_timeout(&mut self, target: &Member, prompt: &mut H::AckPrompt) -> Result<(), Failure> {
        self.host.set_server_timeout(DEADLINE);
        let outcome = self.switch(target, prompt).await;
        self.host.set_server_timeout(LOCAL_TIMEOUT);
        outcome
    }

    async fn switch(&mut self, target: &Member, prompt: &mut H::AckPrompt) -> Result<(), Failure> {
        let (network, users) = (self.host.network().clone(), self.host.client_users());
        let marker = self.state.gateway_hold.map(|hold| hold.epoch.to_string());
        self.state.listener.close(&mut self.host, &users, marker.as_deref()).await?;
        let server = self.host.server().await?;
        let (ip, port, limit) =
            (target.ip.to_string(), REDIS_PORT.to_string(), FAILOVER_TIMEOUT.as_millis().to_string());
        server.run(&["FAILOVER", "TO", &ip, &port, "TIMEOUT", &limit]).await?;
        let started = network.now();
        loop {
            // If this fails, the target's own acknowledgement or the timeout decides.
            let _ = prompt.prompt().await;
            network.sleep(Duration::from_micros(100)).await;
            let info = server.replication().await?;
            if !info.failing_over {
                return if info.points_at(target.ip) { Ok(()) } else { Err(Failure::RolledBack(target.pod.clone())) };
            }
            if network.now() - started > ABORT_AFTER {
                // The server refuses this if the failover has just ended. The next reading shows the outcome either
                // way.
                let _ = server.run(&["FAILOVER", "ABORT"]).await;
            }
        }
    }

    /// Returns true once every Sentinel names the new master.
    async fn wait_for_sentinels(&self, target: IpAddr, epoch: u64) -> bool {
        let is_known = |peers: &PeerReports| {
            // A target that was stopping too may have passed the role on already.
            let is_named = peers
                .named_master()
                .is_some_and(|named| named.epoch > epoch || (named.ip, named.epoch) == (target, epoch));
            is_named && peers.running_sentinels().all(|(_, view)| view.epoch >= epoch)
        };
        // A target that dies now is replaced by this pod, and the wait must not hold that up.
        let has_ended = |peers: &PeerReports| is_known(peers) || peers.data(target).is_none_or(|data| !data.synced);
        let network = self.host.network();
        network.within(CONFIRM_WITHIN, network.wait_for_peers(has_ended)).await;
        is_known(&network.peers())
    }
}
