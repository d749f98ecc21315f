//! Connections to a server: a client's, on which its state is restored first, and the gateway's own.

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_client::server::{Stream, secure};
use redisop_protocol::gateway::USER;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::Config;
use crate::conversation::{Handshake, WINDOW, is_out_of_band};
use crate::resp::{self, Batch, ReplyScanner};
use crate::socket;

/// The time limit for connecting to a server, and again for all that the gateway then asks of it.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How much of a reply the gateway looks at.
const HEAD: usize = 128;
const READ_SIZE: usize = 512;

/// Why a connection could not be set up.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Connection(#[from] io::Error),
    /// Only the error's code is kept, since its text can quote the request.
    #[error("the server has answered {0}")]
    Refused(String),
    #[error("the connection that is to get its invalidation messages does not go through this gateway")]
    NoRedirectTarget,
}

/// A connection that is being set up.
pub struct Link {
    pub stream: Box<dyn Stream>,
    /// What the server has sent after its last reply.
    pub received: Vec<u8>,
    /// The connection's id on the server, if the handshake has asked for it.
    pub id: Option<i64>,
}

impl Link {
    /// Connects to the server, and gives the connection a client's state.
    pub async fn restore(config: &Config, ip: IpAddr, handshake: &Handshake) -> Result<Self, LinkError> {
        let mut link = Self::connect(config, ip).await?;
        within(async {
            link.run(&handshake.login).await?;
            if handshake.asks_for_id {
                link.id = resp::words(&link.ask(&["CLIENT", "ID"]).await?).next().and_then(resp::parse);
            }
            link.run(&tracking(handshake, ip).await?).await?;
            link.run(&handshake.subscriptions).await
        })
        .await?;
        Ok(link)
    }

    /// Connects to the server as the gateway's own user.
    pub async fn log_in(config: &Config, ip: IpAddr) -> Result<Self, LinkError> {
        let mut link = Self::connect(config, ip).await?;
        within(link.ask(&["AUTH", USER, &config.credential.expose()])).await?;
        Ok(link)
    }

    async fn connect(config: &Config, ip: IpAddr) -> Result<Self, LinkError> {
        let stream = within(async {
            let stream = TcpStream::connect((ip, config.server_port)).await?;
            stream.set_nodelay(true)?;
            socket::keep_alive(&stream)?;
            // Closing then discards what has not been sent, which a deposed master must not get when its network returns.
            stream.set_zero_linger()?;
            Ok(Box::pin(secure(stream, &config.credential)).await?)
        });
        Ok(Self { stream: stream.await?, received: vec![], id: None })
    }

    /// Sends the requests and waits for their replies, whatever they are.
    pub async fn offer(&mut self, batch: &Batch) -> Result<(), LinkError> {
        within(async {
            self.send(&batch.bytes).await?;
            for _ in 0..batch.count {
                self.next_frame().await?;
            }
            Ok(())
        })
        .await
    }

    /// Sends the requests, and fails at the first that is refused.
    async fn run(&mut self, batch: &Batch) -> Result<(), LinkError> {
        self.send(&batch.bytes).await?;
        for _ in 0..batch.count {
            self.next_reply().await?;
        }
        Ok(())
    }

    async fn ask(&mut self, words: &[&str]) -> Result<Vec<u8>, LinkError> {
        self.send(&resp::encode(words)).await?;
        self.next_reply().await
    }

    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    /// Returns the start of the next reply, and drops the messages that come before it.
    async fn next_reply(&mut self) -> Result<Vec<u8>, LinkError> {
        loop {
            let head = self.next_frame().await?;
            if resp::is_error(&head) {
                let code = head[1..].split(u8::is_ascii_whitespace).next().unwrap_or_default();
                return Err(LinkError::Refused(code.escape_ascii().to_string()));
            }
            if !is_out_of_band(&head, true) {
                return Ok(head);
            }
        }
    }

    /// Reads a frame, and returns its start.
    async fn next_frame(&mut self) -> io::Result<Vec<u8>> {
        let (mut scanner, mut head) = (ReplyScanner::default(), vec![]);
        loop {
            let scanned = scanner.scan(&self.received).map_err(io::Error::other)?;
            head.extend(self.received.drain(..scanned.length).take(HEAD - head.len()));
            if scanned.is_complete {
                return Ok(head);
            }
            self.received.reserve(if head.len() < HEAD { READ_SIZE } else { WINDOW });
            if self.stream.read_buf(&mut self.received).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

/// Returns the requests that switch tracking on, once the target of their redirection is on this server too.
async fn tracking(handshake: &Handshake, ip: IpAddr) -> Result<Batch, LinkError> {
    let mut redirection: Vec<Vec<u8>> = vec![];
    if let Some(redirect) = &handshake.redirect {
        let id = redirect.id_on(ip).await.ok_or(LinkError::NoRedirectTarget)?;
        redirection = vec![b"REDIRECT".to_vec(), id.to_string().into_bytes()];
    }
    let mut batch = Batch::default();
    handshake.tracking.iter().for_each(|words| batch.add(&[words.as_slice(), &redirection].concat()));
    Ok(batch)
}

async fn within<T>(work: impl Future<Output = Result<T, LinkError>>) -> Result<T, LinkError> {
    timeout(TIMEOUT, work).await.map_err(io::Error::from)?
}

/// Tells a master that has closed one connection on purpose, as for `CLIENT KILL`, from one that is gone.
#[derive(Default)]
pub struct MasterProbe(Mutex<Option<Probed>>);

struct Probed {
    ip: IpAddr,
    started: Instant,
    is_master: bool,
}

impl MasterProbe {
    /// Returns true if the server has been the master at some time since `since`. A crash closes every connection at
    /// once, so the sessions share one question.
    pub async fn is_master(&self, config: &Config, ip: IpAddr, since: Instant) -> bool {
        let mut last = self.0.lock().await;
        if let Some(probed) = last.as_ref().filter(|probed| probed.ip == ip && probed.started >= since) {
            return probed.is_master;
        }
        let started = Instant::now();
        let role = async { within(Link::log_in(config, ip).await?.ask(&["ROLE"])).await };
        let is_master = match role.await {
            Ok(role) => resp::words(&role).next() == Some(b"master"),
            // The server is full or busy, and so it runs.
            Err(LinkError::Refused(_)) => true,
            Err(_) => false,
        };
        *last = Some(Probed { ip, started, is_master });
        is_master
    }
}
