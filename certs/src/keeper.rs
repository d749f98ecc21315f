//! Keeps the Secret, the webhook configurations and the served certificate in step. Every replica runs one;
//! writes carry a resource version, so when two race, the loser takes the winner's on its next round.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::serde::Serialize;
use k8s_openapi::serde::de::DeserializeOwned;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::Resolver;
use crate::issue::Bundle;

const ROUND: Duration = Duration::from_secs(10);
const AFTER_ERROR: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum KeeperError {
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot read or write the Secret: {0}")]
    Secret(#[source] kube::Error),
    #[error("cannot fill in the caBundle: {0}")]
    CaBundle(#[source] kube::Error),
    #[error("cannot serve the certificate: {0}")]
    Serve(#[from] rustls::Error),
    #[error("the API server does not answer")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

pub struct Keeper {
    pub client: Client,
    /// In the client's default namespace.
    pub secret: String,
    /// The name of both the mutating and the validating webhook configuration.
    pub configuration: String,
    pub dns_name: String,
    pub resolver: Arc<Resolver>,
}

impl Keeper {
    /// Never returns. A failed round leaves the current certificate in use.
    pub async fn run(self) {
        loop {
            let outcome = async { tokio::time::timeout(PATIENCE, self.round()).await? }.await;
            if let Err(error) = &outcome {
                tracing::warn!("{error}");
            }
            tokio::time::sleep(if outcome.is_ok() { ROUND } else { AFTER_ERROR }).await;
        }
    }

    async fn round(&self) -> Result<(), KeeperError> {
        let bundle = self.stored_bundle().await?;
        // Trust first: a certificate that is served before its CA is known would fail every request.
        self.trust::<MutatingWebhookConfiguration>(&bundle.trusted).await.map_err(KeeperError::CaBundle)?;
        self.trust::<ValidatingWebhookConfiguration>(&bundle.trusted).await.map_err(KeeperError::CaBundle)?;
        Ok(self.resolver.set(&bundle.certificate, &bundle.key)?)
    }

    async fn stored_bundle(&self) -> Result<Bundle, KeeperError> {
        let api = Api::<Secret>::default_namespaced(self.client.clone());
        let mut secret = api.get_opt(&self.secret).await.map_err(KeeperError::Secret)?.unwrap_or_default();
        let data = secret.data.take().unwrap_or_default();
        let read =
            |key: &str| data.get(key).map(|value| String::from_utf8_lossy(&value.0).into_owned()).unwrap_or_default();
        let stored = Bundle {
            trusted: read("ca.crt"),
            ca_key: read("ca.key"),
            certificate: read("tls.crt"),
            key: read("tls.key"),
        };
        let Some(bundle) = stored.renewed(&self.dns_name, OffsetDateTime::now_utc())? else { return Ok(stored) };

        let Bundle { trusted, ca_key, certificate, key } = bundle.clone();
        let values = [("ca.crt", trusted), ("ca.key", ca_key), ("tls.crt", certificate), ("tls.key", key)];
        secret.data = Some(BTreeMap::from(values.map(|(key, value)| (key.to_owned(), ByteString(value.into_bytes())))));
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

    async fn trust<K>(&self, trusted: &str) -> kube::Result<()>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let api = Api::<K>::all(self.client.clone());
        let (stored, wanted) = (json!(api.get(&self.configuration).await?), json!(ByteString(trusted.into())));
        let hooks = stored["webhooks"].as_array().into_iter().flatten();
        let outdated = hooks.filter(|hook| hook["clientConfig"]["caBundle"] != wanted);
        let changes: Vec<Value> =
            outdated.map(|hook| json!({"name": hook["name"], "clientConfig": {"caBundle": wanted}})).collect();
        if !changes.is_empty() {
            let patch =
                json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, "webhooks": changes});
            api.patch(&self.configuration, &PatchParams::default(), &Patch::Strategic(patch)).await?;
        }
        Ok(())
    }
}
