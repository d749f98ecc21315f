//! The annotations with which a StatefulSet opts in.

use std::fmt;
use std::time::Duration;

use kube::api::ObjectMeta;
use redisop_api::duration;
use redisop_api::findings::Findings;
use redisop_protocol::names::{KIND_LABEL, is_object_name};

use crate::external::{DATABASES, Database};

/// The annotation that opts a StatefulSet in. Its value is the name of a [`Database`].
pub const DRIVER: &str = "redisop.dev/driver";
const SCHEME: &str = "redisop.dev/scheme";
const PORT: &str = "redisop.dev/port";
/// The annotation that names a Secret with the `ca.crt` for the pods' certificates.
pub const CA_SECRET: &str = "redisop.dev/ca-secret";
/// The annotation that names a Secret with `username` and `password`, a client certificate, or both.
pub const CREDENTIALS_SECRET: &str = "redisop.dev/credentials-secret";
const SERVER_NAME: &str = "redisop.dev/server-name";
const SETTLING_TIME: &str = "redisop.dev/settling-time";
/// The controller's environment variable that enables external StatefulSets.
pub const SWITCH: &str = "REDISOP_STATEFULSETS";
/// The message for a request about a StatefulSet while [`SWITCH`] is off.
pub const SWITCHED_OFF: &str =
    "the controller does not serve StatefulSets; switch on the component statefulsets of the installation";
const LONGEST_SETTLING: Duration = Duration::from_secs(3600);
const POD: &str = "{pod}";

/// The protocol of a database's HTTP API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Http { "http" } else { "https" })
    }
}

/// A StatefulSet's validated annotations, with its database's defaults filled in.
#[derive(Clone)]
pub struct Settings {
    pub database: &'static Database,
    pub scheme: Scheme,
    pub port: u16,
    /// Present if the scheme is `https`.
    pub ca_secret: Option<String>,
    pub credentials_secret: Option<String>,
    pub settling_time: Duration,
    server_name: String,
}

/// Returns true if the set has the [`DRIVER`] annotation, whether or not its value is valid.
pub fn has_opted_in(set: &ObjectMeta) -> bool {
    set.annotations.as_ref().is_some_and(|all| all.contains_key(DRIVER))
}

/// Returns the message that tells a user how to opt this StatefulSet in.
pub fn not_opted_in(name: &str) -> String {
    format!("the StatefulSet {name} has not opted in; give it the annotation {DRIVER}: {}", driver_names())
}

fn driver_names() -> String {
    DATABASES.map(|database| database.name).join(" or ")
}

impl Settings {
    /// Validates the annotations. The error lists every fault. `service` is the set's `serviceName`.
    pub fn read(set: &ObjectMeta, service: Option<&str>) -> Result<Self, String> {
        let mut given = Annotations { set, findings: Findings::default() };
        let database = given.read(DRIVER, &format!("there is no such driver; use {}", driver_names()), |text| {
            DATABASES.into_iter().find(|database| database.name.eq_ignore_ascii_case(text))
        });
        let scheme = given.read(SCHEME, "this is no scheme; use http or https", |text| {
            [Scheme::Http, Scheme::Https].into_iter().find(|scheme| scheme.to_string().eq_ignore_ascii_case(text))
        });
        let port = given.read(PORT, "this is no port; use a number from 1 to 65535", |text| {
            text.parse::<u16>().ok().filter(|port| *port > 0)
        });
        let [ca_secret, credentials_secret] = [CA_SECRET, CREDENTIALS_SECRET].map(|key| {
            let cause = "this is no valid name; name a Secret in the set's own namespace";
            given.read(key, cause, |text| is_object_name(text).then(|| text.to_owned()))
        });
        let server_name = given.read(SERVER_NAME, "this is no DNS name; write it like {pod}.db.shop", |text| {
            Some(text.to_lowercase()).filter(|name| is_object_name(&name.replace(POD, "pod")))
        });
        let settling_time = given.read(SETTLING_TIME, "this is no duration up to 1h; write it like 30s", |text| {
            duration::parse(text).ok().filter(|time| *time <= LONGEST_SETTLING)
        });
        let scheme = scheme.or(database.map(|database| database.scheme));
        if ca_secret.is_some() && scheme == Some(Scheme::Http) {
            given.refuse(CA_SECRET, &format!("http has no certificate to check; set {SCHEME} to https"));
        }
        if scheme == Some(Scheme::Https) && given.text(CA_SECRET).is_none() {
            given.refuse(CA_SECRET, "https needs a CA to check the pods' certificates; name a Secret with ca.crt");
        }
        if set.labels.as_ref().is_some_and(|labels| labels.contains_key(KIND_LABEL)) {
            given.refuse(DRIVER, "this set is one of redisop's own; remove the annotation");
        }
        let faults: Vec<String> = given.findings.faults.iter().map(ToString::to_string).collect();
        if !faults.is_empty() {
            return Err(faults.join(". "));
        }
        let database = database.ok_or_else(|| not_opted_in(set.name.as_deref().unwrap_or_default()))?;
        let domain = service.filter(|name| !name.is_empty()).or(set.name.as_deref()).unwrap_or_default();
        Ok(Self {
            database,
            scheme: scheme.unwrap_or(database.scheme),
            port: port.unwrap_or(database.port),
            ca_secret,
            credentials_secret,
            settling_time: settling_time.unwrap_or(database.settling_time),
            server_name: server_name
                .unwrap_or_else(|| format!("{POD}.{domain}.{}", set.namespace.as_deref().unwrap_or_default())),
        })
    }

