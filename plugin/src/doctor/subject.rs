//! Collects what `doctor` needs to know about one instance, and builds the commands that it suggests.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, ResourceExt};
use redisop_api::problem::Problem;
use redisop_api::redis::Instance;
use redisop_api::target::Target;
use redisop_protocol::names::{Component, InstanceName, selector_text};
use redisop_topology::pod_set::{PodSet, PodView};
use serde_json::Value;

use super::fix::{Changes, Fix};
use super::report::{Report, Section, Severity};
use crate::fleet::NO_TIME;
use crate::kubernetes::Kubernetes;
use crate::status::{self, Facts, Summary};

/// A Redis or RedisCluster that `doctor` examines. A field is `Err` if that part could not be read.
pub struct Subject {
    pub name: InstanceName,
    pub instance: Instance,
    /// The problems that `status` would show.
    pub problems: Vec<Problem>,
    pub pod_set: Result<PodSet, String>,
    pub zones: BTreeMap<String, String>,
    /// The PDBs that select any of the instance's pods.
    pub pdbs: Result<Vec<Pdb>, String>,
    /// False if the time for a large selection ran out first.
    pub was_asked: bool,
}

/// A PDB, with the names of the instance's pods that it selects.
pub struct Pdb {
    pub name: String,
    pub is_ours: bool,
    /// True if the PDB's status allows at least one disruption.
    pub lets_one_go: bool,
    pub pods: Vec<String>,
}

impl Subject {
    /// Reads the instance's pods, zones and PDBs. Returns `None` if the instance is known to have no pod on `node`.
    pub async fn examine(kubernetes: &Kubernetes, target: &Target, node: Option<&str>) -> Option<Self> {
        let name = &target.name;
        let is_elsewhere = |pods: Vec<PodView>| pods.iter().all(|pod| pod.node.as_deref() != node);
        if node.is_some() && kubernetes.pods(name).await.is_ok_and(is_elsewhere) {
            return None;
        }
        let ((pod_set, zones), pdbs) = tokio::join!(status::look(kubernetes, name), pdbs(kubernetes, name));
        let facts = Facts { target: target.clone(), pod_set, zones, controller: None };
        Some(Self::new(facts, pdbs.map_err(|error| format!("{error:#}"))))
    }

    /// Returns a subject of which only the spec and the stored status are known.
    pub fn unasked(target: Target) -> Self {
        let facts = Facts { target, pod_set: Err(NO_TIME.to_owned()), zones: BTreeMap::new(), controller: None };
        Self { was_asked: false, ..Self::new(facts, Err(NO_TIME.to_owned())) }
    }

    fn new(facts: Facts, pdbs: Result<Vec<Pdb>, String>) -> Self {
        let instance = facts.target.instance.clone();
        let (name, pod_set, zones) = (facts.target.name.clone(), facts.pod_set.clone(), facts.zones.clone());
        Self { name, instance, problems: Summary::new(facts).problems, pod_set, zones, pdbs, was_asked: true }
    }

