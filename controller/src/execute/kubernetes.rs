//! Sends the executor's writes to the API server, and its requests to the pods.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Status;
use kube::{Api, Resource, ResourceExt};
use redisop_api::api_resource;
use redisop_api::operation::RedisopOperation;
use redisop_client::agent::CallError;
use redisop_client::credential::Credential;
use redisop_protocol::names::{InstanceName, ROLE_LABEL};
use redisop_protocol::report::Unreachable;
use redisop_protocol::request::Request;
use redisop_protocol::requests::Member;
use redisop_rollout::external::pod::Reply;
use serde_json::{Value, json};

use super::io::ExecutorIo;
use super::{removal, status};
use crate::endpoint::Endpoint;
use crate::events::{self, Notice};
use crate::objects::{Object, ObjectKey, random_password};
use crate::plan::Write;
use crate::{Common, MANAGER, operation};

const NO_CREDENTIALS: &str = "the controller has no credentials for it";

/// The real outside of one reconcile.
pub struct Kubernetes<'a> {
    pub common: &'a Common,
    pub name: &'a InstanceName,
    /// The resource's metadata, as it was observed.
    pub metadata: &'a ObjectMeta,
    /// The resource's objects, as they were observed.
    pub stored: &'a BTreeMap<ObjectKey, Arc<Object>>,
    pub pods: Option<PodClient>,
}

/// How the controller sends requests to the resource's pods.
pub enum PodClient {
    Agents(Credential),
    External(Box<Endpoint>),
}

impl Kubernetes<'_> {
    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.common.client.clone(), &self.name.namespace)
    }

    async fn patch_pod(&self, pod: &str, metadata: &Value) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.api::<Pod>().patch_metadata(pod, &PatchParams::default(), &patch).await.map(drop)
    }

    fn resources(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.common.client.clone(), &self.name.namespace, &api_resource(self.name.kind))
    }

    /// Fails with a conflict if the resource is gone or going, which the cache may not show yet. An orphan that such a
    /// resource adopts is deleted by the garbage collector.
    async fn ensure_may_adopt(&self) -> kube::Result<()> {
        let live = self.resources().get_metadata_opt(&self.name.name).await?.map(|resource| resource.metadata);
        if live.is_some_and(|live| live.uid == self.metadata.uid && live.deletion_timestamp.is_none()) {
            return Ok(());
        }
        Err(kube::Error::Api(Status::failure("the resource has been deleted", "Conflict").with_code(409).boxed()))
    }

    async fn apply(&self, key: &ObjectKey, manifest: &Object) -> kube::Result<()> {
        let before = self.stored.get(key).map(|stored| &**stored);
        if before.is_some_and(|before| before.metadata().owner_references.as_ref().is_none_or(Vec::is_empty)) {
            self.ensure_may_adopt().await?;
        }
        let (api, params) =
            (key.kind.api(&self.common.client, &self.name.namespace), PatchParams::apply(MANAGER).force());
        let after = match api.patch(&key.name, &params, &Patch::Apply(manifest)).await {
            Err(kube::Error::Api(status))
                if status.is_invalid()
                    && let Object::PodDisruptionBudget(pdb) = manifest =>
            {
                // Someone has swapped `maxUnavailable` for `minAvailable`, or the other way round. An apply cannot
                // remove their field, and a PDB with both is invalid.
                let spec = pdb.spec.clone().unwrap_or_default();
                let limits =
                    json!({"spec": {"maxUnavailable": spec.max_unavailable, "minAvailable": spec.min_available}});
                api.patch(&key.name, &PatchParams::default(), &Patch::Merge(limits)).await?
            }
            Err(kube::Error::Api(status)) if status.is_invalid() && manifest.cluster_ip().is_some() => {
                // An NFS server's previous ClusterIP is taken, or is from another cluster. Let Kubernetes choose.
                let mut anywhere = manifest.clone();
                anywhere.set_cluster_ip(None);
                api.patch(&key.name, &params, &Patch::Apply(anywhere)).await?
            }
            outcome => outcome?,
        };
        if let Some(notice) =
            self.common.caches.note_apply(key, manifest, before, &Object::from_reply(key.kind, &after)?)
        {
            self.publish(notice).await;
        }
        Ok(())
    }

    async fn publish(&self, notice: Notice) {
        let resource = DynamicObject { types: None, metadata: self.metadata.clone(), data: Value::Null };
        events::publish(&self.common.recorder, &resource.object_ref(&api_resource(self.name.kind)), notice).await;
    }
}

