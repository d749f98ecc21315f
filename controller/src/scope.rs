//! The namespaces that the controller serves. Each is watched separately, so no permission in any other is needed.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{ApiResource, ListParams};
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Resource};
use redisop_api::redis::Redis;

use crate::API_TIMEOUT;

/// The page size of list requests. Lists are decoded a page at a time, so the largest page sets the peak memory use.
pub const PAGE: u32 = 50;

/// One namespace, or all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope(Option<String>);

impl Scope {
    /// Returns one scope for each namespace, or a single scope for all namespaces if none is named.
    pub fn each(namespaces: &[String]) -> Vec<Self> {
        let named = std::collections::BTreeSet::from_iter(namespaces.iter().filter(|name| !name.is_empty()));
        if named.is_empty() { vec![Self(None)] } else { named.into_iter().cloned().map(Some).map(Self).collect() }
    }

    /// Returns the scopes that the controller may access, and those that it may not: deleting a namespace also deletes
    /// our RoleBinding in it. Fails if no scope is accessible.
    pub async fn sort_by_rights(client: &Client, namespaces: &[String]) -> anyhow::Result<(Vec<Self>, Vec<Self>)> {
        let (mut open, mut closed) = (vec![], vec![]);
        for scope in Self::each(namespaces) {
            if scope.is_closed(client).await { closed.push(scope) } else { open.push(scope) }
        }
        anyhow::ensure!(
            !open.is_empty(),
            "cannot list our resources in any namespace; are the roles from deploy/ installed?"
        );
        Ok((open, closed))
    }

    /// Returns once one of the `closed` scopes becomes accessible. Never returns if there are none.
    pub async fn wait_for_rights(client: &Client, closed: &[Self]) {
        for namespace in closed.iter().filter_map(|scope| scope.0.as_ref()) {
            tracing::warn!(namespace, "not served while it lacks the RoleBinding redisop-controller");
        }
        while join_all(closed.iter().map(|scope| scope.is_closed(client))).await.iter().all(|is_closed| *is_closed) {
            tokio::time::sleep(Duration::from_secs(30)).await;
        }
    }

    async fn is_closed(&self, client: &Client) -> bool {
        let answer =
            tokio::time::timeout(API_TIMEOUT, self.api::<Redis>(client).list_metadata(&ListParams::default().limit(1)))
                .await;
        matches!(answer, Ok(Err(kube::Error::Api(status))) if status.is_forbidden())
    }

    /// Returns true if the scope includes the namespace.
    pub fn has(&self, namespace: &str) -> bool {
        self.0.as_ref().is_none_or(|own| own == namespace)
    }

    /// Returns an API client for `K` that is limited to this scope.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, client: &Client) -> Api<K> {
        match &self.0 {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        }
    }

    /// Like [`Self::api`], for a kind that is known only at run time.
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
