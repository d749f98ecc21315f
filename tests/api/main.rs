//! The webhook and the controller against a real API server, and no pod. `docs/development.md` says how to run this.

mod admission;
mod bypass;
mod certificates;
mod evictions;
mod fields;
mod harness;
mod installation;
mod interference;
mod leadership;
mod monitoring;
mod policy;
mod restores;
mod verdicts;
mod webhook;
