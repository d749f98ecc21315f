//! The connection to the pod's own server or Sentinel.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use redisop_client::credential::Credential;
use redisop_client::server::{Server, ServerError};
use redisop_failover::io::LOCAL_TIMEOUT;
use redisop_protocol::process::Process;

use crate::pod::Pod;

/// A server answers even while it loads its data, so one that has not answered after this long is hanging.
const LONGEST_START: Duration = Duration::from_secs(15);

/// The agent's connection to its own server or Sentinel. It reconnects on demand.
pub struct LocalServer {
    pub address: SocketAddr,
    token: Credential,
    /// The login of the agent's own connection.
    login: Credential,
    connection: Option<Server>,
    /// When the agent first asked a server that has not answered yet.
    starting_since: Option<Instant>,
}

impl LocalServer {
    /// Returns a handle for the server on this loopback port. It does not connect yet.
    pub fn new(port: u16, pod: &Pod) -> Self {
        let token = pod.token();
        let login = token.with_password(&pod.local_password);
        Self { address: (Ipv4Addr::LOCALHOST, port).into(), token, login, connection: None, starting_since: None }
    }

    /// Returns the operator's password that all pods of the instance share.
    pub fn token(&self) -> &Credential {
        &self.token
    }

    /// Returns the open connection, or else opens one.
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

    /// Runs a command whose reply only says that it worked.
    pub async fn run(&mut self, words: &[&str]) -> Result<(), ServerError> {
        self.connection().await?.run(words).await
    }

    /// Returns the state of the process after an attempt to read the server. The connection stays open after a failure,
    /// since a slow server may also be too full to accept another.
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
