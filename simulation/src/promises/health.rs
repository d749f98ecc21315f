//! The checkers of "it becomes healthy by itself".
//!
//! They read the agents' reports field by field. The operator acts on `diagnose` and `Layout`, so a fault that those
//! overlook is never repaired, and a checker that relied on them alone would overlook it too.

use std::net::IpAddr;

use redisop_api::redis::Instance;
use redisop_protocol::cluster::slots::{SLOTS, Slots};
use redisop_protocol::cluster::view::NodeReport;
use redisop_protocol::info::Info;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::report::{DataReport, Report};
use redisop_topology::cluster::layout::Layout;
use redisop_topology::diagnosis::diagnose;
use redisop_topology::election::History;
use redisop_topology::pod_set::PodSet;

use super::Breach;

/// Returns `Breach::NotWhole` with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(Breach::NotWhole(format!($($message)+)));
        }
    };
}

/// Checks that a Redis has one master that takes writes, with every replica, Sentinel and HAProxy behind it, and that
/// the operator finds no problem either.
pub fn it_is_whole(name: &InstanceName, instance: &Instance, pod_set: &PodSet) -> Result<(), Breach> {
    check_redis(instance, pod_set)?;
    check_diagnosis(name, instance, pod_set)
}

/// Checks that a RedisCluster serves each slot from one master, in even shares, with every replica in sync and all
/// nodes agreed, and that the operator finds no problem either.
pub fn the_cluster_is_whole(name: &InstanceName, instance: &Instance, pod_set: &PodSet) -> Result<(), Breach> {
    check_cluster(instance, pod_set)?;
    let layout = Layout::new(instance, pod_set);
    require!(layout.is_settled() && layout.slots_to_move() == 0, "the operator still has slots to move");
    check_diagnosis(name, instance, pod_set)
}

fn check_diagnosis(name: &InstanceName, instance: &Instance, pod_set: &PodSet) -> Result<(), Breach> {
    if let Some(problem) = diagnose(name, instance, pod_set, &History::default()).into_iter().next() {
        return Err(Breach::NotWhole(problem.message));
    }
    for pod in pod_set.of(Component::Redis) {
        require!(pod_set.is_in_sync(pod), "the operator takes {} to be out of sync", pod.name);
    }
    Ok(())
}

/// A pod that is ready, and whose agent has answered.
struct ReadyPod<'a> {
    name: &'a str,
    ip: IpAddr,
    shard: Option<u32>,
    report: &'a Report,
}

/// A data pod whose server runs.
struct Server<'a> {
    pod: ReadyPod<'a>,
    data: &'a DataReport,
    info: &'a Info,
}

fn missing(pod: &str, what: &str) -> Breach {
    Breach::NotWhole(format!("{pod} has no {what}"))
}

/// Returns the pods of a component, if they are as many as the spec asks for and all are ready.
fn ready_pods<'a>(instance: &Instance, pod_set: &'a PodSet, component: Component) -> Result<Vec<ReadyPod<'a>>, Breach> {
    let mut pods = vec![];
    for pod in pod_set.of(component) {
        let name = &pod.name;
        let ip = pod.ip.ok_or_else(|| missing(name, "address"))?;
        let report = pod.answer.as_ref().map_err(|why| Breach::NotWhole(format!("{name} cannot be asked: {why}")))?;
        require!(!pod.terminating && !report.stopping, "{name} is stopping");
        require!(pod.ready && report.ready, "{name} is not ready");
        pods.push(ReadyPod { name, ip, shard: pod.shard, report });
    }
    let wanted = instance.total(component) as usize;
    require!(pods.len() == wanted, "there are {} {component} pods instead of {wanted}", pods.len());
    Ok(pods)
}

fn servers<'a>(instance: &Instance, pod_set: &'a PodSet) -> Result<Vec<Server<'a>>, Breach> {
    let mut servers = vec![];
    for pod in ready_pods(instance, pod_set, Component::Redis)? {
        let data = pod.report.data().ok_or_else(|| missing(pod.name, "data report"))?;
        let info = data.info().ok_or_else(|| missing(pod.name, "running server"))?;
        require!(data.synced && !info.loading, "{} has not finished a sync", pod.name);
        servers.push(Server { pod, data, info });
    }
    Ok(servers)
}

