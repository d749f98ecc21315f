//! NFS servers: the real Ganesha in a pod, and libnfs or a Linux kernel as its client.

mod access;
pub mod handles;
mod kernel;
mod names;
mod troubles;
mod volumes;
