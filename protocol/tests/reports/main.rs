//! The tests that start from the fixtures of `redisop-topology`, which depends on this crate.

mod peer_reports;
mod report;
mod signature;
