//! The built-in defaults. Values that derive from other fields (the Sentinels' number and quorum, the PDBs, maxmemory)
//! are not written into the spec, so that they keep following those fields.

use std::sync::LazyLock;
use std::time::Duration;

use serde_json::json;

use crate::defaults::FieldDefault;
use crate::duration;

/// The default of `spec.replicas`, which counts the master too.
pub const REPLICAS: u32 = 3;
/// The default of `spec.image`.
pub const IMAGE: &str = "redis:8.8";
/// The default of `spec.sentinel.masterName`.
pub const MASTER_NAME: &str = "redismaster";
/// The default of `spec.sentinel.downAfter`.
pub const DOWN_AFTER: Duration = Duration::from_secs(2);
/// The default of `spec.sentinel.failoverTimeout`.
pub const FAILOVER_TIMEOUT: Duration = Duration::from_secs(3);
/// The default of `spec.sentinel.parallelSyncs`.
pub const PARALLEL_SYNCS: u32 = 2;
/// The default of `spec.haproxy.replicas`.
pub const HAPROXY_REPLICAS: u32 = 2;
/// The default of `spec.haproxy.image`.
pub const HAPROXY_IMAGE: &str = "haproxy:3.2";
/// The default of `spec.haproxy.timeouts.connect`.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The default of `spec.haproxy.timeouts.client` and `server`.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The default of `spec.haproxy.checkInterval`.
pub const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The default of `spec.haproxy.maxConnections`.
pub const MAX_CONNECTIONS: u32 = 1024;
/// The default of `spec.gateway.replicas`.
pub const GATEWAY_REPLICAS: u32 = 2;
/// The default of `spec.gateway.holdTimeout`.
pub const HOLD_TIMEOUT: Duration = Duration::from_secs(10);
/// The default of `spec.gateway.maxConnections`.
pub const GATEWAY_CONNECTIONS: u32 = 20_000;

pub static DEFAULTS: LazyLock<Vec<FieldDefault>> = LazyLock::new(|| {
    let time = |field: &'static str, value: Duration| FieldDefault::built_in(field, duration::format(value));
    vec![
        FieldDefault::built_in("spec.replicas", REPLICAS),
        FieldDefault::built_in("spec.image", IMAGE),
        FieldDefault::built_in("spec.auth", json!({"enabled": true})),
        FieldDefault::built_in("spec.paused", false),
        FieldDefault::built_in("spec.sentinel.masterName", MASTER_NAME),
        time("spec.sentinel.downAfter", DOWN_AFTER),
        time("spec.sentinel.failoverTimeout", FAILOVER_TIMEOUT),
        FieldDefault::built_in("spec.sentinel.parallelSyncs", PARALLEL_SYNCS),
        FieldDefault::built_in("spec.sentinel.auth", json!({"enabled": true})),
        FieldDefault::built_in("spec.haproxy.enabled", false),
        FieldDefault::built_in("spec.haproxy.replicas", HAPROXY_REPLICAS),
        FieldDefault::built_in("spec.haproxy.image", HAPROXY_IMAGE),
        time("spec.haproxy.timeouts.connect", CONNECT_TIMEOUT),
        time("spec.haproxy.timeouts.client", IDLE_TIMEOUT),
        time("spec.haproxy.timeouts.server", IDLE_TIMEOUT),
        time("spec.haproxy.checkInterval", CHECK_INTERVAL),
        FieldDefault::built_in("spec.haproxy.maxConnections", MAX_CONNECTIONS),
        FieldDefault::built_in("spec.gateway.enabled", false),
        FieldDefault::built_in("spec.gateway.replicas", GATEWAY_REPLICAS),
        time("spec.gateway.holdTimeout", HOLD_TIMEOUT),
        FieldDefault::built_in("spec.gateway.maxConnections", GATEWAY_CONNECTIONS),
    ]
});
