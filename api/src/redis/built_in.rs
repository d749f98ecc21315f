//! The built-in defaults. What follows from other fields (the Sentinels' number and quorum, the budgets,
//! maxmemory) is not among them, so that it keeps following.

use std::time::Duration;

use serde_json::{Value, json};

use crate::defaults::FieldDefault;
use crate::duration::{self, DurationText};

pub const REPLICAS: u32 = 3;
pub const IMAGE: &str = "redis:8.8";
pub const MASTER_NAME: &str = "redismaster";
pub const DOWN_AFTER: Duration = Duration::from_secs(2);
pub const FAILOVER_TIMEOUT: Duration = Duration::from_secs(3);
pub const PARALLEL_SYNCS: u32 = 2;
pub const HAPROXY_REPLICAS: u32 = 2;
pub const HAPROXY_IMAGE: &str = "haproxy:3.2";
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
pub const CHECK_INTERVAL: Duration = Duration::from_secs(1);
pub const MAX_CONNECTIONS: u32 = 1024;

pub fn built_in_defaults() -> Vec<FieldDefault> {
    let time = |field: &'static str, value: Duration| FieldDefault::new(field, duration::format(value));
    // HAProxy would read 0 as "never", and leak the connections of clients that vanish.
    let timeout = |field: &'static str, value: Duration| FieldDefault { is_unset: is_zero, ..time(field, value) };
    vec![
        FieldDefault::new("spec.replicas", REPLICAS),
        FieldDefault::new("spec.image", IMAGE),
        FieldDefault::new("spec.auth", json!({"enabled": true})),
        FieldDefault::new("spec.paused", false),
        FieldDefault::new("spec.sentinel.masterName", MASTER_NAME),
        time("spec.sentinel.downAfter", DOWN_AFTER),
        time("spec.sentinel.failoverTimeout", FAILOVER_TIMEOUT),
        FieldDefault::new("spec.sentinel.parallelSyncs", PARALLEL_SYNCS),
        FieldDefault::new("spec.sentinel.auth", json!({"enabled": true})),
        FieldDefault::new("spec.haproxy.enabled", false),
        FieldDefault::new("spec.haproxy.replicas", HAPROXY_REPLICAS),
        FieldDefault::new("spec.haproxy.image", HAPROXY_IMAGE),
        timeout("spec.haproxy.timeouts.connect", CONNECT_TIMEOUT),
        timeout("spec.haproxy.timeouts.client", IDLE_TIMEOUT),
        timeout("spec.haproxy.timeouts.server", IDLE_TIMEOUT),
        time("spec.haproxy.checkInterval", CHECK_INTERVAL),
        FieldDefault::new("spec.haproxy.maxConnections", MAX_CONNECTIONS),
    ]
}

fn is_zero(value: &Value) -> bool {
    serde_json::from_value::<DurationText>(value.clone()).is_ok_and(|text| text.parse() == Ok(Duration::ZERO))
}
