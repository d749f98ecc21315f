//! Runs the real [`NodeAgent`] in a pod of the model.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::FutureExt;
use futures::future::select;
use redisop_failover::cluster::host::{Key, KeyTransport, NodeConnection, NodeHost, ProvenNode};
use redisop_failover::cluster::{Files, NodeAgent, NodeState, Start};
use redisop_failover::io::Network;
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::{NodeId, Place, View};
use redisop_protocol::info::Info;
use redisop_protocol::process::Process;
use redisop_protocol::report::{Detail, Report};
use redisop_protocol::requests::Member;
use redisop_protocol::version::AtomicMigration;

use super::node::Data;
use super::pod::Call;
use super::world::World;
use crate::host::PodHost;
use crate::io::{Link, PodNetwork};

/// Runs the agent until it has stopped its pod.
pub async fn run(network: PodNetwork<World>) {
    let (place, settings) = (network.pod, network.model().settings.clone());
    let member =
        Member { pod: settings.instance.shard_pod(place.shard, place.ordinal), ip: network.model().pods[&place].ip };
    let host = PodHost::new(network.clone(), member, settings);
    let (agent, move_runner) = NodeAgent::new(place, host).expect("the model's files can be read");
    select(pin!(run_loop(agent, &network)), pin!(move_runner.run())).await;
}

async fn run_loop(mut agent: NodeAgent<PodHost<World>>, network: &PodNetwork<World>) {
    let place = network.pod;
    while agent.turn().await {
        network.next_tick().await;
        if agent.host.take_exit() {
            agent.note_exit().expect("the model's files can be read");
        }
        if network.model().pod(place).has_stop_signal {
            agent.state.begin_stopping(network.now());
        }
        if let Some(outcome) = agent.moves.ended().now_or_never() {
            agent.note_move_ended(outcome);
        }
        let call = network.model().pod(place).calls.front().cloned();
        let Some(call) = call else { continue };
        let outcome = match &call {
            Call::Order(order) => agent.carry_out(order.clone()).await,
            Call::Promote(request) => agent.promote(request).await.map(drop),
        };
        network.model().note(place, (call, outcome.map_err(|error| error.to_string())));
        network.model().pod(place).calls.pop_front();
    }
    agent.shut_down().await;
    network.model().note(place, "exits");
    network.model().pod(place).end_container();
}

impl NodeHost for PodHost<World> {
    type Transport = Transport;

    fn publish(&self, state: &NodeState) {
        let (mut world, place) = (self.network.model(), self.network.pod);
        world.pod(place).report = Some(Report {
            instance: world.name.clone(),
            pod: world.name.shard_pod(place.shard, place.ordinal),
            revision: 0,
            ready: state.is_ready(),
            stopping: state.is_stopping(),
            history: vec![],
            settings: None,
            detail: Detail::Redis(state.report()),
        });
    }

    async fn start_server(&mut self, id: &NodeId, start: &Start) -> Process<Info> {
        self.spawn(|world, place| world.start_server(place, id, start))
    }

    fn stored_files(&self) -> Result<Files> {
        Ok(self.network.model().files(self.network.pod))
    }

    fn forget_identity(&mut self) {
        self.network.model().pod(self.network.pod).volume = None;
    }

    /// The model's agents know every pod.
    fn add_peers(&mut self, _: Vec<IpAddr>) {}

    async fn connect_locally(&self, time_limit: Duration) -> Result<Link<World>> {
        self.network.connect_locally(time_limit)
    }

    fn transport_to(&self, target: IpAddr) -> Transport {
        Transport { network: self.network.clone(), target }
    }
}

impl NodeConnection for Link<World> {
    async fn node_id(&mut self) -> Result<String> {
        self.ask(|world, place| Ok(world.running(place)?.view.id.to_string())).await
    }

    async fn cluster_view(&mut self) -> Result<View> {
        self.ask(|world, place| Ok(world.running(place)?.view.clone())).await
    }

    /// The model's clients never block.
    async fn disconnect_blocked_clients(&mut self) -> Result<()> {
        self.ask(|_, _| Ok(())).await
    }

    async fn set_slots(&mut self, slots: &Slots, state: &[&str]) -> Result<()> {
        self.ask(|world, place| world.set_slots(place, slots, state)).await
    }

    async fn slots_with_keys(&mut self, slots: &Slots) -> Result<Slots> {
        self.ask(|world, place| Ok(slots & &world.running(place)?.data.keys().copied().collect())).await
    }

    /// All values of a slot count as one key.
    async fn list_keys(&mut self, slots: &Slots) -> Result<Vec<Key>> {
        Ok(self.slots_with_keys(slots).await?.iter().map(|slot| Key { slot, name: vec![], bytes: 0 }).collect())
    }

    /// The model has no modules.
    async fn search_indexes(&mut self) -> Result<BTreeSet<String>> {
        self.ask(|_, _| Ok(BTreeSet::new())).await
    }

    /// The model has no functions.
    async fn copy_functions_to(&mut self, target: &mut Self) -> Result<()> {
        target.ask(|_, _| Ok(())).await
    }
}

/// The way of a move's keys.
pub struct Transport {
    network: PodNetwork<World>,
    target: IpAddr,
}

impl KeyTransport<Link<World>> for Transport {
    fn is_stopping(&self) -> bool {
        self.network.model().pod(self.network.pod).report.as_ref().is_some_and(|report| report.stopping)
    }

    async fn migrate(&self, source: &mut Link<World>, keys: &[Key], _: Duration, may_replace: bool) -> Result<()> {
        let slots: Slots = keys.iter().map(|key| key.slot).collect();
        let migrate = |world: &mut World, place: Place| {
            let (now, from) = (world.now, world.running(place)?);
            ensure!(from.takes_writes(now), "the source refuses writes");
            let sent: Data = from.data.clone().into_iter().filter(|(slot, _)| slots.contains(*slot)).collect();
            let target = world.reach(place, Some(self.target)).context("IOERR")?;
            let to = world.running(target)?;
            let accepted = &to.view.importing | &to.view.own_slots();
            ensure!(to.takes_writes(now) && (&slots - &accepted).is_empty(), "the target refuses the keys");
            ensure!(may_replace || sent.keys().all(|slot| !to.data.contains_key(slot)), "BUSYKEY");
            to.data.extend(sent);
            to.offset += 1;
            let from = world.running(place)?;
            from.data.retain(|slot, _| !slots.contains(*slot));
            from.offset += 1;
            Ok(())
        };
        source.ask(migrate).await
    }

    async fn migrate_atomically(
        &self,
        _: AtomicMigration,
        _: &mut Link<World>,
        _: &mut ProvenNode<Link<World>>,
        _: &Slots,
        _: impl Fn() -> bool,
    ) -> Result<()> {
        bail!("the model's servers report no version that has atomic migration")
    }
}
