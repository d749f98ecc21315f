//! Both sides of a switchover, in which a master hands over to the other site.
//!
//! The master stops its clients, and waits until a pod of the other site has every write. Until then it can go on as
//! before. Then it begins the other site's term, which cannot be undone: from there on each status that the sites exchange
//! carries the switchover forward, and no crash or cut link can leave two masters.
#![expect(async_fn_in_trait, reason = "each caller knows the concrete type, and so whether its futures are Send")]

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use redisop_protocol::history::Cause;
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::{HandoverEnd, Position};
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{HandedOver, Promote};
use redisop_protocol::site::{
    SiteMaster, SiteMessage, SiteRequest, SiteStatus, SwitchOver, SwitchoverStep, TAKE_OVER_WITHIN, TUNNEL,
    first_epoch, term_of,
};
use redisop_protocol::version::cannot_read;
use tracing::{info, warn};

use super::agent::{DataAgent, RECONCILE_INTERVAL};
use super::host::DataHost;
use super::site::have_stepped_down;
use crate::SERVICE_LAG;
use crate::handover::Stopwatch;
use crate::io::{Connection, Network};

/// How long the other site may take to confirm the last write. A longer pause would look like a failure to the Sentinels.
const CONFIRM_WITHIN: Duration = Duration::from_secs(1);
/// The pause expires after this long, in case the agent fails to end it.
const PAUSE_MILLISECONDS: &str = "3000";
const STEP_DOWN_WITHIN: Duration = Duration::from_secs(2);
/// The other site's Service may lead to a pod that is starting or gone.
const PODS_TRIED: usize = 4;

/// The way to the other site.
pub trait SiteLink {
    /// Connects to any pod there. The messages that follow all go to that pod.
    async fn connect(&mut self) -> Result<()>;

    /// Sends a message, and returns that pod's status. A call that fails may still have been carried out.
    async fn send(&mut self, message: &SiteMessage) -> Result<SiteStatus>;
}

fn end_of(epoch: u64, info: &Info) -> SiteMaster {
    SiteMaster { epoch, replication_id: info.replication_id.clone(), offset: info.offset }
}

impl<H: DataHost> DataAgent<H> {
    /// Hands the master's role to the other site, as the controller has asked.
    pub async fn switch_over(&mut self, link: &mut impl SiteLink, request: &SwitchOver) -> Result<HandedOver, Refusal> {
        let (mut watch, epoch) = (Stopwatch::start(self.now()), request.epoch);
        let refusal = |error: anyhow::Error| Refusal::new(format!("{error:#}"));
        let undecided = |error: anyhow::Error| Refusal { undecided: true, ..refusal(error) };
        self.reconcile().await;
        self.ensure_master_in(epoch).map_err(undecided)?;
        let to = self.find_successor(link, epoch).await.map_err(refusal)?;
        watch.lap(format!("checked that {to} of the other site is in sync"), self.now());

        let sealed = match self.seal(link, epoch).await {
            Ok(sealed) => sealed,
            Err(error) => {
                warn!("the switchover is rolled back: {error:#}");
                let _ = self.host.run(&["CLIENT", "UNPAUSE"]).await;
                self.open_listener().await;
                self.reconcile().await;
                return Err(refusal(error));
            }
        };
        let taken_over = async {
            let end = self.step_down(sealed).await?;
            link.send(&self.message(SwitchoverStep::TakeOver(end))?).await
        };
        let outcome = taken_over.await.context("this site has stepped down, and the other has not confirmed yet");
        let pause = watch.milliseconds_in_step(self.now());
        self.state.last_handover.iter_mut().for_each(|end| end.pause_milliseconds = Some(pause));
        outcome.map_err(undecided)?;
        watch.lap(format!("refused writes until {to} had caught up and taken over"), self.now());
        info!(to, "handed over to the other site");
        Ok(HandedOver { to, steps: watch.steps })
    }

    fn ensure_master_in(&self, epoch: u64) -> Result<()> {
        ensure!(self.state.master_epoch == Some(epoch), "it is not the master any more");
        Ok(())
    }

    fn message(&self, step: SwitchoverStep) -> Result<SiteMessage> {
        let (pod, peers) = (self.host.member().pod, self.host.network().peers());
        let version = self.state.server.running().map_or("", |info| &info.version);
        let status =
            self.state.site_status(&pod, version, &peers, self.host.settings()).context("it has no other site")?;
        Ok(SiteMessage { status, request: SiteRequest::Switchover(step) })
    }

    /// Returns the name of a pod of the other site that keeps up. Writes go on meanwhile.
    async fn find_successor(&mut self, link: &mut impl SiteLink, epoch: u64) -> Result<String> {
        let mut tries = 1;
        loop {
            let peers = self.reconcile().await;
            self.ensure_master_in(epoch)?;
            let answering =
                peers.data_pods().filter(|(ip, _, data)| *ip != self.state.me && data.site.is_some()).count();
            ensure!(answering + 1 >= self.host.settings().data_pods as usize, "not all of its data pods answer");
            let own = self.state.server.running().context("its server does not answer")?.clone();
            let message = self.message(SwitchoverStep::CatchUp(end_of(epoch, &own)))?;
            let asked = async {
                link.connect().await?;
                link.send(&message).await
            };
            match self.reconcile_during(asked).await {
                Ok(theirs) if cannot_read(&own.version, &theirs.version) => {
                    bail!(
                        "{} could not follow the other site's {}; upgrade this site first",
                        own.version,
                        theirs.version
                    )
                }
                Ok(theirs) => return Ok(theirs.pod),
                Err(error) if tries == PODS_TRIED => return Err(error.context("the other site cannot take over")),
                Err(_) => tries += 1,
            }
        }
    }

