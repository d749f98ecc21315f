//! Moves slots with the server's own migration. No slot is ever open: slots change owner with all their keys, or not at
//! all.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, bail};
use redis::{Value, cmd};
use redisop_client::server::Server;
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::NodeId;

const POLL: Duration = Duration::from_millis(20);

const FENCE: &str = "min-replicas-to-write";

type Task = HashMap<String, Value>;

fn field(task: &Task, name: &str) -> String {
    task.get(name).and_then(|value| redis::from_redis_value_ref(value).ok()).unwrap_or_default()
}

/// Has a Redis server import the slots.
pub async fn pull(target: &mut Server, slots: &Slots, should_end: impl Fn() -> bool) -> anyhow::Result<()> {
    let migration = |verb: &str| cmd("CLUSTER").arg("MIGRATION").arg(verb).clone();
    // The server would retry for ever a migration whose agent has gone away, so cancel any such leftover.
    target.query::<()>(migration("CANCEL").arg("ALL")).await?;
    // A fenced target drops imported keys. Its agent cancels an import when it closes the fence, and this check
    // covers a fence that was closed before the import began.
    let mut start = redis::pipe();
    start.add_command(migration("IMPORT").arg(slots.bounds()).clone()).cmd("CONFIG").arg("GET").arg(FENCE);
    let (id, config): (String, HashMap<String, u32>) = target.pipeline(&start).await?;
    if config.get(FENCE) != Some(&0) {
        target.query::<()>(migration("CANCEL").arg("ID").arg(&id)).await?;
        bail!("the target refuses writes");
    }
    loop {
        tokio::time::sleep(POLL).await;
        let tasks: Vec<Task> = target.query(migration("STATUS").arg("ID").arg(&id)).await?;
        let task = tasks.first().context("the target has dropped the migration")?;
        let state = field(task, "state");
        if state == "completed" {
            return Ok(());
        } else if state == "failed" || state == "canceled" {
            target.query::<()>(migration("CANCEL").arg("ID").arg(&id)).await?;
            bail!("the migration has {state}: {}", field(task, "last_error"));
        } else if should_end() {
            return Ok(target.query(migration("CANCEL").arg("ID").arg(&id)).await?);
        }
    }
}

/// Has a Valkey server send the slots.
pub async fn push(
    source: &mut Server,
    target: &NodeId,
    slots: &Slots,
    should_end: impl Fn() -> bool,
) -> anyhow::Result<()> {
    let (list, cancel) =
        (cmd("CLUSTER").arg("GETSLOTMIGRATIONS").clone(), cmd("CLUSTER").arg("CANCELSLOTMIGRATIONS").clone());
    let earlier: Vec<Task> = source.query(&list).await?;
    let is_new = |task: &&Task| earlier.iter().all(|other| field(other, "name") != field(task, "name"));
    let mut start = cmd("CLUSTER");
    start.arg("MIGRATESLOTS").arg("SLOTSRANGE").arg(slots.bounds()).arg("NODE").arg(target.as_str());
    source.query::<()>(&start).await?;
    loop {
        tokio::time::sleep(POLL).await;
        let tasks: Vec<Task> = source.query(&list).await?;
        let task = tasks.iter().find(is_new).context("the source has dropped the migration")?;
        match field(task, "state").as_str() {
            "success" => return Ok(()),
            state @ ("failed" | "cancelled") => bail!("the migration has {state}: {}", field(task, "message")),
            _ if should_end() => return Ok(source.query(&cancel).await?),
            _ => {}
        }
    }
}
