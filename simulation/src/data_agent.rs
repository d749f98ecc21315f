//! Runs the real [`DataAgent`] in a data pod of the model.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::channel::oneshot;
use redisop_failover::data::Gateways;
use redisop_failover::data::host::{AckPrompt, DataHost, SentinelConnection, Started};
use redisop_failover::data::{DataAgent, DataState, fence};
use redisop_failover::io::{Host, Network};
use redisop_failover::lease::LeaseState;
use redisop_protocol::history::Cause;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::{Detail, Position, Unreachable};
use redisop_protocol::request::{Refusal, Request};
use redisop_protocol::requests::{Announcement, HandOver, Promote};
use redisop_protocol::sentinel::{SentinelView, Vote};

use crate::host::PodHost;
use crate::io::{Link, PodNetwork};
use crate::pods::Ending;
use crate::server::Server;
use crate::world::{DATA, World};

const SENTINEL_TIMEOUT: Duration = Duration::from_millis(500);

/// Where the agent answers a request. The caller drops the other end when it gives up.
pub type Reply<R> = oneshot::Sender<Result<<R as Request>::Reply, Refusal>>;

/// A request that waits for a data pod's agent.
pub enum Call {
    /// Of whichever epoch the pod is the master of then.
    HandOver,
    Announce(Announcement, Reply<Announcement>),
    Promote(Promote, Reply<Promote>),
}

/// What passes between a data pod's agent and the rest of the model.
#[derive(Default)]
pub struct Mailbox {
    pub calls: VecDeque<Call>,
    pub has_stop_signal: bool,
    /// The epoch whose lease the agent renews.
    pub renewed_epoch: Option<u64>,
    pub published_at: Option<Instant>,
    /// The target of its last handover.
    pub target: Option<IpAddr>,
}

/// Runs the agent until it has stopped its pod.
pub async fn run(network: PodNetwork<World>) {
    let pod = network.pod;
    let (member, settings) = (network.model.borrow().pods[pod].member(), network.model.borrow().settings.clone());
    let mut agent = DataAgent::new(PodHost::new(network.clone(), member, settings));
    while agent.turn().await {
        if !agent.host.has_exited() || !agent.host.is_running() {
            network.next_tick().await;
        }
        if agent.host.take_exit() {
            agent.note_exit();
        }
        if network.model().mailboxes[pod].has_stop_signal {
            agent.state.begin_stopping(network.now());
        }
        let call = network.model().mailboxes[pod].calls.pop_front();
        match call {
            Some(Call::HandOver) => {
                let request = HandOver {
                    epoch: agent.state.master_epoch.unwrap_or(0),
                    to: None,
                    among: vec![],
                    cause: Cause::Failover,
                };
                let outcome = agent.hand_over_on_request(&request).await.map(|done| done.to);
                network.model().note_of(pod, format!("ends its handover: {outcome:?}"));
            }
            Some(Call::Announce(handover, reply)) if !reply.is_canceled() => {
                let _ = reply.send(agent.accept_announcement(handover).await);
            }
            Some(Call::Promote(request, reply)) if !reply.is_canceled() => {
                let outcome = agent.promote(&request).await;
                network.model().note_of(pod, format!("ends its promotion: {outcome:?}"));
                let _ = reply.send(outcome);
            }
            _ => {}
        }
    }
    network.model().mailboxes[pod].calls.clear();
    agent.shut_down().await;
    network.model().note_of(pod, "stops".into());
    network.model().end(pod, Ending::Deleted);
}

impl PodHost<World> {
    /// Sends a request to the agent at this address, and waits for the reply.
    async fn call_agent<R: Request>(&self, ip: IpAddr, wrap: impl FnOnce(Reply<R>) -> Call) -> Result<R::Reply> {
        let (network, (reply, answer)) = (&self.network, oneshot::channel());
        let exchange = async {
            network.until(|world| world.agent_at(network.pod, ip) != Err(Unreachable::Silent)).await;
            let target = network.model().agent_at(network.pod, ip)?;
            network.model().mailboxes[target].calls.push_back(wrap(reply));
            let outcome = answer.await?;
            network.until(|world| world.agent_at(network.pod, ip) != Err(Unreachable::Silent)).await;
            Ok(outcome?)
        };
        network.within(R::TIMEOUT, network.call(exchange)).await.context("it does not answer")?
    }
}

