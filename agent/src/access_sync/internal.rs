//! Gives a running server or Sentinel the current internal passwords.

use redis::cmd;
use redisop_client::server::ServerError;
use redisop_protocol::internal_passwords::InternalUser;

use crate::acl::Logins;
use crate::local::LocalServer;
use crate::pod::Pod;

/// Sets the passwords that the internal users are accepted with.
pub async fn accept(pod: &Pod, server: &mut LocalServer) -> Result<(), ServerError> {
    let (server, logins) = (server.connection().await?, Logins::of(pod));
    let names: Vec<String> = server.query(cmd("ACL").arg("USERS")).await?;
    for name in names {
        // In a cluster, the names of the replication users have the shard's number appended.
        if let Some(user) = InternalUser::ALL.into_iter().find(|user| name.starts_with(&user.name())) {
            server.query::<()>(cmd("ACL").arg("SETUSER").arg(name).arg("resetpass").arg(logins.hashes(user))).await?;
        }
    }
    Ok(())
}

/// Sets the password with which a server logs in to its master, unless that is outside the instance.
pub async fn use_for_replication(pod: &Pod, server: &mut LocalServer) -> Result<(), ServerError> {
    // Only a server that follows a migration's source or the other site has `replica-announced` off. We ask the server, because the
    // source may have left the spec a moment ago.
    let config = server.connection().await?.config(&["replica-announced"]).await?;
    if config.values().any(|value| value == "no") {
        return Ok(());
    }
    server.run(&["CONFIG", "SET", "masterauth", pod.password(InternalUser::Replication)]).await
}

/// Sets the password with which a Sentinel logs in to servers and Sentinels. The Sentinel then reconnects to all of
/// them.
pub async fn use_for_monitoring(pod: &Pod, sentinel: &mut LocalServer) -> Result<(), ServerError> {
    let (name, password) = (&pod.settings.sentinel.master_name, pod.password(InternalUser::Sentinel));
    sentinel.run(&["SENTINEL", "SET", name, "auth-pass", password]).await?;
    sentinel.run(&["SENTINEL", "CONFIG", "SET", "sentinel-pass", password]).await
}
