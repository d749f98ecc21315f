//! The config file and the command of a data server.

use std::net::IpAddr;
use std::path::PathBuf;

use redisop_api::names::REDIS_PORT;
use redisop_api::redis::{ServerConfig, is_append_only};
use redisop_conduct::data::{NEVER_PROMOTE, USUAL_PRIORITY, fence};
use redisop_topology::settings::{Credential, DATA_DIR, InternalUser};
use tokio::process::Command;

use super::folder::DataFolder;
use crate::acl::Logins;
use crate::pod::{self, Pod};
use crate::program::{self, ConfigFile, Program};
use crate::tls;

/// Gets everything ready for a server that follows `master`, or leads.
pub async fn prepare(
    pod: &Pod,
    settings: &ServerConfig,
    folder: &DataFolder,
    master: Option<IpAddr>,
) -> anyhow::Result<Command> {
    tracing::info!(?master, "starting the server");
    let program = Program::find().await?;
    let replication = pod::credential(InternalUser::Replication)?;
    let mut file = users_part(settings, &program::bundled_modules());
    tls::listen(pod.tls.as_ref(), REDIS_PORT, &mut file)?;
    let mut file = complete(file, pod.ip, &Logins::load(&pod.access)?, &replication, master);
    file.line(["min-replicas-to-write", &fence::at_start(&pod.settings, master.is_none()).to_string()])
        .line(["min-replicas-max-lag", &fence::MOST_LAG_SECONDS.to_string()]);
    let path = pod::run_file("redis.conf");
    pod::write_private(&path, file.text())?;
    folder.admit(&program.version, master.is_some())?;
    folder.prepare(pod.settings.persists, is_append_only(settings)).await?;
    Ok(program.command(&path))
}

pub fn users_part(settings: &ServerConfig, modules: &[PathBuf]) -> ConfigFile {
    let mut file = ConfigFile::default();
    let asked_modules = settings.get("loadmodule").cloned().unwrap_or_default();
    for module in modules.iter().map(|module| module.to_string_lossy()) {
        if !asked_modules.iter().any(|asked| asked.split_whitespace().next() == Some(&module)) {
            file.line(["loadmodule", &module]);
        }
    }
    for (name, value) in settings.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value))) {
        // The server splits the value of every other setting that takes several words.
        if name == "loadmodule" {
            file.line([name.as_str()].into_iter().chain(value.split_whitespace()));
        } else {
            file.line([name, value]);
        }
    }
    file
}

fn complete(
    mut file: ConfigFile,
    ip: IpAddr,
    logins: &Logins<'_>,
    replication: &Credential,
    master: Option<IpAddr>,
) -> ConfigFile {
    let port = REDIS_PORT.to_string();
    let priority = if master.is_some() { NEVER_PROMOTE } else { USUAL_PRIORITY };
    file.line(["protected-mode", "no"])
        .line(["dir", DATA_DIR])
        .line(["replica-announce-ip", &ip.to_string()])
        .line(["replica-priority", &priority.to_string()])
        .line(["masteruser", &InternalUser::Replication.name()])
        .line(["masterauth", replication.expose()]);
    if let Some(master) = master {
        file.line(["replicaof", &master.to_string(), &port]);
    }
    logins.write_for_server(replication, &mut file);
    file
}

#[cfg(test)]
mod tests {
    use redisop_topology::access::{Access, DEFAULT_USER, Login, hashed};
    use redisop_topology::fixtures::{Scene, data_ip};

    use super::*;

    #[test]
    fn a_replicas_file() {
        let mut settings = Scene::healthy().settings().config;
        settings.insert("loadmodule".into(), vec!["/modules/bloom.so CAPACITY 10".into()]);
        settings.insert("client-output-buffer-limit".into(), vec!["pubsub 1mb 1mb 5".into()]);
        let login = Login { hashes: vec![hashed(b"a b\n")], ..Login::default() };
        let access = Access { users: [(DEFAULT_USER.into(), login)].into(), ..Access::default() };
        let logins = Logins { operator: Credential::new("o"), sentinel: Credential::new("s"), access: &access };
        let modules = ["/modules/bloom.so".into(), "/modules/json.so".into()];
        let file =
            complete(users_part(&settings, &modules), data_ip(1), &logins, &Credential::new("r"), Some(data_ip(0)));
        insta::assert_snapshot!(file.text());
    }
}
