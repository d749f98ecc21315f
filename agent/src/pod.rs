//! What the agent is given: its name and address, the instance's settings, and credentials.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use redisop_client::credential::Credential;
use redisop_protocol::access::{ACCESS_FILE, Access, GATEWAY_ACCESS_FILE, PROXY_ACCESS_FILE, ProxyAccess};
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::memory::within_memory_limit;
use redisop_protocol::report::AccessReport;
use redisop_protocol::requests::Member;
use redisop_protocol::server_config::ServerConfig;
use redisop_protocol::settings::{
    MEMORY_LIMIT_FILE, PASSWORD_FILE, POD_DIR, SECRETS_DIR, SETTINGS_DIR, SETTINGS_FILE, Settings,
};
use redisop_protocol::signature::{ReportKey, Verifier};
use ring::rand::SystemRandom;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::peer_hints::PeerHints;
use crate::tls::Tls;

const RELOAD_INTERVAL: Duration = Duration::from_millis(200);

/// The pod's identity, and the last usable content of its mounted ConfigMap and Secret.
pub struct Pod {
    pub name: String,
    pub ip: IpAddr,
    pub settings: Settings,
    pub access: Access,
    /// Present from the agent's start, or from [`Self::switch_to_tls`]. A pod never gives TLS up.
    pub tls: Option<Tls>,
    /// The certificate of `tls`, for the agent's listeners.
    pub served: watch::Sender<Option<Arc<rustls::ServerConfig>>>,
    /// The certificates of the cluster bus, in a cluster without TLS.
    pub bus_tls: Option<Tls>,
    /// Verifies other pods' reports. Its key also signs this pod's own.
    pub verifier: watch::Sender<Verifier>,
    pub peer_hints: PeerHints,
    /// The limit of this pod's container, which may not be the one in the latest spec.
    memory_limit: Option<u64>,
    reloaded_at: Instant,
    token: Credential,
    /// An extra password for the operator user, known only to this agent and its server. An agent that was frozen
    /// through a whole rotation could otherwise not log in to give the server the new passwords.
    pub local_password: String,
}

impl Pod {
    /// Reads the mounted settings and credentials for the first time.
    pub fn load(name: String, ip: IpAddr) -> anyhow::Result<Self> {
        let Secrets { access, key, tokens } = read_secrets()?;
        let tls = access.tls.as_ref().map(Tls::new).transpose().context("cannot use the certificates")?;
        let bus_tls = access
            .bus
            .as_ref()
            .map(|bus| Tls::new(&bus.certificates))
            .transpose()
            .context("cannot use the certificates of the cluster bus")?;
        let settings: Settings = read_settings()?;
        let token = Credential::new("").only_for(tls.as_ref().map(|tls| tls.trust.clone()));
        token.replace(tokens.iter().map(String::as_str));
        let random =
            ring::rand::generate::<[u8; 24]>(&SystemRandom::new()).ok().context("there is no source of randomness")?;
        let verifier = watch::Sender::new(Verifier {
            instance: settings.instance.clone(),
            key: Some(key),
            requires_signature: settings.requires_signatures,
        });
        Ok(Self {
            name,
            ip,
            settings,
            access,
            served: watch::Sender::new(tls.as_ref().map(|tls| tls.served.clone())),
            tls,
            bus_tls,
            verifier,
            peer_hints: PeerHints::default(),
            memory_limit: read_memory_limit(),
            reloaded_at: Instant::now(),
            token,
            local_password: hex::encode(random.expose()),
        })
    }

    /// Returns the operator's password, for servers and agents, or in a gateway's pod its own. The returned value
    /// follows later rotations.
    pub fn token(&self) -> Credential {
        self.token.clone()
    }

    /// Returns the password with which this internal user logs in. A proxy's pod has none.
    pub fn password(&self, user: InternalUser) -> &str {
        self.access.internal.as_ref().map_or("", |internal| internal.used.of(user))
    }

    /// Returns how far a proxy has applied its access. It has no server to tell, so what it has read is in effect.
    pub fn proxy_access_report(&self) -> AccessReport {
        let revision = &self.access.revision;
        AccessReport { read: revision.clone(), revision: revision.clone(), ..AccessReport::default() }
    }

    /// Returns true if the instance has been given TLS, and this pod has yet to switch.
    pub fn awaits_tls(&self) -> bool {
        self.tls.is_none() && self.access.tls.is_some()
    }

    /// Loads the certificates that the pod [awaits](Self::awaits_tls), without using them yet.
    pub fn awaited_tls(&self) -> anyhow::Result<Option<Tls>> {
        let certificates = self.access.tls.as_ref().filter(|_| self.awaits_tls());
        certificates.map(|certificates| Tls::after(self.bus_tls.as_ref(), certificates)).transpose()
    }

