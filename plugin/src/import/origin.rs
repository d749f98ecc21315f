//! An input document, with a record of which fields the translation has read. Every unread field is reported, so a
//! field that the translation does not know is never dropped silently.

pub mod helm_values;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

use redisop_api::findings::Fault;
use serde_json::Value;

use crate::documents::Document;

/// The type of an input document, which selects its translator. `Values` means the values of Bitnami's chart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Failover,
    Standalone,
    Replication,
    Sentinel,
    Cluster,
    Nfs,
    Values,
    ConfigMap,
    Other,
}

/// The API group of OT-CONTAINER-KIT's operator.
pub const OPSTREE: &str = "redis.redis.opstreelabs.in";

/// The resources that can be imported, as (family, API group, kind, plural).
pub const KINDS: [(Family, &str, &str, &str); 7] = [
    (Family::Failover, "databases.spotahome.com", "RedisFailover", "redisfailovers"),
    (Family::Failover, "storage.spotahome.com", "RedisFailover", "redisfailovers"),
    (Family::Standalone, OPSTREE, "Redis", "redis"),
    (Family::Replication, OPSTREE, "RedisReplication", "redisreplications"),
    (Family::Sentinel, OPSTREE, "RedisSentinel", "redissentinels"),
    (Family::Cluster, OPSTREE, "RedisCluster", "redisclusters"),
    (Family::Nfs, "nfs.rook.io", "NFSServer", "nfsservers"),
];

/// One input document, which tracks the fields that were read and those that were not carried over.
pub struct Origin {
    pub family: Family,
    /// Where the document was found: a position in a file, or the cluster.
    pub place: String,
    value: Value,
    read: RefCell<BTreeSet<String>>,
    left: RefCell<Vec<Fault>>,
}

/// A field of an [`Origin`]. A missing field has the value null, so lookups can be chained.
#[derive(Clone)]
pub struct Field<'a> {
    pub origin: &'a Origin,
    pub path: String,
    value: &'a Value,
}

impl Origin {
    /// Wraps a document and detects its [`Family`].
    pub fn new(value: Value, place: String) -> Self {
        let mut origin =
            Self { family: Family::Other, place, value, read: RefCell::default(), left: RefCell::default() };
        let (version, kind) = (origin.root().at("apiVersion").peek().to_lowercase(), origin.kind());
        let group = version.split('/').next().unwrap_or_default();
        let known = KINDS.iter().find(|known| known.1 == group && known.2.eq_ignore_ascii_case(&kind));
        origin.family = match known {
            Some((family, ..)) => *family,
            None if kind.eq_ignore_ascii_case("ConfigMap") => Family::ConfigMap,
            None if helm_values::values_in(&origin).is_some() => Family::Values,
            None => Family::Other,
        };
        origin
    }

    /// Wraps a document from a file and records its duplicate keys. Returns `None` for an empty document.
    pub fn of_document(document: &Document) -> Option<Self> {
        let origin = Self::new(document.value.clone(), document.place_of("").position().to_string());
        for field in document.repeated_fields() {
            origin
                .left
                .borrow_mut()
                .push(Fault { field, message: "it is given twice, and only the last counts".into() });
        }
        (!document.value.is_null()).then_some(origin)
    }

    /// Returns the whole document as a field.
    pub fn root(&self) -> Field<'_> {
        Field { origin: self, path: String::new(), value: &self.value }
    }

    /// Returns the document's kind, or a phrase for messages if it has none.
    pub fn kind(&self) -> String {
        Some(self.root().at("kind").peek()).filter(|kind| !kind.is_empty()).unwrap_or("document without a kind".into())
    }

    /// Returns `metadata.name`, or an empty string.
    pub fn name(&self) -> String {
        self.root().at("metadata.name").peek()
    }

    /// Returns `metadata.namespace`, unless it is missing or empty.
    pub fn namespace(&self) -> Option<String> {
        Some(self.root().at("metadata.namespace").peek()).filter(|name| !name.is_empty())
    }

    /// Returns every field that is set but was not carried over, with the reason.
    pub fn leftovers(&self) -> Vec<Fault> {
        let mut left = self.left.borrow().clone();
        self.root().collect_unread(&self.read.borrow(), &mut left);
        left.sort_by(|one, other| one.field.cmp(&other.field));
        left
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            name if name.is_empty() && self.family == Family::Values => f.write_str("Bitnami values"),
            name => write!(f, "{}/{name}", self.kind()),
        }
    }
}

impl<'a> Field<'a> {
    /// Returns the field at a dotted path, ignoring letter case.
    pub fn at(&self, path: &str) -> Self {
        path.split('.').fold(self.clone(), |field, key| field.child(key))
    }

