//! Reads an instance's objects and asks its agents, to make an [`Observation`].

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as RawQuantity;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use redisop_api::api_resource;
use redisop_api::findings::Findings;
use redisop_api::redis::Instance;
use redisop_api::target::Target;
use redisop_protocol::cluster::view::MOST_SHARDS;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::report::Unreachable;
use redisop_protocol::signature::{ReportKey, Verifier};
use redisop_telemetry::logs::Format;
use redisop_topology::election::{self, History};
use redisop_topology::pod_set::{PodSet, PodView};

use super::access::{self, Secrets};
use super::manifests::{self, DATA_VOLUME, Setup, pod_services, shards, user_metadata};
use super::memory::Silence;
use super::observation::{AccessState, Observation, Pvc, SecretSeen};
use super::plan::{next_to_go, sharding, status, volumes};
use super::pod_refusals::pod_refusals;
use super::{Context, successor};
use crate::objects::{Object, ObjectKey};
use crate::permits::Permit;

/// Reads the instance's objects and queries its agents. The Secrets are returned separately, so that the observation
/// holds no secret values. Returns `None` if the resource is missing or being deleted.
pub async fn observe(context: &Context, name: InstanceName) -> kube::Result<Option<(Observation, Secrets)>> {
    let api =
        Api::<DynamicObject>::namespaced_with(context.common.client.clone(), &name.namespace, &api_resource(name.kind));
    let object = api.get_opt(&name.name).await?;
    let Some(object) = object.filter(|object| object.metadata.deletion_timestamp.is_none()) else { return Ok(None) };
    let mut findings = Findings::default();
    let Target { metadata, mut instance, status, .. } =
        Target::decode(name.kind, object, &mut findings).map_err(kube::Error::SerdeError)?;
    if let Some(accepted) = &status.accepted
        && findings.faults.is_empty()
    {
        findings = accepted.check_change(status.led_version.as_deref(), status.epoch(), &instance);
    }
    let nodes = context.common.caches.nodes();
    // If no usable node has the readiness label, requiring it would only keep pods from starting.
    let node_label = context
        .options
        .node_readiness_label
        .as_ref()
        .filter(|_| !nodes.open_to(instance.data.tolerations()).is_empty());
    let lacks_pod_monitors = instance.reach.pod_monitor.is_some() && !context.common.caches.has_pod_monitors();
    let secrets = read_secrets(context, &name, &instance).await?;

    // Read before the agents are asked, so that no operation is judged by reports older than itself.
    let (finished, operations) =
        context.common.caches.operations(&name).into_iter().partition(|each| each.phase().is_final());
    let pods = context.common.caches.pods(&name);
    let pod_set = pod_set(context, &name, &pods, secrets.report_key(&name)).await;
    let setup = Setup {
        agent_image: &context.common.agent_image,
        node_label,
        operator_namespace: context.common.client.default_namespace(),
        image_mirror: context.options.image_mirror.as_deref().filter(|mirror| !mirror.is_empty()),
        default_requests: context.common.caches.namespaces.default_requests(&name.namespace),
        platform_assigns_ids: context.common.caches.namespaces.assigns_ids(&name.namespace),
        logs_json: context.options.logs.log_format == Format::Json,
        has_pod_monitors: !lacks_pod_monitors,
        has_current_agents: pod_set
            .pods
            .iter()
            .all(|pod| pod.component.is_proxy() || manifests::has_current_layout(pod)),
    };

    let own_pvcs: Vec<Pvc> =
        context.common.caches.pvcs(&name).iter().filter_map(|pvc| own_pvc(&name, &instance, pvc)).collect();
    instance.data.pdb = volumes::data_pdb(&instance, &own_pvcs);

    let uid = metadata.uid.clone().unwrap_or_default();
    let mut wanted = if name.kind.is_redis() {
        manifests::wanted(&name, &uid, &instance, setup)
    } else {
        let key = |shard: u32| ObjectKey::workload(&name, Component::Redis, Some(shard));
        let existing =
            (0..MOST_SHARDS).filter(|shard| context.common.caches.object(&name.namespace, &key(*shard)).is_some());
        shards::wanted(
            &name,
            &uid,
            &instance,
            setup,
            &sharding::shard_actions(&instance, &pod_set, status.shards(), existing),
        )
    };
    let services = context.common.caches.service_names(&name);
    let running = pod_set.of(Component::Redis).map(|pod| &pod.name);
    let announced_pods = pod_services::announced_pods(&name, &instance, running, &services);
    wanted.extend(pod_services::wanted(&name, &uid, &instance, &announced_pods, &services));
    let stored = stored_objects(context, &name, &wanted).await?;
    let pod_refusals = pod_refusals(&context.common.client, &stored).await;

    let is_starting_pods =
        pod_set.master().is_none() || pod_set.of(Component::Redis).count() < instance.total(Component::Redis) as usize;
    let pvcs = if instance.storage.is_some() && is_starting_pods { pvcs(context, &name).await? } else { vec![] };
    let history = History {
        masterless_for: context.memory.note(
            &name,
            &pod_set,
            name.kind.is_redis() && election::is_due(&instance, &pod_set),
        ),
        recorded_epoch: status.recorded_epoch(),
        pvcs: pvcs
            .iter()
            .filter(|(_, is_ours)| *is_ours)
            .filter_map(|(pvc, _)| Some(pvc_ordinal(&name, pvc)?.saturating_add(1)))
            .max()
            .unwrap_or(0),
    };
    let foreign_pvcs = pvcs.iter().filter(|(pvc, is_ours)| !is_ours && is_wanted(&name, &instance, pvc));
    let mut secrets_in_use: BTreeSet<String> = pods.iter().flat_map(secrets_mounted).collect();
    if secrets_in_use.contains(&name.access_secret()) {
        secrets_in_use.extend(secrets.sources_in_effect(&name));
    }
    let mut seen = Observation {
        foreign_pvcs: foreign_pvcs.map(|(pvc, _)| pvc.clone()).collect(),
        secrets: secrets.0.iter().map(|(key, secret)| (key.clone(), SecretSeen::of(&name, secret))).collect(),
        secrets_in_use,
        pods_with_other_storage: with_other_storage(&pods, &pod_set, &instance),
        rewrites: context.common.caches.rewrites.of(&name.namespace, stored.keys()),
        pod_refusals,
        successor_refusals: BTreeMap::new(),
        access: AccessState::default(),
        lacks_pod_monitors,
        faults: findings.faults,
        settings_revision: manifests::settings(&name, &instance, setup).revision,
        pvcs: own_pvcs,
        permit: Permit::Taken,
        silent_for: context
            .memory
            .silences(&name)
            .into_iter()
            .map(|(ip, silence)| (ip, silence.since.elapsed()))
            .collect(),
        announced_pods,
        finished,
        nodes,
        name,
        metadata,
        status,
        instance,
        wanted,
        stored,
        pod_set,
        history,
        operations,
    };
    seen.successor_refusals = successor_refusals(context, &seen, &pods).await;
    // The rollout permit is read last, since another reconcile can take it during any await.
    seen.permit = context.memory.permit(&seen.name, status::is_rolling(&seen.status));
    Ok(Some((seen, secrets)))
}

