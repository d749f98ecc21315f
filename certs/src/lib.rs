//! CAs and certificates for the webhook and for instances, with no cert-manager needed.
//!
//! Start with [`issue`], which decides what a Secret should hold. For the webhook, `overlap` decides what is trusted
//! and served, [`Keeper`] carries both out, and [`Resolver`] lets a running server change its certificate.

pub mod issue;
mod keeper;
mod overlap;
mod resolver;

pub use keeper::{Keeper, KeeperError};
pub use resolver::{Resolver, provider};
