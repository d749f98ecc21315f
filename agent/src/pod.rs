//! What the agent is given: its name and address, the instance's settings, and credentials.

use std::io::{ErrorKind, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use redisop_api::redis::ServerConfig;
use redisop_topology::access::{ACCESS_FILE, Access, DEFAULT_USER, Login, hashed};
use redisop_topology::requests::Member;
use redisop_topology::settings::{
    Credential, InternalUser, PASSWORD_FILE, RUN_DIR, SECRETS_DIR, SETTINGS_DIR, SETTINGS_FILE, Settings,
};
use serde::de::DeserializeOwned;

use crate::tls::Tls;

pub struct Pod {
    pub name: String,
    pub ip: IpAddr,
    pub settings: Settings,
    pub access: Access,
    /// Whether there is TLS is settled when the agent starts.
    pub tls: Option<Tls>,
    /// It comes with the pod, since it follows from this pod's memory limit and not from the latest one.
    pub implied_maxmemory: Option<u64>,
}

impl Pod {
    pub fn load(name: String, ip: IpAddr, implied_maxmemory: Option<u64>) -> anyhow::Result<Self> {
        let access = read_access()?;
        let tls = access.tls.as_ref().map(Tls::new).transpose().context("cannot use the certificates")?;
        Ok(Self { name, ip, settings: read_settings()?, access, tls, implied_maxmemory })
    }

    /// The operator's password, for the servers and for the agents.
    pub fn token(&self) -> anyhow::Result<Credential> {
        Ok(credential(InternalUser::Operator)?.only_for(self.tls.as_ref().map(|tls| tls.trust.clone())))
    }

    pub fn member(&self) -> Member {
        Member { pod: self.name.clone(), ip: self.ip }
    }

    pub fn implied_config(&self) -> ServerConfig {
        self.implied_maxmemory.iter().map(|bytes| ("maxmemory".to_owned(), vec![bytes.to_string()])).collect()
    }

    pub fn server_config(&self) -> ServerConfig {
        self.implied_config().into_iter().chain(self.settings.config.clone()).collect()
    }

    /// Picks up a changed ConfigMap or Secret. While one cannot be used, its last content stays.
    pub fn reload_settings(&mut self) {
        if let Ok(settings) = read_settings() {
            self.settings = settings;
        }
        if let Ok(access) = read_access()
            && self.tls.as_mut().zip(access.tls.as_ref()).is_none_or(|(tls, fresh)| tls.replace(fresh).is_ok())
            // A file that has gone must not open the server.
            && access.revision.is_empty() == self.access.revision.is_empty()
        {
            self.access = access;
        }
    }
}

pub fn read_settings<S: DeserializeOwned>() -> anyhow::Result<S> {
    let path = Path::new(SETTINGS_DIR).join(SETTINGS_FILE);
    let read = || -> anyhow::Result<S> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A pod that an earlier release has laid out has only the password. An HAProxy's has nothing.
fn read_access() -> anyhow::Result<Access> {
    match std::fs::read(Path::new(SECRETS_DIR).join(ACCESS_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let login = |password: Vec<u8>| Login { hashes: vec![hashed(&password)], ..Login::default() };
            let users = client_password()?.map(|password| (DEFAULT_USER.to_owned(), login(password)));
            Ok(Access { users: users.into_iter().collect(), ..Access::default() })
        }
        // The parser's words could quote a key.
        read => serde_json::from_slice(&read?).ok().with_context(|| format!("cannot read {ACCESS_FILE}")),
    }
}

pub fn credential(user: InternalUser) -> anyhow::Result<Credential> {
    let path = Path::new(SECRETS_DIR).join(user.key());
    std::fs::read_to_string(&path).map(Credential::new).with_context(|| format!("cannot read {}", path.display()))
}

/// The clients' password, byte for byte. Without one, nothing is mounted.
pub fn client_password() -> anyhow::Result<Option<Vec<u8>>> {
    match std::fs::read(Path::new(SECRETS_DIR).join(PASSWORD_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => {
            let password = read.context("cannot read the password")?;
            ensure!(!password.is_empty(), "the password in the Secret is empty");
            Ok(Some(password))
        }
    }
}

pub fn run_file(name: &str) -> PathBuf {
    Path::new(RUN_DIR).join(name)
}

pub fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}