async fn successor_refusals(context: &Context, seen: &Observation, pods: &[Pod]) -> BTreeMap<Component, String> {
    let refusal = async |view: &PodView| {
        let pod = pods.iter().find(|pod| pod.metadata.uid.as_ref() == Some(&view.uid))?;
        let set = seen.stored.get(&ObjectKey::workload(&seen.name, view.component, view.shard))?;
        Some((view.component, successor::refusal(&context.common.client, pod, set).await?))
    };
    join_all(next_to_go(seen).into_iter().map(refusal)).await.into_iter().flatten().collect()
}

async fn pod_set(context: &Context, name: &InstanceName, pods: &[Pod], key: Option<ReportKey>) -> PodSet {
    let silences = context.memory.silences(name);
    let pods: Vec<PodView> = pods.iter().filter_map(|pod| PodView::new(name, pod)).collect();
    let peers: Vec<IpAddr> = pods.iter().filter(|pod| !pod.component.is_proxy()).filter_map(|pod| pod.ip).collect();
    let ask = async |pod: PodView| match pod.ip {
        // Asking again would delay each reconcile while a node is dead. The pod's poll notices when it is back.
        Some(ip) if silences.get(&ip).is_some_and(Silence::has_lasted) => pod.with_answer(Err(Unreachable::Silent)),
        Some(ip) => {
            let requires_signature = manifests::has_current_layout(&pod);
            let verifier = Verifier { instance: name.clone(), key: key.clone(), requires_signature };
            pod.with_answer(context.common.agents.report_with_peers(ip, &verifier, &peers).await)
        }
        None => pod,
    };
    PodSet::new(join_all(pods.into_iter().map(ask)).await)
}

