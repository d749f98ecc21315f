//! Sends the keys of moving slots to their new master.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow};
use redis::cmd;
use redisop_client::credential::Credential;
use redisop_client::server::Server;
use redisop_failover::cluster::host::{Key, KeyTransport, ProvenNode};
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::version::AtomicMigration;
use tokio::sync::watch;

use super::atomic_migration;
use crate::publisher::Published;

/// The address and the logins of one move.
pub struct Transport {
    pub target: SocketAddr,
    pub token: Credential,
    /// The arguments of `ACL SETUSER` that let this shard send slots.
    pub slot_sender: Vec<String>,
    pub own_report: watch::Receiver<Published>,
}

impl KeyTransport<Server> for Transport {
    fn is_stopping(&self) -> bool {
        self.own_report.borrow().report.stopping
    }

    async fn migrate(&self, source: &mut Server, keys: &[Key], time_limit: Duration, may_replace: bool) -> Result<()> {
        let mut migrate = cmd("MIGRATE");
        migrate.arg(self.target.ip().to_string()).arg(self.target.port()).arg("").arg(0);
        migrate.arg(time_limit.as_millis() as u64).arg(may_replace.then_some("REPLACE"));
        migrate.arg("AUTH2").arg(InternalUser::Operator.name()).arg(self.token.expose()).arg("KEYS");
        let mut commands = redis::pipe();
        for slot in keys.chunk_by(|a, b| a.slot == b.slot) {
            commands.add_command(migrate.clone()).arg(slot.iter().map(|key| &key.name[..]).collect::<Vec<_>>());
        }
        // Replace the server's message: it could name a key, and the error ends up in the status.
        source.pipeline(&commands).await.map_err(|error| anyhow!(cause(&error.to_string())))
    }

    async fn migrate_atomically(
        &self,
        migration: AtomicMigration,
        source: &mut Server,
        target: &mut ProvenNode<Server>,
        slots: &Slots,
        should_end: impl Fn() -> bool,
    ) -> Result<()> {
        match migration {
            AtomicMigration::TargetPulls => atomic_migration::pull(&mut target.server, slots, should_end).await,
            AtomicMigration::SourcePushes => {
                target.server.query::<()>(cmd("ACL").arg("SETUSER").arg(&self.slot_sender)).await?;
                atomic_migration::push(source, &target.id, slots, should_end).await
            }
        }
    }
}

fn cause(error: &str) -> &'static str {
    match error {
        _ if error.contains("OOM") => "the target is out of memory; raise config.maxmemory, which takes no restart",
        _ if error.contains("BUSYKEY") => "the target has an earlier copy of a key",
        _ if error.contains("IOERR") => "the target is silent, or a key is above its proto-max-bulk-len",
        _ if error.contains("payload version") => "the target is an older server, and cannot read the keys",
        _ => "a server refused MIGRATE, or has stopped",
    }
}
