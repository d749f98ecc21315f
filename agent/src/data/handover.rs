//! The master's side of a handover. `docs/failover.md` explains the protocol.
//!
//! Everything that can refuse comes first, while writes go on. Then the clients are disconnected, and the server
//! completes `FAILOVER` only once the target has every byte. From then on the others follow from the reports.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use futures::future::{join_all, select_ok};
use redisop_client::credential::Credential;
use redisop_client::server::{AckPrompt, Server, ServerError};
use redisop_failover::ballot::NoVotes;
use redisop_failover::candidate::{Unfit, candidates};
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{Announcement, HandOver, HandedOver, Member, TimedStep};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Agent;
use crate::local;

/// A replica that takes longer than this to reach where the master just was would make the pause as long.
pub const CATCH_UP: Duration = Duration::from_millis(300);
const TARGET_TIMEOUT: Duration = Duration::from_millis(500);
const FAILOVER_TIMEOUT: Duration = Duration::from_millis(500);
/// The server's timeout does not cover a target that freezes after catching up. The abort must come well
/// before Sentinels could take the pause for a failure, or it would race their failover.
const ABORT_AFTER: Duration = Duration::from_millis(600);
const DEADLINE: Duration = Duration::from_secs(3);
const CONFIRM_WITHIN: Duration = Duration::from_secs(2);
/// A request rides out what passes by itself, such as replicas that are still moving after the last handover.
pub const KEEP_TRYING: Duration = Duration::from_secs(3);
pub const BETWEEN_TRIES: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("it does not lead any more")]
    NotLeading,
    #[error("{}", .0.iter().map(Unfit::to_string).collect::<Vec<_>>().join("; "))]
    NoCandidate(Vec<Unfit>),
    #[error("the server of {0} does not answer: {1}")]
    TargetSilent(String, ServerError),
    #[error("{0} lags: it is {1} bytes behind after {ms} ms", ms = CATCH_UP.as_millis())]
    Lagging(String, u64),
    #[error(transparent)]
    Votes(#[from] NoVotes),
    #[error("{0} did not accept: {1}")]
    NotAccepted(String, String),
    #[error("{0} did not take over within {ms} ms", ms = ABORT_AFTER.as_millis())]
    RolledBack(String),
    #[error("the master's own server failed: {0}")]
    Local(#[from] ServerError),
}

pub struct Stopwatch {
    pub steps: Vec<TimedStep>,
    since: Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { steps: vec![], since: Instant::now() }
    }

    pub fn lap(&mut self, description: String) {
        let took = std::mem::replace(&mut self.since, Instant::now()).elapsed();
        self.steps.push(TimedStep { description, milliseconds: (took.as_secs_f64() * 1e4).round() / 10.0 });
    }
}

impl Agent {
    pub(super) async fn hand_over_on_request(&mut self, request: &HandOver) -> Result<HandedOver, Refusal> {
        let started = Instant::now();
        loop {
            match self.hand_over(Some(request)).await {
                Ok(done) => return Ok(done),
                Err(failure) => {
                    // Another try after a rollback would pause the clients again.
                    let is_final = matches!(failure, Failure::NotLeading | Failure::RolledBack(_));
                    if is_final || started.elapsed() > KEEP_TRYING {
                        warn!(%failure, "refused to hand over");
                        let undecided = matches!(failure, Failure::NotLeading) || self.state.has_open_handover();
                        return Err(Refusal { undecided, ..Refusal::new(failure) });
                    }
                }
            }
            sleep(BETWEEN_TRIES).await;
        }
    }

    pub(super) async fn hand_over_to_stop(&mut self) {
        if let Err(failure) = self.hand_over(None).await {
            warn!(%failure, "cannot hand over yet");
            sleep(BETWEEN_TRIES).await;
        }
    }

