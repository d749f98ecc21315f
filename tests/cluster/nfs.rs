//! NFS servers: the real Ganesha in a pod, and libnfs as its client.

pub mod handles;
mod names;
mod troubles;
mod volumes;
