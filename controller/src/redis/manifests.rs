//! The objects that an instance consists of.

mod placement;
mod pod;
pub mod pod_services;
mod reach;
pub mod secrets;
pub mod shards;
pub mod user_metadata;

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{
    Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment, StatefulSet,
    StatefulSetPersistentVolumeClaimRetentionPolicy, StatefulSetSpec, StatefulSetUpdateStrategy,
};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;
use redisop_api::pdb::Pdb;
use redisop_api::redis::{Instance, Pods, Service, Storage};
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::settings::Settings;
use serde_json::json;

#[cfg(test)]
pub use self::pod::LAYOUT;
pub use self::pod::{DATA_VOLUME, MEMORY_LIMIT_ANNOTATION, RENDERING_ANNOTATION, has_current_layout};
use crate::default_requests::DefaultRequests;
pub use crate::objects::short_digest;
use crate::objects::{Kind, Object, ObjectKey, complete, matching, pvc_spec, settings_config_map};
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
    /// Every data pod and Sentinel has an agent of this release, which signs its reports and translates addresses.
    pub has_current_agents: bool,
}

/// Returns the agents' settings. Their revision is a digest of their content.
pub fn settings(name: &InstanceName, instance: &Instance, setup: Setup<'_>) -> Settings {
    let settings = Settings { requires_signatures: setup.has_current_agents, ..instance.settings(name) };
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
) -> BTreeMap<ObjectKey, Option<Object>> {
    let mut wanted = BTreeMap::new();
    let mut add = |kind: Kind, object: String, component: Option<Component>, body: Option<Object>| {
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
        let body = reach::role_service(name, instance, role, wanted);
        add(Kind::Service, service, Some(Component::Redis), Some(body));
    }
    let site = reach.site_service.as_ref().map(|wanted| reach::site_service(name, wanted));
    add(Kind::Service, name.site_service(), Some(Component::Redis), site);
    for component in Component::ALL {
        // The data pods' StatefulSet is kept even at zero replicas. The other components' workloads are deleted.
        let pods = instance.pods(component).filter(|pods| component == Component::Redis || pods.count > 0);
        let template = pods.map(|pods| (pods, pod::template(name, instance, component, None, pods, setup)));
        let mut add = |kind: Kind, object: String, body: Option<Object>| add(kind, object, Some(component), body);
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
                add(
                    Kind::Service,
                    own_name.clone(),
                    has_service.then(|| reach::sentinel_service(name, instance, setup)),
                );
            }
            Component::Haproxy => add(Kind::Service, own_name.clone(), service(&reach.haproxy_service)),
            Component::Gateway => add(Kind::Service, own_name.clone(), service(&reach.gateway_service)),
        }
        if component.is_proxy() {
            add(
                Kind::Deployment,
                own_name,
                template.map(|(pods, template)| deployment(name, component, pods, template)),
            );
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

fn config_map(name: &InstanceName, instance: &Instance, setup: Setup<'_>) -> Object {
    settings_config_map(&settings(name, instance, setup))
}

fn pdb(name: &InstanceName, component: Component, shard: Option<u32>, pdb: Pdb) -> Object {
    let (max_unavailable, min_available) = match pdb {
        Pdb::MaxUnavailable(amount) => (Some(amount.into()), None),
        Pdb::MinAvailable(amount) => (None, Some(amount.into())),
    };
    let spec = PodDisruptionBudgetSpec {
        selector: Some(matching(name.group_selector(component, shard))),
        max_unavailable,
        min_available,
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
    };
    Object::PodDisruptionBudget(Box::new(PodDisruptionBudget { spec: Some(spec), ..Default::default() }))
}

fn stateful_set(
    name: &InstanceName,
    instance: &Instance,
    component: Component,
    shard: Option<u32>,
    pods: &Pods,
    template: PodTemplateSpec,
) -> Object {
    let is_data = component == Component::Redis;
    let mut spec = StatefulSetSpec {
        replicas: Some(pods.count.cast_signed()),
        service_name: Some(if is_data { name.of(component) } else { name.sentinel_peers_service() }),
        selector: matching(name.group_selector(component, shard)),
        // An election needs every pod at once, and Kubernetes' own rollout would be blind to roles.
        pod_management_policy: Some("Parallel".into()),
        update_strategy: Some(StatefulSetUpdateStrategy { type_: Some("OnDelete".into()), rolling_update: None }),
        template,
        ..Default::default()
    };
    if let Some(storage) = instance.storage.as_ref().filter(|_| is_data) {
        let metadata = pvc_metadata(name, storage);
        let pvc = pvc_spec(&storage.size_as_written, storage.class.clone());
        spec.volume_claim_templates = Some(vec![PersistentVolumeClaim { metadata, spec: Some(pvc), status: None }]);
        spec.persistent_volume_claim_retention_policy = Some(StatefulSetPersistentVolumeClaimRetentionPolicy {
            when_deleted: Some("Retain".into()),
            when_scaled: Some("Retain".into()),
        });
    }
    Object::StatefulSet(Box::new(StatefulSet { spec: Some(spec), ..Default::default() }))
}

/// Returns the metadata of the template of the data pods' PVCs.
pub fn pvc_metadata(name: &InstanceName, storage: &Storage) -> ObjectMeta {
    let (mut labels, mut annotations) = (storage.labels.clone(), keep_annotations());
    labels.extend(name.labels(Some(Component::Redis)));
    annotations.extend(storage.annotations.clone());
    let record = user_metadata::record(&storage.labels, &storage.annotations);
    annotations.extend(record.map(|record| (user_metadata::ANNOTATION.to_owned(), record)));
    ObjectMeta {
        name: Some(DATA_VOLUME.into()),
        labels: Some(labels),
        annotations: Some(annotations),
        ..Default::default()
    }
}

fn deployment(name: &InstanceName, component: Component, pods: &Pods, template: PodTemplateSpec) -> Object {
    let surge =
        RollingUpdateDeployment { max_unavailable: Some(IntOrString::Int(0)), max_surge: Some(IntOrString::Int(1)) };
    let spec = DeploymentSpec {
        replicas: Some(pods.count.cast_signed()),
        selector: matching(name.component_selector(component)),
        strategy: Some(DeploymentStrategy { type_: Some("RollingUpdate".into()), rolling_update: Some(surge) }),
        template,
        ..Default::default()
    };
    Object::Deployment(Box::new(Deployment { spec: Some(spec), ..Default::default() }))
}
