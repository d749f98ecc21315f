//! The path of a value in a JSON object.

use serde_json::Value;

/// The prefix of paths into `spec.exports`, the only list whose items have defaults of their own.
const EXPORT: &str = "spec.exports[";

/// A path such as `spec.haproxy.timeouts.client`. Brackets hold a key that has dots, or the name of a list item:
/// `spec.resources.limits[example.com/gpu]`, `spec.exports[share].server.squash`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path {
    text: String,
    steps: Vec<String>,
}

impl Path {
    /// Splits the text into steps. Never fails: an unclosed bracket runs to the end of the text.
    pub fn parse(text: &str) -> Self {
        let (mut steps, mut rest) = (vec![], text);
        while !rest.is_empty() {
            let (step, after) = match rest.strip_prefix('[') {
                Some(inside) => inside.split_once(']').unwrap_or((inside, "")),
                None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
            };
            steps.push(step.to_owned());
            rest = after.strip_prefix('.').unwrap_or(after);
        }
        Self { text: text.to_owned(), steps }
    }

    /// Returns this path with `key` appended, in brackets if it needs them.
    pub fn child(&self, key: &str) -> Self {
        let step = match key {
            _ if key.is_empty() || key.contains(['.', '[']) => format!("[{key}]"),
            _ if self.steps.is_empty() => key.to_owned(),
            _ => format!(".{key}"),
        };
        Self { text: self.text.clone() + &step, steps: [&self.steps[..], &[key.to_owned()]].concat() }
    }

    /// Returns this path, prefixed with the path of the NFS export called `name`.
    pub(crate) fn in_export(&self, name: &str) -> Self {
        let export = ["spec", "exports", name].map(str::to_owned);
        Self { text: format!("{EXPORT}{name}].{}", self.text), steps: [&export[..], &self.steps].concat() }
    }

    /// Returns the path as text, in the form that [`Self::parse`] reads.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Returns the steps joined by dots, without brackets, which is how a fault names a field.
    pub(crate) fn dotted(&self) -> String {
        self.steps.join(".")
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(String::as_str)
    }

    /// Returns the value at this path. List items are looked up by their `name`.
    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        follow(object, &self.steps)
    }

    /// Returns false only if the path points into a named list item that the object does not have.
    pub(crate) fn has_its_item_in(&self, object: &Value) -> bool {
        !self.text.starts_with(EXPORT) || self.steps.get(..3).and_then(|export| follow(object, export)).is_some()
    }

    /// Sets the value, creating its parents. Returns false if the list item is missing or a parent is not an object,
    /// which validation reports afterwards.
    pub(crate) fn set(&self, object: &mut Value, value: Value) -> bool {
        if !self.has_its_item_in(object) {
            return false;
        }
        let place = self.steps.iter().try_fold(object, |place, step| match place {
            Value::Null | Value::Object(_) => Some(&mut place[step]),
            _ => step_mut(place, step),
        });
        place.map(|place| *place = value).is_some()
    }

    /// Removes the value, and any parents that this leaves empty, except the top-level one such as `spec`.
    pub(crate) fn remove(&self, object: &mut Value) {
        for length in (2..=self.steps.len()).rev() {
            let parent = self.steps[..length - 1].iter().try_fold(&mut *object, |place, step| step_mut(place, step));
            let Some(parent) = parent.and_then(Value::as_object_mut) else { return };
            parent.remove(&self.steps[length - 1]);
            if !parent.is_empty() {
                return;
            }
        }
    }
}

fn follow<'a>(object: &'a Value, steps: &[String]) -> Option<&'a Value> {
    steps.iter().try_fold(object, |place, step| match place {
        Value::Array(items) => items.iter().find(|item| item["name"] == *step),
        _ => place.get(step),
    })
}

fn step_mut<'a>(place: &'a mut Value, step: &str) -> Option<&'a mut Value> {
    match place {
        Value::Array(items) => items.iter_mut().find(|item| item["name"] == step),
        _ => place.get_mut(step),
    }
}
