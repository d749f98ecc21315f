//! Replaces the pods of a database one at a time: decides which pod is next, and whether it may be replaced now.
//!
//! Start with [`engine::next_step`]. [`redis`] describes a Redis's pods to it, and the controller adds their health gate.
//! [`external`] has the drivers for StatefulSets that we did not create. [`queue`] decides which requested restart,
//! failover or backup has its turn. This crate does no I/O.

pub mod engine;
pub mod external;
pub mod nodes;
pub mod operation;
pub mod queue;
pub mod redis;
pub mod wait;
