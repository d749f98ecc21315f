//! The webhook and the controller against a real API server, and no pod. `docs/development.md` says how to run this.

mod admission;
mod bypass;
mod certificates;
mod evictions;
mod fields;
mod fleet;
mod harness;
mod installation;
mod interference;
mod leadership;
mod managed_clusters;
mod monitoring;
mod moving_in;
mod policy;
mod restores;
mod rules;
mod verdicts;
mod webhook;
