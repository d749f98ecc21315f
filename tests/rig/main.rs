//! The agents with real servers, and no Kubernetes. `docs/development.md` says how to run this.

mod cluster;
mod crashes;
mod faults;
mod handover;
mod haproxy;
mod isolation;
mod nfs;
mod rig_faults;
mod settings;