/// Returns the only master among these servers, if all the others are linked to it.
fn only_master<'a>(servers: &[&'a Server<'a>]) -> Result<&'a Server<'a>, Breach> {
    let masters: Vec<&Server> = servers.iter().copied().filter(|server| server.info.upstream.is_none()).collect();
    let names = || Vec::from_iter(servers.iter().map(|server| server.pod.name));
    require!(masters.len() == 1, "{} of {:?} are masters", masters.len(), names());
    let master = masters[0];
    require!(master.data.master_epoch.is_some(), "the agent of {} does not take it for the master", master.pod.name);
    for replica in servers {
        let Some(upstream) = &replica.info.upstream else { continue };
        let is_linked = upstream.linked && upstream.ip == Some(master.pod.ip);
        require!(is_linked, "{} is not linked to {}", replica.pod.name, master.pod.name);
    }
    Ok(master)
}

/// Sorts, but keeps duplicates: a Sentinel that lists a peer twice counts it twice towards a majority.
fn sorted(addresses: impl Iterator<Item = IpAddr>) -> Vec<IpAddr> {
    let mut addresses = Vec::from_iter(addresses);
    addresses.sort();
    addresses
}

fn check_redis(instance: &Instance, pod_set: &PodSet) -> Result<(), Breach> {
    let servers = servers(instance, pod_set)?;
    let master = only_master(&Vec::from_iter(&servers))?;
    let replicas = sorted(servers.iter().map(|server| server.pod.ip).filter(|ip| *ip != master.pod.ip));

    let good_links = sorted(master.info.replicas.iter().filter(|link| link.is_good()).map(|link| link.ip));
    for replica in &replicas {
        require!(good_links.contains(replica), "{} has no good link to the replica at {replica}", master.pod.name);
    }
    let takes_writes = master.data.fence as usize <= good_links.len() && !master.info.failing_over;
    require!(takes_writes, "{} refuses writes", master.pod.name);

    check_sentinels(&ready_pods(instance, pod_set, Component::Sentinel)?, &master.pod, &replicas)?;
    for component in [Component::Haproxy, Component::Gateway] {
        for proxy in ready_pods(instance, pod_set, component)? {
            let route = proxy.report.proxy().and_then(|proxy| proxy.route);
            require!(route == Some(master.pod.ip), "{} routes to {route:?}, not to {}", proxy.name, master.pod.name);
        }
    }
    Ok(())
}

fn check_sentinels(sentinels: &[ReadyPod], master: &ReadyPod, replicas: &[IpAddr]) -> Result<(), Breach> {
    for ReadyPod { name, ip, report, .. } in sentinels {
        let view = report.sentinel().and_then(|sentinel| sentinel.server.running());
        let view = view.ok_or_else(|| missing(name, "running Sentinel"))?;
        require!(view.master == master.ip, "{name} names {} as the master, not {}", view.master, master.name);
        require!(!view.master_down, "{name} takes {} to be down", master.name);

        let known = sorted(view.replicas.iter().map(|replica| replica.ip));
        require!(known == replicas, "{name} knows the replicas {known:?}, not {replicas:?}");
        require!(view.replicas.iter().all(|replica| replica.promotable), "{name} could not promote every replica");

        let peers = sorted(sentinels.iter().map(|peer| peer.ip).filter(|peer| peer != ip));
        let known = sorted(view.peers.iter().map(|peer| peer.ip));
        require!(known == peers, "{name} knows the Sentinels {known:?}, not {peers:?}");
        require!(view.peers.iter().all(|peer| peer.reachable), "{name} does not reach every other Sentinel");
    }
    Ok(())
}

fn node<'a>(server: &Server<'a>) -> Result<&'a NodeReport, Breach> {
    server.data.cluster.as_deref().ok_or_else(|| missing(server.pod.name, "cluster node"))
}

