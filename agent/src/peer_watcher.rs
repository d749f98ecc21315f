//! Keeps the reports of the instance's data pods and Sentinels up to date, without the Kubernetes API.
//!
//! Each address has its own long poll, so a change arrives at once and a dead pod delays no other.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_client::agent::{AgentClient, PollNote};
use redisop_protocol::names::Component;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::{self, Answer, Unreachable};
use redisop_protocol::signature::Verifier;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::peer_hints::PeerHints;
use crate::pod::Pod;

const LOOKUP_INTERVAL: Duration = Duration::from_secs(1);
/// The DNS interval once every address has answered for [`SETTLED_AFTER`]. The controller lists new pods sooner.
const IDLE_LOOKUP_INTERVAL: Duration = Duration::from_secs(15);
/// Long enough for a pod's replacement to start and to get past the DNS cache.
const SETTLED_AFTER: Duration = Duration::from_secs(120);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// For this long after the start, DNS is asked more often, to find the pods that start at the same time.
const STARTING: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(250);

/// How the other pods are polled.
#[derive(Clone, Copy)]
pub struct Polling {
    /// A pod with nothing new to report is still asked this often.
    pub interval: Duration,
    /// Present on a gateway, and on a data pod while it is the master.
    pub note: Option<PollNote>,
}

impl Polling {
    /// Returns the polling of a pod that says nothing of itself.
    pub fn every(interval: Duration) -> Self {
        Self { interval, note: None }
    }
}

/// Starts watching the data pods and the Sentinels.
pub fn start(pod: &Pod, client: &AgentClient, polling: watch::Receiver<Polling>) -> watch::Receiver<PeerReports> {
    let instance = &pod.settings.instance;
    let services = vec![instance.of(Component::Redis), instance.sentinel_peers_service()];
    start_with(pod, services, client, polling)
}

/// Watches the pods behind these Services, and those that the controller lists.
pub fn start_with(
    pod: &Pod,
    services: Vec<String>,
    client: &AgentClient,
    polling: watch::Receiver<Polling>,
) -> watch::Receiver<PeerReports> {
    let (listing, listed) = watch::channel(BTreeSet::new());
    let peer_watcher =
        PeerWatcher { verifier: pod.verifier.subscribe(), client: client.clone(), polling, peers: Default::default() };
    let peers = peer_watcher.peers.subscribe();
    tokio::spawn(look_up(services, listing, peers.clone()));
    tokio::spawn(peer_watcher.keep_polls(listed, pod.peer_hints.clone()));
    peers
}

async fn look_up(
    services: Vec<String>,
    listing: watch::Sender<BTreeSet<IpAddr>>,
    mut peers: watch::Receiver<PeerReports>,
) {
    let (mut found, started) = (vec![Vec::<IpAddr>::new(); services.len()], Instant::now());
    let is_unsettled = |peers: &PeerReports| peers.answers.is_empty() || peers.answers.values().any(Result::is_err);
    let mut unsettled_at = started;
    loop {
        for (service, found) in services.iter().zip(&mut found) {
            // While DNS fails, its last answer is kept.
            if let Ok(Ok(addresses)) = timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((service.as_str(), 0))).await {
                *found = addresses.map(|address| address.ip()).collect();
            }
        }
        listing.send_replace(found.iter().flatten().copied().collect());
        sleep(if started.elapsed() < STARTING { RETRY } else { LOOKUP_INTERVAL }).await;
        let idle_time = if unsettled_at.elapsed() > SETTLED_AFTER { IDLE_LOOKUP_INTERVAL } else { Duration::ZERO };
        if timeout(idle_time, peers.wait_for(is_unsettled)).await.is_ok() {
            unsettled_at = Instant::now();
        }
    }
}

#[derive(Clone)]
struct PeerWatcher {
    verifier: watch::Receiver<Verifier>,
    client: AgentClient,
    polling: watch::Receiver<Polling>,
    peers: watch::Sender<PeerReports>,
}

impl PeerWatcher {
    async fn keep_polls(self, mut listed: watch::Receiver<BTreeSet<IpAddr>>, hints: PeerHints) {
        let mut polls: BTreeMap<IpAddr, JoinHandle<()>> = BTreeMap::new();
        let (mut peers, mut new_hints) = (self.peers.subscribe(), hints.changes());
        loop {
            let mut wanted = listed.borrow_and_update().clone();
            wanted.extend(hints.get());
            {
                let peers = peers.borrow_and_update();
                wanted.extend(peers.mentioned());
                wanted.extend(peers.reports().filter(|(_, report)| report.proxy().is_none()).map(|(ip, _)| ip));
            }
            if !polls.keys().eq(&wanted) {
                polls.extract_if(.., |ip, _| !wanted.contains(ip)).for_each(|(_, poll)| poll.abort());
                self.peers.send_modify(|peers| {
                    peers.answers.retain(|ip, _| wanted.contains(ip));
                    peers.heard.retain(|ip, _| wanted.contains(ip));
                    for ip in &wanted {
                        peers.answers.entry(*ip).or_insert(Err(Unreachable::NotAsked));
                        polls.entry(*ip).or_insert_with(|| tokio::spawn(self.clone().poll(*ip)));
                    }
                });
            }
            tokio::select! {
                _ = listed.changed() => {}
                _ = new_hints.changed() => {}
                _ = peers.changed() => {}
            }
        }
    }

    async fn poll(self, ip: IpAddr) {
        let mut last: Answer = Err(Unreachable::NotAsked);
        loop {
            let (Polling { interval, note }, asked_at) = (*self.polling.borrow(), Instant::now());
            let verifier = self.verifier.borrow().clone();
            let answer = self.client.next_report(ip, &verifier, &last, interval, note).await;
            let is_news = report::is_news(&last, &answer);
            self.peers.send_if_modified(|peers| {
                if answer.is_ok() {
                    // Do not use the time at which the answer was read: it can wait for long in a frozen pod's socket.
                    let waited = if is_news { Duration::ZERO } else { interval };
                    peers.heard.insert(ip, Instant::now().min(asked_at + waited));
                }
                peers.answers.insert(ip, answer.clone());
                is_news
            });
            if answer.is_err() && last.is_err() {
                sleep(RETRY).await;
            }
            last = answer;
        }
    }
}
