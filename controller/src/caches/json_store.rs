//! Stores the objects of one kind, indexed by name and by the instance that they belong to. No I/O.
//!
//! Objects are kept as JSON text, which takes a tenth of the memory of a decoded object.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use kube::ResourceExt;
use kube::api::DynamicObject;
use redisop_protocol::names::InstanceName;
use serde::de::DeserializeOwned;

use crate::scope::Scope;

/// A namespace and a name.
pub type Key = (String, String);

/// The cached objects of one kind, each with the instance that owns it.
#[derive(Default)]
pub struct JsonStore {
    objects: BTreeMap<Key, (InstanceName, Box<[u8]>)>,
    members: HashMap<InstanceName, BTreeSet<String>>,
}

/// Returns the key under which the object is stored.
pub fn key(object: &DynamicObject) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}

impl JsonStore {
    /// Stores the object and returns its old and new owners. An object without an owner is dropped.
    pub fn put(&mut self, mut object: DynamicObject, owner: Option<InstanceName>) -> Vec<InstanceName> {
        let key = key(&object);
        let before = self.remove(&key).filter(|before| Some(before) != owner.as_ref());
        object.metadata.managed_fields = None;
        if let Some((owner, text)) = owner.as_ref().zip(serde_json::to_vec(&object).ok()) {
            self.members.entry(owner.clone()).or_default().insert(key.1.clone());
            self.objects.insert(key, (owner.clone(), text.as_slice().into()));
        }
        before.into_iter().chain(owner).collect()
    }

    /// Removes the object and returns the instance that owned it.
    pub fn remove(&mut self, key: &Key) -> Option<InstanceName> {
        let (owner, _) = self.objects.remove(key)?;
        if self.members.get_mut(&owner).is_some_and(|names| names.remove(&key.1) && names.is_empty()) {
            self.members.remove(&owner);
        }
        Some(owner)
    }

    /// Drops the scope's objects that a fresh list lacks, and returns their owners. Such objects were deleted while the
    /// watch was down.
    pub fn keep_only(&mut self, scope: &Scope, listed: &HashSet<Key>) -> Vec<InstanceName> {
        let gone: Vec<Key> =
            self.objects.keys().filter(|key| scope.has(&key.0) && !listed.contains(key)).cloned().collect();
        gone.iter().filter_map(|key| self.remove(key)).collect()
    }

    /// Returns the object's JSON text.
    pub fn text(&self, namespace: &str, name: &str) -> Option<&[u8]> {
        Some(&self.objects.get(&(namespace.to_owned(), name.to_owned()))?.1)
    }

    /// Decodes the object. Returns `None` if it is missing or is not a valid `K`.
    pub fn get<K: DeserializeOwned>(&self, namespace: &str, name: &str) -> Option<K> {
        serde_json::from_slice(self.text(namespace, name)?).ok()
    }

    /// Returns the instance's objects, skipping any that is not a valid `K`.
    pub fn members<K: DeserializeOwned>(&self, owner: &InstanceName) -> Vec<K> {
        self.names(owner).filter_map(|name| self.get(&owner.namespace, name)).collect()
    }

    /// Returns the names of the instance's objects.
    pub fn names(&self, owner: &InstanceName) -> impl Iterator<Item = &String> {
        self.members.get(owner).into_iter().flatten()
    }

    /// Returns the instances that own at least one object.
    pub fn owners(&self) -> Vec<InstanceName> {
        self.members.keys().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn put(json_store: &mut JsonStore, namespace: &str, name: &str, owner: &str) -> Vec<String> {
        let object = serde_json::from_value(json!({"metadata": {"namespace": namespace, "name": name}})).unwrap();
        json_store.put(object, Some(InstanceName::new(namespace, owner))).into_iter().map(|each| each.name).collect()
    }

    #[test]
    fn an_object_that_changes_hands_is_news_to_both() {
        let mut json_store = JsonStore::default();
        assert_eq!(put(&mut json_store, "shop", "pod", "a"), ["a"]);
        assert_eq!(put(&mut json_store, "shop", "pod", "b"), ["a", "b"]);
        assert_eq!(json_store.owners(), [InstanceName::new("shop", "b")]);
        assert_eq!(json_store.members::<Value>(&InstanceName::new("shop", "b"))[0]["metadata"]["name"], "pod");
    }

    #[test]
    fn a_fresh_list_drops_only_what_has_gone_from_its_own_namespace() {
        let mut json_store = JsonStore::default();
        for (namespace, name) in [("shop", "kept"), ("shop", "gone"), ("bank", "other")] {
            put(&mut json_store, namespace, name, name);
        }
        let listed = HashSet::from([("shop".to_owned(), "kept".to_owned())]);
        assert_eq!(
            json_store.keep_only(&Scope::each(&["shop".into()])[0], &listed),
            [InstanceName::new("shop", "gone")]
        );
        assert_eq!(json_store.owners().len(), 2);
    }
}
