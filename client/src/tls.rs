//! TLS towards an instance's pods.
//!
//! A peer's certificate must come from a trusted CA, whatever names it has, which is also how the servers judge each
//! other: pods are dialled by address, and it is the internal password that proves whose they are.

use std::sync::{Arc, PoisonError, RwLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// Returns the cryptography provider for every TLS connection.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but kube uses it and it is a far smaller build")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Parses the certificates in a PEM file, up to the first malformed one.
pub fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(without_bom(pem)).map_while(Result::ok).collect()
}

/// Parses the first private key in a PEM file. An encrypted key is not supported.
pub fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, Error> {
    PrivateKeyDer::from_pem_slice(without_bom(pem)).map_err(|_| Error::General("there is no plain key in PEM".into()))
}

/// Parses a certificate chain and its key from PEM. Fails unless the key belongs to the certificate.
pub fn certified_key(chain: &str, key: &str) -> Result<CertifiedKey, Error> {
    CertifiedKey::from_der(certificates(chain.as_bytes()), private_key(key.as_bytes())?, &provider())
}

/// Returns true if a client would accept the first certificate of this PEM chain for the host.
pub fn is_for(chain: &str, host: &str) -> bool {
    let chain = certificates(chain.as_bytes());
    let own = chain.first().and_then(|own| ParsedCertificate::try_from(own).ok());
    own.zip(ServerName::try_from(host).ok()).is_some_and(|(own, host)| verify_server_name(&own, &host).is_ok())
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

/// The trusted CAs. Clones share them, so [`Self::replace`] affects every clone.
#[derive(Clone, Debug)]
pub struct Trust(Arc<Verifier>);

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    trusted: RwLock<Option<Vec<CertificateDer<'static>>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    /// Returns a trust in the CAs of this PEM file.
    pub fn of(pem: &str) -> Self {
        let trust = Self::anyone();
        trust.replace(pem);
        trust
    }

    fn anyone() -> Self {
        let algorithms = provider().signature_verification_algorithms;
        Self(Arc::new(Verifier { trusted: RwLock::default(), algorithms }))
    }

    /// Replaces the trusted CAs with those of this PEM file.
    pub fn replace(&self, pem: &str) {
        *self.0.trusted.write().unwrap_or_else(PoisonError::into_inner) = Some(certificates(pem.as_bytes()));
    }

    fn verifier(&self) -> Arc<dyn ServerCertVerifier> {
        self.0.clone()
    }

    /// Fails if a peer that presents this PEM chain would be rejected at the time `now`.
    pub fn check(&self, chain: &str, now: UnixTime) -> Result<(), Error> {
        let chain = certificates(chain.as_bytes());
        let (own, others) = chain.split_first().ok_or(Error::NoCertificatesPresented)?;
        self.0.check(own, others, now)
    }

    /// Performs the client's TLS handshake. The peer's certificate is verified, except on a loopback address.
    pub async fn connect(&self, stream: TcpStream) -> std::io::Result<TlsStream<TcpStream>> {
        let ip = stream.peer_addr()?.ip();
        // A pod's own server needs no proof, and must stay within reach when its certificate has expired.
        let verifier = if ip.is_loopback() { Self::anyone() } else { self.clone() }.verifier();
        let builder = ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions();
        let builder = builder.map_err(std::io::Error::other)?.dangerous().with_custom_certificate_verifier(verifier);
        let mut config = builder.with_no_client_auth();
        config.resumption = Resumption::disabled();
        TlsConnector::from(Arc::new(config)).connect(ServerName::from(ip), stream).await
    }
}

impl Verifier {
    fn check(&self, own: &CertificateDer<'_>, others: &[CertificateDer<'_>], now: UnixTime) -> Result<(), Error> {
        let trusted = self.trusted.read().unwrap_or_else(PoisonError::into_inner);
        // A certificate that is itself in the trusted list is accepted without further checks.
        let Some(trusted) = trusted.as_ref().filter(|trusted| !trusted.contains(own)) else { return Ok(()) };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let own = ParsedCertificate::try_from(own)?;
        verify_server_cert_signed_by_trust_anchor(&own, &roots, others, now, self.algorithms.all)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(own, others, now).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
