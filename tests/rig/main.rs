//! The agents with real servers, and no Kubernetes. `docs/development.md` says how to run this.

mod activity;
mod busy;
mod closed_connections;
mod cluster;
mod crashes;
mod damage;
mod faults;
mod gateway;
mod handover;
mod haproxy;
mod history;
mod impostors;
mod isolation;
mod last_copy;
mod memory;
mod nfs;
mod orphans;
mod rig_faults;
mod sentinels;
mod server_names;
mod settings;
mod users;
