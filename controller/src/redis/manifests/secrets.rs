//! The Secrets that an instance needs.

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{Instance, PASSWORD_KEY, Password, User};
use redisop_api::target::owner_reference;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::{InstanceName, selector_text};

/// The keys that a user's TLS Secret must have.
pub const TLS_KEYS: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];

/// A Secret that the pods need, with the keys that it must have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NeededSecret {
    pub name: String,
    pub keys: Vec<String>,
    pub is_generated: bool,
    /// The spec field that asks for the Secret.
    pub field: &'static str,
}

/// How long a Secret that we create is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// The Secret outlives the resource, as the PVCs do.
    OfData,
    OfResource,
}

/// Returns the Secret with the default user's password, or `None` if auth is off.
pub fn password(name: &InstanceName, instance: &Instance) -> Option<NeededSecret> {
    of_password(&instance.password, name.auth_secret(), "spec.auth")
}

/// Returns the Secret with the user's password, or `None` if the user has none.
pub fn of_user(name: &InstanceName, user: &User) -> Option<NeededSecret> {
    of_password(&user.password, name.user_secret(&user.name), "spec.users")
}

fn of_password(password: &Password, generated: String, field: &'static str) -> Option<NeededSecret> {
    let (name, key, is_generated) = match password {
        Password::None => return None,
        Password::Generated => (generated, PASSWORD_KEY.to_owned(), true),
        Password::FromSecret { name, key } => (name.clone(), key.clone(), false),
    };
    Some(NeededSecret { name, keys: vec![key], is_generated, field })
}

/// Returns the Secrets that must exist before pods start: internal passwords, user passwords and the user's TLS Secret.
pub fn needed(name: &InstanceName, instance: &Instance) -> Vec<NeededSecret> {
    let keys = InternalUser::ALL.map(|user| user.key().to_owned()).into();
    let internal = NeededSecret { name: name.internal_secret(), keys, is_generated: true, field: "spec" };
    let tls = instance.tls.as_ref().and_then(|tls| tls.secret.clone());
    let tls = tls.map(|name| NeededSecret {
        name,
        keys: TLS_KEYS.map(str::to_owned).into(),
        is_generated: false,
        field: "spec.tls",
    });
    let users = instance.users.iter().filter_map(|user| of_user(name, user));
    [internal].into_iter().chain(password(name, instance)).chain(users).chain(tls).collect()
}

/// Returns a Secret with our metadata and no data. The resource owns it only with [`Lifetime::OfResource`].
pub fn empty(name: &InstanceName, secret: &str, lifetime: Lifetime, uid: &str) -> Secret {
    let metadata = ObjectMeta {
        name: Some(secret.to_owned()),
        labels: Some(name.labels(None)),
        annotations: (lifetime == Lifetime::OfData).then(super::keep_annotations),
        owner_references: (lifetime == Lifetime::OfResource).then(|| vec![owner_reference(name, uid)]),
        ..Default::default()
    };
    Secret { metadata, ..Default::default() }
}

/// Returns the problem for a Secret or PVC that has one of our names but not our labels.
pub fn unlabelled(instance: &InstanceName, kind: &str, name: &str) -> Problem {
    let labels = selector_text(&instance.selector()).replace(',', " ");
    Problem::new(
        Reason::NameTaken,
        format!("the {kind} {name} exists and is not this instance's"),
        format!(
            "Give the {} another name, or hand it over: kubectl -n {} label {} {name} {labels}",
            instance.kind,
            instance.namespace,
            kind.to_lowercase()
        ),
    )
}
