//! The connection to the pod's own server or Sentinel.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use redisop_topology::report::Process;
use redisop_topology::server::{Server, ServerError};
use redisop_topology::settings::Credential;

pub const PATIENCE: Duration = Duration::from_secs(1);

pub struct LocalServer {
    pub address: SocketAddr,
    token: Credential,
    connection: Option<Server>,
}

impl LocalServer {
    pub fn new(port: u16, token: Credential) -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, port).into(), token, connection: None }
    }

    pub fn token(&self) -> &Credential {
        &self.token
    }

    pub async fn connection(&mut self) -> Result<&mut Server, ServerError> {
        // A Sentinel that changes a server's role closes its connections, ours included.
        let connection = match self.connection.take().filter(Server::is_open) {
            Some(connection) => connection,
            None => Server::connect(self.address, &self.token, PATIENCE).await?,
        };
        Ok(self.connection.insert(connection))
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    pub async fn run(&mut self, words: &[&str]) -> Result<(), ServerError> {
        self.connection().await?.run(words).await
    }

    /// What an attempt to read the server says about the process.
    pub fn process<T: Clone>(&mut self, reading: Result<T, ServerError>, before: &Process<T>) -> Process<T> {
        match (reading, before) {
            (Ok(state), _) => Process::Running(state),
            (Err(_), Process::Starting) => Process::Starting,
            (Err(error), before) => {
                if before.running().is_some() {
                    tracing::warn!(%error, "the server does not answer");
                }
                self.disconnect();
                Process::Silent
            }
        }
    }
}
