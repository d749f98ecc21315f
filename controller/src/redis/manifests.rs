//! The objects that an instance consists of.

mod pod;
mod reach;
pub mod secrets;
pub mod shards;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use redisop_api::pdb::Pdb;
use redisop_api::redis::{Instance, Pods, Service};
use redisop_protocol::names::{Component, InstanceName, ROLE_LABEL};
use redisop_protocol::settings::{SETTINGS_FILE, Settings};
use serde_json::{Value, json};

#[cfg(test)]
pub use self::pod::LAYOUT;
pub use self::pod::{MEMORY_LIMIT_ANNOTATION, METADATA_ANNOTATION, RENDERING_ANNOTATION, has_current_layout};
use crate::default_requests::DefaultRequests;
pub use crate::objects::short_digest;
use crate::objects::{Kind, ObjectKey, complete};
pub use crate::pods::{INPUTS_ANNOTATION, KUBECTL_RESTART_ANNOTATION};
use redisop_rollout::nodes::ReadinessLabel;

/// The inputs to the manifests that do not come from the spec. A change to them restarts no pod.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub agent_image: &'a str,
    /// The label that a data pod's node must have.
    pub node_label: Option<&'a ReadinessLabel>,
    pub operator_namespace: &'a str,
    pub image_mirror: Option<&'a str>,
    pub default_requests: DefaultRequests,
    /// The namespace's pods get their user and group ids at admission, as on OpenShift.
    pub platform_assigns_ids: bool,
    pub logs_json: bool,
    pub has_pod_monitors: bool,
    /// Every data pod and Sentinel of the instance signs its reports.
    pub requires_signatures: bool,
}

/// Returns the agents' settings. Their revision is a digest of their content.
pub fn settings(name: &InstanceName, instance: &Instance, setup: Setup<'_>) -> Settings {
    let settings = Settings { requires_signatures: setup.requires_signatures, ..instance.settings(name) };
    Settings { revision: short_digest(&json!(settings)), ..settings }
}

/// Returns the annotations for objects that outlive their resource, which Argo CD would otherwise prune.
fn keep_annotations() -> BTreeMap<String, String> {
    BTreeMap::from([
        ("argocd.argoproj.io/compare-options".into(), "IgnoreExtraneous".into()),
        ("argocd.argoproj.io/sync-options".into(), "Prune=false,Delete=false".into()),
    ])
}

/// Returns every object that a `Redis` can have, with its manifest, or with `None` if it should not exist.
pub fn wanted(
    name: &InstanceName,
    uid: &str,
    instance: &Instance,
    setup: Setup<'_>,
) -> BTreeMap<ObjectKey, Option<Value>> {
    let mut wanted = BTreeMap::new();
    let mut add = |kind: Kind, object: String, component: Option<Component>, body: Option<Value>| {
        let key = ObjectKey::new(kind, object);
        let manifest = body.map(|body| complete(body, &key, name, uid, component));
        wanted.insert(key, manifest);
    };

    add(Kind::ConfigMap, name.settings_config_map(), None, Some(config_map(name, instance, setup)));
    for (kind, object, body) in reach::optional(name, instance, setup) {
        add(kind, object, None, body);
    }
    let reach = &instance.reach;
    for (service, role, wanted) in [
        (name.master_service(), "master", &reach.service),
        (name.replicas_service(), "replica", &reach.replicas_service),
    ] {
        let mut body = reach::service(name, instance, Component::Redis, wanted);
        body["spec"]["selector"][ROLE_LABEL] = role.into();
        add(Kind::Service, service, Some(Component::Redis), Some(body));
    }
    for component in Component::ALL {
        // The data pods' StatefulSet is kept even at zero replicas. The other components' workloads are deleted.
        let pods = instance.pods(component).filter(|pods| component == Component::Redis || pods.count > 0);
        let template = pods.map(|pods| (pods, pod::template(name, instance, component, None, pods, setup)));
        let mut add = |kind: Kind, object: String, body: Option<Value>| add(kind, object, Some(component), body);
        // Services stay while the instance is stopped, so that clients find it at the same addresses again.
        let has_service = pods.is_some() || (instance.data.count == 0 && instance.pods(component).is_some());
        let service = |wanted: &Service| has_service.then(|| reach::service(name, instance, component, wanted));
        let (own_name, headless) =
            (name.of(component), has_service.then(|| reach::headless(name, instance, component)));
        add(
            Kind::PodDisruptionBudget,
            own_name.clone(),
            pods.and_then(|pods| Some(pdb(name, component, None, pods.pdb?))),
        );
        match component {
            Component::Redis => add(Kind::Service, own_name.clone(), headless),
            Component::Sentinel => {
                add(Kind::Service, name.sentinel_peers_service(), headless);
                add(Kind::Service, own_name.clone(), service(&reach.sentinel_service));
            }
            Component::Haproxy => add(Kind::Service, own_name.clone(), service(&reach.haproxy_service)),
        }
        if component == Component::Haproxy {
            add(Kind::Deployment, own_name, template.map(|(pods, template)| deployment(name, pods, template)));
        } else {
            add(
                Kind::StatefulSet,
                own_name,
                template.map(|(pods, template)| stateful_set(name, instance, component, None, pods, template)),
            );
        }
    }
    wanted
}

fn config_map(name: &InstanceName, instance: &Instance, setup: Setup<'_>) -> Value {
    json!({"data": {SETTINGS_FILE: json!(settings(name, instance, setup)).to_string()}})
}

fn pdb(name: &InstanceName, component: Component, shard: Option<u32>, pdb: Pdb) -> Value {
    let (field, amount) = pdb.field_and_amount();
    json!({"spec": {
        "selector": {"matchLabels": name.group_selector(component, shard)},
        field: IntOrString::from(amount),
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }})
}

fn stateful_set(
    name: &InstanceName,
    instance: &Instance,
    component: Component,
    shard: Option<u32>,
    pods: &Pods,
    template: Value,
) -> Value {
    let is_data = component == Component::Redis;
    let mut spec = json!({
        "replicas": pods.count,
        "serviceName": if is_data { name.of(component) } else { name.sentinel_peers_service() },
        "selector": {"matchLabels": name.group_selector(component, shard)},
        // An election needs every pod at once, and Kubernetes' own rollout would be blind to roles.
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "OnDelete"},
        "template": template,
    });
    if let Some(storage) = instance.storage.as_ref().filter(|_| is_data) {
        let mut pvc =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage.size_as_written}}});
        if let Some(class) = &storage.class {
            pvc["storageClassName"] = class.as_str().into();
        }
        let metadata =
            json!({"name": "data", "labels": name.labels(Some(component)), "annotations": keep_annotations()});
        spec["volumeClaimTemplates"] = json!([{"metadata": metadata, "spec": pvc}]);
        spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
    }
    json!({"spec": spec})
}

fn deployment(name: &InstanceName, pods: &Pods, template: Value) -> Value {
    json!({"spec": {
        "replicas": pods.count,
        "selector": {"matchLabels": name.component_selector(Component::Haproxy)},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "template": template,
    }})
}
