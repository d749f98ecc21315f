//! Writes the status of a resource.

use kube::Api;
use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams};
use redisop_api::API_VERSION;
use redisop_api::api_resource;
use redisop_protocol::names::InstanceName;
use serde_json::{Value, json};

use crate::MANAGER;

/// Applies the status to the resource that was `observed`. Fails with a conflict if another has taken its name: that
/// one would inherit an epoch or a finished restore that is not its own.
pub async fn write(
    client: &kube::Client,
    name: &InstanceName,
    observed: &ObjectMeta,
    status: Value,
) -> kube::Result<()> {
    let api: Api<DynamicObject> = Api::namespaced_with(client.clone(), &name.namespace, &api_resource(name.kind));
    let mut body = json!({"apiVersion": API_VERSION, "kind": name.kind, "status": status});
    // The status subresource ignores a uid in the request, and checks a resource version.
    let mut version = observed.resource_version.clone();
    loop {
        body["metadata"] = json!({"resourceVersion": version});
        match api.patch_status(&name.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(&body)).await {
            Err(kube::Error::Api(conflict)) if conflict.is_conflict() => {
                let current = api.get_metadata(&name.name).await?.metadata;
                if current.uid != observed.uid {
                    return Err(kube::Error::Api(conflict));
                }
                version = current.resource_version;
            }
            outcome => return outcome.map(drop),
        }
    }
}
