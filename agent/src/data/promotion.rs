//! Making a server the master when none hands over: on an election, or because the agent finds the place empty.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use futures::future::join_all;
use redisop_client::credential::Credential;
use redisop_client::server::{Server, ServerError};
use redisop_failover::data::MasterLoss;
use redisop_protocol::info::Info;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::Promote;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Agent;

/// A replica that is slower than this to answer, or to read what its master sent last, would prolong the outage.
const REPLICA_TIMEOUT: Duration = Duration::from_millis(300);
const SUCCESSOR_TIMEOUT: Duration = Duration::from_millis(1500);

impl Agent {
    pub(super) async fn replace_lost_master(&mut self) {
        let Some(master_loss) = self.state.master_loss(&self.peers.borrow(), &self.pod.settings, Instant::now()) else {
            return;
        };
        let outcome = match &master_loss {
            MasterLoss::Exited { epoch, candidates } => {
                self.appoint(&master_loss, self.pod.ip, *epoch, candidates).await
            }
            MasterLoss::Expired { epoch, master, candidates } => {
                self.appoint(&master_loss, *master, *epoch, candidates).await
            }
            MasterLoss::Unfinished { .. } => self.promote(&master_loss.request(None)).await,
        };
        self.state.note_try(&master_loss, Instant::now());
        match outcome {
            Ok(epoch) => info!(?master_loss, epoch, "filled the master's place"),
            Err(refusal) => warn!(?master_loss, %refusal, "cannot fill the master's place"),
        }
    }

    async fn appoint(
        &mut self,
        master_loss: &MasterLoss,
        master: IpAddr,
        epoch: u64,
        candidates: &[IpAddr],
    ) -> Result<u64, Refusal> {
        let token = self.server.token().clone();
        // The link to a dead node stays up, and has been idle for as long as the lease lasts.
        let drain = if master == self.pod.ip { REPLICA_TIMEOUT } else { Duration::ZERO };
        let readings = join_all(candidates.iter().map(|ip| last_reading(*ip, &token, drain))).await;
        let readings: Vec<(IpAddr, Info)> = readings.into_iter().flatten().collect();
        let (ip, position) =
            self.state.successor(master, epoch, &readings).ok_or(Refusal::new("no replica answers"))?;
        let request = master_loss.request(Some(position));
        if ip == self.pod.ip {
            return self.promote(&request).await;
        }
        let reply = timeout(SUCCESSOR_TIMEOUT, self.client.call(ip, &token, &request)).await;
        reply.map_err(Refusal::new)?.map_err(Refusal::new)
    }

    pub(super) async fn promote(&mut self, request: &Promote) -> Result<u64, Refusal> {
        let peers = self.observe().await;
        self.state.check_promotion(request, &peers)?;
        if let Some(start_blocker) = self.child.start_blocker() {
            return Err(Refusal::new(start_blocker));
        }
        if let Some(file) = self.directory.damage.damaged_file() {
            return Err(Refusal::new(format!("{} is damaged", file.display())));
        }
        let (above, asked_at) = (request.above_epoch.max(peers.highest_epoch()), Instant::now());
        let epoch = if request.needs_votes {
            self.win_votes(&peers, request.last_epoch(), above).await.map_err(Refusal::new)?
        } else {
            above + 1
        };
        if self.pod.settings.persists && !self.state.files_lag() {
            // A lone pod has no other copy to be ranked against, and should serve reads even from a full disk.
            let is_needed = self.pod.settings.data_pods > 1 && !request.forced;
            if let Some(error) = self.directory.record_election(epoch).await.err().filter(|_| is_needed) {
                self.directory.undo_election();
                return Err(Refusal::new(error));
            }
        }
        // The Sentinels hold still for twice this long after a vote.
        let have_expired = asked_at.elapsed() > self.pod.settings.sentinel.failover_timeout.max(Duration::from_secs(1));
        if request.needs_votes && have_expired && self.child.is_running() {
            return Err(Refusal::new("the votes have expired"));
        }
        if self.child.is_running() {
            self.server.run(&["REPLICAOF", "NO", "ONE"]).await.map_err(Refusal::new)?;
        } else if !self.start(None).await {
            return Err(Refusal::new(self.child.start_blocker().unwrap_or("the server did not start")));
        }
        info!(epoch, "elected");
        self.state.note_granted(request, epoch, Instant::now());
        self.reconcile().await;
        Ok(epoch)
    }
}

/// Once the link is down, the replica has read all that its master sent.
async fn last_reading(ip: IpAddr, token: &Credential, drain: Duration) -> Result<(IpAddr, Info), ServerError> {
    let started = Instant::now();
    let mut server = Server::connect(SocketAddr::new(ip, REDIS_PORT), token, REPLICA_TIMEOUT).await?;
    loop {
        let info = server.replication().await?;
        if !info.is_linked() || started.elapsed() >= drain {
            return Ok((ip, info));
        }
        sleep(Duration::from_millis(1)).await;
    }
}
