//! Builds the redisop resource for an import. Each value remembers its source field, so that a value which admission
//! refuses can be left out and reported under its old name.

mod services;

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use redisop_api::admission::{self, Context};
use redisop_api::findings::{Fault, is_within};
use redisop_api::{API_VERSION, Kind};
use redisop_protocol::names::{InstanceName, TargetKind};
use serde_json::{Map, Value, json};

pub use self::services::outside_type;
use super::Input;
use super::origin::{Field, Origin};
use super::services::{OldService, ServiceTarget};

/// If admission refuses one of these fields, the import fails: without it, the resource would not be the one asked for.
const ESSENTIAL: [&str; 8] = [
    "spec.auth",
    "spec.tls",
    "spec.storage",
    "spec.replicas",
    "spec.shards",
    "spec.exports",
    "spec.replicaOf",
    "spec.sentinel.masterName",
];
/// The parts of an essential field that may be left out.
const PVC_METADATA: [&str; 2] = ["spec.storage.labels", "spec.storage.annotations"];
/// Parts of the annotations with which a tool marks the old object as its own. Such annotations are not copied.
const BOOKKEEPING: [&str; 4] = ["kubectl.kubernetes.io/", "meta.helm.sh/", "/tracking-id", "opstreelabs.in/"];
const SERVERS_OWN: [&str; 7] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "finalizers"];

/// A redisop resource under construction, with notes for the user. Any entry in `refusals` makes the import fail.
pub struct Draft<'a> {
    /// The documents that the resource is translated from. The first is the main one.
    pub origins: Vec<&'a Origin>,
    pub name: InstanceName,
    pub old_services: Vec<OldService>,
    /// The old Services, or their successors under the same names, exist beside the new resource.
    shares_with_old: bool,
    pub secret: Option<Value>,
    pub notes: Vec<String>,
    pub refusals: Vec<String>,
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    /// The path in the new resource. `-` appends an item to a list, and `@redis` selects the item named `redis`.
    to: Vec<String>,
    value: Value,
    from: Option<Field<'a>>,
}

impl<'a> Draft<'a> {
    /// Starts an empty draft in the origin's namespace. `--name` overrides `name`.
    pub fn named(kind: TargetKind, name: String, origin: &'a Origin, input: &Input<'_>) -> Self {
        let namespace = origin.namespace().or(input.namespace.clone()).unwrap_or_default();
        let name = InstanceName::new(namespace, input.args.name.clone().unwrap_or(name)).of_kind(kind);
        let (old_services, notes, refusals, entries) = Default::default();
        let shares_with_old = input.args.follow || input.args.old_services || input.args.name.is_some();
        Self { origins: vec![origin], name, old_services, shares_with_old, secret: None, notes, refusals, entries }
    }

    /// Starts a draft with the name, labels and annotations of the old resource.
    pub fn of_resource(kind: TargetKind, origin: &'a Origin, input: &Input<'_>) -> Self {
        let mut draft = Self::named(kind, origin.name(), origin, input);
        read_envelope(origin);
        for section in ["labels", "annotations"] {
            for (key, field) in origin.root().at("metadata").at(section).entries() {
                if section == "annotations" && is_bookkeeping(key) {
                    field.leave("it belongs to the old object");
                } else {
                    draft.put_under(&format!("metadata.{section}"), key, field.text(), &field);
                }
            }
        }
        draft
    }

    /// Sets the field at the dotted path `to` to a value that has no source field.
    pub fn set(&mut self, to: &str, value: impl Into<Value>) {
        self.entries.push(Entry { to: to.split('.').map(str::to_owned).collect(), value: value.into(), from: None });
    }

    /// If there is a value, sets the field `to` and marks its source `from` as read.
    pub fn put(&mut self, to: &str, value: Option<impl Into<Value>>, from: &Field<'a>) {
        let (parent, key) = to.rsplit_once('.').unwrap_or_default();
        self.put_under(parent, key, value, from);
    }

