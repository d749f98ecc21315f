//! The Secret that applications mount.

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use redisop_api::names::{Component, REDIS_PORT, SENTINEL_PORT};
use redisop_topology::access::{Access, DEFAULT_USER};

use super::{Data, Vault, passwords};
use crate::redis::observe::Observation;

/// Absent while the pods are not given the password that it would hold.
pub fn content(seen: &Observation, vault: &Vault, access: &Access) -> Option<Data> {
    let (name, instance) = (&seen.name, &seen.instance);
    if !passwords::is_current(name, instance, vault, access) {
        return None;
    }
    // Without the cluster's domain, which a pod's resolver adds.
    let address = |service: String| format!("{service}.{}.svc", name.namespace);
    let host = address(match (&instance.sharding, &instance.haproxy) {
        (Some(_), _) => name.cluster_service(),
        (None, Some(_)) => name.of(Component::Haproxy),
        (None, None) => name.master_service(),
    });
    let password = passwords::in_effect(name, instance, vault, access);
    let login = password.map(|password| format!("{DEFAULT_USER}:{}@", percent_encode(password, NON_ALPHANUMERIC)));
    let scheme = if access.tls.is_some() { "rediss" } else { "redis" };
    let uri = format!("{scheme}://{}{host}:{REDIS_PORT}", login.unwrap_or_default());

    let mut texts = vec![("host", host), ("port", REDIS_PORT.to_string()), ("uri", uri)];
    texts.extend(access.tls.as_ref().map(|tls| ("ca.crt", tls.trusted.clone())));
    texts.extend(instance.read_port().map(|port| ("readPort", port.to_string())));
    if instance.count(Component::Sentinel) > 0 {
        texts.push(("sentinelHost", address(name.of(Component::Sentinel))));
        texts.push(("sentinelPort", SENTINEL_PORT.to_string()));
        texts.push(("masterName", instance.sentinels.tuning.master_name.clone()));
    }
    let mut data: Data = texts.into_iter().map(|(key, text)| (key, text.into_bytes())).collect();
    data.extend(password.map(|password| ("password", password.to_vec())));
    Some(data)
}