fn check_cluster(instance: &Instance, pod_set: &PodSet) -> Result<(), Breach> {
    let servers = servers(instance, pod_set)?;
    let shards = instance.sharding.as_ref().map_or(1, |sharding| sharding.shards);
    let even_share = SLOTS / shards as usize..=SLOTS.div_ceil(shards as usize);
    let mut owned = Slots::default();
    for shard in 0..shards {
        let members: Vec<&Server> = servers.iter().filter(|server| server.pod.shard == Some(shard)).collect();
        require!(members.len() == instance.data.count as usize, "shard {shard} has {} pods", members.len());
        let master = only_master(&members)?;
        let (name, node) = (master.pod.name, node(master)?);
        require!(node.is_serving && !node.is_fenced, "{name} refuses writes");

        let slots = node.view.own_slots();
        require!((&slots & &owned).is_empty(), "{name} owns slots that another master owns too");
        require!(even_share.contains(&slots.len()), "{name} owns {} slots, not {even_share:?}", slots.len());
        owned = &owned | &slots;
    }
    require!(owned.len() == SLOTS, "{} slots have no master", SLOTS - owned.len());
    servers.iter().try_for_each(|observer| check_view(observer, &servers))
}

/// Checks that a node has no open slot, and sees exactly these nodes, each as that node sees itself.
fn check_view(observer: &Server, servers: &[Server]) -> Result<(), Breach> {
    let NodeReport { view, moving_to, .. } = node(observer)?;
    let name = observer.pod.name;
    require!(view.open().is_empty() && moving_to.is_none(), "{name} is moving slots");
    require!(view.nodes.len() == servers.len(), "{name} knows {} nodes, not {}", view.nodes.len(), servers.len());
    for server in servers.iter().filter(|server| server.pod.name != name) {
        let (other, own_view) = (server.pod.name, &node(server)?.view);
        let actual = own_view.me().ok_or_else(|| missing(other, "entry for itself"))?;
        let known = view.nodes.get(&own_view.id).ok_or_else(|| missing(name, &format!("entry for {other}")))?;
        require!(known.ip == Some(server.pod.ip) && !known.failing, "{name} is out of touch with {other}");
        require!(known.follows == actual.follows, "{name} has the wrong role for {other}");
        require!(known.slots == actual.slots, "{name} has the wrong slots for {other}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use redisop_protocol::report::{Detail, FENCE_SHUT, ProxyReport};
    use redisop_protocol::sentinel::KnownReplica;
    use redisop_topology::fixtures::{Scene, data_ip};

    use super::*;

    #[test]
    fn each_fault_shows_without_the_operators_diagnosis() {
        let faults: [fn(&mut Scene); 9] = [
            |scene| scene.info(1).upstream = None,
            |scene| scene.info(1).upstream.as_mut().unwrap().linked = false,
            |scene| scene.data(2).synced = false,
            |scene| scene.data(0).fence = FENCE_SHUT,
            |scene| scene.view(1).master = data_ip(2),
            |scene| scene.view(1).replicas.push(KnownReplica { ip: data_ip(7), promotable: true }),
            |scene| scene.view(2).peers.truncate(1),
            |scene| scene.report("cache-haproxy-1").detail = Detail::Haproxy(ProxyReport::default()),
            |scene| scene.pod_set.pods.retain(|pod| pod.name != "cache-haproxy-0"),
        ];
        for (index, fault) in faults.into_iter().enumerate() {
            let mut scene = Scene::healthy();
            assert_eq!(it_is_whole(&scene.name, &scene.instance, &scene.pod_set), Ok(()));
            fault(&mut scene);
            assert!(check_redis(&scene.instance, &scene.pod_set).is_err(), "fault {index} is overlooked");
        }
    }

    #[test]
    fn a_lone_master_without_sentinels_or_haproxies_is_whole() {
        let mut scene = Scene::healthy();
        scene.pod_set.pods.truncate(1);
        scene.info(0).replicas.clear();
        scene.data(0).fence = 0;
        scene.instance.data.count = 1;
        scene.instance.sentinels.pods.count = 0;
        scene.instance.haproxy = None;
        assert_eq!(it_is_whole(&scene.name, &scene.instance, &scene.pod_set), Ok(()));
    }
}
