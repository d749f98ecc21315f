//! What a Sentinel starts with, and what its agent corrects in it. [`agent`] carries that out.

pub mod agent;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_protocol::names::Component;
use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::report::{AccessReport, Report};
use redisop_protocol::requests::Member;
use redisop_protocol::sentinel::{KnownPeer, SentinelTuning, SentinelView};
use redisop_protocol::settings::Settings;

use crate::voters::{is_voter, voter_id};

/// A Sentinel that is reset needs a second to learn its replicas again, so Sentinels take turns by ordinal.
const TURN: Duration = Duration::from_millis(1200);

/// With a shorter timer, Sentinels can take a new master for dead before they have connected to it. The agents enforce
/// a shorter `downAfter` through the lease.
const LEAST_DOWN_AFTER: Duration = Duration::from_secs(2);
/// Suspends a Sentinel's failovers while the master cannot answer it, though the master's agent knows that it is alive.
const SUSPENDED_DOWN_AFTER: Duration = Duration::from_secs(3600);

/// The time for a Sentinel to reconnect to the master and get an answer, before its failovers resume.
const RESUME_AFTER: Duration = Duration::from_secs(2);

/// Returns the Sentinel's settings, with or without its own failovers suspended.
pub fn tuning(settings: &Settings, is_suspended: bool) -> SentinelTuning {
    let least = if is_suspended { SUSPENDED_DOWN_AFTER } else { LEAST_DOWN_AFTER };
    SentinelTuning { down_after: settings.sentinel.down_after.max(least), ..settings.sentinel.clone() }
}

/// The state that a Sentinel starts with.
#[derive(Debug, PartialEq, Eq)]
pub struct Start {
    pub master: Master,
    /// The Sentinel votes in no epoch up to this one, since the Sentinel that it replaces may have done so.
    pub current_epoch: u64,
    pub replicas: BTreeSet<IpAddr>,
    /// The other Sentinels' addresses by id. A Sentinel that knows them from the start cannot take itself for a
    /// majority.
    pub peers: BTreeMap<String, IpAddr>,
}

/// Returns the state to start the Sentinel with, or `None` while it is not known which master it should monitor.
pub fn start(me: &Member, settings: &Settings, peers: &PeerReports, own_epoch: u64) -> Option<Start> {
    // If every Sentinel has restarted and the master has died, only its replicas remember it.
    let master = peers.named_master().or_else(|| peers.followed(settings.data_pods)).filter(|_| peers.is_complete())?;
    if misleads(master.ip, peers) {
        return None;
    }
    let replicas = peers.data_pods().map(|(ip, ..)| ip).filter(|ip| *ip != master.ip).collect();

    let mut known: BTreeMap<String, IpAddr> =
        peers.sentinel_pods().map(|(ip, report, _)| (voter_id(settings, &report.pod), ip)).collect();
    known.insert(voter_id(settings, &me.pod), me.ip);
    for peer in peers.running_sentinels().flat_map(|(_, view)| &view.peers) {
        if !known.contains_key(&peer.id) && !known.values().any(|ip| *ip == peer.ip) {
            known.insert(peer.id.clone(), peer.ip);
        }
    }
    known.retain(|_, ip| *ip != me.ip);
    Some(Start { master, current_epoch: peers.highest_epoch().max(own_epoch), replicas, peers: known })
}

/// Returns true if another pod has the master's address and there is no replica to fail over to. A Sentinel would then
/// send clients to the wrong pod.
fn misleads(master: IpAddr, peers: &PeerReports) -> bool {
    peers.is_taken(master) && !peers.data_pods().any(|(_, _, data)| data.synced)
}

/// One correction to a running Sentinel.
#[derive(Debug, PartialEq, Eq)]
pub enum SentinelStep {
    /// Tell the Sentinel of a master in an epoch that it has not heard of.
    Adopt {
        master: Master,
        heard_from: Option<KnownPeer>,
    },
    /// Make the Sentinel forget stale addresses. It never drops one by itself, and another pod can get it.
    Forget {
        master: Master,
        peers_to_keep: Vec<KnownPeer>,
    },
    /// Tell the Sentinel of a new peer. The peer would introduce itself only after two seconds, which would delay each
    /// restart of a Sentinel.
    Meet {
        master: Master,
        peer: KnownPeer,
    },
    Tune(SentinelTuning),
    /// Stop the Sentinel. A running one cannot be made to name no master, or to load certificates.
    Stop,
}

