//! A CA and a serving certificate for the webhook, with no cert-manager needed.
//!
//! [`issue`] decides what the Secret should hold, [`Keeper`] stores it and fills the caBundles, and
//! [`Resolver`] lets a running server change its certificate.

pub mod issue;
mod keeper;
mod resolver;

pub use keeper::{Keeper, KeeperError};
pub use resolver::Resolver;
