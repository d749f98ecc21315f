//! One side of a session: a TCP or TLS stream that is read and written without waiting.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use redisop_client::server::Stream;
use rustls::ServerConfig;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

/// The most bytes of one read. They are on the stack, so an idle connection has no buffer.
const READ_SIZE: usize = 32 << 10;

/// Makes the kernel notice a peer that has vanished, since idle connections are never closed.
pub fn keep_alive(stream: &TcpStream) -> io::Result<()> {
    let keepalive =
        TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10)).with_retries(3);
    SockRef::from(stream).set_tcp_keepalive(&keepalive)
}

/// Prepares a client's connection, and performs the server's handshake if there is a certificate.
pub async fn accept(stream: TcpStream, tls: Option<Arc<ServerConfig>>) -> io::Result<Box<dyn Stream>> {
    keep_alive(&stream)?;
    Ok(match tls {
        Some(config) => Box::new(TlsAcceptor::from(config).accept(stream).await?),
        None => Box::new(stream),
    })
}

/// A stream, and what is known about its end.
pub struct Socket {
    pub stream: Box<dyn Stream>,
    /// The peer will send nothing more.
    pub is_closed: bool,
    /// The peer can be sent nothing more.
    pub is_broken: bool,
    needs_flush: bool,
}

impl Socket {
    /// Wraps a stream that is open.
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, is_closed: false, is_broken: false, needs_flush: false }
    }

    /// Appends what has arrived to the buffer. Returns true if there was something, or the stream has ended.
    pub fn receive(&mut self, context: &mut Context<'_>, buffer: &mut Vec<u8>) -> bool {
        if self.is_closed {
            return false;
        }
        let mut space = [MaybeUninit::uninit(); READ_SIZE];
        let mut read = ReadBuf::uninit(&mut space);
        let Poll::Ready(outcome) = Pin::new(&mut self.stream).poll_read(context, &mut read) else { return false };
        buffer.extend_from_slice(read.filled());
        self.is_closed = outcome.is_err() || read.filled().is_empty();
        true
    }

    /// Sends as much of the buffer as the stream takes, and removes that from it.
    pub fn send(&mut self, context: &mut Context<'_>, buffer: &mut Vec<u8>) {
        let mut sent = 0;
        while sent < buffer.len() && !self.is_broken {
            match Pin::new(&mut self.stream).poll_write(context, &buffer[sent..]) {
                Poll::Ready(Ok(length)) if length > 0 => (sent, self.needs_flush) = (sent + length, true),
                Poll::Ready(_) => self.is_broken = true,
                Poll::Pending => break,
            }
        }
        if self.is_broken {
            sent = buffer.len();
        }
        buffer.drain(..sent);
        if self.needs_flush {
            self.needs_flush = Pin::new(&mut self.stream).poll_flush(context).is_pending();
        }
    }
}
