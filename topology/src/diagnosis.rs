//! What is wrong with an instance's pods, each with its next step. The controller stores this in the
//! status and the plugin shows it live. No text holds a figure that moves, so a lasting problem is written once.

mod damage;
mod limits;

use std::net::IpAddr;

use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::Instance;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, Detail, ProxyReport, Rejection, Report};
use redisop_protocol::sentinel::{SentinelView, needed_for_failover};

use crate::arrival;
use crate::cluster::diagnosis as cluster;
use crate::cluster::layout::Layout;
use crate::election::{self, History};
use crate::pod_set::{PodSet, PodView};

/// Returns every problem of the instance. An empty list means that it is healthy.
pub fn diagnose(name: &InstanceName, instance: &Instance, pod_set: &PodSet, history: &History) -> Vec<Problem> {
    let mut problems = examine(&Case::new(name, instance, pod_set), history);
    if instance.sharding.is_some() {
        problems.extend(cluster::obstacles(name, &Layout::new(instance, pod_set)));
    }
    for pod in &pod_set.pods {
        problems.extend(limits::problems(instance, pod));
        let of_access = pod.report().and_then(Report::access).into_iter().flat_map(|access| &access.rejected);
        for Rejection { field, reason } in pod.settings().iter().flat_map(|each| &each.rejected).chain(of_access) {
            let next_step = "Correct or remove it. Until then, pods run without the new value";
            let problem = Problem::new(Reason::SettingRejected, format!("{field} is rejected: {reason}"), next_step);
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
    }
    problems
}

/// Returns the problems during which no working pod may be disrupted. It ignores what only needs tidying: an HAProxy
/// that drains beside its replacement, and Sentinels that take turns to forget an old address while enough others could
/// fail over.
pub fn rollout_blockers(name: &InstanceName, instance: &Instance, pod_set: &PodSet, history: &History) -> Vec<Problem> {
    let pod_set = &PodSet { pods: pod_set.pods.iter().filter(|pod| !pod.is_draining_proxy()).cloned().collect() };
    let mut case = Case { reports_stale_entries: false, ..Case::new(name, instance, pod_set) };
    let informed = pod_set.of(Component::Sentinel).filter(|pod| case.pod_problem(pod).is_none()).count() as u32;
    case.minds_unknown_replicas =
        informed < needed_for_failover(instance.count(Component::Sentinel), instance.sentinels.tuning.quorum);
    examine(&case, history)
}

fn examine(case: &Case<'_>, history: &History) -> Vec<Problem> {
    let Case { name, instance, pod_set, master, .. } = *case;
    if arrival::is_awaited(instance, pod_set) && instance.data.count > 0 {
        // During a restore or a migration, servers and Sentinels are expected to wait. Only unreachable pods count.
        let silent = pod_set.pods.iter().filter(|pod| pod.answer.is_err()).filter_map(|pod| case.pod_problem(pod));
        return [arrival::problem(name, instance, pod_set)].into_iter().chain(silent).collect();
    }
    if instance.sharding.is_some() {
        return cluster::examine(name, &Layout::new(instance, pod_set));
    }
    let mut problems = vec![];
    let has_missed = election::missed_epoch(&pod_set.peer_reports(), history).is_some();
    if (master.is_none() || has_missed) && instance.data.count > 0 {
        problems.push(match election::elect(name, instance, pod_set, history) {
            Ok(elected) => Problem::new(
                Reason::NoMaster,
                format!("there is no master: {} is to be elected", elected.member.pod),
                "Wait for the controller",
            ),
            Err(wait) => wait.problem(),
        });
    }
    for component in Component::ALL {
        let wanted = instance.count(component) as usize;
        let present = pod_set.of(component).count();
        if present < wanted {
            let workload = if component == Component::Haproxy { "deployment" } else { "statefulset" };
            problems.push(Problem::new(
                Reason::PodMissing,
                format!("{present} of {wanted} {component} pods exist"),
                format!("If it lasts: kubectl -n {} describe {workload} {}", name.namespace, name.of(component)),
            ));
        }
        problems.extend(pod_set.of(component).filter_map(|pod| case.pod_problem(pod)));
        if pod_set.of(component).filter(|pod| !pod.is_stopping()).count() > wanted {
            let message = format!("there are more than {wanted} {component} pods");
            problems.push(Problem::new(
                Reason::PodSurplus,
                message,
                "Wait: they go once a pod that stays has the data",
            ));
        }
    }
    problems
}

/// Returns the problems of one shard's pods, at most one for each pod.
pub(crate) fn pod_problems(name: &InstanceName, instance: &Instance, shard: &PodSet) -> Vec<Problem> {
    let case = Case::new(name, instance, shard);
    shard.pods.iter().filter_map(|pod| case.pod_problem(pod)).collect()
}

struct Case<'a> {
    name: &'a InstanceName,
    instance: &'a Instance,
    pod_set: &'a PodSet,
    master: Option<IpAddr>,
    reports_stale_entries: bool,
    minds_unknown_replicas: bool,
}

