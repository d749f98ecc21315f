//! A connection to one Redis, Valkey or Sentinel, on which every call has a deadline.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, InfoDict, Pipeline, RedisConnectionInfo, RedisError, cmd};
use redisop_protocol::cluster::view::{NodeReport, View, cut_off_for};
use redisop_protocol::info::{Info, MissingField};
use redisop_protocol::internal_passwords::InternalUser;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::credential::Credential;
use crate::tls::Trust;

/// The sections of `INFO` that an [`Info`] is read from.
const SECTIONS: &[&str] = &["server", "clients", "memory", "persistence", "stats", "replication", "errorstats"];

/// Why a call to a server has failed.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("no answer within {} ms", .0.as_millis())]
    Silent(Duration),
    #[error("{0}")]
    Connection(#[from] std::io::Error),
    #[error("{0}")]
    Redis(#[from] RedisError),
    #[error(transparent)]
    Reply(#[from] MissingField),
}

impl ServerError {
    /// Returns true if the server has answered that it is still executing a script.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Redis(error) if error.code() == Some("BUSY"))
    }

    /// Returns the server's error message, if it has understood the command and a retry would not help.
    pub fn refusal(&self) -> Option<&str> {
        match self {
            Self::Redis(error) if error.code() == Some("ERR") => error.detail(),
            _ => None,
        }
    }
}

/// A connection to one Redis, Valkey or Sentinel.
pub struct Server {
    connection: MultiplexedConnection,
    driver: JoinHandle<()>,
    time_limit: Duration,
}

impl Drop for Server {
    fn drop(&mut self) {
        // The driver task would otherwise keep waiting for the replies of a frozen server.
        self.driver.abort();
    }
}

impl Server {
    /// Logs in as the operator, which also proves that the address belongs to this instance.
    pub async fn connect(
        address: SocketAddr,
        password: &Credential,
        time_limit: Duration,
    ) -> Result<Self, ServerError> {
        within(time_limit, async { Self::open(dial(address, password).await?, login(password), time_limit).await })
            .await
    }

    /// Connects to a server outside the instance, with the name and password of one of its users.
    pub async fn connect_foreign(
        address: SocketAddr,
        trust: Option<Trust>,
        login: (Option<&str>, Option<&str>),
        time_limit: Duration,
    ) -> Result<Self, ServerError> {
        let mut info = RedisConnectionInfo::default().set_skip_set_lib_name();
        if let (username, Some(password)) = login {
            info = username.into_iter().fold(info.set_password(password), RedisConnectionInfo::set_username);
        }
        let way = Credential::new("").only_for(trust);
        within(time_limit, async { Self::open(dial(address, &way).await?, info, time_limit).await }).await
    }

    /// Connects over a Unix socket, without logging in.
    #[cfg(unix)]
    pub async fn connect_unix(socket: &std::path::Path, time_limit: Duration) -> Result<Self, ServerError> {
        let login = RedisConnectionInfo::default().set_skip_set_lib_name();
        within(time_limit, async {
            Self::open(tokio::net::UnixStream::connect(socket).await?, login, time_limit).await
        })
        .await
    }

    async fn open<S>(stream: S, login: RedisConnectionInfo, time_limit: Duration) -> Result<Self, ServerError>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let (connection, driver) = MultiplexedConnection::new_with_config(&login, stream, config).await?;
        Ok(Self { connection, driver: tokio::spawn(driver), time_limit })
    }

    /// Changes the timeout of each later call.
    pub fn set_timeout(&mut self, time_limit: Duration) {
        self.time_limit = time_limit;
    }

    /// Returns false once the connection is known to be closed.
    pub fn is_open(&self) -> bool {
        !self.driver.is_finished()
    }

    /// Runs one command, and decodes its reply.
    pub async fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, ServerError> {
        within(self.time_limit, async { Ok(command.query_async(&mut self.connection).await?) }).await
    }

    /// Runs several commands in one round trip, and decodes their replies.
    pub async fn pipeline<T: FromRedisValue>(&mut self, commands: &Pipeline) -> Result<T, ServerError> {
        within(self.time_limit, async { Ok(commands.query_async(&mut self.connection).await?) }).await
    }

    /// Runs a command whose reply only says that it worked.
    pub async fn run(&mut self, words: &[&str]) -> Result<(), ServerError> {
        self.query(Cmd::new().arg(words)).await
    }

    /// Returns the values of these settings. Those that the server does not know are left out.
    pub async fn config(&mut self, names: &[&str]) -> Result<HashMap<String, String>, ServerError> {
        self.query(cmd("CONFIG").arg("GET").arg(names)).await
    }

    /// Runs `INFO`, and parses the reply.
    pub async fn info(&mut self) -> Result<Info, ServerError> {
        self.info_of(SECTIONS).await
    }

    /// A cheaper [`Self::info`] that fills in only what concerns replication.
    pub async fn replication(&mut self) -> Result<Info, ServerError> {
        self.info_of(&["replication"]).await
    }

    /// Returns true if the server knows this command, which may be a module's.
    pub async fn has_command(&mut self, name: &str) -> Result<bool, ServerError> {
        let (description,): (redis::Value,) = self.query(cmd("COMMAND").arg("INFO").arg(name)).await?;
        Ok(description != redis::Value::Nil)
    }

    /// Returns true if a Sentinel has as many connections as its `maxclients` allows.
    pub async fn is_at_maxclients(&mut self) -> Result<bool, ServerError> {
        let clients: InfoDict = self.query(cmd("INFO").arg("clients")).await?;
        let [connected, most] = ["connected_clients", "maxclients"].map(|name| clients.get::<u64>(name));
        Ok(most.is_some() && connected >= most)
    }

    /// Reads `INFO`, `CLUSTER NODES` and `CLUSTER INFO` in one round trip, so that they describe the same moment.
    pub async fn cluster_state(&mut self) -> Result<(Info, NodeReport), ServerError> {
        let mut commands = redis::pipe();
        commands.cmd("INFO").arg(SECTIONS).arg("keyspace");
        commands.cmd("CLUSTER").arg("NODES").cmd("CLUSTER").arg("INFO");
        let (text, nodes, state): (String, String, String) = self.pipeline(&commands).await?;
        let number = |start: &str| {
            let rest = text.lines().find_map(|line| line.strip_prefix(start));
            rest.and_then(|rest| rest.split(',').next()?.parse::<u64>().ok()).unwrap_or(0)
        };
        let fixed =
            number("used_memory_startup:") + number("mem_replication_backlog:") + number("mem_not_counted_for_evict:");
        let node = NodeReport {
            view: View::parse(&nodes)?,
            is_serving: state.contains("cluster_state:ok"),
            keys: number("db0:keys="),
            data_bytes: number("used_memory:").saturating_sub(fixed),
            ..NodeReport::default()
        };
        let mut info = Info::parse(&text)?;
        info.usage.cut_off_for = cut_off_for(&nodes, number("server_time_usec:") / 1000);
        Ok((info, node))
    }

    async fn info_of(&mut self, sections: &[&str]) -> Result<Info, ServerError> {
        let text: String = self.query(cmd("INFO").arg(sections)).await?;
        Ok(Info::parse(&text)?)
    }
}

