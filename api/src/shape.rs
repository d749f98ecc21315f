//! Checks a value against a schema, as the API server does, but explains every mismatch.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::findings::Findings;
use crate::quantity::QuantityText;
use crate::spelling::{alternatives, nearest, quoted};

/// The part of a JSON schema that says which types and fields a value may have.
#[derive(Debug)]
pub enum Shape {
    Any,
    Flag,
    Integer { is_wide: bool },
    Text,
    Choice(Vec<String>),
    IntegerOrText,
    Quantity,
    List(Box<Shape>),
    Map(Box<Shape>),
    Fields { known: BTreeMap<String, Shape>, required: Vec<String> },
}

impl Shape {
    /// Reads the shape from a CRD's OpenAPI schema, including its required fields.
    pub fn of_schema(schema: &Value) -> Self {
        Self::read(schema, &Value::Null)
    }

    /// Returns the shape of a built-in Kubernetes type. Users write only part of such a type, so no field is required.
    pub fn of<T: JsonSchema>() -> Self {
        let schema = schemars::schema_for!(T).to_value();
        Self::read(&schema, &schema["$defs"])
    }

    fn read(schema: &Value, definitions: &Value) -> Self {
        let inner = |schema: &Value| Self::read(schema, definitions);
        let words = |key: &str| -> Vec<String> {
            schema[key].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
        };
        if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
            return if name.ends_with(".Quantity") { Self::Quantity } else { inner(&definitions[name]) };
        }
        match (schema["type"].as_str(), schema["properties"].as_object()) {
            _ if schema["x-kubernetes-int-or-string"] == true => Self::IntegerOrText,
            (_, Some(fields)) => Self::Fields {
                known: fields.iter().map(|(name, field)| (name.clone(), inner(field))).collect(),
                required: if definitions.is_null() { words("required") } else { vec![] },
            },
            (Some("object"), _) => Self::Map(inner(&schema["additionalProperties"]).into()),
            (Some("array"), _) => Self::List(inner(&schema["items"]).into()),
            (Some("boolean"), _) => Self::Flag,
            (Some("integer"), _) => Self::Integer { is_wide: schema["format"] == "int64" },
            (Some("string"), _) if schema["enum"].is_array() => Self::Choice(words("enum")),
            (Some("string"), _) => Self::Text,
            _ => Self::Any,
        }
    }

    /// Records every mismatch, and decodes the rest so that the other rules can still be checked.
    pub fn decode<T: DeserializeOwned>(&self, field: &str, given: &Value, findings: &mut Findings) -> Option<T> {
        let faults_before = findings.faults.len();
        let sound = self.sift(field, given, findings)?;
        match serde_path_to_error::deserialize(sound) {
            Ok(decoded) => Some(decoded),
            // Decoding failed for lack of a value that `sift` removed, and `sift` has reported that value.
            Err(_) if findings.faults.len() > faults_before => None,
            Err(error) => {
                let inside = error.path().to_string();
                let field = if inside == "." { field.to_owned() } else { child(field, &inside) };
                findings.refuse(field, error.into_inner().to_string());
                None
            }
        }
    }

    /// Returns the value without the parts that do not match, and records a fault for each. Where the intent is clear,
    /// as in `"3"` for a number, the intended value takes the part's place.
    pub fn sift(&self, field: &str, given: &Value, findings: &mut Findings) -> Option<Value> {
        let fits = |is_wide: bool| given.as_i64().is_some_and(|number| is_wide || i32::try_from(number).is_ok());
        let (message, stand_in): (String, Option<Value>) = match (self, given) {
            (Self::Any, _) | (Self::Flag, Value::Bool(_)) | (Self::Text | Self::IntegerOrText, Value::String(_)) => {
                return Some(given.clone());
            }
            (Self::Integer { is_wide }, _) if fits(*is_wide) => return Some(given.clone()),
            (Self::IntegerOrText, _) if fits(false) => return Some(given.clone()),
            (Self::Quantity, _) => {
                return findings.check(field, QuantityText(given.clone()).parse()).map(|_| given.clone());
            }
            (Self::Choice(values), Value::String(text)) if values.contains(text) => return Some(given.clone()),
            (Self::List(shape), Value::Array(items)) => {
                // A mismatched item leaves a blank, so that those after it keep their index.
                let item = |(index, item): (usize, &Value)| {
                    shape.sift(&format!("{field}[{index}]"), item, findings).unwrap_or_else(|| shape.blank())
                };
                return Some(items.iter().enumerate().map(item).collect());
            }
            (Self::Map(_) | Self::Fields { .. }, Value::Object(entries)) => {
                return Some(self.sift_entries(field, entries, findings).into());
            }

            (Self::Choice(values), _) => (format!("use {}", alternatives(values.iter().map(String::as_str))), None),
            (Self::Integer { .. } | Self::Flag, Value::String(text)) => {
                let unquoted: Value = serde_json::from_str(&text.trim().to_lowercase()).unwrap_or_default();
                match self.sift(field, &unquoted, &mut Findings::default()) {
                    Some(meant) => (format!("{} is text; write {meant} without quotes", quoted(text)), Some(meant)),
                    None => (format!("{} is text; write {}", quoted(text), self.description()), None),
                }
            }
            (Self::Text, Value::Number(_) | Value::Bool(_)) => {
                (format!("YAML reads this as {}; put it in quotes", description(given)), None)
            }
            (Self::Integer { .. } | Self::IntegerOrText, Value::Number(number)) => {
                (format!("{number} has a fraction or is too large; write {}", self.description()), None)
            }
            _ => (format!("this is {}; write {}", description(given), self.description()), None),
        };
        findings.refuse(field, message);
        stand_in
    }

    fn sift_entries(&self, field: &str, entries: &Map<String, Value>, findings: &mut Findings) -> Map<String, Value> {
        let mut sound = Map::new();
        for (key, value) in entries {
            let field = child(field, key);
            match self.entry(key) {
                None => findings.refuse(field, format!("there is no such field; {}", self.advice(key))),
                Some(_) if value.is_null() => {}
                Some(shape) => sound.extend(shape.sift(&field, value, findings).map(|value| (key.clone(), value))),
            }
        }
        if let Self::Fields { required, .. } = self {
            for key in required.iter().filter(|key| entries.get(*key).is_none_or(Value::is_null)) {
                findings.refuse(child(field, key), "this field is required; add it");
            }
        }
        sound
    }

    /// Removes known fields that are null, so that they count as absent. Unknown fields stay, to be refused later.
    pub fn drop_nulls(&self, value: &mut Value) {
        match (self, value) {
            (_, Value::Object(fields)) => fields.retain(|key, value| {
                let is_known = self.entry(key).inspect(|shape| shape.drop_nulls(value)).is_some();
                !is_known || !value.is_null()
            }),
            (Self::List(shape), Value::Array(items)) => items.iter_mut().for_each(|item| shape.drop_nulls(item)),
            (_, Value::Array(items)) => items.iter_mut().for_each(|item| self.drop_nulls(item)),
            _ => {}
        }
    }

    fn entry(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Any => Some(self),
            Self::Map(shape) => Some(shape),
            Self::Fields { known, .. } => known.get(key),
            _ => None,
        }
    }

    /// Explains the first of these nested keys that the shape does not have. Returns `None` if it has them all.
    pub fn why_unknown(&self, keys: &[String]) -> Option<String> {
        let (key, rest) = keys.split_first()?;
        match self.entry(key) {
            Some(inner) => inner.why_unknown(rest),
            None if matches!(self, Self::Fields { .. }) => {
                Some(format!("there is no field {}; {}", quoted(key), self.advice(key)))
            }
            None => Some(format!("there is no field {} in {}", quoted(key), self.description())),
        }
    }

    fn advice(&self, unknown: &str) -> String {
        let Self::Fields { known, .. } = self else { return String::new() };
        let names = || known.keys().map(String::as_str);
        let has_it = |name: &&str| matches!(&known[*name], Self::Fields { known, .. } if known.contains_key(unknown));
        let parents: Vec<&str> = names().filter(has_it).collect();
        match nearest(unknown, names()) {
            _ if !parents.is_empty() => format!("it belongs under {}", alternatives(parents)),
            Some(name) => format!("did you mean {name}?"),
            None if known.len() <= 12 => format!("use {}", alternatives(names())),
            None => "check its spelling and nesting".to_owned(),
        }
    }

    fn blank(&self) -> Value {
        match self {
            Self::Map(_) | Self::Fields { .. } => Map::new().into(),
            Self::Text => "".into(),
            _ => Value::Null,
        }
    }

    fn description(&self) -> &'static str {
        match self {
            Self::Flag => "true or false",
            Self::Integer { .. } => "a whole number",
            Self::IntegerOrText => "a whole number, or text with a unit",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Fields { .. } => "a section of fields",
            Self::Any | Self::Text | Self::Choice(_) | Self::Quantity => "text",
        }
    }
}

fn description(value: &Value) -> &'static str {
    match value {
        Value::Null => "empty",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a section of fields",
    }
}

/// Returns the path of `key` inside `field`. The key comes from the user, so it is escaped to stay on one line.
pub fn child(field: &str, key: &str) -> String {
    let dot = if field.is_empty() { "" } else { "." };
    if key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte)) {
        [field, dot, key].concat()
    } else {
        format!("{field}{dot}{}", key.escape_debug())
    }
}
