//! Logs, error reports, metrics and HTTP listeners for the controller, the webhook and the agent.
//!
//! Start with [`logs::LogOptions`], which sets up logging, and [`metrics::Readings`], which collects one scrape.

pub mod http;
pub mod logs;
pub mod metrics;
