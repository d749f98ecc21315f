//! A CA and a serving certificate for the webhook, with no cert-manager needed.
//!
//! [`issue`] decides what the Secret should hold, `overlap` what is trusted and served while the CA changes,
//! [`Keeper`] carries both out, and [`Resolver`] lets a running server change its certificate.

pub mod issue;
mod keeper;
mod overlap;
mod resolver;

pub use keeper::{Keeper, KeeperError};
pub use resolver::{Resolver, provider};
