//! The Services that clients use today. They can keep their names, and select redisop's pods.

use redisop_protocol::names::{REDIS_PORT, SENTINEL_PORT};
use serde_json::{Map, Value};

use super::origin::Field;

/// The pods that a Service selects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServiceTarget {
    Master,
    Replicas,
    AnyServer,
    Sentinels,
    ServersAndSentinels,
}

/// A Service of the old installation, which can be recreated in front of the new pods.
#[derive(Clone)]
pub struct OldService {
    pub name: String,
    pub target: ServiceTarget,
    pub port: i64,
    pub sentinel_port: i64,
    pub is_headless: bool,
    pub node_port: Option<i64>,
    pub sentinel_node_port: Option<i64>,
    pub annotations: Map<String, Value>,
    /// Further fields of the Service's spec, such as its type.
    pub exposure: Map<String, Value>,
}

impl OldService {
    /// Describes a ClusterIP Service on the default ports.
    pub fn new(name: String, target: ServiceTarget) -> Self {
        let (node_port, sentinel_node_port, annotations, exposure) = Default::default();
        let (port, sentinel_port) = (REDIS_PORT.into(), SENTINEL_PORT.into());
        Self {
            name,
            target,
            port,
            sentinel_port,
            is_headless: false,
            node_port,
            sentinel_node_port,
            annotations,
            exposure,
        }
    }

    /// Makes the Service headless.
    pub fn headless(self) -> Self {
        Self { is_headless: true, ..self }
    }

    /// Sets the Redis port, unless `port` is missing or out of range.
    pub fn on(self, port: Option<i64>) -> Self {
        Self { port: port.filter(|port| (1..=65535).contains(port)).unwrap_or(self.port), ..self }
    }

    /// Adds annotations, without marking their field as read.
    pub fn annotated(mut self, annotations: &Field<'_>) -> Self {
        self.annotations
            .extend(annotations.entries().iter().map(|(key, value)| (key.to_string(), value.peek().into())));
        self
    }
}
