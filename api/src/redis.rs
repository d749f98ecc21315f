//! The `Redis` resource: the spec as users write it, and the [`Instance`] that it resolves to.

mod built_in;
mod change;
mod config;
mod definition;
mod instance;
mod last_copy;
pub(crate) mod pods;
mod reach;
mod request;
mod review;
mod risks;
mod spec;
mod status;
pub(crate) mod template;
mod tls;
mod users;
mod version;

pub(crate) use built_in::is_zero_timeout;
pub use built_in::{DOWN_AFTER, IMAGE};
pub use change::Accepted;
pub use config::{ServerConfig, is_append_only, takes_snapshots};
pub(crate) use definition::crd;
pub(crate) use instance::MOST_PODS;
pub use instance::{Haproxy, HaproxyTuning, Instance, SentinelTuning, Sentinels, Storage, check_name};
pub use last_copy::{full_stop_refusal, replacement_refusal};
pub use pods::{AGENT_CONTAINER, Pods};
pub use reach::{Peers, Reach, Service};
pub use request::{RECREATE_ANNOTATION, RESTART_ANNOTATION};
pub(crate) use review::{fill, inspect};
pub use spec::*;
pub use status::*;
pub use tls::Tls;
pub use users::{PASSWORD_KEY, Password, User};
pub use version::{Version, cannot_read, check_supported, newest_led};