impl<'a> Case<'a> {
    fn new(name: &'a InstanceName, instance: &'a Instance, pod_set: &'a PodSet) -> Self {
        let master = pod_set.presumed_master().and_then(|pod| pod.ip);
        // While a data pod is missing, the Sentinels are right to still list its address.
        let reports_stale_entries =
            pod_set.of(Component::Redis).filter_map(PodView::data).count() >= instance.data.count as usize;
        Self { name, instance, pod_set, master, reports_stale_entries, minds_unknown_replicas: true }
    }

    fn pod_problem(&self, pod: &PodView) -> Option<Problem> {
        let (name, namespace) = (&pod.name, &self.name.namespace);
        let describe = format!("If it lasts: kubectl -n {namespace} describe pod {name}");
        let node = pod.node.as_deref().unwrap_or("its node");
        let if_dead = if_dead(node);
        let report = match (&pod.answer, &pod.trouble) {
            (Err(_), _) if pod.terminating => {
                return Some(Problem::new(
                    Reason::PodStopping,
                    format!("{name} is stopping"),
                    format!("Wait. {if_dead}"),
                ));
            }
            (Err(_), Some(trouble)) => {
                return Some(Problem::new(
                    Reason::PodNotRunning,
                    format!("{name} is not running: {trouble}"),
                    describe,
                ));
            }
            (Err(_), None) if pod.ip.is_none() => {
                return Some(Problem::new(Reason::PodStarting, format!("{name} is starting"), describe));
            }
            (Err(reason), None) => {
                let next_step = if reason.is_silence() { format!("{describe}. {if_dead}") } else { describe };
                return Some(Problem::new(
                    Reason::PodUnreachable,
                    format!("{name} on {node} cannot be asked: {reason}"),
                    next_step,
                ));
            }
            (Ok(_), _) if pod.is_stopping() => {
                return Some(Problem::new(Reason::PodStopping, format!("{name} is stopping"), "Wait"));
            }
            (Ok(report), _) => report,
        };
        let problem = match &report.detail {
            Detail::Redis(data) => self
                .disk_problem(pod, data)
                .or_else(|| damage::problem(self.name, name, data))
                .or_else(|| self.busy_problem(pod, data))
                .or_else(|| self.process_problem(pod, &data.server))
                .or_else(|| self.data_problem(pod, data)),
            Detail::Sentinel(sentinel) => self
                .process_problem(pod, &sentinel.server)
                .or_else(|| self.sentinel_problem(pod, sentinel.server.running()?)),
            Detail::Haproxy(proxy) => self.proxy_problem(pod, proxy),
            Detail::Nfs(_) => None,
        };
        problem.or_else(|| {
            (!pod.ready).then(|| Problem::new(Reason::PodNotReady, format!("{name} is not ready"), describe))
        })
    }

    fn with_logs(&self, reason: Reason, message: String, pod: &PodView) -> Option<Problem> {
        Some(Problem::new(
            reason,
            message,
            format!("If it lasts: kubectl -n {} logs {}", self.name.namespace, pod.name),
        ))
    }

    fn process_problem<T>(&self, pod: &PodView, process: &Process<T>) -> Option<Problem> {
        let name = &pod.name;
        match process {
            Process::Waiting { reason } => {
                self.with_logs(Reason::ServerWaiting, format!("{name} waits to start: {reason}"), pod)
            }
            Process::Starting => {
                self.with_logs(Reason::ServerStarting, format!("the server of {name} is starting"), pod)
            }
            Process::Silent => {
                self.with_logs(Reason::ServerSilent, format!("the server of {name} does not answer"), pod)
            }
            Process::Running(_) => None,
        }
    }

    fn busy_problem(&self, pod: &PodView, data: &DataReport) -> Option<Problem> {
        (data.load.is_busy && data.server == Process::Silent).then(|| {
            Problem::new(
                Reason::ServerBusy,
                format!("the server of {} is busy with a slow command or script", pod.name),
                "Wait: it is restarted after a minute of that, if another pod has the data. Otherwise, SLOWLOG GET will show the command",
            )
        })
    }

