//! The Secrets that an instance needs. Generated ones have no owner, so that they outlive the resource as the claims do.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use redisop_api::names::InstanceName;
use redisop_api::redis::{Instance, Password};
use redisop_topology::settings::InternalUser;

use crate::objects::random_password;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NeededSecret {
    pub name: String,
    pub keys: Vec<String>,
    pub is_generated: bool,
}

pub fn password(name: &InstanceName, instance: &Instance) -> Option<NeededSecret> {
    let (name, key, is_generated) = match &instance.password {
        Password::None => return None,
        Password::Generated => (name.auth_secret(), "password".to_owned(), true),
        Password::FromSecret { name, key } => (name.clone(), key.clone(), false),
    };
    Some(NeededSecret { name, keys: vec![key], is_generated })
}

pub fn needed(name: &InstanceName, instance: &Instance) -> Vec<NeededSecret> {
    let keys = InternalUser::ALL.map(|user| user.key().to_owned()).into();
    let internal = NeededSecret { name: name.internal_secret(), keys, is_generated: true };
    [internal].into_iter().chain(password(name, instance)).collect()
}

pub fn generate(name: &InstanceName, secret: &NeededSecret) -> Result<Secret, ring::error::Unspecified> {
    let mut values = BTreeMap::new();
    for key in &secret.keys {
        values.insert(key.clone(), random_password()?);
    }
    let metadata = ObjectMeta {
        name: Some(secret.name.clone()),
        labels: Some(name.labels(None)),
        annotations: Some(super::keep_annotations()),
        ..Default::default()
    };
    Ok(Secret { metadata, string_data: Some(values), ..Default::default() })
}