    async fn hand_over(&mut self, request: Option<&HandOver>) -> Result<HandedOver, Failure> {
        let mut watch = Stopwatch::start();
        let (me, token) = (self.pod.ip, self.server.token().clone());
        // Tries can follow each other for seconds, and the fence must not wait for that.
        let peers = self.reconcile().await;
        let led = self
            .state
            .master_epoch
            .filter(|led| request.is_none_or(|request| request.epoch == *led))
            .ok_or(Failure::NotLeading)?;
        let master = self.server.connection().await?.replication().await?;
        let (wanted, among) = request.map_or((None, &[][..]), |request| (request.to.as_ref(), &request.among));
        let fit = candidates(me, &master, wanted, among, &peers, &self.pod.settings).map_err(Failure::NoCandidate)?;
        // The first to catch up is the one with the least lag.
        let races = fit.into_iter().map(|member| Box::pin(catch_up(member, master.offset, &token)));
        let ((target, mut prompt), _) = select_ok(races).await?;
        watch.lap(format!("checked that {} is in sync", target.pod));

        let epoch = self.win_votes(&peers, led, peers.highest_epoch().max(led)).await?;
        watch.lap(format!("won the Sentinels' votes for epoch {epoch}"));

        let handover = Announcement { epoch, from: me, to: target.ip, deadline: DEADLINE };
        self.state.note_outgoing(handover.clone());
        let mut outcome = self.announce(&handover, &target, &peers).await;
        if outcome.is_ok() {
            watch.lap("told the replicas".into());
            // Giving up on a `FAILOVER` that waits behind a slow command would not take it back.
            self.server.set_timeout(DEADLINE);
            outcome = self.switch(&target, &mut prompt).await;
            self.server.set_timeout(local::TIMEOUT);
        }
        // This publishes how it ended, which is the others' cue.
        self.observe().await;
        if outcome.is_err() {
            self.open_listener().await;
        }
        outcome?;
        watch.lap(format!("paused writes until {} had them all and took over", target.pod));

        // A target that dies now is replaced by this pod, and the wait must not hold that up.
        let has_ended =
            |now: &PeerReports| is_known(now, target.ip, epoch) || now.data(target.ip).is_none_or(|data| !data.synced);
        let outcome = timeout(CONFIRM_WITHIN, self.peers.wait_for(has_ended)).await;
        let is_confirmed = outcome.is_ok_and(|now| now.is_ok_and(|now| is_known(&now, target.ip, epoch)));
        watch.lap(
            if is_confirmed { "saw the Sentinels follow" } else { "gave up waiting for the Sentinels to follow" }
                .into(),
        );
        info!(to = target.pod, epoch, is_confirmed, "handed over");
        Ok(HandedOver { to: target.pod, steps: watch.steps })
    }

    /// Only the target must listen. A bystander that does not is unlikely to be promoted either.
    async fn announce(&self, handover: &Announcement, target: &Member, peers: &PeerReports) -> Result<(), Failure> {
        let tell = |ip: IpAddr| self.client.call(ip, self.server.token(), handover);
        let bystanders = peers.data_pods().map(|(ip, ..)| ip).filter(|ip| ![handover.from, handover.to].contains(ip));
        let (accepted, _) = tokio::join!(tell(target.ip), join_all(bystanders.map(tell)));
        accepted.map_err(|error| Failure::NotAccepted(target.pod.clone(), error.to_string()))
    }

    async fn switch(&mut self, target: &Member, prompt: &mut AckPrompt) -> Result<(), Failure> {
        self.listener.close(&mut self.server, self.access_sync.clients()).await?;
        let server = self.server.connection().await?;
        let (ip, port, limit) =
            (target.ip.to_string(), REDIS_PORT.to_string(), FAILOVER_TIMEOUT.as_millis().to_string());
        server.run(&["FAILOVER", "TO", &ip, &port, "TIMEOUT", &limit]).await?;
        let started = Instant::now();
        loop {
            // If this fails, the target's own acknowledgement or the timeout decides.
            let _ = prompt.prompt().await;
            sleep(Duration::from_micros(100)).await;
            let info = server.replication().await?;
            if !info.failing_over {
                return if info.points_at(target.ip) { Ok(()) } else { Err(Failure::RolledBack(target.pod.clone())) };
            }
            if started.elapsed() > ABORT_AFTER {
                // Refused if the failover has just ended. The next reading tells either way.
                let _ = server.run(&["FAILOVER", "ABORT"]).await;
            }
        }
    }
}

async fn catch_up(member: Member, offset: u64, token: &Credential) -> Result<(Member, AckPrompt), Failure> {
    let address = SocketAddr::new(member.ip, REDIS_PORT);
    let silent = |error: ServerError| Failure::TargetSilent(member.pod.clone(), error);
    let mut server = Server::connect(address, token, TARGET_TIMEOUT).await.map_err(silent)?;
    let started = Instant::now();
    loop {
        let behind = offset.saturating_sub(server.replication().await.map_err(silent)?.offset);
        if behind == 0 {
            let prompt = AckPrompt::connect(address, token, TARGET_TIMEOUT).await.map_err(silent)?;
            return Ok((member, prompt));
        }
        if started.elapsed() > CATCH_UP {
            return Err(Failure::Lagging(member.pod, behind));
        }
        sleep(Duration::from_millis(2)).await;
    }
}

fn is_known(peers: &PeerReports, master: IpAddr, epoch: u64) -> bool {
    // A target that was stopping too may have passed the role on already.
    let has_led =
        peers.named_master().is_some_and(|leader| leader.epoch > epoch || (leader.ip, leader.epoch) == (master, epoch));
    has_led && peers.running_sentinels().all(|(_, view)| view.epoch >= epoch)
}
