//! The settings that authenticate the cluster bus of a cluster without `spec.tls`.
//!
//! The bus uses TLS, and accepts only certificates from the cluster's own CA. Clients and replicas connect without TLS.

use redis::cmd;
use redisop_protocol::access::BusStage;
use redisop_protocol::names::{PEER_TLS_PORT, REDIS_PORT};

use crate::local::LocalServer;
use crate::pod::Pod;

/// Writes the certificates' files, and returns the server's settings.
pub fn settings(pod: &Pod) -> anyhow::Result<Vec<[String; 2]>> {
    let Some((tls, bus)) = pod.bus_tls.as_ref().zip(pod.access.bus.as_ref()) else { return Ok(vec![]) };
    let announced_tls_port = if bus.stage == BusStage::Done { PEER_TLS_PORT } else { REDIS_PORT };
    let settings = [
        ("tls-port", PEER_TLS_PORT.to_string()),
        ("tls-auth-clients", "yes".to_owned()),
        ("tls-cluster", if bus.stage == BusStage::Plain { "no" } else { "yes" }.to_owned()),
        ("cluster-announce-port", REDIS_PORT.to_string()),
        ("cluster-announce-tls-port", announced_tls_port.to_string()),
    ];
    Ok(tls.write_files()?.into_iter().chain(settings.map(|(name, value)| [name.to_owned(), value])).collect())
}

/// Gives a running server the current settings. The server ignores those that have not changed.
pub async fn apply(pod: &Pod, server: &mut LocalServer) -> anyhow::Result<()> {
    if pod.access.bus.is_some() {
        server.connection().await?.query::<()>(cmd("CONFIG").arg("SET").arg(settings(pod)?.concat())).await?;
    }
    Ok(())
}

/// Returns the port to which `MIGRATE` must go, since it uses TLS whenever the bus does.
pub fn migration_port(pod: &Pod) -> u16 {
    let has_own_tls = pod.access.bus.as_ref().is_some_and(|bus| bus.stage != BusStage::Plain);
    if has_own_tls { PEER_TLS_PORT } else { REDIS_PORT }
}
