//! What the agents and the controller exchange, and what they store: reports, requests, settings and the backup format.
//!
//! Start with [`report::Report`], which every agent serves, and [`peer_reports::PeerReports`], which says who the
//! master is according to a set of them. Agents of several releases run side by side, so a field may be added to these
//! types, but never renamed or removed. This crate does no I/O, and knows no Kubernetes type.

pub mod access;
pub mod activity;
pub mod backup;
pub mod cluster;
pub mod endpoint;
pub mod gateway;
pub mod history;
pub mod image;
pub mod info;
pub mod internal_passwords;
pub mod lease;
pub mod memory;
pub mod names;
pub mod nfs;
pub mod peer_reports;
pub mod process;
pub mod report;
pub mod request;
pub mod requests;
pub mod sentinel;
pub mod server_config;
pub mod settings;
pub mod signature;
pub mod site;
pub mod transfer;
pub mod version;