    /// Has the agent use TLS for each connection that it opens or accepts from now on.
    pub fn switch_to_tls(&mut self, tls: Tls) {
        self.token.require_tls(tls.trust.clone());
        self.served.send_replace(Some(tls.served.clone()));
        (self.tls, self.bus_tls) = (Some(tls), None);
    }

    /// Switches to TLS if the pod awaits it. Call it before a server starts.
    pub fn prepare_start(&mut self) -> anyhow::Result<()> {
        if let Some(tls) = self.awaited_tls()? {
            self.switch_to_tls(tls);
        }
        Ok(())
    }

    /// Returns this pod's name and address.
    pub fn member(&self) -> Member {
        Member { pod: self.name.clone(), ip: self.ip }
    }

    /// Returns the server settings that follow from the memory limit alone.
    pub fn implied_config(&self) -> ServerConfig {
        within_memory_limit(&ServerConfig::new(), self.memory_limit)
    }

    /// Returns the spec's server settings, completed with those that follow from the memory limit.
    pub fn server_config(&self) -> ServerConfig {
        within_memory_limit(&self.settings.config, self.memory_limit)
    }

    /// Picks up a changed ConfigMap or Secret. While one cannot be used, its last content stays. Call it on each turn
    /// of a loop: it returns false, and reads nothing, if the last reload was a moment ago.
    pub fn reload_if_due(&mut self) -> bool {
        if self.reloaded_at.elapsed() < RELOAD_INTERVAL {
            return false;
        }
        (self.reloaded_at, self.memory_limit) = (Instant::now(), read_memory_limit());
        if let Ok(settings) = read_settings() {
            self.settings = settings;
        }
        self.verifier.send_modify(|verifier| verifier.requires_signature = self.settings.requires_signatures);
        if let Ok(Secrets { access, key, tokens }) = read_secrets()
            && self.take_certificates(&access).is_ok()
        {
            self.access = access;
            self.token.replace(tokens.iter().map(String::as_str));
            self.verifier.send_modify(|verifier| verifier.key = Some(key));
        }
        true
    }

    fn take_certificates(&mut self, access: &Access) -> anyhow::Result<()> {
        if let Some((tls, fresh)) = self.tls.as_mut().zip(access.tls.as_ref()) {
            tls.replace(fresh)?;
            self.served.send_replace(Some(tls.served.clone()));
        }
        match (&mut self.bus_tls, &access.bus) {
            (Some(tls), Some(bus)) => tls.replace(&bus.certificates)?,
            (None, Some(bus)) => self.bus_tls = Some(Tls::new(&bus.certificates)?),
            (_, None) => {}
        }
        Ok(())
    }
}

fn read_memory_limit() -> Option<u64> {
    std::fs::read_to_string(Path::new(POD_DIR).join(MEMORY_LIMIT_FILE)).ok()?.trim().parse().ok()
}

/// Reads the settings from the mounted ConfigMap.
pub fn read_settings<S: DeserializeOwned>() -> anyhow::Result<S> {
    let path = Path::new(SETTINGS_DIR).join(SETTINGS_FILE);
    let read = || -> anyhow::Result<S> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// What the mounted Secret gives the pod.
struct Secrets {
    access: Access,
    key: ReportKey,
    /// The passwords of [`Pod::token`].
    tokens: Vec<String>,
}

fn read_secrets() -> anyhow::Result<Secrets> {
    let is_mounted = |file: &&str| Path::new(SECRETS_DIR).join(file).exists();
    if let Some(file) = [PROXY_ACCESS_FILE, GATEWAY_ACCESS_FILE].into_iter().find(is_mounted) {
        let ProxyAccess { revision, report_key, password, users, tls } = read_secret_json(file)?;
        let access = Access { revision, users, tls, ..Access::default() };
        return Ok(Secrets { access, key: ReportKey::new(&report_key), tokens: Vec::from_iter(password) });
    }
    let access: Access = read_secret_json(ACCESS_FILE)?;
    let internal = access.internal.as_ref().context("the internal passwords are not there yet")?;
    let tokens = internal.accepted(InternalUser::Operator).map(str::to_owned).collect();
    Ok(Secrets { key: ReportKey::new(&internal.report_key_text()), access, tokens })
}

fn read_secret_json<T: DeserializeOwned>(name: &str) -> anyhow::Result<T> {
    let text = std::fs::read(Path::new(SECRETS_DIR).join(name)).with_context(|| format!("cannot read {name}"))?;
    // Drop the parser's error, since it could quote a key.
    serde_json::from_slice(&text).ok().with_context(|| format!("cannot read {name}"))
}

/// Returns the token of an NFS server, which has it in a file of its own.
pub fn read_token() -> anyhow::Result<Credential> {
    let path = Path::new(SECRETS_DIR).join(InternalUser::Operator.key());
    std::fs::read_to_string(&path).map(Credential::new).with_context(|| format!("cannot read {}", path.display()))
}

/// Returns the clients' password byte for byte, or `None` if the instance has none.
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
