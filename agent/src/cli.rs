//! Replaces the agent's process with the image's command-line client, logged in to the pod's server.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::bail;
use redisop_protocol::internal_passwords::InternalUser;

use crate::pod::{self, Pod};
use crate::run_dir;

/// Executes the client with `words` as its command. Returns only if that fails.
pub fn run(pod: &Pod, as_operator: bool, words: &[String]) -> anyhow::Result<()> {
    let mut flags: Vec<String> = vec!["-e".into(), "--no-auth-warning".into()];
    if !pod.settings.instance.kind.is_redis() {
        flags.push("-c".into());
    }
    if let Some(tls) = &pod.tls {
        let path = run_dir::file("cli-ca.pem");
        run_dir::write_private(&path, &tls.certificates.trusted)?;
        flags.extend(["--tls".into(), "--cacert".into(), path.to_string_lossy().into_owned()]);
    }
    let password = if as_operator {
        flags.extend(["--user".into(), InternalUser::Operator.name()]);
        Some(pod.token().expose().into())
    } else {
        pod::client_password()?
    };
    if password.as_ref().is_some_and(|password| password.contains(&0)) {
        bail!("the password holds a NUL byte, which the client cannot be given; use --admin");
    }
    for program in ["valkey-cli", "redis-cli"] {
        let mut command = Command::new(program);
        command.args(&flags).args(words);
        // The password goes in the environment, since every process could read an argument.
        command.envs(password.clone().map(|bytes| ("REDISCLI_AUTH", OsString::from_vec(bytes))));
        let _ = command.exec();
    }
    bail!("the image has neither redis-cli nor valkey-cli on its PATH")
}
