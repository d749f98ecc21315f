//! Connections between the two sites of a `Redis`.
//!
//! They use TLS 1.3 with raw public keys (RFC 7250). Both sites derive the same key pair from the secret that they share,
//! and each accepts only a peer that has it. So the link needs no CA and no name, and nothing about it expires.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use redisop_protocol::endpoint::Endpoint;
use redisop_protocol::site::{self, SiteMessage, SiteReply, SiteStatus};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::server::Stream;
use crate::tls::provider;

/// The time for a connection with its handshake, and for each reply.
pub const TIMEOUT: Duration = Duration::from_secs(3);
const LONGEST_LINE: u64 = 16 << 10;
/// What comes before the 32 bytes of an Ed25519 key in PKCS #8 (RFC 8410).
const PKCS8_HEAD: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// Both ends of the link, for a list of shared keys.
#[derive(Clone)]
pub struct LinkKeys {
    connector: TlsConnector,
    acceptor: TlsAcceptor,
}

/// A connection to the other site. Once a request to feed has been granted, it carries a server's bytes.
pub struct Link(pub BufReader<Box<dyn Stream>>);

impl LinkKeys {
    /// Uses the first key, and accepts a peer with any of them.
    pub fn new(keys: &[String]) -> Result<Self> {
        let pairs = keys.iter().map(|key| key_pair(key)).collect::<Result<Vec<_>>>()?;
        let own = pairs.first().context("there is no key")?.clone();
        let verifier = Arc::new(Verifier(pairs.iter().flat_map(|pair| pair.cert.clone()).collect()));
        let client = ClientConfig::builder_with_provider(provider().into()).with_protocol_versions(&[&TLS13])?;
        let client = client.dangerous().with_custom_certificate_verifier(verifier.clone());
        let mut client =
            client.with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(own.clone())));
        client.resumption = Resumption::disabled();
        let server = ServerConfig::builder_with_provider(provider().into()).with_protocol_versions(&[&TLS13])?;
        let server = server.with_client_cert_verifier(verifier);
        let mut server = server.with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(own)));
        server.send_tls13_tickets = 0;
        Ok(Self { connector: Arc::new(client).into(), acceptor: Arc::new(server).into() })
    }

    /// Connects to any pod of the other site.
    pub async fn connect(&self, address: &Endpoint) -> Result<Link> {
        let connect = async {
            let stream = connect_watched((address.host.as_str(), address.port)).await?;
            // A proxy in front of the site may route by the name.
            let stream = self.connector.connect(ServerName::try_from(address.host.clone())?, stream).await;
            Ok(Link(BufReader::new(Box::new(stream.context("the handshake fails; do both sites have the same key?")?))))
        };
        in_time(connect).await
    }

    /// Accepts a connection, if it is from the other site.
    pub async fn accept(&self, stream: TcpStream) -> Result<Link> {
        in_time(async { Ok(Link(BufReader::new(Box::new(self.acceptor.accept(stream).await?)))) }).await
    }
}

impl Link {
    /// Sends a message, and returns the status of the pod that has answered. A refusal is an error.
    pub async fn ask(&mut self, message: &SiteMessage) -> Result<SiteStatus> {
        self.send(message).await?;
        in_time(self.receive::<SiteReply>()).await?.map_err(|refusal| anyhow!(refusal))
    }

    /// Sends one line.
    pub async fn send(&mut self, value: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(value)? + "\n";
        in_time(async {
            self.0.write_all(line.as_bytes()).await?;
            Ok(self.0.flush().await?)
        })
        .await
    }

    /// Waits for one line, for as long as it takes.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        (&mut self.0).take(LONGEST_LINE).read_line(&mut line).await?;
        ensure!(line.ends_with('\n'), "the connection has ended");
        Ok(serde_json::from_str(&line)?)
    }
}

/// Opens a connection that fails soon after its peer has vanished. A replica would wait for its `repl-timeout`, and
/// then need a full sync.
pub async fn connect_watched(address: impl ToSocketAddrs) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let socket = SockRef::from(&stream);
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(TIMEOUT).with_interval(Duration::from_secs(1)))?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(TIMEOUT * 3))?;
    Ok(stream)
}

async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(TIMEOUT, call).await.map_err(|_| anyhow!("it does not answer"))?
}

fn key_pair(shared: &str) -> Result<Arc<CertifiedKey>> {
    let der = [PKCS8_HEAD, site::derive(shared, "redisop site link").as_ref()].concat();
    let key = provider().key_provider.load_private_key(PrivateKeyDer::Pkcs8(der.into()))?;
    let public = key.public_key().context("the key has no public part")?.to_vec();
    Ok(Arc::new(CertifiedKey::new(vec![public.into()], key)))
}

/// Accepts a peer, on either end, that proves to have one of these public keys.
#[derive(Debug)]
struct Verifier(Vec<CertificateDer<'static>>);

impl Verifier {
    fn check(&self, key: &CertificateDer<'_>) -> Result<(), Error> {
        self.0.contains(key).then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The methods that the verifiers of both ends have in common.
macro_rules! verify_raw_keys {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("the link uses TLS 1.3".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = provider().signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Verifier {
    verify_raw_keys!();

    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Verifier {
    verify_raw_keys!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    /// Returns whether the connecting and the accepting end have each received the other's line.
    async fn exchange(connecting: &[&str], accepting: &[&str]) -> (bool, bool) {
        let keys = |keys: &[&str]| LinkKeys::new(&Vec::from_iter(keys.iter().map(ToString::to_string))).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = Endpoint { host: "127.0.0.1".into(), port: listener.local_addr().unwrap().port() };
        let talk = async |link: Result<Link>| {
            let mut link = link?;
            link.send(&7).await?;
            link.receive::<u8>().await
        };
        let client = async { talk(keys(connecting).connect(&address).await).await.is_ok() };
        let server = async { talk(keys(accepting).accept(listener.accept().await.unwrap().0).await).await.is_ok() };
        tokio::join!(client, server)
    }

    #[tokio::test]
    async fn each_end_must_have_a_key_that_the_other_accepts() {
        assert_eq!(exchange(&["old"], &["old"]).await, (true, true));
        assert_eq!(exchange(&["new", "old"], &["old", "new"]).await, (true, true));
        assert_eq!(exchange(&["other"], &["old"]).await, (false, false));
        assert_eq!(exchange(&["other", "old"], &["old"]).await, (false, false));
        assert_eq!(exchange(&["old"], &["other", "old"]).await, (false, false));
    }
}
