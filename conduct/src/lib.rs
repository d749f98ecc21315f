//! What each agent decides, from its own server and its picture of the other pods.
//!
//! Nothing here does I/O or reads a clock, so the agent and the simulation run the same code.

pub mod ballot;
pub mod cluster;
pub mod data;
pub mod proxy;
pub mod sentinel;
pub mod voters;
