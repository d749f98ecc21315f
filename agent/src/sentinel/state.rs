//! What a Sentinel starts with, and what its agent corrects in it. No I/O and no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_api::names::Component;
use redisop_topology::picture::{Leader, Picture};
use redisop_topology::report::Unreachable;
use redisop_topology::sentinel::{KnownPeer, SentinelView};

use crate::pod::{Pod, is_voter, voter_id};

/// A Sentinel that forgets needs a second to learn its replicas again, so they take turns by ordinal.
const TURN: Duration = Duration::from_millis(1200);

#[derive(Debug, PartialEq, Eq)]
pub struct Start {
    pub leader: Leader,
    /// It votes in no epoch up to this one: the Sentinel that it replaces may have done so.
    pub current_epoch: u64,
    pub replicas: BTreeSet<IpAddr>,
    /// Addresses by id. Knowing its peers from the start, it cannot take itself for a majority.
    pub peers: BTreeMap<String, IpAddr>,
}

pub fn start(pod: &Pod, picture: &Picture, own_epoch: u64) -> Option<Start> {
    let leader = picture.leader().filter(|_| picture.is_complete())?;
    let replicas = picture.data_pods().map(|(ip, ..)| ip).filter(|ip| *ip != leader.ip).collect();

    let mut peers: BTreeMap<String, IpAddr> =
        picture.sentinel_pods().map(|(ip, report, _)| (voter_id(&pod.settings, &report.pod), ip)).collect();
    peers.insert(voter_id(&pod.settings, &pod.name), pod.ip);
    for peer in picture.running_sentinels().flat_map(|(_, view)| &view.peers) {
        if !peers.contains_key(&peer.id) && !peers.values().any(|ip| *ip == peer.ip) {
            peers.insert(peer.id.clone(), peer.ip);
        }
    }
    peers.retain(|_, ip| *ip != pod.ip);
    Some(Start { leader, current_epoch: picture.highest_epoch().max(own_epoch), replicas, peers })
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// A data pod leads in an epoch that the Sentinel has not heard of.
    Adopt {
        leader: Leader,
        heard_from: Option<KnownPeer>,
    },
    /// Sentinels never drop an address by themselves, and another pod can get it.
    Forget {
        leader: Leader,
        peers_to_keep: Vec<KnownPeer>,
    },
    /// A new Sentinel introduces itself only after two seconds, and each restart of one would wait for that.
    Meet {
        leader: Leader,
        peer: KnownPeer,
    },
    Tune,
}

#[derive(Default)]
pub struct State {
    haunted_since: Option<Instant>,
    last_met: Option<KnownPeer>,
}

impl State {
    pub fn step(&mut self, pod: &Pod, view: &SentinelView, picture: &Picture, now: Instant) -> Option<Step> {
        if let Some(leader) = picture.claims().filter(|claim| claim.epoch > view.epoch).max_by_key(|claim| claim.epoch)
        {
            return Some(Step::Adopt { leader, heard_from: view.peers.first().cloned() });
        }
        if view.tuning != pod.settings.sentinel {
            return Some(Step::Tune);
        }

        let settings = &pod.settings;
        let leader = Leader { ip: view.master, epoch: view.epoch };
        if let Some(peer) = unmet_peer(pod, view, picture).filter(|peer| self.last_met.as_ref() != Some(peer)) {
            self.last_met = Some(peer.clone());
            return Some(Step::Meet { leader, peer });
        }

        let has_all_data_pods = picture.data_pods().count() >= settings.data_pods as usize;
        let is_ghost = |ip: IpAddr| {
            picture.data(ip).is_none()
                && (has_all_data_pods || picture.answers.get(&ip) == Some(&Err(Unreachable::Stranger)))
        };
        let is_wanted = |peer: &KnownPeer| is_voter(settings, peer);
        let is_haunted = view.replicas.iter().any(|replica| is_ghost(replica.ip)) || !view.peers.iter().all(is_wanted);
        // It learns the replicas again from the master, so the master must be there.
        let is_calm = picture.master() == Some(leader) && !view.master_down && !view.failing_over;
        if !(is_haunted && is_calm && picture.is_complete()) {
            self.haunted_since = None;
            return None;
        }
        let turn = TURN * settings.instance.ordinal(Component::Sentinel, &pod.name).unwrap_or(0) + TURN / 4;
        self.haunted_since.get_or_insert(now);
        self.haunted_since.take_if(|since| now - *since >= turn)?;
        Some(Step::Forget {
            leader,
            peers_to_keep: view.peers.iter().filter(|peer| is_wanted(peer)).cloned().collect(),
        })
    }
}