impl ExecutorIo for Kubernetes<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn write(&self, write: &Write) -> kube::Result<()> {
        let (client, namespace) = (&self.common.client, &self.name.namespace);
        let (patching, posting) = (PatchParams::default(), PostParams::default());
        match write {
            Write::SetRole { pod, role } => self.patch_pod(pod, &json!({"labels": {ROLE_LABEL: role}})).await,
            Write::PatchPod { pod, metadata } => self.patch_pod(pod, metadata).await,
            Write::MarkPodUnready(pod) => {
                let condition = json!({
                    "type": "Ready", "status": "False", "reason": "AgentSilent", "lastTransitionTime": Time(self.now()),
                });
                let patch = json!({"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}});
                self.api::<Pod>().patch_status(&pod.name, &patching, &Patch::Strategic(patch)).await.map(drop)
            }
            Write::EvictPod(pod) => {
                removal::evict(&Api::namespaced(self.common.client_without_retries.clone(), namespace), pod).await
            }
            Write::DeletePod(pod) => removal::delete(&self.api(), pod).await,
            Write::CreatePvc(pvc) => self.api::<PersistentVolumeClaim>().create(&posting, pvc).await.map(drop),
            Write::GrowPvc { name, size } => {
                let patch = Patch::Merge(json!({"spec": {"resources": {"requests": {"storage": size}}}}));
                self.api::<PersistentVolumeClaim>().patch(name, &patching, &patch).await.map(drop)
            }
            Write::PatchPvc { name, metadata } => {
                let patch = Patch::Merge(json!({"metadata": metadata}));
                self.api::<PersistentVolumeClaim>().patch_metadata(name, &patching, &patch).await.map(drop)
            }
            Write::Secret(secret) if secret.metadata.resource_version.is_some() => {
                if !secret.owner_references().is_empty() {
                    self.ensure_may_adopt().await?;
                }
                self.api::<Secret>().replace(&secret.name_any(), &posting, secret).await.map(drop)
            }
            Write::Secret(secret) => self.api::<Secret>().create(&posting, secret).await.map(drop),
            Write::GenerateSecret { secret, keys } => {
                let values = keys.iter().map(|key| Some((key.clone(), random_password().ok()?))).collect::<Option<_>>();
                let values = values.ok_or_else(|| kube::Error::Service("there is no source of randomness".into()))?;
                let secret = Secret { string_data: Some(values), ..Secret::clone(secret) };
                self.api::<Secret>().create(&posting, &secret).await.map(drop)
            }
            Write::Apply(key, manifest) => self.apply(key, manifest).await,
            Write::Delete { key, uid, keeps_pods } => {
                let params = if *keeps_pods { DeleteParams::orphan() } else { DeleteParams::background() };
                let params = params.preconditions(Preconditions { uid: Some(uid.clone()), resource_version: None });
                key.kind.api(client, namespace).delete(&key.name, &params).await.map(drop)
            }
            Write::CreateOperation(operation) => {
                self.api::<RedisopOperation>().create(&posting, operation).await.map(drop)
            }
            Write::DeleteOperation(name) => {
                self.api::<RedisopOperation>().delete(name, &DeleteParams::default()).await.map(drop)
            }
            Write::PatchResource(metadata) => self
                .resources()
                .patch_metadata(&self.name.name, &patching, &Patch::Merge(json!({"metadata": metadata})))
                .await
                .map(drop),
            Write::Event(notice) => {
                self.publish(notice.clone()).await;
                Ok(())
            }
        }
    }

    async fn write_status(&self, status: &Value) -> kube::Result<()> {
        status::write(&self.common.client, self.name, self.metadata, status.clone()).await
    }

    async fn write_operation(&self, operation: &RedisopOperation) -> kube::Result<RedisopOperation> {
        operation::write(&self.common.client, operation).await
    }

    async fn call<R: Request + Sync>(&self, ip: IpAddr, request: &R) -> Result<R::Reply, CallError> {
        match &self.pods {
            Some(PodClient::Agents(token)) => self.common.agents.call(ip, token, request).await,
            _ => Err(Unreachable::Other(NO_CREDENTIALS.into()).into()),
        }
    }

    async fn post(&self, pod: &Member, path: &str, body: &Value) -> Result<Reply, String> {
        match &self.pods {
            Some(PodClient::External(endpoint)) => endpoint.post(pod, path, body).await,
            _ => Err(NO_CREDENTIALS.into()),
        }
    }
}
