//! The `Redis` resource: the spec as users write it, and the [`Instance`] that it resolves to.

pub(crate) mod arrival;
mod backup;
pub(crate) mod built_in;
mod change;
mod config;
mod definition;
mod external;
mod gateway;
mod instance;
mod last_copy;
mod peer_site;
pub(crate) mod pods;
mod reach;
mod schedule;
mod service;
mod sharding;
mod spec;
mod status;
mod storage;
pub(crate) mod template;
mod timeouts;
mod tls;
mod users;

pub use arrival::{ARRIVED_ANNOTATION, Arrival, Restore, Source};
pub use built_in::{DOWN_AFTER, IMAGE};
pub use pods::Pods;
pub use template::AGENT_CONTAINER;

pub use backup::Backups;
pub(crate) use definition::crd;
pub use external::{ExternalAccess, ExternalTarget};
pub use gateway::Gateway;
pub(crate) use instance::MOST_PODS;
pub use instance::{Haproxy, Instance, Sentinels, check_name};
pub use last_copy::{full_stop_refusal, replacement_refusal};
pub use peer_site::PeerSite;
pub use reach::{Peers, Reach};
pub use schedule::Schedule;
pub use service::{LOAD_BALANCER, NODE_PORT, Service};
pub use sharding::Sharding;
pub use spec::*;
pub use status::*;
pub use storage::Storage;
pub(crate) use timeouts::without_built_in_timeouts;
pub use tls::Tls;
pub use users::{PASSWORD_KEY, Password, User};

/// On a `Redis`: `Rolling` or `FullCluster`. The controller removes it when the restart has ended.
pub const RESTART_ANNOTATION: &str = "redisop.dev/restart";
/// On a pod: `true` asks the controller to replace it.
pub const RECREATE_ANNOTATION: &str = "redisop.dev/recreate";
