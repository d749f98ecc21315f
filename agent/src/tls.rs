//! The pod's certificates: for the agent's own connections, and as files for its server.

use std::sync::Arc;

use redisop_client::tls::{self, Trust};
use redisop_protocol::access::Certificates;
use rustls::ServerConfig;
use rustls::sign::SingleCertAndKey;

use crate::program::ConfigFile;
use crate::run_dir;

/// The pod's current certificates, as a client and as a server.
pub struct Tls {
    pub certificates: Certificates,
    pub trust: Trust,
    pub served: Arc<ServerConfig>,
    /// Counts the changes, for the file names. A server reloads a file only if its name has changed.
    generation: u32,
}

impl Tls {
    /// Loads the certificates. Fails if the key does not match.
    pub fn new(certificates: &Certificates) -> anyhow::Result<Self> {
        let (trust, served) = (Trust::of(&certificates.trusted), server_config(certificates)?);
        Ok(Self { certificates: certificates.clone(), trust, served, generation: 0 })
    }

    /// Like [`Self::new`], for certificates that take the place of `earlier` in a running server.
    pub fn after(earlier: Option<&Self>, certificates: &Certificates) -> anyhow::Result<Self> {
        Ok(Self { generation: earlier.map_or(0, |earlier| earlier.generation + 1), ..Self::new(certificates)? })
    }

    /// Switches to these certificates. If they are unusable, it fails and keeps the current ones.
    pub fn replace(&mut self, certificates: &Certificates) -> anyhow::Result<()> {
        if !self.certificates.is_same(certificates) {
            self.served = server_config(certificates)?;
            self.trust.replace(&certificates.trusted);
            (self.certificates, self.generation) = (certificates.clone(), self.generation + 1);
        }
        Ok(())
    }

    /// Writes the files, and returns the settings of a server that speaks only TLS, on this port. The plain port comes
    /// first, since a running server must free it.
    pub fn only_on(&self, port: u16) -> anyhow::Result<Vec<[String; 2]>> {
        let port = port.to_string();
        let settings = [
            ["port", "0"],
            ["tls-port", &port],
            ["tls-replication", "yes"],
            ["tls-cluster", "yes"],
            ["tls-auth-clients", "no"],
        ];
        Ok(settings.map(|pair| pair.map(str::to_owned)).into_iter().chain(self.write_files()?).collect())
    }

    /// Writes the files, and returns the server's settings that name them.
    pub fn write_files(&self) -> anyhow::Result<Vec<[String; 2]>> {
        let Certificates { trusted, certificate, key, .. } = &self.certificates;
        let write = |(setting, text): (&str, &String)| {
            let path = run_dir::file(&format!("{setting}-{}.pem", self.generation));
            let _ = std::fs::remove_file(run_dir::file(&format!("{setting}-{}.pem", self.generation.wrapping_sub(2))));
            run_dir::write_private(&path, text).map(|()| [setting.to_owned(), path.to_string_lossy().into_owned()])
        };
        [("tls-ca-cert-file", trusted), ("tls-cert-file", certificate), ("tls-key-file", key)]
            .into_iter()
            .map(write)
            .collect()
    }
}

/// Writes the settings by which a server listens on this port and no other, with TLS if `tls` is given.
pub fn listen(tls: Option<&Tls>, port: u16, file: &mut ConfigFile) -> anyhow::Result<()> {
    let Some(tls) = tls else {
        file.line(["port", &port.to_string()]);
        return Ok(());
    };
    for setting in tls.only_on(port)? {
        file.line(setting);
    }
    Ok(())
}

fn server_config(certificates: &Certificates) -> Result<Arc<ServerConfig>, rustls::Error> {
    let key = SingleCertAndKey::from(tls::certified_key(&certificates.certificate, &certificates.key)?);
    let builder = ServerConfig::builder_with_provider(tls::provider().into()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(key))))
}
