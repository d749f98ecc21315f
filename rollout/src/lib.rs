//! Replaces the pods of a database one at a time: which goes next, and whether it may go now.
//!
//! Start with [`engine::next_step`]. The controller has its driver for Redis, and [`external`] has those for StatefulSets that
//! we did not create. This crate does no I/O.

pub mod engine;
pub mod external;
