//! Reads an NFS server's objects and asks its agent, to make an [`Observation`].

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret, ServiceAccount};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use redisop_api::findings::Findings;
use redisop_api::nfs::{NfsServer, Server};
use redisop_protocol::names::InstanceName;
use redisop_protocol::report::Unreachable;
use redisop_protocol::signature::Verifier;
use redisop_topology::pod_set::trouble;

use super::observation::{Claim, Observation, ServerPod};
use super::{Context, manifests, volume};
use crate::Common;

/// Reads the server's objects and queries its agent. Returns `None` if the resource is missing or being deleted.
pub async fn observe(context: &Context, name: InstanceName) -> kube::Result<Option<Observation>> {
    let Common { client, caches, .. } = &context.common;
    let resource = Api::<NfsServer>::namespaced(client.clone(), &name.namespace).get_opt(&name.name).await?;
    let Some(resource) = resource.filter(|each| each.metadata.deletion_timestamp.is_none()) else { return Ok(None) };
    let mut findings = Findings::default();
    let server = resource.resolve(&mut findings);
    let (finished, operations) = caches.operations(&name).into_iter().partition(|each| each.phase().is_final());
    let mut stored = BTreeMap::new();
    for key in manifests::object_keys(&name) {
        stored.extend(caches.object_or_foreign(client, &name.namespace, &key).await?.map(|object| (key, object)));
    }
    let secret = Api::<Secret>::namespaced(client.clone(), &name.namespace);
    let secret = secret.get_metadata_opt(&manifests::secret_name(&name)).await?.map(|secret| secret.metadata);
    let lacks_service_account = match server.service_account.as_ref().filter(|_| findings.faults.is_empty()) {
        Some(account) => Api::<ServiceAccount>::namespaced(client.clone(), &name.namespace)
            .get_metadata_opt(account)
            .await?
            .is_none(),
        None => false,
    };
    let volumes = context.volumes.as_ref().map(|store| {
        Vec::from_iter(store.state().into_iter().filter(|each| volume::server_of(each).as_ref() == Some(&name)))
    });
    Ok(Some(Observation {
        claims: claims(client, &name, &server).await?,
        pod: server_pod(&context.common, &name).await.map(|(pod, _)| pod),
        address_in_use: volumes
            .iter()
            .flatten()
            .find_map(|each| Some(each.spec.as_ref()?.nfs.as_ref()?.server.clone())),
        volumes: volumes.map(|all| all.iter().filter(|each| volume::phase(each) == "Bound").count()),
        rewrites: caches.rewrites.of(&name.namespace, stored.keys()),
        faults: findings.faults,
        agent_image: context.common.agent_image.clone(),
        default_image: context.default_image.clone(),
        default_requests: caches.namespaces.default_requests(&name.namespace),
        name,
        resource,
        server,
        stored,
        secret,
        lacks_service_account,
        operations,
        finished,
    }))
}

/// Queries the agent in the server's pod. Returns the pod, and its IP if it has one.
pub async fn server_pod(common: &Common, name: &InstanceName) -> Option<(ServerPod, Option<IpAddr>)> {
    let pod: Pod = common.caches.pods(name).into_iter().find(|pod| pod.name_any() == name.nfs_pod())?;
    let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
    let ip: Option<IpAddr> = status.pod_ip.as_ref().and_then(|ip| ip.parse().ok());
    let answer = match ip {
        Some(ip) => common.agents.report(ip, &Verifier::by_name(name)).await,
        None => Err(Unreachable::NotAsked),
    };
    let claims = spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    let seen = ServerPod {
        uid: pod.uid()?,
        node: spec.node_name.clone(),
        annotations: pod.annotations().clone(),
        claims: claims.map(|claim| claim.claim_name.clone()).collect(),
        is_terminating: pod.metadata.deletion_timestamp.is_some(),
        trouble: trouble(status),
        answer,
    };
    Some((seen, ip))
}

async fn claims(client: &Client, name: &InstanceName, server: &Server) -> kube::Result<BTreeMap<String, Claim>> {
    let all =
        Api::<PersistentVolumeClaim>::namespaced(client.clone(), &name.namespace).list(&ListParams::default()).await?;
    let recovery = server.recovery_claim_of(&name.name);
    let is_needed = |claim: &String| *claim == recovery || server.exports.iter().any(|export| export.claim == *claim);
    let mut claims = BTreeMap::new();
    for claim in all.iter().filter(|claim| is_needed(&claim.name_any())) {
        let state = match claim.status.as_ref().and_then(|status| status.phase.as_deref()) {
            _ if claim.metadata.deletion_timestamp.is_some() => Claim::BeingDeleted,
            Some("Bound") => Claim::Usable,
            Some("Pending") if awaits_a_pod(client, claim).await? => Claim::Usable,
            _ => Claim::Unbound,
        };
        claims.insert(claim.name_any(), state);
    }
    Ok(claims)
}

async fn awaits_a_pod(client: &Client, claim: &PersistentVolumeClaim) -> kube::Result<bool> {
    let class = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_ref());
    let Some(class) = class.filter(|class| !class.is_empty()) else { return Ok(false) };
    let class = Api::<StorageClass>::all(client.clone()).get_opt(class).await?;
    Ok(class.and_then(|class| class.volume_binding_mode).is_some_and(|mode| mode == "WaitForFirstConsumer"))
}
