//! TLS for the clients of a scenario.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use redis::{Client, Connection, ConnectionAddr, IntoConnectionInfo, RedisResult, TlsCertificates};
use redisop_certs::issue::certificates;

use crate::instance::Instance;
use crate::{Cleanup, shell};

/// One scenario runs at a time, so this can be the same for all its threads.
static TRUSTED: Mutex<Option<String>> = Mutex::new(None);

/// Every client speaks TLS and trusts these CAs, until the result is dropped.
pub fn trust(pem: &str) -> Cleanup<impl FnMut() -> Result<()> + use<>> {
    let replace =
        |pem: Option<String>| std::mem::replace(&mut *TRUSTED.lock().unwrap_or_else(PoisonError::into_inner), pem);
    let mut before = replace(Some(pem.to_owned()));
    Cleanup(move || {
        replace(before.take());
        Ok(())
    })
}

pub fn trusted() -> Option<TlsCertificates> {
    TRUSTED.lock().unwrap_or_else(PoisonError::into_inner).as_deref().map(roots)
}

fn roots(pem: &str) -> TlsCertificates {
    // It fails if another thread was first.
    let _ = redisop_certs::provider().install_default();
    TlsCertificates { client_tls: None, root_cert: Some(pem.into()) }
}

/// A certificate names no pod's address, so only its chain is checked.
pub fn address(address: SocketAddr) -> RedisResult<ConnectionAddr> {
    let Some(roots) = trusted() else { return Ok(ConnectionAddr::Tcp(address.ip().to_string(), address.port())) };
    let client = Client::build_with_tls(format!("rediss://{address}").into_connection_info()?, roots)?;
    let mut address = client.get_connection_info().addr().clone();
    address.set_danger_accept_invalid_hostnames(true);
    Ok(address)
}

/// Connects as an application does: by the URI in this connection Secret, with the certificate's names checked.
pub fn connect_as_told(secret: &k8s_openapi::api::core::v1::Secret) -> RedisResult<Connection> {
    let text = |key: &str| Some(String::from_utf8_lossy(&secret.data.as_ref()?.get(key)?.0).into_owned());
    let uri = text("uri").unwrap_or_default();
    let client = match text("ca.crt") {
        Some(pem) => Client::build_with_tls(uri, roots(&pem))?,
        None => Client::open(uri)?,
    };
    let connection = client.get_connection_with_timeout(crate::instance::TIMEOUT)?;
    connection.set_read_timeout(Some(crate::instance::TIMEOUT)).map(|()| connection)
}

/// The certificate that a port presents.
pub fn served(address: SocketAddr) -> Result<String> {
    let shown =
        shell::run(Command::new("timeout").args(["10", "openssl", "s_client", "-connect", &address.to_string()]), "")?;
    certificates(&shown.stdout).into_iter().next().with_context(|| format!("{address} presents none: {}", shown.stderr))
}

impl Instance<'_> {
    pub fn connection_secret(&self) -> Result<k8s_openapi::api::core::v1::Secret> {
        Ok(serde_json::from_value(self.space.get("v1", &format!("secrets/{}-connection", self.name))?)?)
    }
}
