//! An instance's pods as Kubernetes lists them, each with its agent's answer.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodStatus};
use redisop_api::quantity::Quantity;
use redisop_protocol::names::{COMPONENT_LABEL, Component, InstanceName, ROLE_LABEL};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::{Answer, DataReport, Report, SettingsReport, Unreachable};
use redisop_protocol::site::TUNNEL;

/// One pod: what Kubernetes says about it, and what its agent has answered.
#[derive(Clone, Debug, PartialEq)]
pub struct PodView {
    pub name: String,
    pub uid: String,
    pub component: Component,
    /// Present in a cluster.
    pub shard: Option<u32>,
    pub ip: Option<IpAddr>,
    pub node: Option<String>,
    pub role_label: Option<String>,
    pub annotations: BTreeMap<String, String>,
    /// True if the server's container has ever run.
    pub has_run: bool,
    pub memory: ContainerMemory,
    pub ready: bool,
    pub terminating: bool,
    /// Why the pod is not running, if Kubernetes gives a reason.
    pub trouble: Option<String>,
    pub answer: Answer,
}

/// What Kubernetes says about the memory of the server's container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContainerMemory {
    /// In bytes. It may be from a LimitRange or an autoscaler, and not from our template.
    pub limit: Option<u64>,
    /// In bytes. Like the limit, it may not be from our template.
    pub request: Option<u64>,
    /// The last container that ended was killed for exceeding the limit.
    pub was_oom_killed: bool,
}

impl ContainerMemory {
    fn of(pod: &Pod, component: Component) -> Self {
        let name = component.as_str();
        let spec = pod.spec.iter().flat_map(|spec| &spec.containers).find(|container| container.name == name);
        let statuses = pod.status.as_ref().and_then(|status| status.container_statuses.as_ref());
        let status = statuses.into_iter().flatten().find(|container| container.name == name);
        // While the pod is resized in place, its spec and its status differ.
        let resources =
            [spec.and_then(|spec| spec.resources.as_ref()), status.and_then(|each| each.resources.as_ref())];
        let limits = resources.into_iter().filter_map(|each| each?.limits.as_ref()?.get("memory")?.0.parse().ok());
        let request = spec.and_then(|spec| spec.resources.as_ref()?.requests.as_ref()?.get("memory")?.0.parse().ok());
        let states = status.into_iter().flat_map(|status| [&status.state, &status.last_state]).flatten();
        let last_end = states.filter_map(|state| state.terminated.as_ref()).next();
        Self {
            limit: limits.map(|limit: Quantity| limit.units()).filter(|bytes| *bytes > 0).min(),
            request: request.map(|request: Quantity| request.units()),
            was_oom_killed: last_end.is_some_and(|end| end.reason.as_deref() == Some("OOMKilled")),
        }
    }
}

/// All pods of one instance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSet {
    pub pods: Vec<PodView>,
}

impl PodView {
    /// Returns the view of a pod whose agent has not been asked yet. Returns `None` for a pod that has terminated, or
    /// that only has the instance's labels, such as a copy made for debugging.
    pub fn new(instance: &InstanceName, pod: &Pod) -> Option<Self> {
        let label = |name: &str| pod.metadata.labels.as_ref()?.get(name).cloned();
        let status = pod.status.clone().unwrap_or_default();
        let (name, component) = (pod.metadata.name.clone()?, Component::from_label(&label(COMPONENT_LABEL)?)?);
        let is_member = component.is_proxy() || instance.ordinal(component, &name).is_some();
        if !is_member || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            return None;
        }
        let is_ready = status.conditions.iter().flatten().any(|each| each.type_ == "Ready" && each.status == "True");
        Some(Self {
            shard: instance.place(&name).map(|(shard, _)| shard),
            name,
            uid: pod.metadata.uid.clone().unwrap_or_default(),
            component,
            ip: status.pod_ip.as_ref().and_then(|ip| ip.parse().ok()),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            role_label: label(ROLE_LABEL),
            annotations: pod.metadata.annotations.clone().unwrap_or_default(),
            has_run: status.container_statuses.iter().flatten().any(|container| {
                container.name == component.as_str()
                    && (container.container_id.is_some() || container.restart_count > 0)
            }),
            memory: ContainerMemory::of(pod, component),
            ready: is_ready,
            terminating: pod.metadata.deletion_timestamp.is_some(),
            trouble: trouble(&status),
            answer: Err(Unreachable::NotAsked),
        })
    }

    /// Adds the answer from this pod's address. Another pod's report counts as [`Unreachable::Stranger`].
    pub fn with_answer(self, answer: Answer) -> Self {
        let answer =
            answer.and_then(|report| if report.pod == self.name { Ok(report) } else { Err(Unreachable::Stranger) });
        Self { answer, ..self }
    }

    /// Returns the agent's report, if it has answered.
    pub fn report(&self) -> Option<&Report> {
        self.answer.as_ref().ok()
    }

    /// Returns the report's details, if this is a data pod that has answered.
    pub fn data(&self) -> Option<&DataReport> {
        self.report()?.data()
    }

    /// Returns how far the pod has applied its settings, if it has answered.
    pub fn settings(&self) -> Option<&SettingsReport> {
        self.report()?.settings.as_ref()
    }

    /// Returns true for a stopping HAProxy or gateway. It drains beside its replacement, and blocks no rollout.
    pub fn is_draining_proxy(&self) -> bool {
        self.component.is_proxy() && self.is_stopping()
    }

    /// Returns true if Kubernetes is deleting the pod, or its agent has been told to stop.
    pub fn is_stopping(&self) -> bool {
        self.terminating || self.report().is_some_and(|report| report.stopping)
    }
}

