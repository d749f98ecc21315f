//! What the search and time series modules need of a cluster's agents, with `stand_in_module.c` in their place.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use redisop_tests::instance::{ask, connect, info};
use redisop_tests::rig::{Rig, RigInstance};
use redisop_tests::{Database, REDIS_7, REDIS_8, Sharded, eventually, sandbox, shell};
use serde_json::json;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/rig/stand_in_module.c");

fn start_with_module(image: &str) -> Result<RigInstance> {
    let (rig, module) = (Rig::new()?, sandbox::logs()?.join("stand-in.so"));
    shell::run(Command::new("cc").args(["-shared", "-fPIC", "-Wall", "-Werror", SOURCE, "-o"]).arg(&module), "")?
        .ok()?;
    let (users, config) =
        (json!([{"name": "shop", "rules": "~shop:* +@all"}]), json!({"loadmodule": rig.share_with_pods(&module)?}));
    rig.start_cluster("shop", json!({"image": image, "shards": 1, "users": users, "config": config}))
}

fn refreshes(cluster: &RigInstance, pod: &str) -> Result<u32> {
    let statistics = info(&mut cluster.admin(pod)?, "cmdstat_timeseries.REFRESHCLUSTER")?;
    Ok(statistics.trim_start_matches("calls=").split(',').next().context("there is no count")?.parse()?)
}

#[test]
fn clients_list_indexes_and_time_series_follow_the_masters() -> Result<()> {
    let cluster = start_with_module(REDIS_8)?;
    let pod = cluster.master(0)?.name;
    for user in ["default", "shop"] {
        let mut client = connect((cluster.ip(&pod)?, 6379).into(), &cluster.client_login()?.set_username(user))?;
        assert_eq!(ask::<Vec<String>>(&mut client, "FT._LIST")?, [""; 0]);
    }

    let before = eventually("the module knows the masters", || refreshes(&cluster, &pod))?;
    cluster.hand_over(None)?;
    eventually("the module knows the new master", || {
        ensure!(refreshes(&cluster, &pod)? > before);
        Ok(())
    })
}

/// Newer servers move slots atomically, and the module then takes its indexes along.
#[test]
fn no_key_moves_to_a_shard_that_lacks_a_search_index() -> Result<()> {
    let cluster = start_with_module(REDIS_7)?;
    cluster.pod(&cluster.master(0)?.name)?.exec("touch /data/has-index")?;
    cluster.patch(json!({"shards": 2}))?;
    cluster.wait_reasons(&["could not move slots: the target lacks a search index"])?;
    cluster.pod(&cluster.master(1)?.name)?.exec("touch /data/has-index")?;
    cluster.wait_sound().map(drop)
}
