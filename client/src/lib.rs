//! Connections to agents, servers and Sentinels, with or without TLS. Every call has a deadline.
//!
//! Start with [`agent::AgentClient`] for an agent's HTTP port, and [`server::Server`] for Redis, Valkey and Sentinel.

pub mod agent;
pub mod credential;
mod failover_io;
mod sentinel;
pub mod server;
pub mod site;
pub mod tls;
