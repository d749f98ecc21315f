//! `history`: the changes of an instance's master, from its status and from what its pods remember.

use std::time::Duration;

use redisop_api::duration;
use redisop_protocol::history::MasterChange;
use redisop_protocol::names::InstanceName;
use redisop_topology::history;

use crate::kubernetes::{self, Kubernetes, Named};
use crate::terminal::{self, cell, plain, table_with_headings};
use crate::{Format, agents};

#[derive(clap::Args)]
pub struct Args {
    /// The instance, as NAME, redis/NAME or rediscluster/NAME
    #[arg(value_parser = kubernetes::target_name)]
    name: Named,
}

/// Runs `history`.
pub async fn run(kubernetes: &Kubernetes, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let target = kubernetes.database(&args.name).await?;
    let pod_set = agents::pod_set(kubernetes, &target.name).await.unwrap_or_else(|error| {
        eprintln!("note: this is only what the controller has stored: {}", plain(&format!("{error:#}")));
        Default::default()
    });
    let changes = history::updated(&target.status.history, &pod_set);
    terminal::print(&Format::document(format, &changes)?.unwrap_or_else(|| render(&target.name, &changes)));
    Ok(true)
}

fn render(name: &InstanceName, changes: &[MasterChange]) -> String {
    if changes.is_empty() {
        return format!("{} {name}: no change of master is on record.\n", name.kind);
    }
    let row = |change: &MasterChange| {
        let pause = change.pause_milliseconds.map(|pause| duration::format(Duration::from_millis(pause)));
        vec![
            format!("{:.0}", change.time),
            cell(change.from.as_ref()),
            change.to.clone(),
            cell(pause),
            if change.writes_may_be_lost { "may be lost" } else { "all kept" }.to_owned(),
            format!("{}: {}", if change.planned { "planned" } else { "UNPLANNED" }, change.cause.explanation()),
        ]
    };
    let table = table_with_headings(&["TIME", "FROM", "TO", "PAUSE", "WRITES", "CAUSE"], changes.iter().map(row));
    let copies = changes.iter().filter_map(|change| {
        let (time, pod, path) = (change.time, change.from.as_ref()?, change.diverged_copy.as_ref()?);
        Some(format!("\n{}\n", plain(&format!("Look for the lost writes of {time:.0} in {path} on {pod}."))))
    });
    format!("{} {name}\n\n{table}{}", name.kind, copies.collect::<String>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_change_has_a_line_and_a_copy_is_pointed_out() {
        let changes: Vec<MasterChange> = serde_json::from_value(json!([
            {"time": "2027-01-04T02:10:07.25Z", "epoch": 2, "from": "cache-redis-0", "to": "cache-redis-1",
             "cause": "Failover", "planned": true, "writesMayBeLost": false, "pauseMilliseconds": 4},
            {"time": "2027-01-04T03:41:55Z", "epoch": 3, "from": "cache-redis-1", "to": "cache-redis-2\x1b[2J",
             "cause": "PodUnreachable", "planned": false, "writesMayBeLost": true, "pauseMilliseconds": 2240,
             "divergedCopy": "/data/redisop-diverged/epoch-2"},
        ]))
        .unwrap();
        insta::assert_snapshot!(render(&InstanceName::new("shop", "cache"), &changes));
    }
}
