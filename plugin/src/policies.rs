//! Reads policies, from files or from the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use redisop_api::Kind;
use redisop_api::admission::{self, Context};
use redisop_api::findings::Findings;
use redisop_api::policy::{Namespace, Policies, Policy};
use serde_json::json;

use crate::documents::Document;
use crate::kubernetes::Kubernetes;
use crate::terminal;

/// Policies, with the namespaces that they look at.
pub struct InForce {
    pub all: Vec<Arc<Policy>>,
    namespaces: BTreeMap<String, Namespace>,
    now: Timestamp,
}

impl InForce {
    /// Reads every namespace or `only` one, unless no policy looks at namespaces.
    pub async fn read(kubernetes: &Kubernetes, all: Vec<Arc<Policy>>, only: Option<&str>) -> anyhow::Result<Self> {
        let are_needed = all.iter().any(|policy| policy.needs_namespace());
        let namespaces = if are_needed { namespaces(kubernetes, only).await? } else { BTreeMap::new() };
        Ok(Self { all, namespaces, now: Timestamp::now() })
    }

    /// Returns the policies that select this namespace.
    pub fn of_namespace(&self, name: &str) -> Policies {
        let namespace = self.namespaces.get(name).cloned().unwrap_or_else(|| Namespace::named(name));
        Policies::of_namespace(&self.all, namespace, self.now)
    }
}

/// Returns the policies among the documents. Of two with one name, the later counts. Prints their warnings, and
/// fails on one that is invalid.
pub fn among(documents: &[Document]) -> anyhow::Result<Vec<Arc<Policy>>> {
    let mut policies = BTreeMap::new();
    for document in documents {
        let faults = match admission::identify(&document.value) {
            Some(Ok(Kind::Policy)) => {
                let verdict = admission::review_document(Kind::Policy, document.value.clone(), Context::NEW);
                let policy = Policy::resolve(&verdict.object, &mut Findings::default());
                policies.insert(policy.name.clone(), Arc::new(policy));
                for warning in &verdict.findings.warnings {
                    let place = document.place_of(warning.split_once(": ").map_or("", |(field, _)| field));
                    eprintln!("warning: {}", terminal::plain(&format!("{}: {warning}", place.position())));
                }
                verdict.findings.faults
            }
            Some(Err(fault)) => vec![fault],
            _ => continue,
        };
        if let Some(fault) = faults.first() {
            bail!("{}: the cluster would refuse this policy: {fault}", document.place_of(&fault.field).position());
        }
    }
    Ok(policies.into_values().collect())
}

/// Returns the cluster's policies.
pub async fn stored(kubernetes: &Kubernetes) -> anyhow::Result<Vec<Arc<Policy>>> {
    let resolve = |stored: DynamicObject| {
        let mut findings = Findings::default();
        let policy = Policy::resolve(&json!(stored), &mut findings);
        if let Some(fault) = findings.faults.first() {
            eprintln!(
                "note: a part of the policy {} does not apply: {}",
                policy.name,
                terminal::plain(&fault.to_string())
            );
        }
        Arc::new(policy)
    };
    Ok(list(kubernetes, Kind::Policy, None).await?.into_iter().map(resolve).collect())
}

/// Lists the resources of a kind as they are stored, in one namespace or in all.
pub async fn list(kubernetes: &Kubernetes, kind: Kind, namespace: Option<&str>) -> anyhow::Result<Vec<DynamicObject>> {
    let (client, resource) = (kubernetes.client.clone(), kind.api_resource());
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    Ok(kubernetes.ask(api.list(&ListParams::default())).await?.items)
}

async fn namespaces(kubernetes: &Kubernetes, only: Option<&str>) -> anyhow::Result<BTreeMap<String, Namespace>> {
    let api = Api::<core::Namespace>::all(kubernetes.client.clone());
    let found = match only {
        Some(name) => vec![kubernetes.ask(api.get_metadata(name)).await?],
        None => kubernetes.ask(api.list_metadata(&ListParams::default())).await?.items,
    };
    Ok(found.into_iter().map(|namespace| (namespace.name_any(), namespace.metadata.into())).collect())
}
