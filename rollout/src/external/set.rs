//! An external StatefulSet and its pods, as read from Kubernetes.

use std::cmp::Reverse;

use futures::future::join_all;
use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Toleration};
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::Selector;
use redisop_api::operation::Restart;
use redisop_api::problem::Reason;
use redisop_api::redis::RECREATE_ANNOTATION;
use redisop_protocol::names::{InstanceName, TargetKind};

use crate::external::health::{Health, Holds};
use crate::external::pod::{ExternalPod, Reply};
use crate::external::settings::Settings;

const PODS_AT_ONCE: usize = 8;

/// One observation of an external StatefulSet.
#[derive(Clone)]
pub struct ExternalSet {
    pub name: InstanceName,
    pub settings: Settings,
    pub replicas: usize,
    /// From the highest ordinal down.
    pub pods: Vec<ExternalPod>,
    pub tolerations: Vec<Toleration>,
    /// Whether a pod starts only once those before it are ready.
    pub starts_in_order: bool,
    /// Describes the scaling or rollout that Kubernetes itself has under way, if any.
    pub change: Option<String>,
}

/// Returns the namespace, name and kind that identify the StatefulSet.
pub fn name_of(set: &StatefulSet) -> InstanceName {
    InstanceName::new(set.namespace().unwrap_or_default(), set.name_any()).of_kind(TargetKind::StatefulSet)
}

/// Returns the parameters that list the set's pods. They also match any other pod with the same labels.
pub fn pod_filter(set: &StatefulSet) -> ListParams {
    let selector = set.spec.as_ref().and_then(|spec| Selector::try_from(spec.selector.clone()).ok());
    ListParams::default().labels_from(&selector.unwrap_or_default())
}

fn ordinal(set: &StatefulSet, pod: &Pod) -> Option<i32> {
    let is_own = pod
        .owner_references()
        .iter()
        .any(|owner| owner.controller == Some(true) && Some(&owner.uid) == set.metadata.uid.as_ref());
    pod.name_any().strip_prefix(&set.name_any())?.strip_prefix('-')?.parse().ok().filter(|_| is_own)
}

fn change(set: &StatefulSet, pods: &[(i32, &Pod)]) -> Option<String> {
    let (spec, status) = (set.spec.clone().unwrap_or_default(), set.status.clone().unwrap_or_default());
    let first = spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0);
    let mut wanted = first..first.saturating_add(spec.replicas.unwrap_or(1));
    let strategy = spec.update_strategy.unwrap_or_default();
    let partition = strategy.rolling_update.and_then(|update| update.partition).unwrap_or(0);
    let is_due = |(ordinal, pod): &&(i32, &Pod)| {
        strategy.type_.as_deref() != Some("OnDelete")
            && ordinal - first >= partition
            && pod.labels().get("controller-revision-hash") != status.update_revision.as_ref()
    };
    if status.observed_generation != set.metadata.generation {
        Some("Kubernetes has not yet seen the set's last change".to_owned())
    } else if let Some((_, pod)) = pods.iter().find(|(ordinal, _)| !wanted.contains(ordinal)) {
        Some(format!("Kubernetes is scaling {} away", pod.name_any()))
    } else if pods.iter().any(|pod| is_due(&pod)) {
        Some("Kubernetes is itself rolling the set".to_owned())
    } else {
        let missing = wanted.find(|wanted| pods.iter().all(|(ordinal, _)| ordinal != wanted));
        missing.map(|ordinal| format!("{}-{ordinal} is missing", set.name_any()))
    }
}

impl ExternalSet {
    /// Reads the set, and fails if its annotations are invalid. Keeps only the pods that the set controls, so that no
    /// other pod is queried or sent credentials.
    pub fn new(set: &StatefulSet, pods: &[Pod]) -> Result<Self, String> {
        let spec = set.spec.clone().unwrap_or_default();
        let mut own: Vec<(i32, &Pod)> = pods.iter().filter_map(|pod| Some((ordinal(set, pod)?, pod))).collect();
        own.sort_by_key(|(ordinal, _)| Reverse(*ordinal));
        // Ignore a recreate annotation that is in the pod template: every replacement pod would carry it too.
        let annotations = spec.template.metadata.and_then(|metadata| metadata.annotations).unwrap_or_default();
        let view = |(_, pod): &(i32, &Pod)| {
            let mut pod = ExternalPod::new(pod);
            pod.asks_to_be_recreated &= !annotations.contains_key(RECREATE_ANNOTATION);
            pod
        };
        Ok(Self {
            name: name_of(set),
            settings: Settings::read(&set.metadata, spec.service_name.as_deref())?,
            replicas: spec.replicas.unwrap_or(1).try_into().unwrap_or(0),
            pods: own.iter().map(view).collect(),
            tolerations: spec.template.spec.and_then(|pod| pod.tolerations).unwrap_or_default(),
            starts_in_order: spec.pod_management_policy.as_deref() != Some("Parallel"),
            change: change(set, &own),
        })
    }

