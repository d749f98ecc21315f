//! Moving slots with the server's own migration. No slot is ever open: they change hands whole, or not at all.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, bail};
use redis::{Value, cmd};
use redisop_protocol::cluster::slots::Slots;

use super::Transfer;
use crate::acl;

const POLL: Duration = Duration::from_millis(20);
const FENCE: &str = "min-replicas-to-write";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Since Redis 8.4.
    TargetPulls,
    /// Since Valkey 9.
    SourcePushes,
}

impl Way {
    /// For a server such as `Redis 8.8.0`.
    pub fn of(server: &str) -> Option<Self> {
        let (name, version) = server.split_once(' ')?;
        let version: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
        match name {
            "Redis" => (version >= vec![8, 4]).then_some(Self::TargetPulls),
            _ => (version >= vec![9]).then_some(Self::SourcePushes),
        }
    }
}

type Task = HashMap<String, Value>;

fn field(task: &Task, name: &str) -> String {
    task.get(name).and_then(|value| redis::from_redis_value_ref(value).ok()).unwrap_or_default()
}

impl Transfer {
    pub(super) async fn move_atomically(&mut self, way: Way, slots: &Slots, shard: u32) -> anyhow::Result<()> {
        match way {
            Way::TargetPulls => self.pull(slots).await,
            Way::SourcePushes => {
                let sender = acl::slot_sender(shard, &self.replication_password);
                self.target.server.query::<()>(cmd("ACL").arg("SETUSER").arg(sender)).await?;
                self.push(slots).await
            }
        }
    }

    async fn pull(&mut self, slots: &Slots) -> anyhow::Result<()> {
        let migration = |verb: &str| cmd("CLUSTER").arg("MIGRATION").arg(verb).clone();
        // One that outlived its starter would be repeated for ever.
        self.target.server.query::<()>(migration("CANCEL").arg("ALL")).await?;
        // A fenced target drops imported keys. Its agent cancels an import when it closes the fence, and this check
        // covers a fence that was closed before the import began.
        let mut start = redis::pipe();
        start.add_command(migration("IMPORT").arg(slots.bounds()).clone()).cmd("CONFIG").arg("GET").arg(FENCE);
        let (id, config): (String, HashMap<String, u32>) = self.target.server.pipeline(&start).await?;
        if config.get(FENCE) != Some(&0) {
            self.target.server.query::<()>(migration("CANCEL").arg("ID").arg(&id)).await?;
            bail!("the target refuses writes");
        }
        loop {
            tokio::time::sleep(POLL).await;
            let tasks: Vec<Task> = self.target.server.query(migration("STATUS").arg("ID").arg(&id)).await?;
            let task = tasks.first().context("the target has dropped the migration")?;
            let state = field(task, "state");
            if state == "completed" {
                return Ok(());
            } else if state == "failed" || state == "canceled" {
                self.target.server.query::<()>(migration("CANCEL").arg("ID").arg(&id)).await?;
                bail!("the migration has {state}: {}", field(task, "last_error"));
            } else if self.should_end() {
                return Ok(self.target.server.query(migration("CANCEL").arg("ID").arg(&id)).await?);
            }
        }
    }

    async fn push(&mut self, slots: &Slots) -> anyhow::Result<()> {
        let (list, cancel) =
            (cmd("CLUSTER").arg("GETSLOTMIGRATIONS").clone(), cmd("CLUSTER").arg("CANCELSLOTMIGRATIONS").clone());
        let earlier: Vec<Task> = self.source.server.query(&list).await?;
        let is_new = |task: &&Task| earlier.iter().all(|other| field(other, "name") != field(task, "name"));
        let mut start = cmd("CLUSTER");
        start.arg("MIGRATESLOTS").arg("SLOTSRANGE").arg(slots.bounds()).arg("NODE").arg(self.target.id.as_str());
        self.source.server.query::<()>(&start).await?;
        loop {
            tokio::time::sleep(POLL).await;
            let tasks: Vec<Task> = self.source.server.query(&list).await?;
            let task = tasks.iter().find(is_new).context("the source has dropped the migration")?;
            match field(task, "state").as_str() {
                "success" => return Ok(()),
                state @ ("failed" | "cancelled") => bail!("the migration has {state}: {}", field(task, "message")),
                _ if self.should_end() => return Ok(self.source.server.query(&cancel).await?),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_servers_that_have_one_migrate_atomically() {
        let ways = ["Redis 7.0.15", "Redis 8.2.3", "Redis 8.10.0", "Valkey 8.1.4", "Valkey 9.0.0"].map(Way::of);
        assert_eq!(ways, [None, None, Some(Way::TargetPulls), None, Some(Way::SourcePushes)]);
    }
}
