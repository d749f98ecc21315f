//! A snapshot of the pod's server, read as a replica would read it. No file is written for it.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use redis::cmd;
use redisop_client::credential::Credential;
use redisop_client::server::{self, Server};
use redisop_protocol::backup::{Checksum, Content};
use redisop_protocol::info::Info;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::REDIS_PORT;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::time::timeout;

/// A server that is busy with another snapshot sends a line each second.
const TIMEOUT: Duration = Duration::from_secs(60);
const CHUNK: usize = 64 << 10;
const LONGEST_LINE: usize = 1024;

/// An RDB file that the server is streaming, with a running checksum.
pub struct Snapshot<S = Box<dyn server::Stream>> {
    stream: BufReader<S>,
    end: End,
    checksum: Checksum,
}

enum End {
    /// The stream ends with `mark`. `held` has the last bytes that were read, which may turn out to be the mark.
    Mark {
        mark: Vec<u8>,
        held: Vec<u8>,
    },
    After(u64),
}

/// Asks the pod's server for a snapshot. Returns the stream, and the server's `INFO` from just before.
pub async fn take(token: &Credential) -> Result<(Snapshot, Info)> {
    let address = (Ipv4Addr::LOCALHOST, REDIS_PORT).into();
    let info = Server::connect(address, token, TIMEOUT).await?.info().await?;
    let mut stream = BufReader::with_capacity(CHUNK, timeout(TIMEOUT, server::dial(address, token)).await??);
    let operator = InternalUser::Operator.name();
    for words in [&["AUTH", &operator, &token.expose()][..], &["REPLCONF", "capa", "eof", "rdb-only", "1"], &["SYNC"]] {
        let command = cmd(words[0]).arg(&words[1..]).get_packed_command();
        timeout(TIMEOUT, async { stream.write_all(&command).await.and(stream.flush().await) }).await??;
        if words[0] != "SYNC" {
            line(&mut stream).await?;
        }
    }
    Ok((Snapshot::begin(stream).await?, info))
}

/// Waits until there is something to read.
async fn fill(stream: &mut BufReader<impl AsyncRead + Unpin>) -> Result<&[u8]> {
    let mut read = async || {
        timeout(TIMEOUT, stream.fill_buf()).await.context("the server does not answer").map(|read| read.map(drop))
    };
    // Redis 8 has its fork write to the TLS session, and then closes that with a record that cannot be decrypted. The
    // error comes ahead of the last bytes, which are still there.
    if read().await?.is_err() {
        read().await??;
    }
    ensure!(!stream.buffer().is_empty(), "the server broke off its snapshot");
    Ok(stream.buffer())
}

async fn line(stream: &mut BufReader<impl AsyncRead + Unpin>) -> Result<String> {
    let mut line = String::new();
    while !line.ends_with('\n') || line.trim().is_empty() {
        ensure!(line.len() < LONGEST_LINE, "the server sends no snapshot");
        line = format!("{}{}", line.trim_start(), char::from(fill(stream).await?[0]));
        stream.consume(1);
    }
    line.strip_prefix('-')
        .map_or(Ok(line.trim().to_owned()), |refusal| bail!("the server gives no snapshot: {}", refusal.trim()))
}

impl<S: AsyncRead + Unpin> Snapshot<S> {
    async fn begin(mut stream: BufReader<S>) -> Result<Self> {
        let head = line(&mut stream).await?;
        let end = match head.strip_prefix("$EOF:") {
            Some(mark) => End::Mark { mark: mark.into(), held: vec![] },
            None => End::After(head.trim_start_matches('$').parse().context("the server sends no snapshot")?),
        };
        Ok(Self { stream, end, checksum: Checksum::default() })
    }

    /// Returns the next chunk, or `None` once the whole snapshot has been read. A broken stream is an error.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        match &self.end {
            End::After(0) => return Ok(None),
            End::Mark { mark, held } if mark == held => return Ok(None),
            _ => {}
        }
        let read = fill(&mut self.stream).await?;
        let (chunk, used) = match &mut self.end {
            End::After(left) => {
                let count = read.len().min(usize::try_from(*left).unwrap_or(usize::MAX));
                *left -= count as u64;
                (read[..count].to_vec(), count)
            }
            End::Mark { mark, held } => {
                let mut chunk = [held, read].concat();
                *held = chunk.split_off(chunk.len().saturating_sub(mark.len()));
                (chunk, read.len())
            }
        };
        self.stream.consume(used);
        self.checksum.add(&chunk);
        Ok(Some(chunk))
    }

    /// Returns how many bytes have been read.
    pub fn bytes(&self) -> u64 {
        self.checksum.bytes
    }

    /// Returns the size and the checksum of what has been read, with the server's version.
    pub fn finish(self, info: Info) -> Content {
        self.checksum.finish(info.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(sent: &[u8], at_once: usize) -> Result<Vec<u8>> {
        let (mut snapshot, mut all) = (Snapshot::begin(BufReader::with_capacity(at_once, sent)).await?, vec![]);
        while let Some(chunk) = snapshot.next().await? {
            all.extend(chunk);
        }
        Ok(all)
    }

    #[tokio::test]
    async fn a_snapshot_counts_only_with_its_end_however_it_is_cut_up() {
        let mark = "0123456789".repeat(4);
        for sent in [format!("\n\n$EOF:{mark}\r\nREDIS0012 data{mark}"), "\n$14\r\nREDIS0012 data".to_owned()] {
            for at_once in 1..sent.len() {
                assert_eq!(read(sent.as_bytes(), at_once).await.unwrap(), b"REDIS0012 data");
                assert!(read(&sent.as_bytes()[..at_once], 7).await.is_err(), "cut at {at_once}");
            }
        }
        assert!(read(b"-NOMASTERLINK no link\r\n", 7).await.unwrap_err().to_string().contains("NOMASTERLINK"));
    }
}
