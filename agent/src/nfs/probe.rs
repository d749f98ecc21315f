//! Asks the local server for an export, as a mount does. It opens nothing, so it leaves no recovery record.

use std::io::{Error, ErrorKind, Result};
use std::net::Ipv4Addr;
use std::time::Duration;

use redisop_protocol::names::NFS_PORT;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

/// Every export lets this address see attributes. Port-forwards and sidecars come from other loopback addresses.
pub const SOURCE: Ipv4Addr = Ipv4Addr::new(127, 83, 79, 1);
/// The NFS status of success.
pub const OK: u32 = 0;
const TIMEOUT: Duration = Duration::from_secs(3);
const LAST_FRAGMENT: u32 = 1 << 31;
const LARGEST_REPLY: u32 = 4096;

/// A minimal NFS client, which keeps its connection between calls.
#[derive(Default)]
pub struct Probe {
    stream: Option<TcpStream>,
    calls: u32,
}

impl Probe {
    /// Looks the name up in the root of the exports, and returns the NFS status.
    pub async fn look_up(&mut self, name: &str) -> Result<u32> {
        self.calls = self.calls.wrapping_add(1);
        let exchange = async {
            let mut stream = match self.stream.take() {
                Some(stream) => stream,
                None => connect().await?,
            };
            stream.write_all(&call(self.calls, name)).await?;
            let mut reply = vec![0; (stream.read_u32().await? & !LAST_FRAGMENT).min(LARGEST_REPLY) as usize];
            stream.read_exact(&mut reply).await?;
            let status = status(self.calls, &reply).ok_or(Error::from(ErrorKind::InvalidData))?;
            self.stream = Some(stream);
            Ok(status)
        };
        tokio::time::timeout(TIMEOUT, exchange).await?
    }
}

async fn connect() -> Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((SOURCE, 0).into())?;
    socket.connect((Ipv4Addr::LOCALHOST, NFS_PORT).into()).await
}

/// An NFSv4.0 COMPOUND (RFC 7530) in one ONC RPC record (RFC 5531).
fn call(id: u32, name: &str) -> Vec<u8> {
    const CALL_OF_COMPOUND: [u32; 5] = [0, 2, 100_003, 4, 1];
    /// AUTH_SYS as nobody, and no verifier.
    const CREDENTIALS: [u32; 9] = [1, 20, 0, 0, 65534, 65534, 0, 0, 0];
    /// No tag, minor version 0, and three operations.
    const COMPOUND: [u32; 3] = [0, 0, 3];
    const PUTROOTFH: u32 = 24;
    const LOOKUP: u32 = 15;
    const GETATTR_OF_TYPE: [u32; 3] = [9, 1, 2];

    let bytes = |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<u8>>();
    let head =
        [&[id][..], &CALL_OF_COMPOUND, &CREDENTIALS, &COMPOUND, &[PUTROOTFH, LOOKUP, name.len() as u32]].concat();
    let mut body = [&bytes(&head), name.as_bytes()].concat();
    body.resize(body.len().next_multiple_of(4), 0);
    body.extend(bytes(&GETATTR_OF_TYPE));
    [bytes(&[LAST_FRAGMENT | body.len() as u32]), body].concat()
}

fn status(id: u32, reply: &[u8]) -> Option<u32> {
    /// A reply, accepted, with no verifier, and carried out.
    const SUCCESS: [u32; 5] = [1, 0, 0, 0, 0];
    let words: Vec<u32> = reply.as_chunks().0.iter().map(|word| u32::from_be_bytes(*word)).collect();
    words.strip_prefix(&[id])?.strip_prefix(&SUCCESS)?.first().copied()
}
