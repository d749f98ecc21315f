//! The passwords of the internal users, as the controller hands them out, with the state of a rotation.

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::signature::ReportKey;

/// One password for each internal user. It has no `Debug`, which keeps it out of logs.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordSet {
    pub operator: String,
    pub replication: String,
    pub sentinel: String,
}

/// The passwords that pods log in with, and those that they accept.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InternalPasswords {
    /// Pods log in and sign with these.
    pub used: PasswordSet,
    pub rotation: Option<Rotation>,
}

/// A second set that pods accept. Each stage waits until every pod has the one before.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rotation {
    /// The new passwords, which nobody uses yet.
    Adding(PasswordSet),
    /// The old passwords, which some pods may still use.
    Retiring(PasswordSet),
}

impl PasswordSet {
    /// Collects a password for each user, or returns `None` if one is missing.
    pub fn collect(read: impl Fn(InternalUser) -> Option<String>) -> Option<Self> {
        Some(Self {
            operator: read(InternalUser::Operator)?,
            replication: read(InternalUser::Replication)?,
            sentinel: read(InternalUser::Sentinel)?,
        })
    }

    /// Returns the password of this user.
    pub fn of(&self, user: InternalUser) -> &str {
        match user {
            InternalUser::Operator => &self.operator,
            InternalUser::Replication => &self.replication,
            InternalUser::Sentinel => &self.sentinel,
        }
    }
}

impl InternalPasswords {
    /// Returns the passwords that are accepted from this user. The first is the one in use.
    pub fn accepted(&self, user: InternalUser) -> impl Iterator<Item = &str> {
        let other = self.rotation.as_ref().map(|(Rotation::Adding(set) | Rotation::Retiring(set))| set);
        [&self.used].into_iter().chain(other).map(move |set| set.of(user))
    }

    /// Returns the accepted passwords of this user as ACL rules.
    pub fn hashes(&self, user: InternalUser) -> Vec<String> {
        self.accepted(user).map(|password| hashed(password.as_bytes())).collect()
    }

    /// Returns the text from which [`ReportKey::new`] makes the key for reports.
    pub fn report_key_text(&self) -> String {
        let keys = self.accepted(InternalUser::Operator).map(|password| ReportKey::derive(password.as_bytes()));
        Vec::from_iter(keys).join(" ")
    }
}

/// The users whose passwords are generated for each instance, so that no instance can log in to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum InternalUser {
    /// The agents. Its password is also the token for their HTTP requests.
    Operator,
    Replication,
    Sentinel,
}

impl InternalUser {
    /// Every internal user.
    pub const ALL: [Self; 3] = [Self::Operator, Self::Replication, Self::Sentinel];

    /// Returns the key of this user's password in the internal Secret.
    pub fn key(self) -> &'static str {
        self.into()
    }

    /// Returns the ACL user name.
    pub fn name(self) -> String {
        format!("redisop-{}", self.key())
    }
}

/// Returns a password as a hashed ACL rule. That way it may contain any byte, and no ACL file holds it in the clear.
pub fn hashed(password: &[u8]) -> String {
    format!("#{}", hex::encode(digest(&SHA256, password)))
}

/// Returns the user as whom a shard's replicas sync. Each shard has its own, so that a replica never syncs from another
/// shard's pod at a reused address.
pub fn shard_user(shard: u32) -> String {
    format!("{}-{shard}", InternalUser::Replication.name())
}

/// Returns the user for a server that must not sync. Its own shard has no such user, so it cannot log in to its master.
/// The other shards' masters have it, since Valkey also sends slots as this user.
pub fn held_off_user(shard: u32) -> String {
    shard_user(shard) + "-held-off"
}