/// A running Sentinel that this one does not know at its address. Not while it fails over: its view then joins an
/// address and an epoch that a hello would make final.
fn unmet_peer(pod: &Pod, view: &SentinelView, picture: &Picture) -> Option<KnownPeer> {
    picture
        .sentinel_pods()
        .filter(|(_, report, _)| report.ready && report.pod != pod.name && !view.failing_over)
        .map(|(ip, report, _)| KnownPeer { ip, id: voter_id(&pod.settings, &report.pod), reachable: true })
        .find(|peer| !view.peers.iter().any(|known| known.ip == peer.ip))
}

#[cfg(test)]
mod tests {
    use redisop_topology::fixtures::{Scene, data_ip, ip};
    use redisop_topology::report::{Detail, Process, SentinelReport};
    use redisop_topology::sentinel::KnownReplica;

    use super::*;

    fn pod(scene: &Scene) -> Pod {
        Pod {
            name: "cache-sentinel-1".into(),
            ip: ip(Component::Sentinel, 1),
            settings: scene.settings(),
            implied_maxmemory: None,
        }
    }

    fn step(state: &mut State, scene: &mut Scene, now: Instant) -> Option<Step> {
        state.step(&pod(scene), &scene.view(1).clone(), &scene.picture(), now)
    }

    #[test]
    fn a_new_sentinel_knows_everyone_and_sits_out_the_running_election() {
        let mut scene = Scene::healthy();
        scene.report("cache-sentinel-0").detail =
            Detail::Sentinel(SentinelReport { server: Process::Silent, current_epoch: 9 });
        let start = start(&pod(&scene), &scene.picture(), 0).unwrap();
        assert_eq!((start.leader, start.current_epoch), (Leader { ip: data_ip(0), epoch: 5 }, 9));
        assert_eq!(start.replicas, [data_ip(1), data_ip(2)].into());
        let peers: BTreeSet<_> = start.peers.into_values().collect();
        assert_eq!(peers, [0, 2].map(|ordinal| ip(Component::Sentinel, ordinal)).into());
    }

    #[test]
    fn it_does_not_start_before_everyone_was_asked() {
        let mut scene = Scene::healthy();
        scene.pod("cache-redis-2").answer = Err(Unreachable::NotAsked);
        assert_eq!(start(&pod(&scene), &scene.picture(), 0), None);
    }

    #[test]
    fn it_adopts_a_claim_of_a_later_epoch_only() {
        let (mut scene, now) = (Scene::healthy(), Instant::now());
        scene.promote(2, 4);
        assert_eq!(step(&mut State::default(), &mut scene, now), None);
        scene.promote(2, 6);
        let adopted = step(&mut State::default(), &mut scene, now);
        assert!(matches!(adopted, Some(Step::Adopt { leader: Leader { epoch: 6, ip }, .. }) if ip == data_ip(2)));
    }

    #[test]
    fn it_is_told_once_of_a_peer_at_a_new_address() {
        let (mut scene, mut state, now) = (Scene::healthy(), State::default(), Instant::now());
        scene.pod("cache-sentinel-2").ip = Some(ip(Component::Sentinel, 7));
        let met = step(&mut state, &mut scene, now);
        assert!(matches!(met, Some(Step::Meet { peer, .. }) if peer.ip == ip(Component::Sentinel, 7)));
        assert_eq!(step(&mut state, &mut scene, now), None);
    }

    #[test]
    fn it_forgets_a_replaced_replica_in_its_turn_and_never_without_a_master() {
        let (mut scene, mut state, now) = (Scene::healthy(), State::default(), Instant::now());
        scene.view(1).replicas.push(KnownReplica { ip: data_ip(7), promotable: false });
        assert_eq!(step(&mut state, &mut scene, now), None);
        let forgotten = step(&mut state, &mut scene, now + TURN * 2);
        assert!(matches!(forgotten, Some(Step::Forget { peers_to_keep, .. }) if peers_to_keep.len() == 2));

        scene.restart(0, None);
        assert_eq!(step(&mut state, &mut scene, now + TURN * 3), None);
        assert_eq!(step(&mut state, &mut scene, now + TURN * 9), None);
    }
}
