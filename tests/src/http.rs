//! Plain HTTP, one request on each connection.

use std::io::{Read, Write};
use std::net::SocketAddr;

use anyhow::{Context, Result};

/// The status and the body. `request` is a method and a path.
pub fn send(address: impl Into<SocketAddr>, request: &str, form: &str) -> Result<(u16, String)> {
    let (mut stream, mut response) = (crate::webhook::dial(address.into())?, String::new());
    let head = format!("{request} HTTP/1.0\r\nHost: test\r\nContent-Type: application/x-www-form-urlencoded\r\n");
    stream.write_all(format!("{head}Content-Length: {}\r\n\r\n{form}", form.len()).as_bytes())?;
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("this is no HTTP")?;
    Ok((head.split(' ').nth(1).context("there is no status")?.parse()?, body.to_owned()))
}
