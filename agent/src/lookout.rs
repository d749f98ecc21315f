//! Keeps a live picture of the instance's data pods and Sentinels, without the Kubernetes API.
//!
//! Each address has a long poll of its own, so a change arrives at once and a dead pod delays no other.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_api::names::Component;
use redisop_topology::client::AgentClient;
use redisop_topology::lease::Renewal;
use redisop_topology::picture::Picture;
use redisop_topology::report::{self, Answer, Unreachable};
use redisop_topology::signature::Verifier;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::peers::PeerHints;
use crate::pod::Pod;

const LOOKUP_INTERVAL: Duration = Duration::from_secs(1);
/// The interval once every address has answered for [`SETTLED_AFTER`]. The controller names new pods sooner than that.
const IDLE_LOOKUP_INTERVAL: Duration = Duration::from_secs(15);
/// Long enough for a pod's successor to start and to get past the DNS cache.
const SETTLED_AFTER: Duration = Duration::from_secs(120);
const LOOKUP_PATIENCE: Duration = Duration::from_secs(2);
/// For so long, the pods that start with this one are looked for more often.
const STARTING: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(250);

/// How the other pods are polled.
#[derive(Clone, Copy)]
pub struct Polling {
    /// A pod with nothing new to report is still asked this often.
    pub interval: Duration,
    /// Present while this pod is the master.
    pub renewal: Option<Renewal>,
}

impl Polling {
    /// For a pod that holds no lease.
    pub fn every(interval: Duration) -> Self {
        Self { interval, renewal: None }
    }
}

/// Starts watching the data pods and the Sentinels.
pub fn start(pod: &Pod, client: &AgentClient, polling: watch::Receiver<Polling>) -> watch::Receiver<Picture> {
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
) -> watch::Receiver<Picture> {
    let (listing, listed) = watch::channel(BTreeSet::new());
    let lookout =
        Lookout { verifier: pod.verifier.subscribe(), client: client.clone(), polling, picture: Default::default() };
    let picture = lookout.picture.subscribe();
    tokio::spawn(look_up(services, listing, picture.clone()));
    tokio::spawn(lookout.keep_polls(listed, pod.peer_hints.clone()));
    picture
}

async fn look_up(
    services: Vec<String>,
    listing: watch::Sender<BTreeSet<IpAddr>>,
    mut picture: watch::Receiver<Picture>,
) {
    let (mut found, started) = (vec![Vec::<IpAddr>::new(); services.len()], Instant::now());
    let is_unsettled = |picture: &Picture| picture.answers.is_empty() || picture.answers.values().any(Result::is_err);
    let mut unsettled_at = started;
    loop {
        for (service, found) in services.iter().zip(&mut found) {
            // While DNS is away, its last answer stays.
            if let Ok(Ok(addresses)) = timeout(LOOKUP_PATIENCE, tokio::net::lookup_host((service.as_str(), 0))).await {
                *found = addresses.map(|address| address.ip()).collect();
            }
        }
        listing.send_replace(found.iter().flatten().copied().collect());
        sleep(if started.elapsed() < STARTING { RETRY } else { LOOKUP_INTERVAL }).await;
        let idle_time = if unsettled_at.elapsed() > SETTLED_AFTER { IDLE_LOOKUP_INTERVAL } else { Duration::ZERO };
        if timeout(idle_time, picture.wait_for(is_unsettled)).await.is_ok() {
            unsettled_at = Instant::now();
        }
    }
}

#[derive(Clone)]
struct Lookout {
    verifier: watch::Receiver<Verifier>,
    client: AgentClient,
    polling: watch::Receiver<Polling>,
    picture: watch::Sender<Picture>,
}

impl Lookout {
    async fn keep_polls(self, mut listed: watch::Receiver<BTreeSet<IpAddr>>, hints: PeerHints) {
        let mut polls: BTreeMap<IpAddr, JoinHandle<()>> = BTreeMap::new();
        let (mut picture, mut new_hints) = (self.picture.subscribe(), hints.changes());
        loop {
            let mut wanted = listed.borrow_and_update().clone();
            wanted.extend(hints.get());
            {
                let picture = picture.borrow_and_update();
                wanted.extend(picture.mentioned());
                wanted.extend(picture.reports().filter(|(_, report)| report.proxy().is_none()).map(|(ip, _)| ip));
            }
            if !polls.keys().eq(&wanted) {
                polls.extract_if(.., |ip, _| !wanted.contains(ip)).for_each(|(_, poll)| poll.abort());
                self.picture.send_modify(|picture| {
                    picture.answers.retain(|ip, _| wanted.contains(ip));
                    picture.heard.retain(|ip, _| wanted.contains(ip));
                    for ip in &wanted {
                        picture.answers.entry(*ip).or_insert(Err(Unreachable::NotAsked));
                        polls.entry(*ip).or_insert_with(|| tokio::spawn(self.clone().poll(*ip)));
                    }
                });
            }
            tokio::select! {
                _ = listed.changed() => {}
                _ = new_hints.changed() => {}
                _ = picture.changed() => {}
            }
        }
    }

    async fn poll(self, ip: IpAddr) {
        let mut last: Answer = Err(Unreachable::NotAsked);
        loop {
            let (Polling { interval, renewal }, asked_at) = (*self.polling.borrow(), Instant::now());
            let verifier = self.verifier.borrow().clone();
            let answer = self.client.next_report(ip, &verifier, &last, interval, renewal).await;
            let is_news = report::is_news(&last, &answer);
            self.picture.send_if_modified(|picture| {
                if answer.is_ok() {
                    // Not the time of reading: an answer can lie in a frozen pod's socket for long.
                    let waited = if is_news { Duration::ZERO } else { interval };
                    picture.heard.insert(ip, Instant::now().min(asked_at + waited));
                }
                picture.answers.insert(ip, answer.clone());
                is_news
            });
            if answer.is_err() && last.is_err() {
                sleep(RETRY).await;
            }
            last = answer;
        }
    }
}
