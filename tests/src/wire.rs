//! A client that shows the exact bytes of each reply, and hides nothing by retrying.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};
use redisop_gateway::resp::{self, ReplyScanner};
use redisop_protocol::names::REDIS_PORT;

use crate::{Database, TIMEOUT};

/// A connection without TLS. A reply is shown with a space for each CRLF, as in `*1 $2 hi`.
pub struct Wire {
    pub stream: TcpStream,
    received: Vec<u8>,
}

impl Wire {
    /// Connects without logging in.
    pub fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        Ok(Self { stream, received: vec![] })
    }

    /// Connects to a pod as this user, whose password must be the default user's.
    pub fn log_in(instance: &impl Database, pod: &str, user: &str) -> Result<Self> {
        let mut wire = Self::open((instance.ip(pod)?, REDIS_PORT).into())?;
        let login = instance.client_login()?;
        wire.write(&resp::encode(&["AUTH", user, login.password().context("there is no password")?]))?;
        wire.expect("+OK").map(|()| wire)
    }

    /// Sends these bytes as they are.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.write_all(bytes)?)
    }

    /// Sends commands as one pipeline. Spaces separate their words, and `; ` the commands.
    pub fn send(&mut self, commands: &str) -> Result<()> {
        let encode = |command: &str| resp::encode(&Vec::from_iter(command.split(' ')));
        self.write(&Vec::from_iter(commands.split("; ").flat_map(encode)))
    }

    /// Returns the next reply, or `None` if the connection is closed.
    pub fn next_or_end(&mut self) -> Result<Option<String>> {
        let (mut scanner, mut frame, mut buffer) = (ReplyScanner::default(), vec![], [0; 4096]);
        loop {
            let scanned = scanner.scan(&self.received)?;
            frame.extend(self.received.drain(..scanned.length));
            if scanned.is_complete {
                return Ok(Some(String::from_utf8_lossy(&frame).trim_end().replace("\r\n", " ")));
            }
            match self.stream.read(&mut buffer) {
                Ok(0) => return Ok(None),
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(None),
                read => self.received.extend_from_slice(&buffer[..read?]),
            }
        }
    }

    /// Returns the next reply.
    pub fn reply(&mut self) -> Result<String> {
        self.next_or_end()?.context("the connection is closed")
    }

    /// Sends a command, and returns its reply.
    pub fn ask(&mut self, command: &str) -> Result<String> {
        self.send(command)?;
        self.reply().with_context(|| command.to_owned())
    }

    /// Fails unless these are the next replies. `; ` separates them, and one that ends in `...` gives only its start.
    pub fn expect(&mut self, replies: &str) -> Result<()> {
        for wanted in replies.split("; ") {
            let reply = self.reply().with_context(|| format!("expected {wanted}"))?;
            let is_same = wanted.strip_suffix("...").map_or(reply == wanted, |start| reply.starts_with(start));
            ensure!(is_same, "expected {wanted}, got {reply}");
        }
        Ok(())
    }

    /// Sends the commands, and expects the replies.
    pub fn check(&mut self, commands: &str, replies: &str) -> Result<()> {
        self.send(commands)?;
        self.expect(replies).with_context(|| commands.to_owned())
    }

    /// Fails unless the connection is closed without another reply.
    pub fn expect_closed(&mut self) -> Result<()> {
        let reply = self.next_or_end()?;
        ensure!(reply.is_none(), "expected the end, got {reply:?}");
        Ok(())
    }
}
