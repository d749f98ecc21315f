//! The `NFSServer` resource. Its fields are Rook's, so that Rook's manifests need only a new `apiVersion`.

mod clients;
pub(crate) mod exports;
mod server;
mod spec;
mod status;

pub use crate::redis::template::NFS_CONTAINER;
pub use server::*;
pub use spec::*;
pub use status::*;

/// The mount option that makes a Linux client reconnect from a new port. From the old port, a stale conntrack entry can
/// route the client to the server's old pod until the grace period is over.
pub const MOUNT_OPTION: &str = "noresvport";
