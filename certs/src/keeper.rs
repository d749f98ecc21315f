//! Keeps the Secret, the webhook configurations and the served certificate consistent. Every webhook replica runs a
//! keeper. Writes carry a resource version, so when two race, the loser adopts the winner's result in its next round.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, select_all};
use futures::{FutureExt, StreamExt};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use redisop_protocol::names::CERTIFICATE_VALIDITY;
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio::time::{sleep, timeout};

use crate::Resolver;
use crate::issue::Bundle;
use crate::overlap::Overlap;

/// The longest wait between rounds. Watches start a round at once; this covers expiry and a broken watch.
const ROUND: Duration = Duration::from_secs(10);
const SOON: Duration = Duration::from_secs(1);
const SHORTEST_BACKOFF: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(15);
/// A Secret with one of these annotations is managed by someone else, so the keeper only reads it.
const EXTERNAL: [&str; 2] = ["cert-manager.io/certificate-name", "redisop.dev/external"];

/// Why a round of the [`Keeper`] failed.
#[derive(Debug, thiserror::Error)]
pub enum KeeperError {
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot read or write the Secret: {0}")]
    Secret(#[source] kube::Error),
    #[error(
        "the external Secret is not used: it needs a current tls.crt for {0}, and the current ca.crt that it comes from"
    )]
    Unusable(String),
    #[error("cannot fill in the caBundle: {0}")]
    CaBundle(#[source] kube::Error),
    #[error("cannot serve the certificate: {0}")]
    Serve(#[from] rustls::Error),
    #[error("the API server does not answer")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

/// Issues and renews the webhook's certificate, and keeps the API server trusting it.
pub struct Keeper {
    pub client: Client,
    /// The name of the Secret, in the client's default namespace.
    pub secret: String,
    /// The name of both the mutating and the validating webhook configuration.
    pub configuration: String,
    pub dns_name: String,
    pub resolver: Arc<Resolver>,
}

impl Keeper {
    /// Runs rounds forever. A failed round leaves the current certificate in use.
    pub async fn run(self) {
        let secrets = Api::default_namespaced_with(self.client.clone(), &ApiResource::erase::<Secret>(&()));
        let of_configurations = self.configurations().map(|api| changes(api, &self.configuration));
        let mut changes = select_all(of_configurations.into_iter().chain([changes(secrets, &self.secret)]));
        let mut overlap = Overlap::default();
        loop {
            let outcome = async { timeout(TIMEOUT, self.round(&mut overlap)).await? }.await;
            let rest = outcome.unwrap_or_else(|error| {
                tracing::warn!("{error}");
                SOON
            });
            sleep(SHORTEST_BACKOFF).await;
            let _ = timeout(rest, changes.next()).await;
            while changes.next().now_or_never().flatten().is_some() {}
        }
    }

    fn configurations(&self) -> [Api<DynamicObject>; 2] {
        [
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        ]
        .map(|resource| Api::all_with(self.client.clone(), &resource))
    }

    /// Updates the Secret, the caBundles and the served certificate. Returns how long to wait for the next round.
    async fn round(&self, overlap: &mut Overlap) -> Result<Duration, KeeperError> {
        // Read these before the Secret: a patch that is based on an outdated Secret then fails on its resource version.
        let mut configurations = vec![];
        for api in self.configurations() {
            let stored = api.get_opt(&self.configuration).await.map_err(KeeperError::CaBundle)?;
            configurations.extend(stored.map(|stored| (api, stored)));
        }
        let bundle = match (self.stored_bundle().await, overlap.serving()) {
            // While the external Secret is unusable, the certificate that we serve must stay trusted.
            (Err(error @ KeeperError::Unusable(_)), Some(serving)) => {
                tracing::warn!("{error}");
                serving.clone()
            }
            (stored, _) => stored?,
        };
        for (api, stored) in &configurations {
            if let Some(patch) = trust(stored, &bundle, overlap) {
                let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
                api.patch(&self.configuration, &params, &patch).await.map_err(KeeperError::CaBundle)?;
            }
        }
        if overlap.is_time_to_serve(&bundle, OffsetDateTime::now_utc()) {
            self.resolver.set(&bundle.certificate, &bundle.key)?;
            overlap.now_serves(bundle.clone());
            tracing::info!(secret = self.secret, "serving its certificate");
        }
        Ok(if overlap.serves_ca_of(&bundle) { ROUND } else { SOON })
    }

    async fn stored_bundle(&self) -> Result<Bundle, KeeperError> {
        let api = Api::<Secret>::default_namespaced(self.client.clone());
        let mut secret = api.get_opt(&self.secret).await.map_err(KeeperError::Secret)?.unwrap_or_default();
        let data = secret.data.take().unwrap_or_default();
        let stored = Bundle::from_entries(|key| {
            data.get(key).map(|value| String::from_utf8_lossy(&value.0).into_owned()).unwrap_or_default()
        });
        let now = OffsetDateTime::now_utc();
        if EXTERNAL.iter().any(|key| secret.annotations().contains_key(*key)) {
            let is_usable = stored.is_usable(&self.dns_name, now);
            return is_usable.then_some(stored).ok_or_else(|| KeeperError::Unusable(self.dns_name.clone()));
        }
        let Some(bundle) = stored.renewed(&self.dns_name, now)? else { return Ok(stored) };

        secret.data = Some(bundle.entries().map(|(key, value)| (key.to_owned(), ByteString(value.into()))).into());
        secret.metadata.name = Some(self.secret.clone());
        secret.type_.get_or_insert_with(|| "kubernetes.io/tls".to_owned());
        let written = match secret.metadata.resource_version {
            Some(_) => api.replace(&self.secret, &PostParams::default(), &secret).await,
            None => api.create(&PostParams::default(), &secret).await,
        };
        written.map_err(KeeperError::Secret)?;
        tracing::info!(secret = self.secret, "issued a certificate");
        Ok(bundle)
    }
}

/// Returns the patch that updates a configuration's caBundles and its validity annotation, if they need one.
fn trust(configuration: &DynamicObject, bundle: &Bundle, overlap: &mut Overlap) -> Option<Value> {
    let mut change = |hook: &Value| {
        let present: ByteString = serde_json::from_value(hook["clientConfig"]["caBundle"].clone()).unwrap_or_default();
        let next = overlap.next_ca_bundle(bundle, &String::from_utf8_lossy(&present.0), OffsetDateTime::now_utc())?;
        Some(json!({"name": hook["name"], "clientConfig": {"caBundle": ByteString(next.into())}}))
    };
    let changes: Vec<Value> = configuration.data["webhooks"].as_array()?.iter().filter_map(&mut change).collect();
    let validity = bundle.validity().and_then(|(start, end)| {
        Some(format!("{}/{}", Timestamp::from_second(start).ok()?, Timestamp::from_second(end).ok()?))
    });
    let is_current = changes.is_empty() && configuration.annotations().get(CERTIFICATE_VALIDITY) == validity.as_ref();
    let version = &configuration.metadata.resource_version;
    let metadata = json!({"resourceVersion": version, "annotations": {CERTIFICATE_VALIDITY: validity}});
    (!is_current).then(|| json!({"metadata": metadata, "webhooks": changes}))
}

fn changes(api: Api<DynamicObject>, name: &str) -> BoxStream<'static, ()> {
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    watcher(api, config).default_backoff().map(drop).boxed()
}