    fn disk_problem(&self, pod: &PodView, data: &DataReport) -> Option<Problem> {
        let fix = match self.instance.storage {
            Some(_) => "Raise spec.storage.size",
            None => "Free space on its node",
        };
        let next_step = match &data.disk.diverged_copy {
            Some(copy) => format!("{fix}, or remove {copy} from the pod"),
            None => fix.to_owned(),
        };
        data.disk
            .is_full
            .then(|| Problem::new(Reason::DiskFull, format!("the disk of {} is full", pod.name), next_step))
    }

    fn data_problem(&self, pod: &PodView, data: &DataReport) -> Option<Problem> {
        let (name, info) = (&pod.name, data.info()?);
        if info.loading {
            return Some(Problem::new(Reason::Loading, format!("{name} is loading its data"), "Wait"));
        }
        if data.refuses_writes() && pod.ip == self.master {
            let (cause, next_step) = if data.is_cut_off() {
                (
                    "it is in touch with neither a majority of the Sentinels nor every other data pod",
                    "Get either running",
                )
            } else {
                ("too few replicas are in sync", "Get the replicas running, or lower spec.minReplicasToWrite")
            };
            return Some(Problem::new(Reason::WritesRefused, format!("{name} refuses writes: {cause}"), next_step));
        }
        let master = self.master.filter(|master| pod.ip != Some(*master))?;
        let master_name = self.pod_set.name_of(master);
        if info.is_master() {
            self.with_logs(
                Reason::SecondMaster,
                format!("{name} acts as a master, but {master_name} is the master"),
                pod,
            )
        } else if !data.synced || !info.is_linked_to(master) {
            self.with_logs(Reason::ReplicaNotInSync, format!("{name} is not in sync with {master_name}"), pod)
        } else if data.refuses_connections {
            let message =
                format!("{name} has handed over, and refuses connections until it has left the master Service");
            self.with_logs(Reason::LeavingMasterService, message, pod)
        } else {
            let lagging = &self.pod_set.data_pod_at(master)?.data()?.load.lagging_replicas;
            lagging.contains(&pod.ip?).then(|| {
                Problem::new(
                    Reason::ReplicaLagging,
                    format!("{name} is several seconds of writes behind {master_name}"),
                    "Look for a slow network, disk or CPU on its node. A crash of the master would lose those writes",
                )
            })
        }
    }

    fn sentinel_problem(&self, pod: &PodView, view: &SentinelView) -> Option<Problem> {
        let (name, master) = (&pod.name, self.master?);
        let master_name = self.pod_set.name_of(master);
        if view.master != master {
            let message =
                format!("{name} names {}, but {master_name} is the master", self.pod_set.name_of(view.master));
            return self.with_logs(Reason::SentinelDisagrees, message, pod);
        }
        if view.master_down {
            return self.with_logs(Reason::SentinelDisagrees, format!("{name} takes {master_name} to be down"), pod);
        }
        if self.reports_stale_entries && view.replicas.iter().any(|known| self.pod_set.data_pod_at(known.ip).is_none())
        {
            return self.with_logs(
                Reason::SentinelUninformed,
                format!("{name} still lists a replica that is gone"),
                pod,
            );
        }
        if self.reports_stale_entries
            && view.peers.len()
                >= self.pod_set.of(Component::Sentinel).count().max(self.instance.count(Component::Sentinel) as usize)
        {
            return self.with_logs(
                Reason::SentinelUninformed,
                format!("{name} still lists a Sentinel that is gone"),
                pod,
            );
        }
        // Pods that have a problem of their own are reported for that alone.
        let mut healthy = self.pod_set.pods.iter().filter(|other| {
            other.name != *name
                && other.ip != Some(master)
                && other.report().is_some_and(|report| report.ready && !report.stopping)
        });
        let unknown = healthy.find(|other| match other.component {
            Component::Redis => {
                self.minds_unknown_replicas
                    && !view.replicas.iter().any(|known| Some(known.ip) == other.ip && known.promotable)
            }
            Component::Sentinel => !view.peers.iter().any(|known| Some(known.ip) == other.ip && known.reachable),
            Component::Haproxy => false,
        })?;
        self.with_logs(Reason::SentinelUninformed, format!("{name} is not in touch with {} yet", unknown.name), pod)
    }

