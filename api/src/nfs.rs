//! The `NFSServer` resource. Its fields are Rook's, so that Rook's manifests need only a new `apiVersion`.

mod clients;
mod review;
mod spec;

pub(crate) use review::{check_access, fill, inspect, normalise_access};
pub use spec::*;
