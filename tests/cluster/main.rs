//! The product on a real cluster, with real servers. `docs/development.md` says how to run this.

mod admission;
mod alone;
mod archive;
mod backups;
mod cluster;
mod crashes;
mod doctor;
mod externals;
mod fields;
mod gateway;
mod handover;
mod idle;
mod in_place;
mod internal_passwords;
mod isolation;
mod journeys;
mod last_resort;
mod manual;
mod monitoring;
mod moving_in;
mod nfs;
mod objects;
mod on_call;
mod outside;
mod plugin;
mod reach;
mod restart;
mod rollouts;
mod scaling;
mod settings;
mod tls;
mod triggers;
mod users;

/// What a scenario does at its most delicate moments. Those in [`alone`] kill the controller there.
type Disturbance = fn() -> anyhow::Result<()>;

const UNDISTURBED: Disturbance = || Ok(());