    fn proxy_problem(&self, pod: &PodView, proxy: &ProxyReport) -> Option<Problem> {
        let master = self.master.filter(|master| proxy.route != Some(*master))?;
        let message = format!("{} does not route to {}", pod.name, self.pod_set.name_of(master));
        self.with_logs(Reason::ProxyMisrouted, message, pod)
    }
}

/// Returns the advice for a pod that is stuck on a node which may be dead.
pub fn if_dead(node: &str) -> String {
    format!(
        "If {node} is off for good, deleting the Node frees its pods, and so does: \
         kubectl taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    )
}

#[cfg(test)]
mod tests {
    use redisop_protocol::report::Unreachable;

    use super::*;
    use crate::fixtures::{Scene, data_ip};

    fn after(change: impl FnOnce(&mut Scene)) -> Vec<String> {
        let mut scene = Scene::healthy();
        change(&mut scene);
        let problems = diagnose(&scene.name, &scene.instance, &scene.pod_set, &History::default());
        problems.into_iter().map(|problem| problem.message).collect()
    }

    #[test]
    fn a_healthy_instance_has_no_problem() {
        assert_eq!(after(|_| {}), [""; 0]);
    }

    #[test]
    fn a_master_that_only_we_cannot_reach_is_not_reported_as_gone() {
        let problems = after(|scene| scene.pod("cache-redis-0").answer = Err(Unreachable::Silent));
        assert_eq!(problems, ["cache-redis-0 on node1 cannot be asked: it does not answer"]);
    }

    #[test]
    fn a_rollout_waits_for_a_majority_of_informed_sentinels_and_for_no_tidying() {
        let mut scene = Scene::healthy();
        let count =
            |scene: &Scene| rollout_blockers(&scene.name, &scene.instance, &scene.pod_set, &History::default()).len();
        scene.view(0).replicas.clear();
        scene.view(1).replicas.push(redisop_protocol::sentinel::KnownReplica { ip: data_ip(7), promotable: false });
        scene
            .report("cache-redis-1")
            .settings
            .get_or_insert_default()
            .rejected
            .push(Rejection::of_setting("hz", "no number"));
        assert_eq!(count(&scene), 0);
        scene.view(2).replicas.clear();
        assert_eq!(count(&scene), 2);
    }

    #[test]
    fn a_server_at_a_limit_is_named_and_holds_up_no_rollout() {
        let mut scene = Scene::healthy();
        (scene.data(0).load.is_out_of_memory, scene.data(0).load.is_out_of_connections) = (true, true);
        scene.instance.config.insert("maxmemory".into(), vec!["4gb".into()]);
        scene.pod("cache-redis-1").memory.limit = Some(256 << 20);
        let problems = diagnose(&scene.name, &scene.instance, &scene.pod_set, &History::default());
        let reasons = Vec::from_iter(problems.iter().map(|problem| problem.reason));
        assert_eq!(reasons, [Reason::OutOfMemory, Reason::OutOfConnections, Reason::SettingRejected]);
        assert!(problems.iter().all(|problem| !problem.reason.blocks_rollout()));
        assert_eq!(rollout_blockers(&scene.name, &scene.instance, &scene.pod_set, &History::default()), []);
    }

    #[test]
    fn an_oom_kill_is_named_until_the_pod_is_ready_again() {
        let killed = |ready| {
            after(|scene| {
                let pod = scene.pod("cache-redis-1");
                (pod.memory.was_oom_killed, pod.ready) = (true, ready);
            })
        };
        assert_eq!(killed(false)[1], "the last container of cache-redis-1 ran out of memory, and was killed");
        assert_eq!(killed(true), [""; 0]);
    }

    #[test]
    fn each_disagreement_is_named() {
        assert_eq!(
            after(|scene| scene.info(1).upstream = None),
            ["cache-redis-1 acts as a master, but cache-redis-0 is the master"]
        );
        assert_eq!(
            after(|scene| (scene.view(1).master, scene.view(1).epoch) = (data_ip(2), 4)),
            ["cache-sentinel-1 names cache-redis-2, but cache-redis-0 is the master"]
        );
        assert_eq!(
            after(|scene| scene.view(1).replicas.truncate(1)),
            ["cache-sentinel-1 is not in touch with cache-redis-2 yet"]
        );
        assert_eq!(
            after(|scene| scene.report("cache-haproxy-1").detail = Detail::Haproxy(ProxyReport::default())),
            ["cache-haproxy-1 does not route to cache-redis-0"]
        );
    }
}