/// Returns why a pod is not scheduled or a container is not running, if Kubernetes gives a reason.
pub fn trouble(status: &PodStatus) -> Option<String> {
    let unscheduled =
        status.conditions.iter().flatten().find(|each| each.type_ == "PodScheduled" && each.status == "False");
    let waiting = |container: &ContainerStatus| {
        let reason = container.state.as_ref()?.waiting.as_ref()?.reason.clone()?;
        (!["PodInitializing", "ContainerCreating"].contains(&reason.as_str()))
            .then(|| format!("{reason} in container {}", container.name))
    };
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    unscheduled.and_then(|condition| condition.message.clone()).or_else(|| containers.find_map(waiting))
}

impl PodSet {
    /// Returns the set, sorted by component, shard and ordinal.
    pub fn new(mut pods: Vec<PodView>) -> Self {
        pods.sort_by_cached_key(|pod| (pod.component, pod.shard, pod.name.len(), pod.name.clone()));
        Self { pods }
    }

    /// Returns the pods of one component.
    pub fn of(&self, component: Component) -> impl Iterator<Item = &PodView> {
        self.pods.iter().filter(move |pod| pod.component == component)
    }

    /// Returns the pods that share one master: those of a shard, or all pods for `None`.
    pub fn group(&self, shard: Option<u32>) -> Cow<'_, Self> {
        match shard {
            Some(_) => Cow::Owned(Self { pods: self.pods.iter().filter(|pod| pod.shard == shard).cloned().collect() }),
            None => Cow::Borrowed(self),
        }
    }

    /// Returns the [`Self::group`] that this pod is in.
    pub fn group_of(&self, pod: &str) -> Cow<'_, Self> {
        self.group(self.named(pod).and_then(|pod| pod.shard))
    }

    /// Returns one [`Self::group`] for each shard, or a single one for a `Redis`.
    pub fn groups(&self) -> impl Iterator<Item = Cow<'_, Self>> {
        let shards: BTreeSet<Option<u32>> = self.pods.iter().map(|pod| pod.shard).collect();
        shards.into_iter().map(|shard| self.group(shard))
    }

    /// Returns true if the pod is the [`Self::presumed_master`] of its group.
    pub fn is_master(&self, pod: &PodView) -> bool {
        self.group(pod.shard).presumed_master().is_some_and(|master| master.uid == pod.uid)
    }

    /// Returns the pod of this name.
    pub fn named(&self, name: &str) -> Option<&PodView> {
        self.pods.iter().find(|pod| pod.name == name)
    }

    /// Returns the data pod at an address. If Kubernetes lists two there, the one that answers wins.
    pub fn data_pod_at(&self, ip: IpAddr) -> Option<&PodView> {
        self.of(Component::Redis).filter(|pod| pod.ip == Some(ip)).max_by_key(|pod| pod.answer.is_ok())
    }

    /// Returns the name of the data pod at an address, or the address as text if there is none.
    pub fn name_of(&self, ip: IpAddr) -> String {
        self.data_pod_at(ip).map_or_else(|| ip.to_string(), |pod| pod.name.clone())
    }

    /// Returns the pods' answers by address.
    pub fn peer_reports(&self) -> PeerReports {
        // Kubernetes can list two pods at one address for a moment. The one that answers comes last, and stays.
        let mut pods: Vec<&PodView> = self.pods.iter().collect();
        pods.sort_by_key(|pod| pod.answer.is_ok());
        let answers = pods.into_iter().filter_map(|pod| Some((pod.ip?, pod.answer.clone()))).collect();
        PeerReports { answers, ..PeerReports::default() }
    }

    /// Returns the master, if its own report confirms that it serves as one.
    pub fn master(&self) -> Option<&PodView> {
        self.data_pod_at(self.peer_reports().master()?.ip)
    }

    /// Returns true if the data pod is not stopping, and is the master or a synced replica with a link to it. At a
    /// standby site, that is the other site's master.
    pub fn is_in_sync(&self, pod: &PodView) -> bool {
        let follows = |data: &DataReport, master: &PodView| {
            data.info().zip(master.ip).is_some_and(|(info, ip)| info.is_linked_to(ip) && !info.loading)
        };
        let is_current =
            |(data, master): (&DataReport, &PodView)| data.synced && (master.uid == pod.uid || follows(data, master));
        let follows_site = |data: &DataReport| {
            let is_linked = data.info().is_some_and(|info| info.is_linked_to(TUNNEL.ip()) && !info.loading);
            data.synced && is_linked && data.site.as_ref().is_some_and(|site| site.is_standby())
        };
        let is_in_sync = pod.data().zip(self.group(pod.shard).master()).is_some_and(is_current);
        !pod.is_stopping() && (is_in_sync || pod.data().is_some_and(follows_site))
    }

    /// Returns [`Self::master`], or else the target of a handover that has just been completed, or else an unreachable
    /// pod that a Sentinel sees as a healthy master.
    pub fn presumed_master(&self) -> Option<&PodView> {
        self.master().or_else(|| self.data_pod_at(self.peer_reports().successor()?.ip)).or_else(|| {
            let peers = self.peer_reports();
            let master = peers.named_master()?;
            let is_seen = peers.running_sentinels().any(|(_, view)| view.master == master.ip && !view.master_down);
            let cannot_be_asked = |pod: &&PodView| pod.answer.as_ref().is_err_and(Unreachable::proves_nothing);
            self.data_pod_at(master.ip).filter(|pod| is_seen && cannot_be_asked(pod))
        })
    }
}