    /// Keeps the fence up to date during work that can take longer than the master's lease.
    async fn reconcile_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (network, mut work) = (self.host.network().clone(), pin!(work));
        loop {
            match network.within(RECONCILE_INTERVAL, work.as_mut()).await {
                Some(result) => return result,
                None => drop(self.reconcile().await),
            }
        }
    }

    /// Stops the writes, and returns where they have ended once the other site has them all.
    async fn seal(&mut self, link: &mut impl SiteLink, epoch: u64) -> Result<Position> {
        let (network, users) = (self.host.network().clone(), self.host.client_users());
        self.observe().await;
        self.ensure_master_in(epoch)?;
        self.state.listener.close(&mut self.host, &users, None).await?;
        // A client within the pod can still connect.
        self.host.run(&["CLIENT", "PAUSE", PAUSE_MILLISECONDS, "WRITE"]).await?;
        let end = end_of(epoch, &self.host.server().await?.replication().await?);
        let sealed = Position { epoch, offset: end.offset, as_master: false, exact: true };
        let confirmed = network.within(CONFIRM_WITHIN, link.send(&self.message(SwitchoverStep::CatchUp(end))?)).await;
        confirmed.context("the other site has not confirmed the last write in time")?.map(|_| sealed)
    }

    /// Begins the other site's term, and waits until every data pod knows. Returns where the server's stream has ended.
    async fn step_down(&mut self, sealed: Position) -> Result<SiteMaster> {
        // If this fails, the server is deposed like any master of an earlier term.
        let demoted = self.demote().await;
        let term = term_of(sealed.epoch) + 1;
        self.state.note_switchover(sealed, demoted.is_ok(), self.now());
        self.observe().await;
        let end = end_of(sealed.epoch, &demoted?);

        let (network, settings, me) = (self.host.network().clone(), self.host.settings(), self.state.me);
        let own = self.state.report();
        let all_know = |peers: &PeerReports| {
            let others = peers.data_pods().filter(|(ip, ..)| *ip != me).map(|(_, _, data)| data);
            have_stepped_down(&Vec::from_iter(others.chain([&own])), term, settings)
        };
        network
            .within(STEP_DOWN_WITHIN, network.wait_for_peers(all_know))
            .await
            .context("a data pod does not answer")?;
        Ok(end)
    }

    /// As a replica, the server adds nothing more to its stream, so it can go on from there without a full sync.
    async fn demote(&mut self) -> Result<Info> {
        self.follow(TUNNEL.ip()).await?;
        self.host.run(&["CLIENT", "UNPAUSE"]).await?;
        self.host.server().await?.replication().await
    }

    /// Carries out one step for the other site's master. The caller has noted the status that came with it.
    pub async fn take_switchover_step(&mut self, step: &SwitchoverStep) -> Result<()> {
        match step {
            SwitchoverStep::CatchUp(master) => {
                ensure!(
                    self.state.is_standby() && self.state.is_ready() && !self.state.is_stopping(),
                    "it is not in sync"
                );
                self.catch_up_with(master).await?;
                let now = self.now();
                self.state.site.iter_mut().for_each(|site| site.caught_up_at = Some(now));
                Ok(())
            }
            SwitchoverStep::TakeOver(master) => {
                // Every write has arrived already. Without the rest, the old master would need a full sync.
                let _ = self.catch_up_with(master).await;
                let caught_up_at = self.state.site.as_mut().and_then(|site| site.caught_up_at.take());
                ensure!(
                    caught_up_at.is_some_and(|at| self.now() - at < TAKE_OVER_WITHIN),
                    "the request has come too late"
                );
                let above_epoch = first_epoch(term_of(master.epoch) + 1);
                let request =
                    Promote { position: None, above_epoch, needs_votes: false, replaces: None, forced: false };
                self.promote(&request).await?;
                Ok(())
            }
        }
    }

    async fn catch_up_with(&mut self, master: &SiteMaster) -> Result<()> {
        let (network, started) = (self.host.network().clone(), self.now());
        loop {
            let own = self.host.server().await?.replication().await?;
            ensure!(own.replication_id == master.replication_id && !own.syncing, "it is not in sync");
            if own.offset >= master.offset {
                return Ok(());
            }
            ensure!(network.now() - started < CONFIRM_WITHIN, "it lags by {} bytes", master.offset - own.offset);
            network.sleep(Duration::from_millis(1)).await;
        }
    }
}

impl super::DataState {
    /// Notes that this master has given the next term to the other site, with its writes up to `sealed`.
    fn note_switchover(&mut self, sealed: Position, is_demoted: bool, now: std::time::Instant) {
        let Some(site) = &mut self.site else { return };
        (site.report.term, site.report.sealed) = (term_of(sealed.epoch) + 1, Some(sealed));
        let epoch = first_epoch(site.report.term);
        self.last_handover =
            Some(HandoverEnd { epoch, completed: true, cause: Cause::Switchover, pause_milliseconds: None });
        if is_demoted {
            // The server has every write, so it stays in sync and needs no diverged copy.
            (self.master_epoch, self.was_master, self.close_clients_at) = (None, false, vec![now + SERVICE_LAG]);
        }
    }
}
