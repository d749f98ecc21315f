//! The namespaces that the controller serves. Each is watched by itself, so it needs no right in any other.

use k8s_openapi::NamespaceResourceScope;
use kube::api::ApiResource;
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Resource};

/// One namespace, or all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope(Option<String>);

impl Scope {
    pub fn each(namespaces: &[String]) -> Vec<Self> {
        let named = std::collections::BTreeSet::from_iter(namespaces.iter().filter(|name| !name.is_empty()));
        if named.is_empty() { vec![Self(None)] } else { named.into_iter().cloned().map(Some).map(Self).collect() }
    }

    pub fn has(&self, namespace: &str) -> bool {
        self.0.as_ref().is_none_or(|own| own == namespace)
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, client: &Client) -> Api<K> {
        match &self.0 {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        }
    }

    pub fn api_of<K>(&self, client: &Client, resource: &ApiResource) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        match &self.0 {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
            None => Api::all_with(client.clone(), resource),
        }
    }
}
