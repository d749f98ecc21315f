//! What is wrong with one pod.

use std::net::IpAddr;

use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::Instance;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, Detail, ProxyReport};
use redisop_protocol::sentinel::SentinelView;

use super::damage;
use crate::pod_set::{PodSet, PodView};

/// Returns the problems of one shard's pods, at most one for each pod.
pub fn pod_problems(name: &InstanceName, instance: &Instance, shard: &PodSet) -> Vec<Problem> {
    let case = Case::new(name, instance, shard);
    shard.pods.iter().filter_map(|pod| case.pod_problem(pod)).collect()
}

/// What a pod is judged against.
pub struct Case<'a> {
    pub name: &'a InstanceName,
    pub instance: &'a Instance,
    pub pod_set: &'a PodSet,
    pub master: Option<IpAddr>,
    pub reports_stale_entries: bool,
    pub minds_unknown_replicas: bool,
}

impl<'a> Case<'a> {
    /// Returns the case that reports everything.
    pub fn new(name: &'a InstanceName, instance: &'a Instance, pod_set: &'a PodSet) -> Self {
        let master = pod_set.presumed_master().and_then(|pod| pod.ip);
        // While a data pod is missing, the Sentinels are right to still list its address.
        let reports_stale_entries =
            pod_set.of(Component::Redis).filter_map(PodView::data).count() >= instance.data.count as usize;
        Self { name, instance, pod_set, master, reports_stale_entries, minds_unknown_replicas: true }
    }

    /// Returns the pod's most urgent problem.
    pub fn pod_problem(&self, pod: &PodView) -> Option<Problem> {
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
            Detail::Gateway(gateway) => self.proxy_problem(pod, &gateway.proxy),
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
            let is_being_replaced = pod.ip.is_some_and(|ip| self.pod_set.peer_reports().is_being_replaced(ip));
            let (cause, next_step) = if is_being_replaced {
                ("a Sentinel is trying to replace it", "Wait for that failover to end")
            } else if data.is_cut_off() {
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
            Component::Haproxy | Component::Gateway => false,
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
