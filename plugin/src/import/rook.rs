//! Translates Rook's `NFSServer`. redisop's `NFSServer` uses the same field names.

use redisop_protocol::names::TargetKind;
use serde_json::{Map, Value};

use super::Input;
use super::draft::Draft;
use super::origin::{Field, Origin};
use super::services::{OldService, ServiceTarget};

/// Translates Rook's resource. Reports `replicas` above 1 as not carried over.
pub fn translate<'a>(origin: &'a Origin, input: &'a Input<'a>) -> Draft<'a> {
    let mut draft = Draft::of_resource(TargetKind::NfsServer, origin, input);
    let spec = origin.root().at("spec");
    match spec.at("replicas").number() {
        Some(2..) => spec.at("replicas").reject("one server runs, since two would not share their locks"),
        count => draft.put("spec.replicas", count, &spec.at("replicas")),
    }
    draft.copy_texts("spec.annotations", &spec.at("annotations"));
    draft.copy("spec.serviceAccountName", &spec.at("serviceAccountName"));
    for from in spec.at("exports").items() {
        let (mut export, mut access) =
            (picked(&from, &["name"]), picked(&from.at("server"), &["accessMode", "squash"]));
        let groups = from.at("server.allowedClients");
        if groups.is_set() {
            draft.notes.push(format!("{} counts from now on, while Rook ignored it", groups.path));
            let group = |group: &Field<'_>| picked(group, &["name", "clients", "accessMode", "squash"]);
            access.insert("allowedClients".into(), groups.items().iter().map(group).collect());
        }
        export.insert("server".into(), access.into());
        export.insert("persistentVolumeClaim".into(), picked(&from.at("persistentVolumeClaim"), &["claimName"]).into());
        draft.set("spec.exports.-", export);
    }
    // NFS mounts depend on the address and file handles, so a Service with the old name would keep no client working.
    if draft.name.name == origin.name() {
        draft.old_services.push(OldService::new(origin.name(), ServiceTarget::AnyServer));
    }
    draft.notes.push("clients must mount again, since the address and the file handles are new".to_owned());
    draft
}

fn picked(from: &Field<'_>, keys: &[&str]) -> Map<String, Value> {
    keys.iter().filter_map(|key| Some((key.to_string(), from.at(key).take()?.clone()))).collect()
}
