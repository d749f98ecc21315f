//! The admission policy that refuses the deletion of our CRDs, which would delete every database of their kind.
//!
//! The webhook creates the policy, and no manifest has it: `kubectl delete -k` would remove it with the rest, and a
//! second run would then delete the CRDs. Like the CRDs, the policy outlasts the installation.

use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use redisop_api::GROUP;
use redisop_protocol::names::WEBHOOK_DEPLOYMENT;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

/// The webhook's ClusterRole allows only this name.
const NAME: &str = "redisop-crds";
const API_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Applies the policy and its binding, and retries until that works.
pub async fn ensure(client: Client) {
    while let Err(error) = apply_both(&client).await {
        tracing::warn!("cannot apply the admission policy {NAME}: {error:#}");
        sleep(RETRY_INTERVAL).await;
    }
}

async fn apply_both(client: &Client) -> anyhow::Result<()> {
    let message = format!(
        "this would delete every resource of its kind; if you mean to, first run: \
         kubectl delete validatingadmissionpolicy,validatingadmissionpolicybinding {NAME}"
    );
    let deletions = json!({
        "apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["v1"],
        "resources": ["customresourcedefinitions"], "operations": ["DELETE"],
    });
    let policy = json!({
        "matchConstraints": {"resourceRules": [deletions]},
        "matchConditions": [{"name": "ours", "expression": format!("oldObject.spec.group == '{GROUP}'")}],
        "validations": [{"expression": "false", "message": message, "reason": "Forbidden"}],
    });
    apply(client, &ApiResource::erase::<ValidatingAdmissionPolicy>(&()), policy).await?;
    let binding = json!({"policyName": NAME, "validationActions": ["Deny"]});
    apply(client, &ApiResource::erase::<ValidatingAdmissionPolicyBinding>(&()), binding).await
}

async fn apply(client: &Client, kind: &ApiResource, spec: Value) -> anyhow::Result<()> {
    let object = Patch::Apply(DynamicObject::new(NAME, kind).data(json!({"spec": spec})));
    let api = Api::<DynamicObject>::all_with(client.clone(), kind);
    timeout(API_TIMEOUT, api.patch(NAME, &PatchParams::apply(WEBHOOK_DEPLOYMENT).force(), &object)).await??;
    Ok(())
}