/// Subscribes to every event of a Sentinel.
pub async fn subscribe(
    address: SocketAddr,
    password: &Credential,
    time_limit: Duration,
) -> Result<PubSub, ServerError> {
    within(time_limit, async {
        let mut events = PubSub::new(&login(password), dial(address, password).await?).await?;
        events.psubscribe("*").await?;
        Ok(events)
    })
    .await
}

/// Makes a replica acknowledge its offset now, rather than within the second. The command has no reply, so it
/// needs a connection on which none is awaited.
pub struct AckPrompt {
    stream: Box<dyn Stream>,
    time_limit: Duration,
}

impl AckPrompt {
    /// Connects to the replica, and sends the operator's login without waiting for the reply.
    pub async fn connect(
        address: SocketAddr,
        password: &Credential,
        time_limit: Duration,
    ) -> Result<Self, ServerError> {
        let mut prompt =
            Self { stream: within(time_limit, async { Ok(dial(address, password).await?) }).await?, time_limit };
        prompt.send(cmd("AUTH").arg(InternalUser::Operator.name()).arg(password.expose())).await?;
        Ok(prompt)
    }

    pub(crate) async fn send(&mut self, command: &Cmd) -> Result<(), ServerError> {
        let send = async {
            self.stream.write_all(&command.get_packed_command()).await?;
            Ok(self.stream.flush().await?)
        };
        within(self.time_limit, send).await
    }
}

/// A byte stream, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for S {}

/// Opens a connection on which this password may be sent: over TLS if the credential requires that.
pub async fn dial(address: SocketAddr, password: &Credential) -> std::io::Result<Box<dyn Stream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    secure(stream, password).await
}

/// As [`dial`], on a connection that the caller has opened.
pub async fn secure(stream: TcpStream, password: &Credential) -> std::io::Result<Box<dyn Stream>> {
    Ok(match password.trust() {
        Some(trust) => Box::new(trust.connect(stream).await?),
        None => Box::new(stream),
    })
}

fn login(password: &Credential) -> RedisConnectionInfo {
    RedisConnectionInfo::default()
        .set_username(InternalUser::Operator.name())
        .set_password(password.expose())
        .set_skip_set_lib_name()
}

async fn within<T>(time_limit: Duration, call: impl Future<Output = Result<T, ServerError>>) -> Result<T, ServerError> {
    tokio::time::timeout(time_limit, call).await.map_err(|_| ServerError::Silent(time_limit))?
}

/// Lists the search indexes. The search modules put it in `@admin`, and client libraries call it.
pub const LIST_INDEXES: &str = "FT._LIST";
