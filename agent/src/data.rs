//! The agent of a `Redis`'s data pod: it waits for reports, requests and signals, and hands them to [`DataAgent`].

mod config;
mod cutover;
mod following;
mod host;
mod peer_site;
mod replica_of;
mod reserve;

use std::time::Instant;

use redisop_client::agent::AgentClient;
use redisop_failover::data::DataAgent;
use redisop_failover::data::host::DataHost;
use redisop_failover::lease;
use redisop_protocol::requests::{Announcement, HandOver, Promote};
use redisop_protocol::settings::DATA_DIR;
use redisop_protocol::site::SwitchOver;
use redisop_protocol::transfer::{CutOver, Transfer};
use tokio::sync::{mpsc, watch};

use self::following::Following;
use self::host::{Replication, ReplicationHost};
use self::peer_site::PeerSite;
use self::reserve::SentinelConnections;
use crate::acl::ServerRole;
use crate::host::{QUICK_TICK, ServerHost, TICK};
use crate::http::{self, Call, Endpoints, refusal};
use crate::network::PodNetwork;
use crate::peer_watcher::{self, Polling};
use crate::pod::Pod;
use crate::process::StopSignals;
use crate::storage::directory::DataDirectory;

type Agent = DataAgent<ReplicationHost>;

enum Command {
    HandOver(Call<HandOver>),
    Announce(Call<Announcement>),
    Promote(Call<Promote>),
    Transfer(Call<Transfer>),
    CutOver(Call<CutOver>),
    SwitchOver(Call<SwitchOver>),
}

/// Runs the pod until it has been told to stop, and its server has exited.
pub async fn run(pod: Pod) -> anyhow::Result<()> {
    let directory = DataDirectory::open(DATA_DIR.into()).await?;
    let mut stop = StopSignals::listen()?;
    let (token, client) = (pod.token(), AgentClient::default());
    let (renewals, masters_lease) = crate::lease::start_timer();
    let polling = watch::Sender::new(Polling::every(lease::poll_interval(&pod.settings, false)));
    let network = PodNetwork { token: token.clone(), peers: peer_watcher::start(&pod, &client, polling.subscribe()) };
    let sentinels = SentinelConnections::start(token.clone(), network.peers.clone());
    let (gateways, following) = (watch::Sender::default(), Following::default());
    let replication = Replication { polling, masters_lease, gateways, client, sentinels, following };
    let mut agent = DataAgent::new(ServerHost::new(pod, ServerRole::Server, directory, network, replication));
    let mut peer_site = PeerSite::new();
    peer_site.read(&mut agent);
    agent.host.publish(&agent.state);

    let (queue, mut commands) = mpsc::channel(8);
    let requests = http::route(&token, &queue, Command::HandOver)
        .merge(http::route(&token, &queue, Command::Announce))
        .merge(http::route(&token, &queue, Command::Promote))
        .merge(http::route(&token, &queue, Command::Transfer))
        .merge(http::route(&token, &queue, Command::CutOver))
        .merge(http::route(&token, &queue, Command::SwitchOver));
    let ServerHost { pod, server, publisher, network, kind, .. } = &agent.host;
    crate::history::start(pod.ip, publisher.clone(), network.peers.clone());
    let (renewals, gateways) = (Some(renewals), kind.gateways.clone());
    http::serve(pod.ip, publisher, Endpoints { renewals, gateways, ..Endpoints::of(pod, server, requests) }).await?;

    while agent.turn().await {
        tune(&mut agent).await;
        peer_site.write(&mut agent).await;
        let ServerHost { child, network, kind, .. } = &mut agent.host;
        let is_at_rest = (agent.state.is_at_rest() || kind.following.is_in_sync()) && !agent.state.is_in_transition();
        let tick = if is_at_rest { TICK.min(kind.polling.borrow().interval) } else { QUICK_TICK };
        tokio::select! {
            biased;
            _ = child.exited() => {
                agent.host.server.disconnect();
                agent.note_exit();
            }
            () = stop.received() => agent.state.begin_stopping(Instant::now()),
            Some(command) = commands.recv() => handle(&mut agent, &peer_site, command).await,
            Some(call) = peer_site.steps.recv() => Box::pin(peer_site.answer(&mut agent, call)).await,
            Ok(()) = peer_site.news.changed() => {}
            _ = network.peers.changed() => {}
            Ok(()) = kind.masters_lease.changed() => {}
            () = tokio::time::sleep(tick) => {}
        }
        if agent.host.pod.reload_if_due() {
            look_at_disk(&mut agent);
        }
        peer_site.read(&mut agent);
    }
    drop(commands);
    agent.host.transfers.stop().await;
    agent.shut_down().await;
    Ok(())
}

async fn tune(agent: &mut Agent) {
    agent.host.vet_settings(agent.state.is_ready()).await;
    // A stopping server must not start to switch between snapshots and the append-only file.
    if let Some(info) = agent.state.server.running().filter(|_| !agent.state.is_stopping()) {
        if agent.host.switch_to_tls().await {
            agent.host.kind.following.is_login_outdated = true;
        }
        agent.host.apply_settings(info).await;
        agent.host.publish(&agent.state);
    }
}

fn look_at_disk(agent: &mut Agent) {
    let have_files_changed = agent.host.have_files_changed();
    if agent.host.disk.damaged_file.is_some() {
        agent.host.undo_election();
    }
    if have_files_changed {
        agent.note_exit();
    }
}

async fn handle(agent: &mut Agent, peer_site: &PeerSite, command: Command) {
    match command {
        Command::HandOver(call) => call.answer(async |request| agent.hand_over_on_request(&request).await).await,
        Command::Announce(call) => call.answer(async |request| agent.accept_announcement(request).await).await,
        Command::Promote(call) => call.answer(async |request| agent.promote(&request).await).await,
        Command::CutOver(call) => {
            let cut_over = async |request: CutOver| Box::pin(cutover::cut_over(agent, &request)).await.map_err(refusal);
            call.answer(cut_over).await;
        }
        Command::SwitchOver(call) => {
            call.answer(async |request| Box::pin(agent.switch_over(&mut peer_site.link(), &request)).await).await;
        }
        Command::Transfer(Call { request, reply }) => {
            let outcome = agent.host.start_transfer(request);
            agent.host.publish(&agent.state);
            let _ = reply.send(outcome);
        }
    }
}
