//! The rig's stand-in for the controller. It decides with the controller's own functions, on pods that no API lists.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use redisop_api::cluster::RepairTries;
use redisop_api::problem::Problem;
use redisop_api::redis::Instance as Spec;
use redisop_client::agent::CallError;
use redisop_client::credential::Credential;
use redisop_protocol::history::Cause;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::{Component, REDIS_PORT};
use redisop_protocol::peer_reports::Master;
use redisop_protocol::request::Request;
use redisop_protocol::requests::{HandOver, HandedOver, Member};
use redisop_simulation::promises;
use redisop_topology::cluster::attempts::Attempts;
use redisop_topology::cluster::layout::Layout;
use redisop_topology::cluster::repair::{self, Circumstances};
use redisop_topology::diagnosis::diagnose;
use redisop_topology::election::{self, Elected, History};
use redisop_topology::pod_set::PodSet;

use super::{Fault, Pod, RigInstance, Stop, lock};
use crate::{Database, agents, eventually};

const TICK: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Controller {
    /// Locked during each reconcile, so that none goes on after a stop.
    is_stopped: Mutex<bool>,
    memory: Mutex<Memory>,
    /// What went wrong in the background. The next `wait_converged` fails with it.
    failure: Mutex<Option<String>>,
}

#[derive(Default)]
struct Memory {
    masterless_since: Option<Instant>,
    recorded_epoch: u64,
    repair_tries: BTreeMap<u32, RepairTries>,
    elections: Vec<Elected>,
}

impl Controller {
    fn history(&self) -> History {
        let memory = lock(&self.memory);
        let masterless_for = memory.masterless_since.map_or(Duration::ZERO, |since| since.elapsed());
        History { masterless_for, recorded_epoch: memory.recorded_epoch, pvcs: 0 }
    }

    pub fn check_promises(&self) -> Result<()> {
        lock(&self.failure).clone().map_or(Ok(()), |failure| bail!("{failure}"))
    }
}

/// Starts the threads that look after an instance until the test ends.
pub(super) fn spawn(instance: &RigInstance) {
    let repeat = |instance: RigInstance, step: fn(&RigInstance) -> Result<()>| {
        thread::spawn(move || {
            loop {
                if let Err(error) = step(&instance) {
                    lock(&instance.controller().failure).get_or_insert(format!("{error:#}"));
                }
                thread::sleep(TICK);
            }
        });
    };
    // Apart, since a reconcile waits for pods that do not answer.
    repeat(instance.clone(), RigInstance::reconcile);
    repeat(instance.clone(), |instance| instance.pods().iter().try_for_each(|pod| tend(pod)));
}

fn tend(pod: &Pod) -> Result<()> {
    pod.restart_if_exited()?;
    if pod.spec.role != Component::Haproxy.as_str() {
        return Ok(());
    }
    // The kernel lists connections one by one, so a switch in mid-list could look like two targets.
    let mut targets = connected_servers(pod);
    if targets.len() > 1 {
        targets = &targets & &connected_servers(pod);
    }
    promises::haproxy_has_one_target(&targets).with_context(|| pod.name.clone())
}

/// The servers to which a pod has established connections. A pod without a container has none.
fn connected_servers(pod: &Pod) -> BTreeSet<IpAddr> {
    const ESTABLISHED: &str = "01";
    let table = pod.agent_pid().ok().and_then(|pid| std::fs::read_to_string(format!("/proc/{pid}/net/tcp")).ok());
    let server = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, remote, ESTABLISHED, ..] => {
            let address = remote.strip_suffix(&format!(":{REDIS_PORT:04X}"))?;
            Some(Ipv4Addr::from(u32::from_str_radix(address, 16).ok()?.to_ne_bytes()).into())
        }
        _ => None,
    };
    table.unwrap_or_default().lines().filter_map(server).collect()
}

impl RigInstance {
    fn reconcile(&self) -> Result<()> {
        let is_stopped = lock(&self.controller().is_stopped);
        if *is_stopped {
            return Ok(());
        }
        let (spec, pod_set) = (self.spec()?, self.pod_set()?);
        if spec.sharding.is_some() { self.repair_cluster(&spec, &pod_set) } else { self.elect(&spec, &pod_set) }
    }

    fn elect(&self, spec: &Spec, pod_set: &PodSet) -> Result<()> {
        let is_due = election::is_due(spec, pod_set);
        let mut memory = lock(&self.controller().memory);
        memory.masterless_since = is_due.then(|| memory.masterless_since.unwrap_or_else(Instant::now));
        let epoch = pod_set.peer_reports().master().map_or(0, |master| master.epoch);
        memory.recorded_epoch = memory.recorded_epoch.max(epoch);
        drop(memory);
        if is_due && let Ok(elected) = election::elect(&self.full_name(), spec, pod_set, &self.controller().history()) {
            self.promote(elected)?;
        }
        Ok(())
    }

    fn promote(&self, elected: Elected) -> Result<()> {
        let outcome = self.call(elected.member.ip, &elected.request)?;
        println!("controller: {elected:?}: {outcome:?}");
        // A request without an answer may have taken effect.
        if !matches!(outcome, Err(CallError::Refused(_))) {
            lock(&self.controller().memory).elections.push(elected);
        }
        Ok(())
    }