    /// Returns the report's section for this instance.
    pub fn section<'a>(&self, report: &'a mut Report) -> Section<'a> {
        report.about(format!("{} {}", self.name.kind, self.name))
    }

    /// Returns the `kubectl redisop status` command for this instance.
    pub fn status(&self) -> String {
        format!("kubectl redisop status {} -n {}", self.name.name, self.name.namespace)
    }

    /// Returns a kubectl command with these arguments, in the instance's namespace.
    pub fn kubectl(&self, words: &str) -> String {
        format!("kubectl -n {} {words}", self.name.namespace)
    }

    /// Returns the fix that makes the first of these changes to the spec that the policies allow.
    pub fn patch(&self, choices: impl IntoIterator<Item = Changes>) -> Fix {
        Fix::patch(&self.name, choices, "")
    }

    /// Returns the spec changes that add pods of a component. Adding replicas also enables Sentinels, which they need.
    pub fn more_pods(&self, component: Component) -> Changes {
        let count = self.instance.count(component);
        if self.instance.sharding.is_some() {
            return vec![("replicasPerShard".to_owned(), count.into())];
        }
        let more = match component {
            Component::Redis => count + 2,
            Component::Sentinel => (count + 1) | 1,
            Component::Haproxy | Component::Gateway => count + 1,
        };
        let lacks_sentinels = component == Component::Redis && self.instance.count(Component::Sentinel) == 0;
        let sentinels = lacks_sentinels.then(|| (field(Component::Sentinel, "replicas"), Value::Null));
        [(field(component, "replicas"), more.into())].into_iter().chain(sentinels).collect()
    }

    /// Returns true if a single pod holds the data and does not persist it.
    pub fn holds_only_copy(&self) -> bool {
        self.instance.data.count == 1 && !self.instance.is_durable()
    }

    /// Reports each PDB that is not the operator's and covers one of these pods together with another PDB.
    pub fn check_pdbs(&self, pods: &[&PodView], section: &mut Section<'_>) {
        let pdbs = match &self.pdbs {
            Ok(pdbs) => pdbs,
            Err(error) => return section.skip("budgets", error),
        };
        let is_shared = |name: &&String| pdbs.iter().filter(|pdb| pdb.pods.contains(name)).count() > 1;
        for pdb in pdbs.iter().filter(|pdb| !pdb.is_ours) {
            let meant = pdb.pods.iter().filter(|name| pods.iter().any(|pod| pod.name == **name));
            let shared: Vec<&str> = meant.filter(is_shared).map(String::as_str).collect();
            if !shared.is_empty() {
                section.add(
                    Severity::Wrong,
                    "BudgetOverlaps",
                    format!("the PDB {} also covers {}", pdb.name, shared.join(", ")),
                    "Kubernetes evicts no pod that two PDBs cover, so a drain fails",
                    format!("Narrow its selector: {}", self.kubectl(&format!("edit pdb {}", pdb.name))),
                );
            }
        }
    }
}

/// Names a group of pods for use in a message: `redis pods`, or `pods of shard 2`.
pub fn pods_of(component: Component, group: &PodSet) -> String {
    let shard = group.pods.first().and_then(|pod| pod.shard);
    shard.map_or_else(|| format!("{component} pods"), |shard| format!("pods of shard {shard}"))
}

/// Returns the path of a component's field relative to the spec, such as `haproxy.replicas`.
pub fn field(component: Component, name: &str) -> String {
    format!("{}.{name}", component.field()).trim_start_matches("spec.").to_owned()
}

async fn pdbs(kubernetes: &Kubernetes, name: &InstanceName) -> anyhow::Result<Vec<Pdb>> {
    let api = Api::<PodDisruptionBudget>::namespaced(kubernetes.client.clone(), &name.namespace);
    let all = kubernetes.ask(api.list(&ListParams::default())).await?;
    let api = Api::<Pod>::namespaced(kubernetes.client.clone(), &name.namespace);
    let pods =
        kubernetes.ask(api.list_metadata(&ListParams::default().labels(&selector_text(&name.selector())))).await?;
    let pdb = |pdb: PodDisruptionBudget| {
        let (own_name, is_ours) = (pdb.name_any(), name.is_labelled_in(pdb.labels()));
        let lets_one_go = pdb.status.is_some_and(|status| status.disruptions_allowed > 0);
        let selector = Selector::try_from(pdb.spec?.selector?).ok()?;
        let pods = pods.iter().filter(|pod| selector.matches(pod.labels())).map(ResourceExt::name_any).collect();
        Some(Pdb { name: own_name, is_ours, lets_one_go, pods })
    };
    Ok(all.into_iter().filter_map(pdb).filter(|pdb| !pdb.pods.is_empty()).collect())
}

#[cfg(test)]
impl Subject {
    /// Builds a subject from a test scene, with each node in its own zone.
    pub fn of(scene: &redisop_topology::fixtures::Scene) -> Self {
        let zones = (1..=3).map(|number| (format!("node{number}"), format!("zone{number}"))).collect();
        let name = &scene.name;
        let ours = Component::ALL.map(|component| Pdb {
            name: name.of(component),
            is_ours: true,
            lets_one_go: true,
            pods: scene.pod_set.of(component).map(|pod| pod.name.clone()).collect(),
        });
        Self::new(
            Facts { target: scene.target(), pod_set: Ok(scene.pod_set.clone()), zones, controller: None },
            Ok(ours.into()),
        )
    }
}
