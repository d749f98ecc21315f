//! Makes a server the master without a handover: the controller has elected it, or an agent has found the master lost.

use std::net::IpAddr;
use std::time::Duration;

use futures::future::join_all;
use redisop_protocol::info::Info;
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::Promote;
use tracing::{info, warn};

use super::agent::DataAgent;
use super::host::DataHost;
use super::master_loss::MasterLoss;
use crate::io::{Connection, Network};

/// A replica that is slower than this to answer, or to read what its master sent last, would prolong the outage.
const REPLICA_TIMEOUT: Duration = Duration::from_millis(300);
const SUCCESSOR_TIMEOUT: Duration = Duration::from_millis(1500);

impl<H: DataHost> DataAgent<H> {
    /// Makes this pod's server the master, and returns the new epoch.
    pub async fn promote(&mut self, request: &Promote) -> Result<u64, Refusal> {
        let peers = self.observe().await;
        self.state.check_promotion(request, &peers)?;
        if let Some(blocker) = self.host.start_blocker() {
            return Err(Refusal::new(blocker));
        }
        if let Some(file) = self.host.damaged_file() {
            return Err(Refusal::new(format!("{file} is damaged")));
        }
        let (above, asked_at) = (request.above_epoch.max(peers.highest_epoch()), self.now());
        let epoch = if request.needs_votes {
            self.win_votes(&peers, request.last_epoch(), above).await.map_err(Refusal::new)?
        } else {
            above + 1
        };
        self.record_election(request, epoch).await?;
        // After a vote, the Sentinels start no failover for twice this long.
        let votes_last = self.host.settings().sentinel.failover_timeout.max(Duration::from_secs(1));
        if request.needs_votes && self.now() - asked_at > votes_last && self.host.is_running() {
            return Err(Refusal::new("the votes have expired"));
        }
        if self.host.is_running() {
            self.host.run(&["REPLICAOF", "NO", "ONE"]).await.map_err(Refusal::new)?;
        } else {
            self.start_server(None).await;
        }
        if !self.host.is_running() {
            return Err(Refusal::new(self.host.start_blocker().unwrap_or("the server did not start")));
        }
        info!(epoch, "this pod is now the master");
        self.state.note_granted(request, epoch, self.now());
        self.reconcile().await;
        Ok(epoch)
    }

    /// The epoch must be on the volume before the first write, or a crash of all pods would rank this copy too low.
    async fn record_election(&mut self, request: &Promote, epoch: u64) -> Result<(), Refusal> {
        if !self.host.settings().persists || self.state.files_lag() {
            return Ok(());
        }
        // A lone pod has no other copy to be ranked against, and should serve reads even from a full disk.
        let is_needed = self.host.settings().data_pods > 1 && !request.forced;
        match self.host.record_election(epoch).await {
            Err(error) if is_needed => {
                self.host.undo_election();
                Err(Refusal::new(error))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn replace_lost_master(&mut self) {
        let peers = self.host.network().peers();
        let Some(loss) = self.state.master_loss(&peers, self.host.settings(), self.now()) else { return };
        let outcome = match &loss {
            MasterLoss::Exited { epoch, candidates } => self.appoint(&loss, self.state.me, *epoch, candidates).await,
            MasterLoss::Expired { epoch, master, candidates } => self.appoint(&loss, *master, *epoch, candidates).await,
            MasterLoss::Unfinished { .. } => self.promote(&loss.request(None)).await,
        };
        self.state.note_try(&loss, self.now());
        match outcome {
            Ok(epoch) => info!(cause = ?loss, epoch, "replaced the master"),
            Err(refusal) => warn!(cause = ?loss, %refusal, "cannot replace the master"),
        }
    }

    /// Promotes the candidate that has the most data.
    async fn appoint(
        &mut self,
        loss: &MasterLoss,
        master: IpAddr,
        epoch: u64,
        candidates: &[IpAddr],
    ) -> Result<u64, Refusal> {
        let network = self.host.network();
        // The link to a dead node stays up, and has been idle for as long as the lease lasts.
        let drain = if master == self.state.me { REPLICA_TIMEOUT } else { Duration::ZERO };
        let readings = join_all(candidates.iter().map(|ip| last_reading(network, *ip, drain))).await;
        let readings: Vec<(IpAddr, Info)> = readings.into_iter().flatten().collect();
        let (ip, position) =
            self.state.successor(master, epoch, &readings).ok_or(Refusal::new("no replica answers"))?;
        let request = loss.request(Some(position));
        if ip == self.state.me {
            return self.promote(&request).await;
        }
        let reply = network.within(SUCCESSOR_TIMEOUT, self.host.request_promotion(ip, &request)).await;
        reply.ok_or(Refusal::new("the chosen replica does not answer"))?.map_err(Refusal::new)
    }
}

/// Reads a replica once its link is down, when it has all that its master sent, or after `drain`.
async fn last_reading(network: &impl Network, ip: IpAddr, drain: Duration) -> anyhow::Result<(IpAddr, Info)> {
    let started = network.now();
    let mut server = network.connect(ip, REPLICA_TIMEOUT).await?;
    loop {
        let info = server.replication().await?;
        if !info.is_linked() || network.now() - started >= drain {
            return Ok((ip, info));
        }
        network.sleep(Duration::from_millis(1)).await;
    }
}
