use anyhow::{Context, Result};
use redis::Commands;
use redisop_tests::instance::ask;
use redisop_tests::nodes;
use redisop_tests::shell::Output;
use redisop_tests::space::Space;
use redisop_tests::{Database, eventually};
use serde_json::{Value, json};

pub fn doctor(space: &Space, args: &[&str]) -> Result<Output> {
    space.kubectl(&[&["redisop", "doctor"], args].concat())
}

/// Runs the command that it gives for a finding, as it is printed.
fn follow_advice(space: &Space, reason: &str) -> Result<()> {
    let report: Value = serde_json::from_str(&doctor(space, &["-o", "json"])?.stdout)?;
    let finding = report["findings"].as_array().into_iter().flatten().find(|finding| finding["reason"] == reason);
    let command = finding.and_then(|finding| finding["fix"].as_str()).context("there is no such finding")?;
    redisop_tests::shell::run(std::process::Command::new("sh").args(["-c", command]), "")?.ok().map(drop)
}

#[test]
fn it_finds_what_is_fragile_and_its_commands_mend_that() -> Result<()> {
    Space::run("doctor", |space| {
        let mut spec = nodes::one_of_each_on_every_node("cache");
        spec["haproxy"] = Value::Null;
        spec["podTemplate"] = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "node1"}}});
        spec["config"] = json!({"maxmemory": "20mb", "repl-backlog-size": "1mb"});
        let instance = space.start("cache", spec)?;
        let master = instance.wait_ready()?;
        let mut server = instance.admin(&master)?;
        (0..400).find(|key| server.set::<_, _, ()>(key, vec![b'x'; 100_000]).is_err()).expect("it fills up");
        space.kubectl(&["create", "pdb", "everything", "--selector=redisop.dev/name", "--max-unavailable=1"])?.ok()?;
        let replica = instance.others(&master)?.remove(0);
        space
            .kubectl(&["exec", &replica, "--", "sh", "-c", "rm -f /data/dump.rdb; mkdir -p /data/dump.rdb/x"])?
            .ok()?;
        ask::<()>(&mut instance.admin(&replica)?, "BGSAVE")?;
        let found = [
            "3 of 3 redis pods are on the node node1",
            "Its loss discards the data",
            "the PDB everything also covers cache-redis-0",
            "of its maxmemory of 20.0 MiB",
            &format!("the last save of {replica} has failed"),
        ];
        eventually("it finds all", || doctor(space, &[])?.expect(1, &found))?;
        doctor(space, &["--node", "node2"])?.expect(1, &["covers cache-sentinel-", "node2 is not safe to drain"])?;
        doctor(space, &["--node", "node2", "-l", "no=such"])?.expect(2, &["no Redis matches"])?;
        doctor(space, &["--node", "node9"])?.expect(2, &["\"node9\" not found"])?;

        space.kubectl(&["delete", "pdb", "everything"])?.ok()?;
        doctor(space, &["--node", "node/node1"])?
            .expect(0, &["is the master, and hands over", "node1 is safe to drain"])?;
        let sentinel = instance.pod_view("cache-sentinel-0")?;
        let other = instance.node_of("cache-sentinel-1")?;
        let frozen = nodes::freeze(&sentinel)?;
        doctor(space, &["--node", &other])?.expect(1, &["1 of the sentinel pods on other nodes are missing"])?;
        drop(frozen);

        follow_advice(space, "MemoryNearLimit")?;
        let before = instance.uids(&["redis"])?;
        instance.patch(json!({"podTemplate": {"spec": {"nodeSelector": null}}, "paused": true}))?;
        follow_advice(space, "OneNode")?;
        instance.patch(json!({"paused": false}))?;
        instance.wait_replaced(&before)?;
        eventually("all is mended", || doctor(space, &["cache"])?.expect(0, &["Nothing is wrong or fragile"]))
    })
}