    /// Like [`Self::put`], for a key that may contain dots.
    pub fn put_under(&mut self, parent: &str, key: &str, value: Option<impl Into<Value>>, from: &Field<'a>) {
        let Some(value) = value else { return };
        from.take();
        let to = parent.split('.').chain([key]).map(str::to_owned).collect();
        self.entries.push(Entry { to, value: value.into(), from: Some(from.clone()) });
    }

    /// Copies a field unchanged, if it is set.
    pub fn copy(&mut self, to: &str, from: &Field<'a>) {
        self.put(to, from.take().cloned(), from);
    }

    /// Copies a map's entries or a list's items one by one, so that admission can refuse one without losing the others.
    pub fn copy_each(&mut self, to: &str, from: &Field<'a>) {
        for (key, field) in from.entries().into_iter().filter(|(_, field)| !field.raw().is_null()) {
            self.put_under(to, key, Some(field.raw().clone()), &field);
        }
        from.items().iter().for_each(|item| self.copy(&format!("{to}.-"), item));
    }

    /// Copies a map's entries as strings. For labels and the like, whose values charts accept in any type.
    pub fn copy_texts(&mut self, to: &str, from: &Field<'a>) {
        for (key, field) in from.entries() {
            let text = if field.raw() == "" { Some(String::new()) } else { field.text() };
            self.put_under(to, key, text, &field);
        }
    }

    /// Copies a number of milliseconds as a duration, such as `500ms`.
    pub fn put_millis(&mut self, to: &str, from: &Field<'a>) {
        self.put(to, from.number().map(|millis| format!("{millis}ms")), from);
    }

    /// Returns true if the draft sets this field or anything under it.
    pub fn has(&self, field: &str) -> bool {
        self.entries.iter().any(|entry| is_within(&entry.to.join("."), field))
    }

    /// Refuses the import if the section is set but is not a map. It may name a password, so ignoring it could leave
    /// the servers without one.
    pub fn insist_on_section(&mut self, section: &Field<'_>) {
        if section.is_set() && !section.raw().is_object() {
            self.refusals.push(format!("{}: this is no section with fields; correct it first", section.path));
        }
    }

    /// Moves a plain-text password into a new Secret. Refuses the import if it is another tool's placeholder.
    pub fn keep_password(&mut self, password: &str) {
        if ["${", "{{", "ENC[", "<path:"].iter().any(|start| password.contains(start)) {
            let fix = "fill it in first, or name a Secret in its place";
            return self.refusals.push(format!("the password is a placeholder for another tool; {fix}"));
        }
        let name = format!("{}-password", self.name.name);
        let data = BTreeMap::from([("password", ByteString(password.into()))]);
        self.secret =
            Some(json!({"apiVersion": "v1", "kind": "Secret", "metadata": self.metadata(&name), "data": data}));
        self.notes.push(format!("the output holds the password, in the Secret {name}; keep that out of Git"));
        self.set("spec.auth.secretName", name);
    }

    /// Adds `spec.replicaOf`, pointing at the old instance's Sentinels if it has any, or else at its master.
    pub fn following(mut self) -> Self {
        let spec = self.build().0["spec"].take();
        let first =
            |target: &[ServiceTarget]| self.old_services.iter().find(|old| target.contains(&old.target)).cloned();
        let master = self.old_services.iter().rfind(|old| old.target == ServiceTarget::Master).cloned();
        let mut source = match (first(&[ServiceTarget::Sentinels, ServiceTarget::ServersAndSentinels]), master) {
            (Some(old), _) => {
                json!({"host": old.name, "port": old.sentinel_port, "masterName": spec["sentinel"]["masterName"]})
            }
            (None, Some(old)) => json!({"host": old.name, "port": old.port}),
            (None, None) => {
                self.refusals.push(format!("--follow: a {} cannot follow another", self.name.kind));
                return self;
            }
        };
        for (key, value) in ["secretName", "key"].map(|key| (key, &spec["auth"][key])) {
            if !value.is_null() {
                source[key] = value.clone();
            }
        }
        self.set("spec.replicaOf", source);
        self
    }

