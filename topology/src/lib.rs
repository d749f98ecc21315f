//! What the controller and the plugin conclude from all pods of an instance: its problems, who should be elected when
//! there is no master, and how a cluster is repaired and resharded.
//!
//! Start with [`pod_set::PodSet`], which joins each pod with its agent's report, and go on to [`diagnosis::diagnose`]
//! and [`election::elect`]. This crate does no I/O.

pub mod arrival;
pub mod backup_sources;
pub mod cluster;
pub mod diagnosis;
pub mod election;
pub mod fixtures;
pub mod force;
pub mod history;
pub mod pod_set;
pub mod site;
