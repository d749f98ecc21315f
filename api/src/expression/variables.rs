//! The variables that an expression can read, as CEL values.

use std::collections::{BTreeMap, HashMap};

use cel::Context;
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString};
use cel::common::value::Val;
use serde_json::Value;

use super::library::ENVIRONMENT;
use crate::policy::Namespace;

/// The names of the variables, as in a ValidatingAdmissionPolicy.
pub const NAMES: [&str; 3] = ["object", "oldObject", "namespaceObject"];

type CelValue<'v> = Box<dyn Val + 'v>;

/// The variables for one resource. They are converted once, and serve all rules.
pub struct Variables<'v>(pub(super) Context<'v, 'v>);

impl<'v> Variables<'v> {
    /// `old_object` is `None` for a resource that is being created.
    pub fn new(object: &'v Value, old_object: Option<&'v Value>, namespace: &'v Namespace) -> Self {
        let old_object = old_object.map_or_else(|| of_json(&Value::Null), |old| of_resource(old, namespace));
        let values = [of_resource(object, namespace), old_object, of_namespace(namespace)];
        let mut context = Context::with_env(ENVIRONMENT.clone());
        NAMES.into_iter().zip(values).for_each(|(name, value)| context.add_variable_as_val(name, value));
        Self(context)
    }
}

/// Converts the parts that a manifest has. A status or a uid would let the webhook and `check` reach different verdicts.
fn of_resource<'v>(object: &'v Value, namespace: &'v Namespace) -> CelValue<'v> {
    let present =
        |parent: &'v Value, key: &'v str| Some((key, of_json(parent.get(key).filter(|each| !each.is_null())?)));
    let metadata = ["name", "generateName", "labels", "annotations"].map(|key| present(&object["metadata"], key));
    let metadata = map(metadata.into_iter().flatten().chain([("namespace", text(&namespace.name))]));
    let others = ["apiVersion", "kind", "spec"].map(|key| present(object, key));
    map(others.into_iter().flatten().chain([("metadata", metadata)]))
}

fn of_namespace<'v>(namespace: &'v Namespace) -> CelValue<'v> {
    let texts = |all: &'v BTreeMap<String, String>| map(all.iter().map(|(key, value)| (key.as_str(), text(value))));
    let sections = [("labels", &namespace.labels), ("annotations", &namespace.annotations)];
    let sections = sections.into_iter().filter(|(_, all)| !all.is_empty()).map(|(key, all)| (key, texts(all)));
    map([("metadata", map(sections.chain([("name", text(&namespace.name))])))])
}

fn of_json(value: &Value) -> CelValue<'_> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => Box::new(CelInt::from(whole)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(content) => text(content),
        Value::Array(items) => Box::new(CelList::from(items.iter().map(of_json).collect::<Vec<_>>())),
        Value::Object(fields) => map(fields.iter().map(|(key, value)| (key.as_str(), of_json(value)))),
    }
}

fn text(content: &str) -> CelValue<'_> {
    Box::new(CelString::from(content))
}

fn map<'v>(entries: impl IntoIterator<Item = (&'v str, CelValue<'v>)>) -> CelValue<'v> {
    let entries: HashMap<_, _> = entries.into_iter().map(|(key, value)| (CelMapKey::from(key), value)).collect();
    Box::new(CelMap::from(entries))
}
