//! What the nodes of a Redis Cluster report, and what follows from it. `docs/cluster.md` explains the whole.

pub mod balance;
pub mod diagnosis;
pub mod layout;
pub mod repair;
pub mod spread;
