//! The part of a server's config file that a `Redis` and a `RedisCluster` share.

use std::path::PathBuf;

use redisop_protocol::server_config::ServerConfig;

use crate::pod::Pod;
use crate::program::ConfigFile;

/// Returns the setting for how many seconds a stopping master waits for its replicas. With persistence, saving before
/// the grace period ends comes first. Without it, the replicas are the only place for the master's last writes.
pub fn shutdown_timeout(pod: &Pod) -> [&'static str; 2] {
    ["shutdown-timeout", if pod.settings.persists { "3" } else { "30" }]
}

/// Returns the start of a config file: the image's modules that the user's settings do not load, and then those
/// settings.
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
