//! The TLS client config for the pods of an external StatefulSet.

use redisop_client::tls::{certificates, private_key, provider};
use rustls::{ClientConfig, RootCertStore};

/// Returns a config that trusts only `authority`. `identity` is a certificate and its key. All are PEM.
pub fn config(authority: &[u8], identity: Option<(&[u8], &[u8])>) -> Result<ClientConfig, String> {
    let builder = ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let mut roots = RootCertStore::empty();
    if roots.add_parsable_certificates(certificates(authority)).0 == 0 {
        return Err("ca.crt holds no certificate in PEM".into());
    }
    let builder = builder.with_root_certificates(roots);
    let Some((chain, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let key = private_key(key).map_err(|_| "tls.key holds no plain key in PEM")?;
    builder.with_client_auth_cert(certificates(chain), key).map_err(|error| format!("tls.crt cannot be used: {error}"))
}
