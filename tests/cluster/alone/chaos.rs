//! Short runs of `make chaos`.

use std::time::Duration;

use anyhow::Result;
use redisop_protocol::names::TargetKind;
use redisop_tests::chaos;

#[test]
#[ignore = "it needs the lab to itself"]
fn a_minute_of_chaos_breaks_no_promise() -> Result<()> {
    chaos_for(TargetKind::Redis, 60)
}

#[test]
#[ignore = "it needs the lab to itself"]
fn chaos_on_a_cluster_breaks_no_promise() -> Result<()> {
    chaos_for(TargetKind::RedisCluster, 25)
}

fn chaos_for(kind: TargetKind, seconds: u64) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let timeline = directory.path().join("chaos.svg");
    chaos::run(&chaos::Options { kind, seed: 1, time: Duration::from_secs(seconds), timeline: timeline.clone() })?;
    let drawn = std::fs::read_to_string(timeline)?;
    assert!(["class=\"fault\"", "class=\"master\"", "class=\"pause\""].iter().all(|mark| drawn.contains(mark)));
    Ok(())
}
