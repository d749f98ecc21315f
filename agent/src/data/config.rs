//! The config file and the command of a data server.

use std::net::{IpAddr, SocketAddr};

use redisop_failover::data::{NEVER_PROMOTE, USUAL_PRIORITY, fence};
use redisop_protocol::access::SourceLogin;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::server_config::{ServerConfig, is_append_only};
use redisop_protocol::settings::DATA_DIR;
use redisop_protocol::site::{self, TUNNEL};
use tokio::process::Command;

use crate::acl::Logins;
use crate::pod::Pod;
use crate::program::{ConfigFile, Program};
use crate::run_dir;
use crate::server_config::{shutdown_timeout, users_part};
use crate::storage::directory::DataDirectory;
use crate::{modules, tls};

/// The master that a server replicates from.
#[derive(Clone, PartialEq)]
pub enum Upstream {
    Own(IpAddr),
    /// The external master of a migration, or the tunnel to the other site.
    Source(SocketAddr, SourceLogin),
}

impl Upstream {
    /// Returns the upstream that has this address. That of the tunnel stands for the other site.
    pub fn at(master: IpAddr, pod: &Pod) -> Self {
        let Some(login) = pod.access.outside.peer_site.as_ref().filter(|_| master == TUNNEL.ip()) else {
            return Self::Own(master);
        };
        let password = login.keys.first().map(|key| site::derive_password(key));
        Self::Source(TUNNEL, SourceLogin { username: Some(site::USER.into()), password, ..SourceLogin::default() })
    }

    /// Returns the master's address and port.
    pub fn address(&self) -> SocketAddr {
        match self {
            Self::Own(ip) => SocketAddr::new(*ip, REDIS_PORT),
            Self::Source(address, _) => *address,
        }
    }
}

/// The settings by which a server logs in to a source, or else to the instance's own master.
pub fn link_settings(source: Option<&SourceLogin>, pod: &Pod) -> anyhow::Result<Vec<[String; 2]>> {
    let (user, password) = match source {
        Some(login) => (login.username.clone().unwrap_or_default(), login.password.clone().unwrap_or_default()),
        None => (InternalUser::Replication.name(), pod.password(InternalUser::Replication).to_owned()),
    };
    let switch = |is_on: bool| if is_on { "yes" } else { "no" }.to_owned();
    // With `replica-announced` off, the source's Sentinels send no client here.
    let is_announced = switch(source.is_none());
    // The other site may have the same pod addresses as this one, and would take this server for one of its own.
    let address = if user == site::USER { site::USER.to_owned() } else { pod.ip.to_string() };
    let settings = [
        ("masteruser", user),
        ("masterauth", password),
        ("replica-announced", is_announced),
        ("replica-announce-ip", address),
    ];
    let tls = pod.tls.as_ref().map(|_| ("tls-replication", switch(source.is_none_or(|login| login.tls))));
    Ok(settings.into_iter().chain(tls).map(|(name, value)| [name.to_owned(), value]).collect())
}

/// Writes the config file, prepares the data directory, and returns the command that starts the server. Without an
/// `upstream`, it starts as the master.
pub async fn prepare(
    pod: &Pod,
    settings: &ServerConfig,
    directory: &DataDirectory,
    upstream: Option<&Upstream>,
) -> anyhow::Result<Command> {
    let master = upstream.map(Upstream::address);
    tracing::info!(?master, "starting the server");
    let program = Program::find().await?;
    let replication = pod.password(InternalUser::Replication);
    let mut file = users_part(settings, &modules::bundled());
    tls::listen(pod.tls.as_ref(), REDIS_PORT, &mut file)?;
    let mut file = complete(file, pod.ip, &Logins::of(pod), replication, master);
    file.line(["min-replicas-to-write", &fence::at_start(&pod.settings, master.is_none()).to_string()])
        .line(["min-replicas-max-lag", &fence::MOST_LAG_SECONDS.to_string()])
        .line(shutdown_timeout(pod));
    if let Some(Upstream::Source(_, login)) = upstream {
        link_settings(Some(login), pod)?.into_iter().for_each(|setting| _ = file.line(setting));
    }
    let path = run_dir::file("redis.conf");
    run_dir::write_private(&path, file.text())?;
    directory.admit(&program.version, master.is_some())?;
    directory.prepare(pod.settings.persists, is_append_only(settings)).await?;
    let mut command = program.command(&path);
    directory.damage.read_log_of(&mut command)?;
    Ok(command)
}

fn complete(
    mut file: ConfigFile,
    ip: IpAddr,
    logins: &Logins<'_>,
    replication: &str,
    master: Option<SocketAddr>,
) -> ConfigFile {
    let priority = if master.is_some() { NEVER_PROMOTE } else { USUAL_PRIORITY };
    file.line(["protected-mode", "no"])
        .line(["dir", DATA_DIR])
        .line(["replica-announce-ip", &ip.to_string()])
        .line(["replica-priority", &priority.to_string()])
        .line(["masteruser", &InternalUser::Replication.name()])
        .line(["masterauth", replication]);
    if let Some(master) = master {
        file.line(["replicaof", &master.ip().to_string(), &master.port().to_string()]);
    }
    logins.write_for_server(&mut file);
    file
}

#[cfg(test)]
mod tests {
    use redisop_protocol::access::{Access, DEFAULT_USER, Login};
    use redisop_protocol::internal_passwords::{InternalPasswords, PasswordSet, hashed};
    use redisop_topology::fixtures::{Scene, data_ip};

    use super::*;

    #[test]
    fn a_replicas_file() {
        let mut settings = Scene::healthy().settings().config;
        settings.insert("loadmodule".into(), vec!["/modules/bloom.so CAPACITY 10".into()]);
        settings.insert("client-output-buffer-limit".into(), vec!["pubsub 1mb 1mb 5".into()]);
        let login = Login { hashes: vec![hashed(b"a b\n")], ..Login::default() };
        let used = PasswordSet { operator: "o".into(), replication: "r".into(), sentinel: "s".into() };
        let internal = Some(InternalPasswords { used, rotation: None });
        let access = Access { users: [(DEFAULT_USER.into(), login)].into(), internal, ..Access::default() };
        let logins = Logins { access: &access, local_password: "l" };
        let modules = ["/modules/bloom.so".into(), "/modules/json.so".into()];
        let file = complete(users_part(&settings, &modules), data_ip(1), &logins, "r", Some((data_ip(0), 6379).into()));
        insta::assert_snapshot!(file.text());
    }
}