/// What a Sentinel's agent remembers between steps.
#[derive(Default)]
pub struct SentinelState {
    stale_since: Option<Instant>,
    last_met: Option<KnownPeer>,
    /// When the master last reported that it could not answer the Sentinels.
    master_overloaded_at: Option<Instant>,
    /// The servers are switching to TLS, after which this Sentinel cannot reconnect to them until it has restarted.
    pub awaits_tls: bool,
}

impl SentinelState {
    /// Returns the most urgent correction that the Sentinel needs, if any.
    pub fn step(
        &mut self,
        me: &Member,
        settings: &Settings,
        view: &SentinelView,
        peers: &PeerReports,
        now: Instant,
    ) -> Option<SentinelStep> {
        if let Some(current) = peers.claims().filter(|claim| claim.epoch > view.epoch).max_by_key(|claim| claim.epoch) {
            return Some(SentinelStep::Adopt { master: current, heard_from: view.peers.first().cloned() });
        }
        // At a standby site, the Sentinel would promote a replica in place of the master that has stepped down.
        if misleads(view.master, peers) || peers.is_standby() {
            return Some(SentinelStep::Stop);
        }
        // Suspend failovers for an overloaded master. A busy one would acknowledge its command after the failover, and
        // one at `maxclients` would only pass its clients on to the next.
        let master = peers.data(view.master).filter(|data| data.master_epoch.is_some());
        if master.is_some_and(|data| data.load.is_busy || data.load.is_out_of_connections) {
            self.master_overloaded_at = Some(now);
        }
        let is_overloaded = self.master_overloaded_at.is_some_and(|at| now - at < RESUME_AFTER);
        let wanted = tuning(settings, is_overloaded || self.awaits_tls);
        if view.tuning != wanted {
            return Some(SentinelStep::Tune(wanted));
        }

        let current = Master { ip: view.master, epoch: view.epoch };
        if let Some(peer) = unmet_peer(me, settings, view, peers).filter(|peer| self.last_met.as_ref() != Some(peer)) {
            self.last_met = Some(peer.clone());
            return Some(SentinelStep::Meet { master: current, peer });
        }

        let has_all_data_pods = peers.data_pods().count() >= settings.data_pods as usize;
        // If one of our HAProxies got a replica's address, it would look like a second master, and the master behind it
        // would be told to follow itself.
        let is_gone = |ip: IpAddr| peers.is_taken(ip) || (has_all_data_pods && peers.data(ip).is_none());
        let is_wanted = |peer: &KnownPeer| is_voter(settings, peer);
        let has_stale_entries =
            view.replicas.iter().any(|replica| is_gone(replica.ip)) || !view.peers.iter().all(is_wanted);
        // The Sentinel learns the replicas again from the master, so the master must be healthy.
        let is_calm = peers.master() == Some(current) && !view.master_down && !view.failing_over;
        if !(has_stale_entries && is_calm && peers.is_complete()) {
            self.stale_since = None;
            return None;
        }
        let turn = TURN * settings.instance.ordinal(Component::Sentinel, &me.pod).unwrap_or(0) + TURN / 4;
        self.stale_since.get_or_insert(now);
        self.stale_since.take_if(|since| now - *since >= turn)?;
        Some(SentinelStep::Forget {
            master: current,
            peers_to_keep: view.peers.iter().filter(|peer| is_wanted(peer)).cloned().collect(),
        })
    }
}

