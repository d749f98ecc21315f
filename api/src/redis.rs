//! The `Redis` resource: the spec as users write it, and the [`Instance`] that it resolves to.

mod built_in;
mod change;
mod config;
mod instance;
mod pods;
mod spec;
mod status;

pub use built_in::built_in_defaults;
pub(crate) use change::check_change;
pub use config::{ServerConfig, is_append_only};
pub use instance::{Haproxy, HaproxyTuning, Instance, Password, SentinelTuning, Sentinels, Storage, check_name};
pub use pods::{AGENT_CONTAINER, Pods};
pub use spec::*;
pub use status::*;
