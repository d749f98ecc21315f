//! The resources of redisop, with their defaults and rules. No I/O happens here, so the webhook and the
//! controller reach the same verdict by calling the same functions.

pub mod admission;
pub mod budget;
pub mod defaults;
pub mod duration;
pub mod findings;
pub mod names;
pub mod operation;
pub mod quantity;
pub mod redis;
mod schema;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The definitions of all our resources.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![redis::Redis::crd(), operation::RedisopOperation::crd()]
}