/// Returns true if this Sentinel may restart now to load new certificates.
///
/// Sentinels restart in the order of their names, each while all the others run and have read the same `revision` of
/// the access, so never two at once. It does not matter whether they reach the master: old certificates may be why they
/// do not. Once this one has `waited` long, missing Sentinels no longer count, or the certificates of the rest would
/// expire.
pub fn is_turn_to_reload(
    me: &Member,
    settings: &Settings,
    revision: &str,
    view: &SentinelView,
    peers: &PeerReports,
    waited: Duration,
) -> bool {
    const LONGEST_WAIT: Duration = Duration::from_secs(120);
    let is_overdue = waited > LONGEST_WAIT;
    let others: Vec<&Report> =
        peers.sentinel_pods().map(|(_, report, _)| report).filter(|report| report.pod != me.pod).collect();
    let gives_way = |other: &&Report| {
        let is_in_step =
            |access: &AccessReport| access.read == revision && !(access.has_old_certificates && other.pod < me.pod);
        if other.ready { other.access().is_some_and(is_in_step) } else { is_overdue }
    };
    let is_calm = !view.failing_over && peers.running_sentinels().all(|(_, view)| !view.failing_over);
    let are_all_here = others.len() + 1 >= settings.sentinels as usize;
    is_calm && peers.is_complete() && (are_all_here || is_overdue) && others.iter().all(gives_way)
}

/// Returns a running Sentinel that this one does not know at its address. Returns `None` during this Sentinel's
/// failover: its view then pairs an address with an epoch, and a hello message would make that pair final.
fn unmet_peer(me: &Member, settings: &Settings, view: &SentinelView, peers: &PeerReports) -> Option<KnownPeer> {
    peers
        .sentinel_pods()
        .filter(|(_, report, _)| report.ready && report.pod != me.pod && !view.failing_over)
        .map(|(ip, report, _)| KnownPeer { ip, id: voter_id(settings, &report.pod), reachable: true })
        .find(|peer| !view.peers.iter().any(|known| known.ip == peer.ip))
}

#[cfg(test)]
mod tests {
    use redisop_protocol::process::Process;
    use redisop_protocol::report::{Detail, SentinelReport, Unreachable};
    use redisop_protocol::sentinel::KnownReplica;
    use redisop_topology::fixtures::{Scene, data_ip, ip};

    use super::*;

    fn me() -> Member {
        Member { pod: "cache-sentinel-1".into(), ip: ip(Component::Sentinel, 1) }
    }

    fn step(state: &mut SentinelState, scene: &mut Scene, now: Instant) -> Option<SentinelStep> {
        state.step(&me(), &scene.settings(), &scene.view(1).clone(), &scene.peer_reports(), now)
    }

    #[test]
    fn a_new_sentinel_knows_everyone_and_sits_out_the_running_election() {
        let mut scene = Scene::healthy();
        scene.report("cache-sentinel-0").detail = Detail::Sentinel(SentinelReport {
            server: Process::Silent,
            current_epoch: 9,
            is_out_of_connections: false,
            expired_lease: None,
        });
        let start = start(&me(), &scene.settings(), &scene.peer_reports(), 0).unwrap();
        assert_eq!((start.master, start.current_epoch), (Master { ip: data_ip(0), epoch: 5 }, 9));
        assert_eq!(start.replicas, [data_ip(1), data_ip(2)].into());
        let peers: BTreeSet<_> = start.peers.into_values().collect();
        assert_eq!(peers, [0, 2].map(|ordinal| ip(Component::Sentinel, ordinal)).into());
    }

    #[test]
    fn it_restarts_for_certificates_only_while_the_others_stay() {
        let is_turn_after = |minutes: u64, old: &[u8], change: fn(&mut Scene)| {
            let mut scene = Scene::healthy();
            for ordinal in 0..3 {
                let access = AccessReport {
                    read: "2".into(),
                    has_old_certificates: old.contains(&ordinal),
                    ..Default::default()
                };
                scene.report(&format!("cache-sentinel-{ordinal}")).settings.get_or_insert_default().access =
                    Some(access);
            }
            change(&mut scene);
            is_turn_to_reload(
                &me(),
                &scene.settings(),
                "2",
                &scene.view(1).clone(),
                &scene.peer_reports(),
                Duration::from_mins(minutes),
            )
        };
        let is_turn = |old: &[u8], change| is_turn_after(0, old, change);
        let lose: fn(&mut Scene) = |scene| scene.pod("cache-sentinel-2").answer = Err(Unreachable::Silent);
        assert!(is_turn_after(3, &[1], lose) && !is_turn_after(3, &[0, 1], lose));
        assert!(is_turn(&[1, 2], |_| {}) && !is_turn(&[0, 1, 2], |_| {}));
        assert!(!is_turn(&[1], |scene| scene.report("cache-sentinel-0").ready = false));
        assert!(!is_turn(&[1], lose));
        assert!(!is_turn(&[1], |scene| scene.view(2).failing_over = true));
    }

