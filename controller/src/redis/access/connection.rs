//! The Secrets that applications mount: the instance's connection Secret, and the generated one of each user.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use redisop_api::redis::User;
use redisop_protocol::access::{Access, DEFAULT_USER};
use redisop_protocol::endpoint::Endpoint;
use redisop_protocol::names::{Component, REDIS_PORT, SENTINEL_PORT};

use super::{Data, Secrets, passwords};
use crate::redis::external::Addresses;
use crate::redis::manifests::secrets;
use crate::redis::observation::Observation;

/// The Secret key that holds the `redis://` or `rediss://` URI.
pub const URI_KEY: &str = "uri";

/// Returns the connection Secret's data, or `None` until the access Secret has the password that it would hold.
pub fn content(seen: &Observation, secrets: &Secrets, access: &Access) -> Option<Data> {
    let (name, instance) = (&seen.name, &seen.instance);
    if !passwords::is_current(name, instance, secrets, access) {
        return None;
    }
    let password = passwords::in_effect(name, instance, secrets, access);
    let texts = [addresses(seen, access), uris(seen, access, password.map(|password| (DEFAULT_USER, password)))];
    let mut data: Data = texts.concat().into_iter().filter_map(|(key, text)| Some((key, text?.into_bytes()))).collect();
    data.extend(password.map(|password| ("password", password.to_vec())));
    Some(data)
}

/// Returns the user's generated Secret with the keys that say how to connect, unless it has them already. Its password
/// and any other keys stay, since people edit it.
pub fn of_user(seen: &Observation, secrets: &Secrets, access: &Access, user: &User) -> Option<Secret> {
    let source = secrets::of_user(&seen.name, user).filter(|source| source.is_generated)?;
    let stored = secrets.0.get(&source.name).filter(|_| !secrets.is_foreign(&seen.name, &source.name))?;
    let mut texts = addresses(seen, access);
    texts.push(("username", Some(user.name.clone())));
    if let Some(password) = passwords::given_to_pods(&seen.name, secrets, access, &user.name, &source) {
        texts.extend(uris(seen, access, Some((&user.name, password))));
    }
    let mut data = stored.data.clone().unwrap_or_default();
    for (key, text) in texts {
        match text {
            Some(text) => data.insert(key.to_owned(), ByteString(text.into_bytes())),
            None => data.remove(key),
        };
    }
    let is_due = stored.data.as_ref() != Some(&data) && stored.immutable != Some(true);
    is_due.then(|| Secret { data: Some(data), ..stored.clone() })
}

/// Returns each key that is the same for all users, with its value if the instance has one.
fn addresses(seen: &Observation, access: &Access) -> Vec<(&'static str, Option<String>)> {
    let instance = &seen.instance;
    let with_sentinels = |text: String| (instance.count(Component::Sentinel) > 0).then_some(text);
    let Addresses { instance: outside, sentinels, .. } = Addresses::of(seen);
    vec![
        ("host", Some(host(seen))),
        ("port", Some(REDIS_PORT.to_string())),
        ("ca.crt", access.tls.as_ref().map(|tls| tls.trusted.clone())),
        ("readPort", instance.read_port().map(|port| port.to_string())),
        ("sentinelHost", with_sentinels(seen.name.dns_name(&seen.name.of(Component::Sentinel)))),
        ("sentinelPort", with_sentinels(SENTINEL_PORT.to_string())),
        ("masterName", with_sentinels(instance.sentinels.tuning.master_name.clone())),
        ("externalHost", outside.as_ref().map(|endpoint| endpoint.host.clone())),
        ("externalPort", outside.map(|endpoint| endpoint.port.to_string())),
        ("externalSentinelHost", sentinels.as_ref().map(|endpoint| endpoint.host.clone())),
        ("externalSentinelPort", sentinels.map(|endpoint| endpoint.port.to_string())),
    ]
}

/// Returns the keys with the URIs for clients inside and outside Kubernetes.
fn uris(seen: &Observation, access: &Access, login: Option<(&str, &[u8])>) -> Vec<(&'static str, Option<String>)> {
    let login = login.map(|(user, password)| format!("{user}:{}@", percent_encode(password, NON_ALPHANUMERIC)));
    let scheme = if access.tls.is_some() { "rediss" } else { "redis" };
    let uri = |endpoint: Endpoint| format!("{scheme}://{}{endpoint}", login.as_deref().unwrap_or_default());
    let inside = Endpoint { host: host(seen), port: REDIS_PORT };
    vec![(URI_KEY, Some(uri(inside))), ("externalUri", Addresses::of(seen).instance.map(uri))]
}

fn host(seen: &Observation) -> String {
    let service = match (&seen.instance.sharding, seen.instance.preferred_proxy()) {
        (Some(_), _) => seen.name.cluster_service(),
        (None, Some(proxy)) => seen.name.of(proxy),
        (None, None) => seen.name.master_service(),
    };
    seen.name.dns_name(&service)
}
