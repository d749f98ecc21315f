//! Works out where clients outside Kubernetes reach an instance, from its Services and from the nodes of its pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Service;
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{ExternalAccess, ExternalStatus, ExternalTarget, LOAD_BALANCER};
use redisop_protocol::endpoint::Endpoint;
use redisop_protocol::names::Component;
use redisop_topology::pod_set::PodView;

use super::manifests::pod_services::external_targets;
use super::observation::Observation;
use crate::objects::{Kind, Object, ObjectKey};

/// The outside addresses of an instance. All are absent without `spec.externalAccess`.
#[derive(Default)]
pub struct Addresses {
    pub instance: Option<Endpoint>,
    pub sentinels: Option<Endpoint>,
    pub pods: BTreeMap<String, Endpoint>,
    /// The load balancers that have no address yet.
    pending: Vec<String>,
}

impl Addresses {
    /// Reads the addresses from the stored Services.
    pub fn of(seen: &Observation) -> Self {
        let mut all = Self::default();
        let Some(access) = &seen.instance.reach.external else { return all };
        for (name, target) in external_targets(&seen.name, &seen.announced_pods) {
            let Some(service) = stored_service(seen, &name) else { continue };
            match (endpoint(seen, access, service, &target), target) {
                (None, _) => all.pending.extend(is_load_balancer(service).then_some(name)),
                (endpoint, ExternalTarget::Instance) => all.instance = endpoint,
                (endpoint, ExternalTarget::Sentinels) => all.sentinels = endpoint,
                (Some(endpoint), ExternalTarget::Pod(pod)) => drop(all.pods.insert(pod, endpoint)),
            }
        }
        all
    }

    /// Returns what the agents tell clients in place of each pod's own address. The Sentinels share one Service.
    pub fn for_agents(&self, seen: &Observation) -> BTreeMap<String, Endpoint> {
        let sentinels =
            (0..seen.instance.count(Component::Sentinel)).map(|each| seen.name.pod(Component::Sentinel, each));
        let sentinels = sentinels.filter_map(|pod| Some((pod, self.sentinels.clone()?)));
        self.pods.clone().into_iter().chain(sentinels).collect()
    }

    /// Returns the hosts that the certificate must name.
    pub fn hosts(&self) -> impl Iterator<Item = &String> {
        self.instance.iter().chain(&self.sentinels).chain(self.pods.values()).map(|endpoint| &endpoint.host)
    }

    /// Returns the addresses as the status shows them.
    pub fn status(&self) -> ExternalStatus {
        ExternalStatus {
            address: self.instance.as_ref().map(Endpoint::to_string),
            sentinel: self.sentinels.as_ref().map(Endpoint::to_string),
            pods: self.pods.iter().map(|(pod, endpoint)| (pod.clone(), endpoint.to_string())).collect(),
        }
    }

    /// Returns the problem of the first load balancer that has no address.
    pub fn problem(&self, seen: &Observation) -> Option<Problem> {
        let service = self.pending.first()?;
        let next_step = format!(
            "If it lasts: kubectl -n {} describe service {service}. Without a provider of load balancers, use NodePort",
            seen.name.namespace
        );
        Some(Problem::new(Reason::AddressPending, format!("the load balancer {service} has no address"), next_step))
    }
}

/// Returns the stored Service of this name.
pub fn stored_service<'a>(seen: &'a Observation, name: &str) -> Option<&'a Service> {
    match &**seen.stored.get(&ObjectKey::new(Kind::Service, name.to_owned()))? {
        Object::Service(service) => Some(service),
        _ => None,
    }
}

fn is_load_balancer(service: &Service) -> bool {
    service.spec.as_ref().and_then(|spec| spec.type_.as_deref()) == Some(LOAD_BALANCER)
}

fn endpoint(
    seen: &Observation,
    access: &ExternalAccess,
    service: &Service,
    target: &ExternalTarget,
) -> Option<Endpoint> {
    let status = seen.status.external.as_ref();
    let (pod, published) = match target {
        ExternalTarget::Pod(pod) => (seen.pod_set.named(pod), status.and_then(|status| status.pods.get(pod))),
        ExternalTarget::Instance => (None, status.and_then(|status| status.address.as_ref())),
        ExternalTarget::Sentinels => (None, status.and_then(|status| status.sentinel.as_ref())),
    };
    outside_endpoint(seen, service, pod, published, access.host(service.metadata.name.as_ref()?))
}

/// Returns where a NodePort or a load balancer is reached, at `host` if that is given. Of the nodes, that of `pod` is
/// preferred, so that the address fails only when the pod does. Otherwise the `published` address lasts as long as its node.
pub fn outside_endpoint(
    seen: &Observation,
    service: &Service,
    pod: Option<&PodView>,
    published: Option<&String>,
    host: Option<String>,
) -> Option<Endpoint> {
    let port = service.spec.as_ref()?.ports.as_ref()?.first()?;
    if is_load_balancer(service) {
        let ingress = service.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?;
        let host = host.or_else(|| ingress.hostname.clone()).or_else(|| ingress.ip.clone())?;
        return Some(Endpoint { host, port: port.port.try_into().ok()? });
    }
    let port: u16 = port.node_port?.try_into().ok()?;
    if let Some(host) = host {
        return Some(Endpoint { host, port });
    }
    let on = |node: &String| Some(Endpoint { host: seen.nodes.addresses.get(node)?.clone(), port });
    let staying = || seen.nodes.staying.keys().filter_map(on);
    let of_pods = || seen.pod_set.of(Component::Redis).filter(|pod| pod.ready).find_map(|pod| on(pod.node.as_ref()?));
    pod.and_then(|pod| on(pod.node.as_ref()?))
        .or_else(|| staying().find(|endpoint| published == Some(&endpoint.to_string())))
        .or_else(|| staying().next())
        .or_else(of_pods)
}