    /// Returns the `metadata` for an object of this name in the draft's namespace.
    pub fn metadata(&self, name: &str) -> Value {
        match self.name.namespace.as_str() {
            "" => json!({"name": name}),
            namespace => json!({"name": name, "namespace": namespace}),
        }
    }

    /// Builds the resource and drops the values that admission refuses. A fault in an essential field, or in one
    /// without a source field, refuses the whole import instead.
    pub fn settle(&mut self) -> Value {
        let kind = Kind::named(&self.name.kind.to_string()).unwrap_or(Kind::Redis);
        loop {
            let (object, fields) = self.build();
            let findings = admission::review_document(kind, object.clone(), Context::NEW).findings;
            let mut refused: BTreeMap<usize, &Fault> = BTreeMap::new();
            for fault in &findings.faults {
                let is_cause = |field: &String| is_within(&fault.field, field) || is_within(field, &fault.field);
                let causes: Vec<usize> = (0..fields.len()).filter(|index| is_cause(&fields[*index])).collect();
                let sources: Vec<&Field<'_>> = causes.iter().filter_map(|at| self.entries[*at].from.as_ref()).collect();
                let is_among = |fields: &[&str]| fields.iter().any(|field| is_within(&fault.field, field));
                let is_essential = (is_among(&ESSENTIAL) && !is_among(&PVC_METADATA)) || fault.field == "spec";
                match sources.first() {
                    Some(_) if !is_essential => refused.extend(causes.into_iter().map(|index| (index, fault))),
                    Some(from) if fault.field != "spec" => self.refusals.push(format!("{}, as {fault}", from.path)),
                    _ if fault.field == "metadata.name" => self.refusals.push(format!("{fault}; --name gives another")),
                    _ => self.refusals.push(fault.to_string()),
                }
            }
            if !self.refusals.is_empty() || refused.is_empty() {
                self.notes.extend(findings.warnings);
                return object;
            }
            for (index, fault) in refused.into_iter().rev() {
                self.entries.remove(index).from.inspect(|from| from.reject(format!("refused as {fault}")));
            }
        }
    }

    /// Returns the resource, and the path that each entry has in it.
    fn build(&self) -> (Value, Vec<String>) {
        let (kind, metadata) = (self.name.kind.to_string(), self.metadata(&self.name.name));
        let mut object = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": {}});
        let fields = self.entries.iter().map(|entry| entry.write(&mut object)).collect();
        (object, fields)
    }
}

impl Entry<'_> {
    fn write(&self, object: &mut Value) -> String {
        let (mut place, mut field) = (object, String::new());
        for step in &self.to {
            let is_list = matches!(place, Value::Null | Value::Array(_)) && (step == "-" || step.starts_with('@'));
            if is_list {
                let mut items = place.as_array_mut().map(std::mem::take).unwrap_or_default();
                let named = step.strip_prefix('@');
                let index = named.and_then(|name| items.iter().position(|item| item["name"] == name));
                let index = index.unwrap_or_else(|| {
                    items.push(json!({"name": named}));
                    items.len() - 1
                });
                *place = items.into();
                (place, field) = (&mut place[index], format!("{field}[{index}]"));
            } else {
                if !place.is_object() {
                    *place = Map::new().into();
                }
                (place, field) = (&mut place[step], format!("{field}.{}", step.escape_debug()));
            }
        }
        place.clone_from(&self.value);
        field.trim_start_matches('.').to_owned()
    }
}

/// Returns true if a tool uses this annotation to track the old object.
pub fn is_bookkeeping(annotation: &str) -> bool {
    BOOKKEEPING.iter().any(|part| annotation.contains(part))
}

/// Marks the type, name, status and server-set metadata as read, so that they are not reported as left over.
pub fn read_envelope(origin: &Origin) {
    let root = origin.root();
    let envelope = ["apiVersion", "kind", "status", "metadata.name", "metadata.namespace"].map(|path| root.at(path));
    for field in envelope.into_iter().chain(SERVERS_OWN.map(|key| root.at("metadata").at(key))) {
        field.take();
    }
}
