//! Moves slots to another shard, in a task of its own, so that a large key delays no report.

mod atomic;
mod by_key;
mod merge;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, ensure};
use redis::{Pipeline, cmd};
use redisop_client::credential::Credential;
use redisop_client::server::Server;
use redisop_failover::cluster::roster::{Peer, Roster};
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::NodeId;
use redisop_protocol::info::Info;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::peer_reports::PeerReports;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::{info, warn};

use super::{Agent, PEER_TIMEOUT, bus};
use crate::publisher::Published;

/// For one command, unless it carries keys. No replica at either end fails over until the move has ended.
const TIMEOUT: Duration = Duration::from_secs(10);
/// After so many failures in a row, slots move key by key. Not every module can take part in an atomic move.
const ATOMIC_TRIES: u32 = 3;

#[derive(Default)]
pub struct Mover {
    task: Option<JoinHandle<anyhow::Result<()>>>,
    failures: u32,
}

impl Mover {
    /// Pending while nothing moves.
    pub async fn ended(&mut self) -> Result<(), String> {
        let Some(task) = &mut self.task else { return std::future::pending().await };
        let outcome = task.await.map_err(anyhow::Error::from).flatten().map_err(|error| format!("{error:#}"));
        (self.task, self.failures) = (None, if outcome.is_ok() { 0 } else { self.failures + 1 });
        outcome.inspect_err(|error| warn!("a move failed: {error}"))
    }

    pub fn abort(&mut self) {
        self.task.take().iter().for_each(JoinHandle::abort);
    }
}

struct End {
    id: NodeId,
    server: Server,
}

struct Transfer {
    source: End,
    target: End,
    /// The replica that would take the target's place.
    copy: Option<Server>,
    target_address: SocketAddr,
    /// Only after a move was cut short. Otherwise a source that was frozen and replaced could undo later writes.
    may_replace: bool,
    token: Credential,
    replication_password: String,
    own_report: watch::Receiver<Published>,
    peers: watch::Receiver<PeerReports>,
}

impl Transfer {
    /// Functions belong to no slot, and a new shard has none.
    async fn copy_functions(&mut self) -> anyhow::Result<()> {
        let libraries: Vec<u8> = self.source.server.query(cmd("FUNCTION").arg("DUMP")).await?;
        let restore = cmd("FUNCTION").arg("RESTORE").arg(libraries).arg("REPLACE").clone();
        self.target.server.query(&restore).await.context("cannot copy the functions")
    }

    /// Whether a pod at either end waits to stop.
    fn should_end(&self) -> bool {
        let peers = self.peers.borrow();
        self.own_report.borrow().report.stopping
            || peers.report(self.target_address.ip()).is_none_or(|report| report.stopping)
    }
}

/// Returns true if the server may be running an import that must be cancelled before its fence closes. Redis would
/// refuse each imported key with `NOREPLICAS`, and still take the slots.
pub fn may_be_importing(server: &Info) -> bool {
    server.is_master() && atomic::Way::of(&server.version) == Some(atomic::Way::TargetPulls)
}

pub fn set_slots(slots: &Slots, state: &[&str]) -> Pipeline {
    let mut commands = redis::pipe();
    for slot in slots.iter() {
        commands.cmd("CLUSTER").arg("SETSLOT").arg(slot).arg(state);
    }
    commands
}

/// Returns those of the slots in which the server has keys.
async fn with_keys(server: &mut Server, slots: &Slots) -> anyhow::Result<Slots> {
    let mut commands = redis::pipe();
    for slot in slots.iter() {
        commands.cmd("CLUSTER").arg("COUNTKEYSINSLOT").arg(slot);
    }
    let counts: Vec<u64> = server.pipeline(&commands).await?;
    Ok(slots.iter().zip(counts).filter(|(_, keys)| *keys > 0).map(|(slot, _)| slot).collect())
}

