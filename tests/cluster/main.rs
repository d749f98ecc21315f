//! The product on a real cluster, with real servers. `docs/development.md` says how to run this.

mod admission;
mod backups;
mod bypass;
mod certificates;
mod cluster;
mod crashes;
mod doctor;
mod drains;
mod evictions;
mod faults;
mod fields;
mod guests;
mod handover;
mod idle;
mod installation;
mod isolation;
mod last_resort;
mod leadership;
mod manual;
mod monitoring;
mod moving_in;
mod nfs;
mod objects;
mod outage;
mod plugin;
mod policy;
mod reach;
mod restart;
mod rollouts;
mod scaling;
mod settings;
mod tls;
mod triggers;
mod users;
mod verdicts;
mod webhook;

/// Makes a test of a scenario for each server. `make test` runs the first, and `make test-full` all.
macro_rules! on_each_server {
    ($scenario:ident) => {
        mod $scenario {
            #[test]
            fn redis_8() -> anyhow::Result<()> {
                super::$scenario(redisop_tests::REDIS_8)
            }

            #[test]
            #[ignore = "a repeat on another server"]
            fn redis_7() -> anyhow::Result<()> {
                super::$scenario(redisop_tests::REDIS_7)
            }

            #[test]
            #[ignore = "a repeat on another server"]
            fn valkey_9() -> anyhow::Result<()> {
                super::$scenario(redisop_tests::VALKEY_9)
            }
        }
    };
}
pub(crate) use on_each_server;
