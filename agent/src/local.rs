//! The connection to the pod's own server or Sentinel.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use redisop_client::credential::Credential;
use redisop_client::server::{Server, ServerError};
use redisop_failover::io::LOCAL_TIMEOUT;
use redisop_protocol::process::Process;

use crate::pod::Pod;

/// A server answers even while it loads its data, so one that has not answered by then hangs.
const LONGEST_START: Duration = Duration::from_secs(15);

pub struct LocalServer {
    pub address: SocketAddr,
    token: Credential,
    /// For the agent's own connection.
    login: Credential,
    connection: Option<Server>,
    /// Since when a server that has never answered has been asked.
    starting_since: Option<Instant>,
}

impl LocalServer {
    pub fn new(port: u16, pod: &Pod) -> Self {
        let token = pod.token();
        let login = Credential::new(&pod.local_password).only_for(token.trust().cloned());
        Self { address: (Ipv4Addr::LOCALHOST, port).into(), token, login, connection: None, starting_since: None }
    }

    pub fn token(&self) -> &Credential {
        &self.token
    }

    pub async fn connection(&mut self) -> Result<&mut Server, ServerError> {
        // A Sentinel that changes a server's role closes its connections, ours included.
        let connection = match self.connection.take().filter(Server::is_open) {
            Some(connection) => connection,
            None => Server::connect(self.address, &self.login, LOCAL_TIMEOUT).await?,
        };
        Ok(self.connection.insert(connection))
    }

    /// Changes the timeout of each call on the open connection.
    pub fn set_timeout(&mut self, time_limit: Duration) {
        self.connection.iter_mut().for_each(|connection| connection.set_timeout(time_limit));
    }

    /// Forgets a server that has exited.
    pub fn disconnect(&mut self) {
        (self.connection, self.starting_since) = (None, None);
    }

    /// Returns true if the server has not answered once in the time that a start may take.
    pub fn hangs_at_start(&self) -> bool {
        self.starting_since.is_some_and(|since| since.elapsed() > LONGEST_START)
    }

    pub async fn run(&mut self, words: &[&str]) -> Result<(), ServerError> {
        self.connection().await?.run(words).await
    }

    /// What an attempt to read the server says about the process. The connection stays open, since a server that is
    /// slow may also be too full to accept another.
    pub fn process<T>(&mut self, reading: Result<T, ServerError>, before: &Process<T>) -> Process<T> {
        match (reading, before) {
            (Ok(state), _) => {
                self.starting_since = None;
                Process::Running(state)
            }
            (Err(_), Process::Starting) if !self.hangs_at_start() => {
                self.starting_since.get_or_insert_with(Instant::now);
                Process::Starting
            }
            (Err(error), before) => {
                if !matches!(before, Process::Silent) {
                    tracing::warn!(%error, "the server does not answer");
                }
                Process::Silent
            }
        }
    }
}