    #[test]
    fn it_does_not_start_before_everyone_was_asked() {
        let mut scene = Scene::healthy();
        scene.pod("cache-redis-2").answer = Err(Unreachable::NotAsked);
        assert_eq!(start(&me(), &scene.settings(), &scene.peer_reports(), 0), None);
    }

    #[test]
    fn with_no_sentinel_and_no_master_it_starts_on_the_word_of_every_replica() {
        let mut scene = Scene::healthy();
        scene.pod_set.pods.retain(|pod| pod.component == Component::Redis && pod.name != "cache-redis-0");
        let master =
            |scene: &Scene| start(&me(), &scene.settings(), &scene.peer_reports(), 0).map(|start| start.master);
        assert_eq!(master(&scene), Some(Master { ip: data_ip(0), epoch: 5 }));
        scene.pod("cache-redis-2").answer = Err(Unreachable::Silent);
        assert_eq!(master(&scene), None, "that pod may have been promoted");
    }

    #[test]
    fn it_stops_naming_a_stranger_once_no_replica_can_take_over() {
        let (mut scene, now) = (Scene::healthy(), Instant::now());
        scene.pod("cache-redis-0").answer = Err(Unreachable::Stranger);
        assert_eq!(step(&mut SentinelState::default(), &mut scene, now), None);
        (1..3).for_each(|ordinal| scene.restart(ordinal, None));
        assert_eq!(step(&mut SentinelState::default(), &mut scene, now), Some(SentinelStep::Stop));
        assert_eq!(start(&me(), &scene.settings(), &scene.peer_reports(), 0), None);
    }

    #[test]
    fn it_adopts_a_claim_of_a_later_epoch_only() {
        let (mut scene, now) = (Scene::healthy(), Instant::now());
        scene.promote(2, 4);
        assert_eq!(step(&mut SentinelState::default(), &mut scene, now), None);
        scene.promote(2, 6);
        let adopted = step(&mut SentinelState::default(), &mut scene, now);
        assert!(
            matches!(adopted, Some(SentinelStep::Adopt { master: Master { epoch: 6, ip }, .. }) if ip == data_ip(2))
        );
    }

    #[test]
    fn it_is_told_once_of_a_peer_at_a_new_address() {
        let (mut scene, mut state, now) = (Scene::healthy(), SentinelState::default(), Instant::now());
        scene.pod("cache-sentinel-2").ip = Some(ip(Component::Sentinel, 7));
        let met = step(&mut state, &mut scene, now);
        assert!(matches!(met, Some(SentinelStep::Meet { peer, .. }) if peer.ip == ip(Component::Sentinel, 7)));
        assert_eq!(step(&mut state, &mut scene, now), None);
    }

    #[test]
    fn it_forgets_a_replaced_replica_in_its_turn_and_never_without_a_master() {
        let (mut scene, mut state, now) = (Scene::healthy(), SentinelState::default(), Instant::now());
        scene.view(1).replicas.push(KnownReplica { ip: data_ip(7), promotable: false });
        assert_eq!(step(&mut state, &mut scene, now), None);
        let forgotten = step(&mut state, &mut scene, now + TURN * 2);
        assert!(matches!(forgotten, Some(SentinelStep::Forget { peers_to_keep, .. }) if peers_to_keep.len() == 2));

        scene.restart(0, None);
        assert_eq!(step(&mut state, &mut scene, now + TURN * 3), None);
        assert_eq!(step(&mut state, &mut scene, now + TURN * 9), None);
    }
}
