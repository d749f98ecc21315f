//! What follows from the reports of a Redis Cluster's nodes. `docs/cluster.md` has an overview.

pub mod attempts;
pub mod balance;
pub mod layout;
pub mod repair;
pub mod spread;
