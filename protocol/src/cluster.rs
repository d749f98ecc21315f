//! What the nodes of a Redis Cluster report, and what the controller asks of them.

pub mod orders;
pub mod slots;
pub mod view;
