//! The kinds of resource that we define.

use std::sync::OnceLock;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::core::ApiResource;
use redisop_protocol::names::TargetKind;
use serde_json::json;
use strum::{EnumString, IntoStaticStr};

use crate::cluster::RedisCluster;
use crate::nfs::NfsServer;
use crate::operation::RedisopOperation;
use crate::policy::RedisopPolicy;
use crate::redis::{self, Redis};
use crate::shape::Shape;

/// The API group of all redisop resources.
pub const GROUP: &str = "redisop.dev";
/// The `apiVersion` of all redisop resources.
pub const API_VERSION: &str = "redisop.dev/v1alpha1";

/// One of redisop's custom resource kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
pub enum Kind {
    Redis,
    #[strum(serialize = "RedisopOperation")]
    Operation,
    #[strum(serialize = "NFSServer")]
    NfsServer,
    #[strum(serialize = "RedisopPolicy")]
    Policy,
    RedisCluster,
}

impl Kind {
    /// Every kind, in the order of the generated CRDs.
    pub const ALL: [Self; 5] = [Self::Redis, Self::Operation, Self::NfsServer, Self::Policy, Self::RedisCluster];

    /// Returns the name that a manifest has in `kind`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Returns the kind with exactly this name.
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// Returns how the API server addresses this kind.
    pub fn api_resource(self) -> ApiResource {
        match self {
            Self::Redis => ApiResource::erase::<Redis>(&()),
            Self::Operation => ApiResource::erase::<RedisopOperation>(&()),
            Self::NfsServer => ApiResource::erase::<NfsServer>(&()),
            Self::Policy => ApiResource::erase::<RedisopPolicy>(&()),
            Self::RedisCluster => ApiResource::erase::<RedisCluster>(&()),
        }
    }

    pub(crate) fn crd(self) -> CustomResourceDefinition {
        match self {
            Self::Redis => redis::crd(),
            Self::Operation => RedisopOperation::crd(),
            Self::NfsServer => NfsServer::crd(),
            Self::Policy => RedisopPolicy::crd(),
            Self::RedisCluster => RedisCluster::crd(),
        }
    }

    /// Returns the shape of the spec. It is read from the CRD, so we know exactly the fields that the API server does.
    pub(crate) fn spec_shape(self) -> &'static Shape {
        static SHAPES: [OnceLock<Shape>; Kind::ALL.len()] = [const { OnceLock::new() }; Kind::ALL.len()];
        SHAPES[self as usize].get_or_init(|| {
            Shape::of_schema(
                &json!(self.crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
            )
        })
    }
}

/// Returns the API resource of a kind that an operation can target.
pub fn api_resource(kind: TargetKind) -> ApiResource {
    match kind {
        TargetKind::Redis => Kind::Redis.api_resource(),
        TargetKind::RedisCluster => Kind::RedisCluster.api_resource(),
        TargetKind::NfsServer => Kind::NfsServer.api_resource(),
        TargetKind::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
    }
}
