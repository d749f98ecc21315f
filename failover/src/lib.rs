//! What each agent decides, from its own server and its picture of the other pods.
//!
//! Nothing here does I/O or reads a clock, so the agent and the simulation share these decisions. They do not share
//! the loops that carry them out: the simulation has its own model of those, which is kept in step by hand.

pub mod ballot;
pub mod candidate;
pub mod cluster;
pub mod data;
pub mod diverged_copy;
pub mod lease;
pub mod load;
pub mod proxy;
pub mod sentinel;
pub mod voters;

/// How long a Service may go on bringing new clients to a pod that is stopping, or is no longer the master.
pub const SERVICE_LAG: std::time::Duration = std::time::Duration::from_secs(3);
