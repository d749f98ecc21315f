//! What each agent decides and does, so that an instance has one writable master and loses no write in planned work.
//!
//! Start with [`data::DataAgent`] for a `Redis`, and with [`cluster::NodeAgent`] for a `RedisCluster`. Each protocol is
//! written once, over the traits in [`io`]: the agent runs it on sockets and files, and the simulation on a model. This
//! crate opens no socket and reads no clock.

pub mod ballot;
pub mod candidate;
pub mod cluster;
pub mod data;
pub mod diverged_copy;
pub mod gateway;
pub mod handover;
pub mod history;
pub mod io;
pub mod lease;
pub mod load;
mod local_server;
pub mod proxy;
pub mod sentinel;
pub mod voters;

/// How long a Service may go on bringing new clients to a pod that is stopping, or is no longer the master.
pub const SERVICE_LAG: std::time::Duration = std::time::Duration::from_secs(3);
