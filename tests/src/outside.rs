//! An instance as the clients on a host outside Kubernetes see it. That host has no route to any pod or Service.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use redis::RedisConnectionInfo;
use redisop_api::redis::Instance as Spec;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::InstanceName;
use redisop_topology::pod_set::PodView;

use crate::Database;
use crate::database::Route;
use crate::instance::Instance;
use crate::nodes::{network_of, within};

/// An instance whose routes are the addresses in its `status.external`.
pub struct FromOutside<'a>(pub &'a Instance<'a>);

impl FromOutside<'_> {
    /// Does the work on the outside host. The writers and applications that it starts stay there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        within(&network_of("outside")?, work)
    }

    /// Returns the outside address that stands for the Service with this suffix.
    pub fn address(&self, service: &str) -> Result<SocketAddr> {
        let external = self.0.target()?.status.external.clone().context("the status has no outside addresses")?;
        let address = if service == "sentinel" { external.sentinel } else { external.address };
        Ok(address.with_context(|| format!("{service} has no outside address"))?.parse()?)
    }
}

impl Database for FromOutside<'_> {
    fn full_name(&self) -> InstanceName {
        self.0.full_name()
    }

    fn spec(&self) -> Result<Spec> {
        self.0.spec()
    }

    fn pod_views(&self) -> Result<Vec<PodView>> {
        self.0.pod_views()
    }

    fn client_login(&self) -> Result<RedisConnectionInfo> {
        self.0.client_login()
    }

    fn internal_password(&self, user: InternalUser) -> Result<String> {
        self.0.internal_password(user)
    }

    fn route(&self, service: &str) -> Result<Route> {
        let address = self.address(service)?;
        Ok(Arc::new(move || address))
    }

    fn wait_converged(&self) -> Result<()> {
        self.0.wait_converged()
    }
}
