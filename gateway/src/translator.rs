//! A relay in front of a pod's own Sentinel or cluster node, which gives clients other addresses than the pods'.
//!
//! The servers know each other only by pod address, so neither DNS nor a load balancer takes part in a failover. The
//! requests pass unchanged, and the server decides about logins as always. [`addresses`] rewrites one reply, and
//! [`streams`] finds the replies that name pods.

mod addresses;
mod streams;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use redisop_client::credential::Credential;
use redisop_client::server::{self, Stream};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

pub use self::addresses::AddressBook;
pub use self::streams::ServerKind;
use self::streams::{Replies, Requests};
use crate::socket;

/// The time for the client's handshake, and for connecting to the server.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_SIZE: usize = 4 << 10;
/// The most connections that the server's `maxclients` does not count yet.
const MOST_HANDSHAKES: usize = 4096;

/// What a translator is given. The receivers and the credential follow later changes.
pub struct Translator {
    pub server: SocketAddr,
    pub kind: ServerKind,
    /// Says whether the server speaks TLS. Its password is not used.
    pub credential: Credential,
    /// The certificate for clients, once they use TLS.
    pub tls: watch::Receiver<Option<Arc<ServerConfig>>>,
    pub addresses: watch::Receiver<Arc<AddressBook>>,
}

impl Translator {
    /// Serves the clients of this listener, and never returns.
    pub async fn serve(self, listener: TcpListener) {
        let (shared, handshakes) = (Arc::new(self), Arc::new(Semaphore::new(MOST_HANDSHAKES)));
        let relay = move |stream: TcpStream| shared.clone().relay(stream, handshakes.clone());
        let _ = redisop_telemetry::http::accept_each(listener, relay).await;
    }

    async fn relay(self: Arc<Self>, stream: TcpStream, handshakes: Arc<Semaphore>) {
        let Ok(turn) = handshakes.try_acquire() else { return };
        let Ok(Ok((client, server))) = Box::pin(timeout(CONNECT_TIMEOUT, self.connect(stream))).await else { return };
        drop(turn);
        let ((from_client, to_client), (from_server, to_server)) = (tokio::io::split(client), tokio::io::split(server));
        let questions = AtomicU32::new(0);
        let (mut requests, mut replies) = (Requests::new(&questions), Replies::new(self.kind, &questions));
        let inward = async {
            let _ = pump(from_client, to_server, |input, output| requests.pass(input, output)).await;
            // The server answers what it has been sent, and then closes.
            std::future::pending::<()>().await;
        };
        let outward =
            pump(from_server, to_client, |input, output| replies.pass(input, output, &self.addresses.borrow()));
        tokio::select! {
            () = inward => {}
            _ = outward => {}
        }
    }

    async fn connect(&self, stream: TcpStream) -> io::Result<(Box<dyn Stream>, Box<dyn Stream>)> {
        let tls = self.tls.borrow().clone();
        let client = socket::accept(stream, tls).await?;
        Ok((client, server::dial(self.server, &self.credential).await?))
    }
}

/// Copies one direction until it ends. `pass` fills the output, and returns how many bytes of the input it is done with.
async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut pass: impl FnMut(&[u8], &mut Vec<u8>) -> usize,
) -> io::Result<()> {
    let copy = async {
        let (mut input, mut output) = (Vec::new(), Vec::new());
        loop {
            input.reserve(READ_SIZE);
            if from.read_buf(&mut input).await? == 0 {
                return Ok(());
            }
            input.drain(..pass(&input, &mut output));
            to.write_all(&output).await?;
            to.flush().await?;
            output.clear();
        }
    };
    let outcome: io::Result<()> = copy.await;
    to.shutdown().await.and(outcome)
}
