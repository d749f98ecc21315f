//! What the pods of an instance report, and what follows from it.
//!
//! Every pod's agent serves a [`report::Report`]. Agents, controller and plugin each gather those into a
//! [`picture::Picture`] and draw their conclusions with the same pure functions, so they agree on who leads.
//! Only [`client`], [`server`] and [`tls`] do I/O.

pub mod access;
pub mod arrival;
pub mod backup;
pub mod candidate;
pub mod client;
pub mod cluster;
pub mod diagnosis;
pub mod election;
pub mod fixtures;
pub mod force;
pub mod info;
pub mod internal_passwords;
pub mod lease;
pub mod nfs;
pub mod picture;
pub mod report;
pub mod requests;
pub mod rollout;
pub mod sentinel;
pub mod server;
pub mod settings;
pub mod signature;
pub mod survey;
pub mod tls;
pub mod transfer;
