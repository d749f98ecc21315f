//! NFS servers: the real Ganesha in a pod, and libnfs as its client.

mod access;
pub mod handles;
mod names;
mod troubles;
mod volumes;
