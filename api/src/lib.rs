//! The custom resources of redisop, with their defaults and validation rules. No I/O happens here, so the webhook, the
//! controller and `kubectl redisop check` reach the same verdict by calling the same functions.
//!
//! Start with [`redis::RedisSpec`], which users write, and [`redis::Instance`], which it resolves to. To resolve a spec
//! is to validate it, parse its values and fill in its defaults. [`admission::review`] is the entry point of admission.

pub mod admission;
pub mod cluster;
pub mod conditions;
pub mod defaults;
pub mod duration;
mod expression;
pub mod findings;
mod kind;
mod labels;
mod naming;
pub mod nfs;
pub mod operation;
pub mod pdb;
pub mod policy;
pub mod problem;
pub mod quantity;
pub mod redis;
mod schema;
mod shape;
mod spelling;
pub mod target;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub use kind::{API_VERSION, GROUP, Kind, api_resource};
pub use labels::is_label;

/// The annotations that keep Helm and Argo CD from deleting an object.
pub const KEEP_ANNOTATIONS: [(&str, &str); 2] =
    [("helm.sh/resource-policy", "keep"), ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false")];

/// Returns the CRDs of all redisop resources.
pub fn crds() -> Vec<CustomResourceDefinition> {
    // Deleting a CRD deletes every resource of its kind, so no installer may delete one.
    let kept = |mut crd: CustomResourceDefinition| {
        crd.metadata.annotations = Some(KEEP_ANNOTATIONS.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        crd
    };
    Kind::ALL.map(Kind::crd).map(kept).into()
}
