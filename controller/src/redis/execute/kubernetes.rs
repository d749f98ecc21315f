//! Sends the executor's writes to the API server, and its requests to the agents.

use std::net::IpAddr;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use redisop_api::operation::{RedisopOperation, api_resource};
use redisop_client::agent::CallError;
use redisop_client::credential::Credential;
use redisop_protocol::request::Request;
use serde_json::{Value, json};

use super::io::{ExecutorIo, Write};
use crate::events::{self, Notice};
use crate::objects::{Kind, ObjectKey};
use crate::redis::observe::Observation;
use crate::{Common, MANAGER, operation, removal, status};

/// The real outside of one reconcile.
pub struct Kubernetes<'a> {
    pub common: &'a Common,
    pub seen: &'a Observation,
}

impl Kubernetes<'_> {
    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.common.client.clone(), &self.seen.name.namespace)
    }

    async fn apply(&self, key: &ObjectKey, manifest: &Value) -> kube::Result<()> {
        let api = key.kind.api(&self.common.client, &self.seen.name.namespace);
        let after = match api.patch(&key.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(manifest)).await {
            Err(kube::Error::Api(status)) if status.is_invalid() && key.kind == Kind::PodDisruptionBudget => {
                // Someone has swapped `maxUnavailable` for `minAvailable`, or the other way round. An apply cannot
                // remove their field, and a PDB with both is invalid.
                let spec = &manifest["spec"];
                let limits =
                    json!({"spec": {"maxUnavailable": spec["maxUnavailable"], "minAvailable": spec["minAvailable"]}});
                api.patch(&key.name, &PatchParams::default(), &Patch::Merge(limits)).await?
            }
            outcome => outcome?,
        };
        let before = self.seen.stored.get(key).map(|stored| &**stored);
        if let Some(notice) = self.common.caches.note_apply(key, manifest, before, &after) {
            self.publish(notice).await;
        }
        Ok(())
    }
}

impl ExecutorIo for Kubernetes<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn write(&self, write: Write<'_>) -> kube::Result<()> {
        let (client, instance) = (&self.common.client, &self.seen.name);
        let (patching, posting) = (PatchParams::default(), PostParams::default());
        match write {
            Write::PatchPod { name, metadata } => {
                self.api::<Pod>().patch_metadata(name, &patching, &Patch::Merge(json!({"metadata": metadata}))).await?;
            }
            Write::MarkPodUnready { name, uid } => {
                let condition = json!({
                    "type": "Ready", "status": "False", "reason": "AgentSilent", "lastTransitionTime": Time(self.now()),
                });
                let patch = Patch::Strategic(json!({"metadata": {"uid": uid}, "status": {"conditions": [condition]}}));
                self.api::<Pod>().patch_status(name, &patching, &patch).await?;
            }
            Write::RemovePod { name, uid, is_eviction } => {
                let client = if is_eviction { &self.common.client_without_retries } else { client };
                // A refusal by the PDB is no failure: another disruption came first, which its status will soon show.
                removal::remove(&Api::namespaced(client.clone(), &instance.namespace), name, uid, is_eviction).await?;
            }
            Write::GrowPvc(name) => {
                let size = self.seen.instance.storage.as_ref().map(|storage| &storage.size_as_written);
                let patch = Patch::Merge(json!({"spec": {"resources": {"requests": {"storage": size}}}}));
                self.api::<PersistentVolumeClaim>().patch(name, &patching, &patch).await?;
            }
            Write::Secret(secret) if secret.metadata.resource_version.is_some() => {
                self.api::<Secret>().replace(&secret.name_any(), &posting, secret).await?;
            }
            Write::Secret(secret) => drop(self.api::<Secret>().create(&posting, secret).await?),
            Write::Apply(key, manifest) => self.apply(key, manifest).await?,
            Write::Delete(key, params) => {
                drop(key.kind.api(client, &instance.namespace).delete(&key.name, params).await?)
            }
            Write::CreateOperation(operation) => {
                drop(self.api::<RedisopOperation>().create(&posting, operation).await?)
            }
            Write::DeleteOperation(name) => {
                self.api::<RedisopOperation>().delete(name, &DeleteParams::default()).await?;
            }
            Write::PatchResource(metadata) => {
                let api = Api::<DynamicObject>::namespaced_with(
                    client.clone(),
                    &instance.namespace,
                    &api_resource(instance.kind),
                );
                api.patch_metadata(&instance.name, &patching, &Patch::Merge(json!({"metadata": metadata}))).await?;
            }
            Write::Status(whole) => status::write(client, instance, &self.seen.redis.metadata, whole.clone()).await?,
        }
        Ok(())
    }

    async fn write_operation(&self, operation: &RedisopOperation) -> kube::Result<RedisopOperation> {
        operation::write(&self.common.client, operation).await
    }

    async fn call<R: Request + Sync>(
        &self,
        ip: IpAddr,
        token: &Credential,
        request: &R,
    ) -> Result<R::Reply, CallError> {
        self.common.agents.call(ip, token, request).await
    }

    async fn publish(&self, notice: Notice) {
        let about = ObjectReference { kind: Some(self.seen.name.kind.to_string()), ..self.seen.redis.object_ref(&()) };
        events::publish(&self.common.recorder, &about, notice).await;
    }
}
