//! What the controller keeps between reconciles: polls of the agents, timers and rollout permits. Losing this state
//! only costs time.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use redisop_client::agent::AgentClient;
use redisop_protocol::names::InstanceName;
use redisop_protocol::report::{self, Answer, Unreachable};
use redisop_protocol::signature::Verifier;
use redisop_topology::pod_set::PodSet;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::caches::Triggers;
use crate::permits::{Permit, PermitUse, RolloutPermits};

const LONG_POLL: Duration = Duration::from_secs(20);
/// No other pod watches an HAProxy or a gateway, so only this poll notices the death of one that is alone on its node.
const PROXY_POLL: Duration = Duration::from_secs(1);
const LASTING_SILENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);

/// The in-memory state of all `Redis` and `RedisCluster` instances.
pub struct Memory {
    agents: AgentClient,
    triggers: Triggers,
    instances: Mutex<HashMap<InstanceName, Remembered>>,
    permits: Mutex<RolloutPermits>,
}

#[derive(Default)]
struct Remembered {
    masterless_since: Option<Instant>,
    is_known: bool,
    polls: HashMap<IpAddr, Poll>,
}

/// A period in which nothing has come back from an address, not even a refused connection.
#[derive(Clone, Copy)]
pub struct Silence {
    pub since: Instant,
}

impl Silence {
    /// Returns true if the silence is long enough for reconciles to stop querying the address.
    pub fn has_lasted(&self) -> bool {
        self.since.elapsed() > LASTING_SILENCE
    }
}

struct Poll {
    task: JoinHandle<()>,
    silence: watch::Receiver<Option<Silence>>,
}

impl Drop for Poll {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Memory {
    /// Creates an empty memory that allows `most_rollouts` rollouts at once.
    pub fn new(agents: AgentClient, triggers: Triggers, most_rollouts: usize) -> Self {
        let permits = Mutex::new(RolloutPermits::new(most_rollouts, Instant::now()));
        Self { agents, triggers, instances: Mutex::default(), permits }
    }

    /// Returns the state of the instance's rollout permit. An instance that was rolling under the previous controller
    /// gets its permit back.
    pub fn permit(&self, name: &InstanceName, was_rolling: bool) -> Permit {
        let is_known = std::mem::replace(&mut self.lock().entry(name.clone()).or_default().is_known, true);
        if was_rolling && !is_known {
            self.use_permit(name, PermitUse::Take);
        }
        self.permits().of(name, Instant::now())
    }

    /// Takes, keeps or releases the instance's rollout permit.
    pub fn use_permit(&self, name: &InstanceName, usage: PermitUse) {
        self.permits().note(name, usage, Instant::now());
    }

    /// Keeps a long poll running for each pod, which triggers a reconcile when the pod's report changes. Returns for
    /// how long an election has been due.
    pub fn note(&self, name: &InstanceName, pod_set: &PodSet, is_election_due: bool) -> Duration {
        let mut instances = self.lock();
        let remembered = instances.entry(name.clone()).or_default();
        let answers = pod_set.peer_reports().answers;
        remembered.polls.retain(|ip, _| answers.contains_key(ip));
        for (ip, answer) in answers {
            // The pod is silent and its long poll has not noticed yet, so start a new poll.
            if is_silence(&answer) && remembered.polls.get(&ip).is_some_and(|poll| poll.silence.borrow().is_none()) {
                remembered.polls.remove(&ip);
            }
            let is_proxy = pod_set.pods.iter().any(|pod| pod.component.is_proxy() && pod.ip == Some(ip));
            let wait = if is_proxy { PROXY_POLL } else { LONG_POLL };
            remembered.polls.entry(ip).or_insert_with(|| self.poll(name.clone(), ip, answer, wait));
        }
        if !is_election_due {
            remembered.masterless_since = None;
            return Duration::ZERO;
        }
        remembered.masterless_since.get_or_insert_with(Instant::now).elapsed()
    }

    /// Returns the instance's addresses that the polls currently find silent.
    pub fn silences(&self, name: &InstanceName) -> HashMap<IpAddr, Silence> {
        let instances = self.lock();
        let polls = instances.get(name).into_iter().flat_map(|remembered| &remembered.polls);
        polls.filter_map(|(ip, poll)| Some((*ip, (*poll.silence.borrow())?))).collect()
    }

    fn poll(&self, name: InstanceName, ip: IpAddr, mut last: Answer, wait: Duration) -> Poll {
        let (agents, triggers) = (self.agents.clone(), self.triggers.clone());
        let after = |before: Option<Silence>, answer: &Answer| {
            before.or(Some(Silence { since: Instant::now() })).filter(|_| is_silence(answer))
        };
        let (current, silence) = watch::channel(after(None, &last));
        let task = tokio::spawn(async move {
            // These reports only trigger a reconcile, which asks again and checks the signatures.
            let verifier = Verifier::by_name(&name);
            loop {
                let answer = agents.next_report(ip, &verifier, &last, wait, None).await;
                current.send_modify(|silence| *silence = after(*silence, &answer));
                if report::is_news(&last, &answer) {
                    triggers.send(name.clone());
                }
                if answer.is_err() {
                    tokio::time::sleep(RETRY).await;
                }
                last = answer;
            }
        });
        Poll { task, silence }
    }

    /// Forgets the instances that no longer exist, which stops their polls and releases their permits.
    pub fn retain(&self, exists: impl Fn(&InstanceName) -> bool) {
        self.lock().retain(|name, _| exists(name));
        self.permits().retain(exists);
    }

    fn permits(&self) -> MutexGuard<'_, RolloutPermits> {
        self.permits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<InstanceName, Remembered>> {
        self.instances.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_silence(answer: &Answer) -> bool {
    answer.as_ref().is_err_and(Unreachable::is_silence)
}