    /// Returns the field under one key, which may contain dots. Prefers an exact match to one in another letter case.
    pub fn child(&self, key: &str) -> Self {
        let loosely = || self.value.as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
        let found = self.value.as_object().and_then(|map| map.get_key_value(key)).or_else(loosely);
        let (key, value) = found.map_or((key, &Value::Null), |(key, value)| (key, value));
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { origin: self.origin, path: format!("{}{dot}{}", self.path, key.escape_debug()), value }
    }

    /// Returns the first of these fields that is set, or else the first. Releases differ in where they keep a field.
    pub fn any(&self, paths: &[&str]) -> Self {
        paths.iter().map(|path| self.at(path)).find(Self::is_set).unwrap_or_else(|| self.at(paths[0]))
    }

    /// Returns this field if it is set, or else `other`.
    pub fn or(self, other: Self) -> Self {
        if self.is_set() { self } else { other }
    }

    /// Returns a map's entries, or nothing for any other value.
    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        self.value.as_object().into_iter().flatten().map(|(key, _)| (key.as_str(), self.child(key))).collect()
    }

    /// Returns a list's items, or nothing for any other value.
    pub fn items(&self) -> Vec<Self> {
        let item = |(index, value)| Self { origin: self.origin, path: format!("{}[{index}]", self.path), value };
        self.value.as_array().into_iter().flatten().enumerate().map(item).collect()
    }

    /// Returns false for null, an empty string, an empty list, and a map that holds only such values.
    pub fn is_set(&self) -> bool {
        says_something(self.value)
    }

    /// Returns the value without marking the field as read.
    pub fn raw(&self) -> &'a Value {
        self.value
    }

    /// Returns a scalar as text, and any other value as an empty string, without marking the field as read.
    pub fn peek(&self) -> String {
        match self.value {
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => self.value.to_string(),
            _ => String::new(),
        }
    }

    /// Marks the field and everything under it as read. Returns the value if it is set.
    pub fn take(&self) -> Option<&'a Value> {
        self.origin.read.borrow_mut().insert(self.path.clone());
        self.is_set().then_some(self.value)
    }

    /// Reads a scalar as text. Reports any other value as not carried over.
    pub fn text(&self) -> Option<String> {
        self.parsed("text", |text| Some(text.to_owned()))
    }

    /// Reads a 32-bit integer, even a quoted one. Reports any other value as not carried over.
    pub fn number(&self) -> Option<i64> {
        self.parsed("a whole number", |text| text.trim().parse::<i32>().ok().map(i64::from))
    }

    /// Reads a boolean, including `yes`, `no`, `on` and `off`. Reports any other value as not carried over.
    pub fn flag(&self) -> Option<bool> {
        self.parsed("true or false", |text| match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        })
    }

    fn parsed<T>(&self, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let parsed = Some(self.peek()).filter(|text| !text.is_empty()).and_then(|text| parse(&text));
        match parsed {
            Some(_) => drop(self.take()),
            None => self.leave(format!("this is not {expected}")),
        }
        parsed
    }

    /// Reports the field as not carried over, if it is set and has not been read.
    pub fn leave(&self, reason: impl Into<String>) {
        if self.is_set() && !self.origin.read.borrow().contains(&self.path) {
            self.reject(reason);
        }
    }

    /// Reports the field, or a part of it, as not carried over, even if it has been read.
    pub fn reject(&self, reason: impl Into<String>) {
        self.take();
        self.origin.left.borrow_mut().push(Fault { field: self.path.clone(), message: reason.into() });
    }

    fn collect_unread(&self, read: &BTreeSet<String>, left: &mut Vec<Fault>) {
        if !self.is_set() || read.contains(&self.path) {
            return;
        }
        let has_read = |start: String| read.range(start.clone()..).next().is_some_and(|path| path.starts_with(&start));
        let inner: Vec<Self> = match self.value {
            Value::Object(_) if self.path.is_empty() || has_read(format!("{}.", self.path)) => {
                self.entries().into_iter().map(|(_, field)| field).collect()
            }
            Value::Array(_) if has_read(format!("{}[", self.path)) => self.items(),
            _ => return left.push(Fault { field: self.path.clone(), message: "redisop has no such setting".into() }),
        };
        inner.iter().for_each(|field| field.collect_unread(read, left));
    }
}

fn says_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        // An empty section can have a meaning, as in `emptyDir: {}`, but dropping it loses nothing.
        Value::Object(map) => map.values().any(says_something),
        Value::Bool(_) | Value::Number(_) => true,
    }
}