    /// Returns the name that this pod's certificate must have.
    pub fn server_name(&self, pod: &str) -> String {
        self.server_name.replace(POD, pod)
    }
}

struct Annotations<'a> {
    set: &'a ObjectMeta,
    findings: Findings,
}

impl Annotations<'_> {
    fn text(&self, key: &str) -> Option<&str> {
        Some(self.set.annotations.as_ref()?.get(key)?.trim())
    }

    /// Parses one annotation. The fault does not repeat the value, which may be a password in the wrong place.
    fn read<T>(&mut self, key: &str, fault: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let value = parse(self.text(key)?);
        if value.is_none() {
            self.refuse(key, fault);
        }
        value
    }

    fn refuse(&mut self, key: &str, fault: &str) {
        self.findings.refuse(format!("metadata.annotations.{key}"), fault);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(annotations: Value) -> Result<Settings, String> {
        let set = json!({"name": "db", "namespace": "shop", "annotations": annotations});
        Settings::read(&serde_json::from_value(set).unwrap(), Some("peers"))
    }

    #[test]
    fn each_driver_has_its_defaults_and_values_are_read_as_people_write_them() {
        let endpoint = |settings: Settings| (settings.scheme, settings.port, settings.server_name("db-1"));
        let patroni = read(json!({DRIVER: " Patroni\n"}));
        assert_eq!(patroni.map(endpoint), Ok((Scheme::Http, 8008, "db-1.peers.shop".into())));
        let cockroach = read(json!({DRIVER: "cockroachdb", SCHEME: "HTTP", PORT: "81 ", SERVER_NAME: "{pod}.DB"}));
        assert_eq!(cockroach.map(endpoint), Ok((Scheme::Http, 81, "db-1.db".into())));
    }

    #[test]
    fn every_fault_is_named_at_once() {
        let faulty = json!({
            DRIVER: "mysql", SCHEME: "ftp", PORT: "0", CREDENTIALS_SECRET: "other/hunter2", SERVER_NAME: "a b", SETTLING_TIME: "2h",
        });
        let faults = read(faulty).err().unwrap();
        for fault in [
            "driver: there is no such driver; use patroni or cockroachdb",
            "scheme: this is no scheme",
            "port: this is no port",
            "credentials-secret: this is no valid name",
            "server-name: this is no DNS name",
            "settling-time: this is no duration up to 1h",
        ] {
            assert!(faults.contains(&format!("metadata.annotations.redisop.dev/{fault}")), "{faults}");
        }
        assert!(!faults.contains("hunter2"));
        assert!(read(json!({DRIVER: "patroni", CA_SECRET: "ca"})).err().unwrap().contains("ca-secret: http has no"));
        for unchecked in [json!({DRIVER: "cockroachdb"}), json!({DRIVER: "patroni", SCHEME: "https"})] {
            let fault = read(unchecked).err().unwrap_or_default();
            assert!(fault.contains("ca-secret: https needs a CA to check the pods' certificates"), "{fault}");
        }
        assert!(read(json!({})).err().unwrap().contains("db has not opted in"));
    }
}
