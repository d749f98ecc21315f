//! Triggers the instances that use a Secret when that Secret changes. Only metadata is watched, and no Secret is kept.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, ResourceExt};
use redisop_protocol::names::InstanceName;
use tokio::time::{sleep, timeout};

use super::Triggers;
use crate::API_TIMEOUT;

const WATCH_SECONDS: u32 = 280;
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// By namespace, the names of the Secrets that each instance uses.
type Uses = HashMap<String, HashMap<InstanceName, Vec<String>>>;

/// Tracks which instances use which Secrets.
#[derive(Clone, Default)]
pub struct SecretUsers(Arc<Mutex<Uses>>);

impl SecretUsers {
    /// Records the Secrets that the instance uses. Call this before reading them, so that no change is missed.
    pub fn note(&self, name: &InstanceName, secrets: Vec<String>) {
        self.lock().entry(name.namespace.clone()).or_default().insert(name.clone(), secrets);
    }

    /// Forgets the instances that no longer exist.
    pub fn retain(&self, exists: impl Fn(&InstanceName) -> bool) {
        self.lock().retain(|_, users| {
            users.retain(|name, _| exists(name));
            !users.is_empty()
        });
    }

    /// Watches the Secrets, and restarts the watch whenever it ends. Never returns.
    pub async fn follow(self, api: Api<PartialObjectMeta<Secret>>, triggers: Triggers) {
        let mut version = None;
        loop {
            let time_limit = Duration::from_secs(WATCH_SECONDS.into()) + API_TIMEOUT;
            let outcome = timeout(time_limit, self.watch(&api, &mut version, &triggers)).await;
            if let Ok(Err(error)) = outcome {
                tracing::warn!(%error, "the watch of Secrets failed");
                sleep(AFTER_FAILURE).await;
            }
        }
    }

    /// Runs one watch request. kube's watcher would first list every Secret. Without a `version`, this instead starts
    /// at the current one and triggers every instance, which then reads its own Secrets.
    async fn watch(
        &self,
        api: &Api<PartialObjectMeta<Secret>>,
        version: &mut Option<String>,
        triggers: &Triggers,
    ) -> kube::Result<()> {
        if version.is_none() {
            *version = api.list(&ListParams::default().limit(1)).await?.metadata.resource_version;
            self.lock().values().flat_map(HashMap::keys).for_each(|name| triggers.send(name.clone()));
        }
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let mut events = std::pin::pin!(api.watch(&params, version.as_deref().unwrap_or_default()).await?);
        while let Some(event) = events.try_next().await? {
            *version = match event {
                WatchEvent::Added(secret) | WatchEvent::Modified(secret) | WatchEvent::Deleted(secret) => {
                    let (all, changed) = (self.lock(), secret.name_any());
                    let users = all.get(&secret.namespace().unwrap_or_default()).into_iter().flatten();
                    users.filter(|(_, used)| used.contains(&changed)).for_each(|(name, _)| triggers.send(name.clone()));
                    secret.resource_version()
                }
                WatchEvent::Bookmark(mark) => Some(mark.metadata.resource_version),
                WatchEvent::Error(_) => None,
            };
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Uses> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
