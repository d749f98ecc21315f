//! The agent of a cluster's pod: it waits for reports, requests and signals, and hands them to [`NodeAgent`].

mod atomic_migration;
mod config;
mod host;
mod hostname;
mod time_series;
mod transport;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use redisop_client::agent::AgentClient;
use redisop_failover::cluster::NodeAgent;
use redisop_failover::cluster::host::NodeHost;
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::cluster::view::Place;
use redisop_protocol::memory::MAXMEMORY_CLIENTS;
use redisop_protocol::names::Component;
use redisop_protocol::requests::{HandOver, Promote};
use redisop_protocol::settings::DATA_DIR;
use redisop_protocol::transfer::Transfer;
use tokio::sync::{mpsc, watch};
use tracing::warn;

use self::host::{ClusterHost, Node};
use crate::acl::ServerRole;
use crate::host::{QUICK_TICK, ServerHost, TICK};
use crate::http::{self, Call, Endpoints, refusal};
use crate::network::PodNetwork;
use crate::peer_watcher::{self, Polling};
use crate::pod::Pod;
use crate::process::StopSignals;
use crate::storage::directory::DataDirectory;
use crate::storage::identity;
use crate::translation::{Audience, Translation};

/// The shortest interval between polls of a pod. A large cluster polls less often, since each answer lists every node.
const LEAST_POLL: Duration = Duration::from_secs(2);
const POLL_FOR_EACH_POD: Duration = Duration::from_millis(150);

type Agent = NodeAgent<ClusterHost>;

enum Command {
    HandOver(Call<HandOver>),
    Promote(Call<Promote>),
    Transfer(Call<Transfer>),
    Order(Call<Order>),
}

/// Runs the pod until it has been told to stop, and its server has exited.
pub async fn run(pod: Pod) -> Result<()> {
    let name = pod.settings.instance.clone();
    let (shard, ordinal) = name.place(&pod.name).context("the pod's name is not that of a shard's pod")?;
    let (place, directory) = (Place { shard, ordinal }, DataDirectory::open(DATA_DIR.into()).await?);
    let mut stop = StopSignals::listen()?;
    let polling = watch::Sender::new(Polling::every(LEAST_POLL));
    let peers =
        peer_watcher::start_with(&pod, vec![name.of(Component::Redis)], &AgentClient::default(), polling.subscribe());
    let token = pod.token();
    let network = PodNetwork { token: token.clone(), peers };
    // This also finds a damaged nodes file, before the first report.
    let files = identity::read(&directory, place, pod.settings.persists)?;
    pod.peer_hints.set(files.view.nodes.values().filter_map(|node| node.ip).collect());
    let node = Node::new(place, &pod);
    let host = ServerHost::new(pod, ServerRole::ClusterNode, directory, network, node);
    let (mut agent, move_runner) = NodeAgent::new(place, host)?;
    tokio::spawn(move_runner.run());
    agent.host.publish(&agent.state);

    let (queue, mut commands) = mpsc::channel(8);
    let requests = http::route(&token, &queue, Command::HandOver)
        .merge(http::route(&token, &queue, Command::Promote))
        .merge(http::route(&token, &queue, Command::Transfer))
        .merge(http::route(&token, &queue, Command::Order));
    let ServerHost { pod, server, publisher, network, .. } = &agent.host;
    crate::history::start(pod.ip, publisher.clone(), network.peers.clone());
    http::serve(pod.ip, publisher, Endpoints::of(pod, server, requests)).await?;

    let mut external = Translation::new(Audience::ExternalCluster);
    while agent.turn().await {
        tune(&mut agent).await;
        external.update(&agent.host.pod, &agent.host.network.peers.borrow());
        if agent.host.pod.reload_if_due() {
            look_at_disk(&mut agent)?;
            let pods = agent.host.network.peers.borrow().reports().count() as u32;
            polling.send_replace(Polling::every(LEAST_POLL.max(POLL_FOR_EACH_POD * pods)));
        }
        let ServerHost { pod, child, network, .. } = &mut agent.host;
        // A master that is cut off has a quarter of the timeout to notice, and to close its fence.
        let is_at_rest = agent.state.is_at_rest(&network.peers.borrow());
        let tick = if is_at_rest { TICK.min(config::node_timeout(pod) / 8) } else { QUICK_TICK };
        tokio::select! {
            biased;
            _ = child.exited() => {
                agent.host.server.disconnect();
                agent.note_exit()?;
            }
            () = stop.received() => agent.state.begin_stopping(Instant::now()),
            Some(command) = commands.recv() => handle(&mut agent, command).await,
            outcome = agent.moves.ended() => agent.note_move_ended(outcome),
            _ = network.peers.changed() => {}
            () = tokio::time::sleep(tick) => {}
        }
    }
    drop(commands);
    agent.host.transfers.stop().await;
    agent.shut_down().await;
    Ok(())
}

async fn tune(Agent { state, host, .. }: &mut Agent) {
    host.vet_settings(state.is_ready()).await;
    let Some(info) = state.server.running() else { return };
    if let Err(error) = host.lift_client_limit(!state.node.view.importing.is_empty()).await {
        warn!("cannot change {MAXMEMORY_CLIENTS}: {error:#}");
    }
    if state.is_stopping() {
        return;
    }
    host.switch_to_tls().await;
    let own_settings = async {
        host.kind.hostname.reconcile(&host.pod, &mut host.server).await?;
        host.kind.time_series.refresh(&state.node.view, &mut host.server).await?;
        config::keep_node_timeout(&host.pod, &host.tuner.report(), &mut host.server).await
    };
    match own_settings.await {
        Ok(()) => host.apply_settings(info).await,
        Err(error) => warn!("cannot change the settings: {error:#}"),
    }
    host.publish(state);
}

fn look_at_disk(agent: &mut Agent) -> Result<()> {
    let host = &mut agent.host;
    let is_damaged = host.disk.damaged_file.is_some() && !host.child.is_running();
    if is_damaged && agent.state.has_other_master(&host.network.peers.borrow()) {
        host.directory.set_aside_if_damaged()?;
        host.forget_identity();
    }
    if host.have_files_changed() { agent.note_exit() } else { Ok(()) }
}

async fn handle(agent: &mut Agent, command: Command) {
    match command {
        Command::HandOver(call) => call.answer(async |request| agent.hand_over_on_request(&request).await).await,
        Command::Promote(call) => call.answer(async |request| agent.promote(&request).await.map_err(refusal)).await,
        Command::Order(call) => call.answer(async |order| agent.carry_out(order).await.map_err(refusal)).await,
        Command::Transfer(Call { request, reply }) => {
            let outcome = agent.host.start_transfer(request);
            agent.host.publish(&agent.state);
            let _ = reply.send(outcome);
        }
    }
}
