//! A server's volume, and the settings that decide what it writes there, for both a `Redis` and a `RedisCluster`.

mod damage;
pub mod directory;
mod diverged;
pub mod fetched;
pub mod files;
pub mod identity;
mod persistence;
pub mod salvage;
mod trial;
pub mod tuning;
