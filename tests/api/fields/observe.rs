//! Reads what the controller has written for a resource.

use anyhow::{Context, Result, bail};
use redisop_certs::issue::Bundle;
use redisop_tests::space::Space;
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::harness::name;

/// What an object has at a JSON pointer: null if it has nothing there, and "missing" if there is no such object.
///
/// | `object` | Is |
/// |---|---|
/// | `services/$name-master` | That object, where `$name` is the resource's name |
/// | `settings` | The agents' settings, from the ConfigMap |
/// | `access` | The agents' users and credentials, from the Secret |
/// | `certificate/HOST` | `{"isValid": true}`, if the agents' certificate is for that host |
/// | `events/REASON` | The list of the resource's events with that reason |
/// | `status` | The resource's status |
pub fn read(space: &Space, resource: &Value, object: &str, at: &str) -> Result<Value> {
    match fetch(space, resource, &object.replace("$name", name(resource))) {
        Ok(object) => Ok(object.pointer(at).cloned().unwrap_or_default()),
        Err(error) if error.to_string().contains("not found") => Ok("missing".into()),
        Err(error) => Err(error),
    }
}

fn fetch(space: &Space, resource: &Value, object: &str) -> Result<Value> {
    let name = name(resource);
    let (collection, item) = object.split_once('/').unwrap_or((object, ""));
    match collection {
        "status" => Ok(resource["status"].clone()),
        "settings" => {
            let suffix = if resource["kind"] == "NFSServer" { "" } else { "-redisop" };
            let stored = space.get("v1", &format!("configmaps/{name}{suffix}"))?;
            Ok(serde_json::from_str(stored["data"]["settings.json"].as_str().context("there are no settings")?)?)
        }
        "access" => Ok(serde_json::from_str(&space.secret(&format!("{name}-redisop"), "access.json")?)?),
        "certificate" => {
            let tls = fetch(space, resource, "access")?["tls"].take();
            let text = |key: &str| tls[key].as_str().unwrap_or_default().to_owned();
            let (trusted, certificate, key) = (text("trusted"), text("certificate"), text("key"));
            let bundle = Bundle { trusted, certificate, key, ..Bundle::default() };
            Ok(json!({"isValid": bundle.is_usable(item, OffsetDateTime::now_utc())}))
        }
        "events" => space.get("v1", &format!("events?fieldSelector=involvedObject.name={name},reason={item}")),
        "configmaps" | "services" => space.get("v1", object),
        "deployments" | "statefulsets" => space.get("apps/v1", object),
        "networkpolicies" => space.get("networking.k8s.io/v1", object),
        "poddisruptionbudgets" => space.get("policy/v1", object),
        "podmonitors" => space.get("monitoring.coreos.com/v1", object),
        _ => bail!("{collection} is no known kind of object"),
    }
}
