//! A client that talks to one webhook pod, and can stop at any byte.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

pub const DNS_NAME: &str = "redisop-webhook.redisop-system.svc";
/// Far less than the webhook allows an idle connection.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

pub fn dial(address: SocketAddr) -> Result<TcpStream> {
    let socket = TcpStream::connect_timeout(&address, TIMEOUT)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

impl Connection {
    /// Completes the handshake, trusting only these CAs.
    pub fn open(address: SocketAddr, trusted: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(trusted.as_bytes()).flatten());
        let config = ClientConfig::builder_with_provider(redisop_certs::provider().into())
            .with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots).with_no_client_auth();
        let mut stream = StreamOwned::new(ClientConnection::new(config.into(), DNS_NAME.try_into()?)?, dial(address)?);
        stream.conn.complete_io(&mut stream.sock)?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn presents(&self, certificate_pem: &str) -> bool {
        let presented = self.0.get_ref().conn.peer_certificates().and_then(<[_]>::first);
        presented == CertificateDer::from_pem_slice(certificate_pem.as_bytes()).ok().as_ref()
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.get_mut().write_all(bytes)?;
        Ok(self.0.get_mut().flush()?)
    }

    /// Posts the body, or gets the path if the body is empty.
    pub fn ask(&mut self, path: &str, body: &str) -> Result<(u16, String)> {
        let method = if body.is_empty() { "GET" } else { "POST" };
        self.send((head(method, path, body.len()) + body).as_bytes())?;
        self.answer()
    }

    /// The status and the body.
    pub fn answer(&mut self) -> Result<(u16, String)> {
        let head: Vec<String> = (&mut self.0)
            .lines()
            .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
            .collect::<Result<_, _>>()?;
        let status =
            head.first().and_then(|line| line.split(' ').nth(1)).context("the connection is closed")?.parse()?;
        let mut body =
            vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0").parse()?];
        self.0.read_exact(&mut body)?;
        Ok((status, String::from_utf8(body)?))
    }

    pub fn into_socket(self) -> TcpStream {
        self.0.into_inner().sock
    }
}

pub fn head(method: &str, path: &str, length: usize) -> String {
    format!(
        "{method} {path} HTTP/1.1\r\nhost: {DNS_NAME}\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
    )
}

/// What the API server sends for a creation.
pub fn review(namespace: &str, object: &Value) -> String {
    let kind = json!({"group": "redisop.dev", "version": "v1alpha1", "kind": object["kind"]});
    let resource = json!({"group": "redisop.dev", "version": "v1alpha1", "resource": "redises"});
    let request = json!({
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "operation": "CREATE", "dryRun": true,
        "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
        "name": object["metadata"]["name"], "namespace": namespace, "object": object, "oldObject": null,
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}