impl Agent {
    /// Slots that `are_open` are moved to the end, whoever waits to stop.
    pub(super) async fn start_move(&mut self, slots: Slots, to: u32, are_open: bool) -> anyhow::Result<()> {
        let (peers, view) = (self.peers.borrow().clone(), &self.state.node.view);
        ensure!(self.mover.task.is_none(), "it is moving other slots");
        ensure!(
            self.state.master_epoch().is_some() && (&slots - &view.own_slots()).is_empty(),
            "it does not serve those slots"
        );
        let head = Roster::new(peers.reports()).head(to).with_context(|| format!("shard {to} has no master"))?;
        ensure!(are_open || !(self.state.is_stopping() || head.report.stopping), "a pod is stopping");
        let version = self.state.server.running().map(|info| info.version.clone()).unwrap_or_default();
        let is_alike = head.data.info().is_some_and(|info| info.version == version);
        let way = atomic::Way::of(&version).filter(|_| is_alike && !are_open && self.mover.failures < ATOMIC_TRIES);

        let replica = Roster::new(peers.reports()).successor(head.id()).filter(|_| way.is_none());
        let transfer = self.prepare(head, replica, are_open.then_some(&slots)).await;
        let mut transfer = transfer.inspect_err(|error| self.state.node.move_failure = Some(format!("{error:#}")))?;
        let is_first = head.slots().is_empty();
        info!(%slots, to, ?way, "moving slots");
        let (shard, mut watched, target) = (self.place.shard, self.peers.clone(), head.id().clone());
        (self.state.node.moving_to, self.state.node.moves_by_key) = (Some(to), way.is_none());
        self.mover.task = Some(tokio::spawn(async move {
            let work = async {
                if is_first {
                    transfer.copy_functions().await?;
                }
                match way {
                    Some(way) => transfer.move_atomically(way, &slots, shard).await,
                    None if are_open => transfer.finish(&slots).await,
                    None => transfer.move_by_key(slots).await,
                }
            };
            // A target without power would leave a call waiting for long.
            let is_gone =
                |peers: &PeerReports| Roster::new(peers.reports()).head(to).is_none_or(|head| *head.id() != target);
            tokio::select! {
                outcome = work => outcome,
                _ = watched.wait_for(is_gone) => anyhow::bail!("the master of shard {to} is gone"),
            }
        }));
        Ok(())
    }

    /// Finishes the move of those of our slots in which the master of shard `to` has keys.
    pub(super) async fn recover_move(&mut self, to: u32) -> anyhow::Result<()> {
        let (peers, own) = (self.peers.borrow().clone(), self.state.node.view.own_slots());
        if own.is_empty() {
            return Ok(());
        }
        let head = Roster::new(peers.reports()).head(to).with_context(|| format!("shard {to} has no master"))?;
        let split = with_keys(&mut self.connect_to(head.id(), head.ip, PEER_TIMEOUT).await?, &own).await?;
        if split.is_empty() { Ok(()) } else { self.start_move(split, to, true).await }
    }

    fn transfer_between(&self, source: End, target: End, target_ip: IpAddr) -> Transfer {
        Transfer {
            source,
            target,
            copy: None,
            may_replace: false,
            target_address: SocketAddr::new(target_ip, bus::migration_port(&self.pod)),
            token: self.server.token().clone(),
            replication_password: self.pod.password(InternalUser::Replication).to_owned(),
            own_report: self.publisher.subscribe(),
            peers: self.peers.clone(),
        }
    }

    async fn prepare(
        &mut self,
        head: Peer<'_>,
        replica: Option<Peer<'_>>,
        open: Option<&Slots>,
    ) -> anyhow::Result<Transfer> {
        let source = Server::connect(self.server.address, self.server.token(), TIMEOUT);
        let source = timeout(PEER_TIMEOUT, source).await.context("its own server does not answer")??;
        let source = End { id: self.state.node.view.id.clone(), server: source };
        let target = End { id: head.id().clone(), server: self.connect_to(head.id(), head.ip, TIMEOUT).await? };
        let mut transfer = Transfer { may_replace: open.is_some(), ..self.transfer_between(source, target, head.ip) };
        let target =
            timeout(PEER_TIMEOUT, transfer.target.server.replication()).await.context("the target is busy")??;
        ensure!(head.describes(&target), "{} has just restarted", head.name());
        if let Some(replica) = replica {
            transfer.copy = Some(self.connect_to(replica.id(), replica.ip, TIMEOUT).await?);
        }
        if let Some(slots) = open {
            timeout(PEER_TIMEOUT, transfer.open(slots)).await.context("a server is slow to open the slots")??;
            // The fence has stood in for the marks, and would now stop the move.
            self.server.run(&["CONFIG", "SET", "min-replicas-to-write", "0"]).await?;
        }
        Ok(transfer)
    }
}