impl World {
    /// Returns the data pod whose agent a request from this pod to this address reaches.
    fn agent_at(&self, from: usize, ip: IpAddr) -> Result<usize, Unreachable> {
        self.answer(from, ip)?;
        self.pod_at(ip).filter(|pod| DATA.contains(pod)).ok_or(Unreachable::Stranger)
    }
}

impl DataHost for PodHost<World> {
    type Sentinel = Link<World>;
    type AckPrompt = Link<World>;

    fn publish(&self, state: &DataState) {
        let (mut world, pod) = (self.network.model(), self.network.pod);
        world.mailboxes[pod].published_at = Some(world.now);
        world.mailboxes[pod].renewed_epoch = state.renewed_epoch();
        world.publish(pod, Detail::Redis(state.report()), state.is_ready(), state.is_stopping());
    }

    fn masters_lease(&mut self) -> LeaseState {
        let now = self.network.now();
        self.network.model().pods[self.network.pod].lease_timer.advance(now)
    }

    /// The model has no gateways.
    fn gateways(&self) -> Gateways {
        Gateways::default()
    }

    async fn wait_for_gateways(&self, _: impl Fn(&Gateways) -> bool) {}

    fn client_users(&self) -> Vec<String> {
        vec!["default".into()]
    }

    async fn start_server(&mut self, master: Option<IpAddr>) -> Started {
        let fence = fence::at_start(self.settings(), master.is_none());
        let is_empty_replica = master.is_some() && self.stored_position().is_none();
        let server = self.spawn(|world, pod| {
            world.note_of(pod, format!("starts its server, with the master {master:?}"));
            world.servers[pod] =
                Some(Server::new(world.disks[pod].load(), world.next_serial(), master, fence, world.now));
        });
        Started { server, is_empty_replica }
    }

    fn stored_position(&self) -> Option<Position> {
        self.network.model().disks[self.network.pod].position()
    }

    async fn record_election(&mut self, epoch: u64) -> Result<()> {
        self.network.model().disks[self.network.pod].remember_record();
        self.record(Position { epoch, offset: 0, as_master: true, exact: false }, "");
        self.flush_record().await
    }

    fn undo_election(&mut self) {
        self.network.model().disks[self.network.pod].restore_record();
    }

    /// The model has no migration.
    async fn follow_source(&mut self, _: &mut DataState, _: &PeerReports) {}

    async fn prepare_link(&mut self, _: IpAddr) -> Result<()> {
        Ok(())
    }

    async fn announce(&self, ip: IpAddr, handover: &Announcement) -> Result<()> {
        self.network.model().mailboxes[self.network.pod].target = Some(handover.to);
        self.network.model().note_of(self.network.pod, format!("tells {ip} of {handover:?}"));
        self.call_agent::<Announcement>(ip, |reply| Call::Announce(handover.clone(), reply)).await
    }

    async fn request_promotion(&self, ip: IpAddr, request: &Promote) -> Result<u64> {
        self.network.model().note_of(self.network.pod, format!("asks {ip} for {request:?}"));
        self.call_agent::<Promote>(ip, |reply| Call::Promote(request.clone(), reply)).await
    }

    async fn connect_sentinel(&self, ip: IpAddr) -> Result<Link<World>> {
        self.network.connect(ip, SENTINEL_TIMEOUT).await
    }

    /// The model's Sentinels have no limit of connections.
    async fn keep_sentinel(&self, _: IpAddr, _: Link<World>) {}

    async fn connect_ack_prompt(&self, ip: IpAddr, time_limit: Duration) -> Result<Link<World>> {
        self.network.connect(ip, time_limit).await
    }
}

impl AckPrompt for Link<World> {
    /// The model's replicas acknowledge in every tick.
    async fn prompt(&mut self) -> Result<()> {
        Ok(())
    }
}

impl SentinelConnection for Link<World> {
    async fn view(&mut self, _: &str) -> Result<SentinelView> {
        self.ask(|world, pod| world.view(pod).context("it is no Sentinel")).await
    }

    async fn ask_for_vote(&mut self, _: IpAddr, epoch: u64, candidate: &str) -> Result<Vote> {
        let vote = |world: &mut World, pod: usize| {
            // A Sentinel can start its own election between two questions of one tick.
            if epoch > 0 && world.rng.u8(..4) == 0 {
                world.run_sentinel(pod);
            }
            world.ask_for_vote(pod, &Vote { candidate: Some(candidate.into()), epoch }).context("it is no Sentinel")
        };
        self.ask(vote).await
    }
}