    fn repair_cluster(&self, spec: &Spec, pod_set: &PodSet) -> Result<()> {
        let layout = Layout::new(spec, pod_set);
        let mut memory = lock(&self.controller().memory);
        let attempts = Attempts::next(&layout, &memory.repair_tries, Timestamp::now());
        memory.repair_tries.clone_from(&attempts.tries);
        drop(memory);

        let may_reshard = self.problems_in(pod_set)?.iter().all(|problem| !problem.reason.blocks_rollout());
        let plan = repair::plan(&layout, &Circumstances { attempts: &attempts, given_up: "", may_reshard });
        for (member, order) in &plan.orders {
            if let Err(error) = self.call(member.ip, order)? {
                println!("controller: {} did not carry out {order:?}: {error}", member.pod);
            }
        }
        plan.promotions.into_iter().try_for_each(|elected| self.promote(elected))?;
        let emptied = pod_set.pods.iter().filter(|pod| pod.shard.is_some_and(|shard| layout.is_removable(shard)));
        self.stop_pods(&emptied.map(|pod| &pod.name).collect::<Vec<_>>(), Stop::Gracefully)
    }

    fn call<R: Request>(&self, ip: IpAddr, request: &R) -> Result<Result<R::Reply, CallError>> {
        agents::call(ip, &Credential::new(self.internal_password(InternalUser::Operator)?), request)
    }

    /// Holds no election and repairs no shard, as when the operator is down.
    pub fn stop_controller(&self) -> Fault<'_> {
        *lock(&self.controller().is_stopped) = true;
        Fault::ended_by(|| {
            *lock(&self.controller().is_stopped) = false;
            Ok(())
        })
    }

    /// Waits for the election after this many earlier ones, and returns it.
    pub fn wait_election(&self, earlier: usize) -> Result<Elected> {
        eventually("a master is elected", || {
            lock(&self.controller().memory).elections.get(earlier).cloned().context("none is")
        })
    }

    pub fn elections_held(&self) -> usize {
        lock(&self.controller().memory).elections.len()
    }

    fn wait_leader(&self) -> Result<Master> {
        eventually("there is a master", || self.pod_set()?.peer_reports().master().context("there is none"))
    }

    /// Asks the master to hand over, to this pod or to its own choice. An error has the agent's reason.
    pub fn hand_over(&self, to: Option<&str>) -> Result<HandedOver> {
        let master = self.wait_leader()?;
        let to = to.map(|pod| self.ip(pod).map(|ip| Member { pod: pod.to_owned(), ip })).transpose()?;
        Ok(self.call(master.ip, &HandOver { epoch: master.epoch, to, among: vec![], cause: Cause::Failover })??)
    }

    /// The epoch of the current master.
    pub fn epoch(&self) -> Result<u64> {
        Ok(self.wait_leader()?.epoch)
    }

    /// Waits until it is healthy under a master of a later epoch, and returns that master.
    pub fn wait_master_after(&self, epoch: u64) -> Result<String> {
        eventually("there is a new master", || (self.epoch()? > epoch).then_some(()).context("the epoch stays"))?;
        self.wait_master()
    }

    fn problems_in(&self, pod_set: &PodSet) -> Result<Vec<Problem>> {
        Ok(diagnose(&self.full_name(), &self.spec()?, pod_set, &self.controller().history()))
    }

    /// Waits until the problems that `status` would show have each of these phrases.
    pub fn wait_reasons(&self, phrases: &[&str]) -> Result<()> {
        eventually(&format!("the problems say {phrases:?}"), || {
            let problems = self.problems_in(&self.pod_set()?)?;
            let shown: String = problems.iter().map(|each| format!("{} {}\n", each.message, each.next_step)).collect();
            ensure!(phrases.iter().all(|phrase| shown.contains(phrase)), "{shown}");
            Ok(())
        })
    }

    /// Waits for the problem with this message, and returns it.
    pub fn wait_problem(&self, message: &str) -> Result<Problem> {
        eventually(&format!("a problem says {message:?}"), || {
            let problems = self.problems_in(&self.pod_set()?)?;
            problems.iter().find(|problem| problem.message == message).cloned().with_context(|| format!("{problems:?}"))
        })
    }

    pub(super) fn check_converged(&self) -> Result<()> {
        let (name, spec, pod_set) = (self.full_name(), self.spec()?, self.pod_set()?);
        match spec.sharding {
            Some(_) => promises::the_cluster_is_whole(&name, &spec, &pod_set)?,
            None => promises::it_is_whole(&name, &spec, &pod_set)?,
        }
        for pod in &pod_set.pods {
            ensure!(pod.report().is_some_and(|report| report.ready), "{} is not ready", pod.name);
            let taken = pod.settings().map(|settings| &settings.revision);
            ensure!(taken == Some(&self.revision()), "{} has the settings {taken:?}", pod.name);
        }
        Ok(())
    }
}
