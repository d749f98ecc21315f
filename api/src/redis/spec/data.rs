//! The parts of the spec that say where data comes from, and where it is copied to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where backups are stored, when they are taken, and how many are kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupSpec {
    /// The bucket and an optional path, such as s3://backups/redis. Each backup is a directory NAMESPACE/NAME/ID in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The address of a store other than AWS, such as https://s3.example:9000. Default: AWS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The region of the bucket. Default: us-east-1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
    /// Default: the identity of the pods' service account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// When to take a backup: five fields as in cron, in UTC, such as "0 3 * * *", or an interval such as 6h. Default:
    /// only on request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// How many backups of this resource are kept. Older ones are deleted once a new one is complete. Default: 7.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<i32>,
}

/// The backup that a new resource is restored from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreSpec {
    /// The directory of a backup, such as s3://backups/redis/shop/cache/ID, or its parent for the latest backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The address of a store other than AWS, such as https://s3.example:9000. Default: AWS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The region of the bucket. Default: us-east-1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
    /// Default: the identity of the pods' service account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// True, in place of a url, waits for a local backup from `kubectl redisop restore`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upload: Option<bool>,
}

/// The external master that a new resource migrates from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaOfSpec {
    /// The name or address of the master, or with masterName that of its Sentinels. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The port on that host. Default: 6379, or 26379 with masterName.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i32>,
    /// The name under which those Sentinels know the master.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master_name: Option<String>,
    /// The user to log in as, who needs PSYNC, INFO, CONFIG, CLIENT and SLAVEOF. Default: default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// A Secret with the password of the source. Default: it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// The key of the password in that Secret. Default: password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The key of the Sentinels' password in that Secret, if their password differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sentinel_key: Option<String>,
    /// Whether the source speaks TLS, with a certificate from a CA of spec.tls. Default: as this instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<bool>,
    /// True makes the source refuse writes permanently, and this instance take its place. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_over: Option<bool>,
}
