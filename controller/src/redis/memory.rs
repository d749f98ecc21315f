//! What the controller keeps between reconciles. Losing it costs only time.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use redisop_api::names::InstanceName;
use redisop_topology::client::AgentClient;
use redisop_topology::report::{self, Answer};
use redisop_topology::survey::Survey;
use tokio::task::JoinHandle;

use crate::caches::Triggers;
use crate::turns::{Turn, TurnUse, Turns};

const LONG_POLL: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(500);

pub struct Memory {
    agents: AgentClient,
    triggers: Triggers,
    instances: Mutex<HashMap<InstanceName, Remembered>>,
    turns: Mutex<Turns>,
}

#[derive(Default)]
struct Remembered {
    masterless_since: Option<Instant>,
    is_known: bool,
    polls: HashMap<IpAddr, Poll>,
}

struct Poll(JoinHandle<()>);

impl Drop for Poll {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Memory {
    pub fn new(agents: AgentClient, triggers: Triggers, most_rollouts: usize) -> Self {
        let turns = Mutex::new(Turns::new(most_rollouts, Instant::now()));
        Self { agents, triggers, instances: Mutex::default(), turns }
    }

    /// An instance that was rolling under the controller before this one keeps its turn.
    pub fn turn(&self, name: &InstanceName, was_rolling: bool) -> Turn {
        let is_known = std::mem::replace(&mut self.lock().entry(name.clone()).or_default().is_known, true);
        if was_rolling && !is_known {
            self.use_turn(name, TurnUse::Take);
        }
        self.turns().of(name, Instant::now())
    }

    pub fn use_turn(&self, name: &InstanceName, usage: TurnUse) {
        self.turns().note(name, usage, Instant::now());
    }

    /// Has any news from these pods trigger a reconcile, and returns for how long they have had no master.
    pub fn note(&self, name: &InstanceName, survey: &Survey) -> Duration {
        let mut instances = self.lock();
        let remembered = instances.entry(name.clone()).or_default();
        let answers = survey.picture().answers;
        remembered.polls.retain(|ip, _| answers.contains_key(ip));
        for (ip, answer) in answers {
            let poll = || poll(self.agents.clone(), self.triggers.clone(), name.clone(), ip, answer);
            remembered.polls.entry(ip).or_insert_with(|| Poll(tokio::spawn(poll())));
        }
        if survey.presumed_master().is_some() {
            remembered.masterless_since = None;
            return Duration::ZERO;
        }
        remembered.masterless_since.get_or_insert_with(Instant::now).elapsed()
    }

    pub fn retain(&self, exists: impl Fn(&InstanceName) -> bool) {
        self.lock().retain(|name, _| exists(name));
        self.turns().retain(exists);
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<InstanceName, Remembered>> {
        self.instances.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn poll(agents: AgentClient, triggers: Triggers, name: InstanceName, ip: IpAddr, mut last: Answer) {
    loop {
        let answer = agents.next_report(ip, &name, &last, LONG_POLL).await;
        if report::is_news(&last, &answer) {
            let _ = triggers.unbounded_send(name.clone());
        }
        if answer.is_err() {
            tokio::time::sleep(RETRY).await;
        }
        last = answer;
    }
}