    /// Fills in the pods' replies, by calling `get` for each of the database's paths on each pod that has an address.
    pub async fn ask<F>(&mut self, get: impl Fn(ExternalPod, &'static str) -> F)
    where
        F: Future<Output = Result<Reply, String>>,
    {
        let (database, get) = (self.settings.database, &get);
        let shorten = |Reply { status, body }: Reply| {
            let body = body.split_inclusive('\n').filter(|line| (database.keeps)(line)).collect();
            Reply { status, body }
        };
        let ask_pod = |mut pod: ExternalPod| async move {
            let paths = if pod.ip.is_some() { database.paths } else { &[] };
            let requests: Vec<F> = paths.iter().map(|path| get(pod.clone(), path)).collect();
            let replies = join_all(requests).await.into_iter().map(|reply| reply.map(shorten));
            pod.replies = paths.iter().copied().zip(replies).collect();
            pod
        };
        self.pods = stream::iter(std::mem::take(&mut self.pods)).map(ask_pod).buffered(PODS_AT_ONCE).collect().await;
    }

    /// Returns the database's health, plus the problems that Kubernetes shows. Those that block the most come first.
    pub fn health(&self) -> Health {
        let mut health = Health::default();
        if let Some(change) = &self.change {
            let next_step = "It passes by itself. If not: kubectl describe statefulset";
            health.add(
                Holds::Everything,
                Reason::SetChanging,
                change.clone(),
                &format!("{next_step} {}", self.name.name),
            );
        }
        if !self.pods.is_empty() {
            let Health { members, troubles } = (self.settings.database.read)(&self.pods);
            health.members = members;
            health.troubles.extend(troubles);
        }
        for pod in self.pods.iter().filter(|pod| pod.is_stopping || !pod.is_ready) {
            let state = if pod.is_stopping { "stopping" } else { "not ready" };
            if let Some(standing) = health.members.get_mut(&pod.name) {
                standing.unfit = Some(format!("is {state}"));
                let next_step = format!("If it lasts: kubectl -n {} describe pod {}", self.name.namespace, pod.name);
                health.add(Holds::WorkingPods, Reason::PodNotReady, format!("{} is {state}", pod.name), &next_step);
            }
        }
        health.troubles.sort_by_key(|trouble| Reverse(trouble.holds));
        health
    }

    /// Returns the set's pod of this name.
    pub fn pod(&self, name: &str) -> Option<&ExternalPod> {
        self.pods.iter().find(|pod| pod.name == name)
    }

    /// Returns the pods that the restart selects: the one that it names, or all.
    pub fn covered_by(&self, restart: &Restart) -> Vec<&ExternalPod> {
        self.pods.iter().filter(|pod| restart.pod.as_ref().is_none_or(|name| *name == pod.name)).collect()
    }

    /// Returns the reason why stopping all pods at once would lose data, if a pod has no PVC.
    pub fn data_at_stake(&self) -> Option<String> {
        let pod = self.pods.iter().find(|pod| !pod.has_pvc)?;
        Some(format!(
            "{} has no PVC, and the data would go with the pods; give the set a volumeClaimTemplate",
            pod.name
        ))
    }

    /// Returns the reason to refuse this restart, if waiting would never make it possible.
    pub fn refusal(&self, restart: &Restart) -> Option<String> {
        let database = self.settings.database;
        if restart.component.is_some() {
            Some("a StatefulSet has no components; name a pod, or none".into())
        } else if restart.is_full() && !database.has_full_restart {
            Some(format!("the driver {} has no full restart; use Rolling", database.name))
        } else if restart.is_full() && self.starts_in_order && self.replicas > 1 {
            Some(
                "the first pod would wait for the others for ever; FullCluster needs podManagementPolicy: Parallel"
                    .into(),
            )
        } else if self.change.is_none() && self.covered_by(restart).is_empty() {
            let names: Vec<&str> = self.pods.iter().rev().map(|pod| pod.name.as_str()).collect();
            Some(format!("no pod matches; the pods are [{}]", names.join(", ")))
        } else {
            self.data_at_stake().filter(|_| restart.is_full() || self.replicas == 1)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::external::settings::DRIVER;

    fn external(spec: Value, pods: &[(&str, &str, &str)]) -> ExternalSet {
        let mut set = json!({
            "metadata": {"name": "db", "uid": "ours", "generation": 1, "annotations": {DRIVER: "patroni"}},
            "spec": spec, "status": {"replicas": 2, "observedGeneration": 1, "updateRevision": "new"},
        });
        set["spec"]["replicas"] = 2.into();
        let pod = |(name, owner, revision): &(&str, &str, &str)| {
            let owners = json!([{"uid": owner, "controller": true}]);
            let labels = json!({"controller-revision-hash": revision});
            serde_json::from_value(json!({"metadata": {"name": name, "labels": labels, "ownerReferences": owners}}))
                .unwrap()
        };
        ExternalSet::new(&serde_json::from_value(set).unwrap(), &pods.iter().map(pod).collect::<Vec<Pod>>()).unwrap()
    }

    #[test]
    fn a_pod_that_only_looks_like_a_member_is_none() {
        let external =
            external(json!({}), &[("db-0", "ours", "new"), ("db-1", "theirs", "new"), ("db-copy", "ours", "new")]);
        assert_eq!((external.pods.len(), external.change.as_deref()), (1, Some("db-1 is missing")));
    }

    #[test]
    fn only_what_kubernetes_would_act_on_is_a_change() {
        let pods = [("db-9", "ours", "old"), ("db-10", "ours", "new")];
        let change =
            |strategy: Value| external(json!({"ordinals": {"start": 9}, "updateStrategy": strategy}), &pods).change;
        assert_eq!(change(json!({"type": "RollingUpdate"})).as_deref(), Some("Kubernetes is itself rolling the set"));
        assert_eq!(change(json!({"type": "OnDelete"})), None);
        assert_eq!(change(json!({"rollingUpdate": {"partition": 1}})), None);
        let shrinking = external(json!({}), &pods);
        assert_eq!(shrinking.change.as_deref(), Some("Kubernetes is scaling db-10 away"));
    }
}