async fn stored_objects(
    context: &Context,
    name: &InstanceName,
    wanted: &BTreeMap<ObjectKey, Option<Object>>,
) -> kube::Result<BTreeMap<ObjectKey, Arc<Object>>> {
    let mut stored = BTreeMap::new();
    for (key, manifest) in wanted {
        let object = match manifest {
            Some(_) => context.common.caches.object_or_foreign(&context.common.client, &name.namespace, key).await?,
            None => context.common.caches.object(&name.namespace, key),
        };
        stored.extend(object.map(|object| (key.clone(), object)));
    }
    Ok(stored)
}

async fn read_secrets(context: &Context, name: &InstanceName, instance: &Instance) -> kube::Result<Secrets> {
    let api = Api::<Secret>::namespaced(context.common.client.clone(), &name.namespace);
    let names = Vec::from_iter(access::secrets_read(name, instance));
    context.common.caches.secret_users.note(name, names.clone());
    let mut secrets = Secrets::default();
    for name in names {
        secrets.0.extend(api.get_opt(&name).await?.map(|secret| (name, secret)));
    }
    Ok(secrets)
}

fn secrets_mounted(pod: &Pod) -> impl Iterator<Item = String> {
    let is_running = pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"));
    let volumes = pod.spec.iter().filter(move |_| is_running).flat_map(|spec| spec.volumes.iter().flatten());
    let sources = volumes.filter_map(|volume| volume.projected.as_ref()?.sources.as_ref()).flatten();
    sources.filter_map(|source| Some(source.secret.as_ref()?.name.clone()))
}

fn with_other_storage(pods: &[Pod], pod_set: &PodSet, instance: &Instance) -> BTreeSet<String> {
    let has_pvc = |pod: &Pod| {
        let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        volumes.any(|volume| volume.name == DATA_VOLUME && volume.persistent_volume_claim.is_some())
    };
    let unlike = pods.iter().filter(|pod| has_pvc(pod) != instance.storage.is_some()).map(Pod::name_any);
    unlike.filter(|name| pod_set.named(name).is_some_and(|pod| pod.component == Component::Redis)).collect()
}

fn own_pvc(name: &InstanceName, instance: &Instance, pvc: &PersistentVolumeClaim) -> Option<Pvc> {
    let size = |amounts: &Option<BTreeMap<String, RawQuantity>>| amounts.as_ref()?.get("storage")?.0.parse().ok();
    Some(Pvc {
        name: Some(pvc.name_any()).filter(|pvc| pvc_ordinal(name, pvc).is_some())?,
        is_wanted: is_wanted(name, instance, &pvc.name_any()),
        is_deleted: pvc.metadata.deletion_timestamp.is_some(),
        requested: size(&pvc.spec.as_ref()?.resources.as_ref()?.requests)?,
        class: pvc.spec.as_ref()?.storage_class_name.clone(),
        capacity: pvc.status.as_ref().and_then(|status| size(&status.capacity)),
        user_metadata: user_metadata::recorded_in(&pvc.metadata).cloned(),
    })
}

fn pvc_ordinal(name: &InstanceName, pvc: &str) -> Option<u32> {
    name.ordinal(Component::Redis, pvc.strip_prefix("data-")?)
}

fn is_wanted(name: &InstanceName, instance: &Instance, pvc: &str) -> bool {
    let place = pvc.strip_prefix("data-").and_then(|pod| name.place(pod));
    pvc_ordinal(name, pvc).is_some_and(|ordinal| ordinal < instance.data.count)
        && place.zip(instance.sharding.as_ref()).is_none_or(|((shard, _), sharding)| shard < sharding.shards)
}

/// Lists the PVCs that have one of the instance's names, each with true if it also has the instance's labels.
async fn pvcs(context: &Context, name: &InstanceName) -> kube::Result<Vec<(String, bool)>> {
    let api = Api::<PersistentVolumeClaim>::namespaced(context.common.client.clone(), &name.namespace);
    let pvcs = api.list_metadata(&ListParams::default()).await?;
    let ours = pvcs.iter().filter(|pvc| pvc_ordinal(name, &pvc.name_any()).is_some());
    Ok(ours.map(|pvc| (pvc.name_any(), name.is_labelled_in(pvc.labels()))).collect())
}
