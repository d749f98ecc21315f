//! Has a source's Sentinels announce our master Service, as they would a new master after a failover.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use redis::cmd;
use redisop_client::server::Server;

use super::{Source, entry, named_by};

/// Redirects each Sentinel to `master`, and returns notes on the outcome. `password` is our clients' password, if the
/// source has a different one.
pub async fn all(
    sentinels: Vec<(SocketAddr, Server)>,
    name: &str,
    master: SocketAddr,
    password: Option<&[u8]>,
) -> Vec<String> {
    let (count, mut notes) = (sentinels.len(), vec![]);
    for (address, mut sentinel) in sentinels {
        if let Err(error) = redirect(&mut sentinel, name, master, password).await {
            notes.push(format!("the Sentinel at {address} still names the old master: {error:#}"));
        }
    }
    let done = Some(count - notes.len()).filter(|done| *done > 0);
    done.map(|done| format!("its {done} Sentinels send their clients to {master}")).into_iter().chain(notes).collect()
}

/// Completes the redirection if an earlier try has begun it, and returns notes on the outcome. Otherwise returns
/// `None`.
pub async fn resume(source: &Source, master: SocketAddr, password: Option<&[u8]>) -> Result<Option<Vec<String>>> {
    let Some(name) = &source.login.master_name else { return Ok(None) };
    let ((mut sentinels, _), mut has_begun) = (source.sentinels().await?, false);
    for (_, sentinel) in &mut sentinels {
        has_begun |= named_by(sentinel, name).await? == master;
    }
    if !has_begun {
        return Ok(None);
    }
    let doubt = "the cutover was interrupted, so the source may take writes after a restart; remove it".to_owned();
    Ok(Some([all(sentinels, name, master, password).await, vec![doubt]].concat()))
}

async fn redirect(sentinel: &mut Server, name: &str, master: SocketAddr, password: Option<&[u8]>) -> Result<()> {
    if named_by(sentinel, name).await? == master {
        return Ok(());
    }
    let epoch =
        entry(sentinel, name).await?.get("config-epoch").and_then(|epoch| epoch.parse::<u64>().ok()).unwrap_or(0) + 1;
    // The password is set only if it has to be, since Sentinels before 6.2.8 log it.
    if let Some(password) = password {
        // Before 6.0 there are no users.
        let _ = sentinel.run(&["SENTINEL", "SET", name, "auth-user", ""]).await;
        sentinel.query::<()>(cmd("SENTINEL").arg("SET").arg(name).arg("auth-pass").arg(password)).await?;
    }
    // This is how Sentinels tell each other of a new master. The reset then removes the made-up sender.
    let (ip, port, id) = (master.ip(), master.port(), "0".repeat(40));
    sentinel
        .run(&["PUBLISH", "__sentinel__:hello", &format!("{ip},0,{id},{epoch},{name},{ip},{port},{epoch}")])
        .await?;
    sentinel.run(&["SENTINEL", "RESET", name]).await?;
    ensure!(named_by(sentinel, name).await? == master, "it has not taken the new address");
    Ok(())
}
