//! The driver for CockroachDB, on real pods that serve its health endpoints and are no database.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redisop_tests::external::{self, ExternalSet, TARGET, steps};
use redisop_tests::space::Space;
use redisop_tests::{eventually, shell};
use serde_json::{Value, json};

const SETTLING: Duration = Duration::from_secs(10);

/// A new CA, and one certificate for all pods.
pub fn issue(external: &ExternalSet<'_>) -> Result<()> {
    let script = r#"new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        $new -subj /CN=ca -keyout ca.key -out ca.crt
        $new -subj /CN=node -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
          -addext "subjectAltName=DNS:*.db.$1" -addext basicConstraints=CA:FALSE"#;
    let directory = tempfile::tempdir()?;
    shell::run(Command::new("sh").args(["-ec", script, "issue", &external.space.name]).current_dir(&directory), "")?
        .ok()?;
    let read = |file: &str| std::fs::read_to_string(directory.path().join(file));
    external
        .secret("certs", json!({"ca.crt": read("ca.crt")?, "tls.crt": read("tls.crt")?, "tls.key": read("tls.key")?}))
}

pub fn stateful_set() -> Value {
    let container = json!({
        "command": ["python3", "/opt/cockroach_stand_in.py"],
        // It stays ready through a 503, so that only the driver can notice one.
        "readinessProbe": {"httpGet": {"path": "/health", "port": 8080, "scheme": "HTTPS"}, "periodSeconds": 1, "timeoutSeconds": 5},
        "volumeMounts": [{"name": "data", "mountPath": "/state"}, {"name": "certs", "mountPath": "/certs"}],
    });
    let annotations = json!({
        "redisop.dev/driver": "CockroachDB", "redisop.dev/ca-secret": "certs",
        "redisop.dev/settling-time": SETTLING.as_secs().to_string(),
    });
    let mut set = external::stateful_set(annotations, container);
    set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "certs", "secret": {"secretName": "certs"}}]);
    set
}

/// A command that has `db-0` report this of its second store.
fn report(is_ready: bool, under_replicated: Option<u32>) -> String {
    let state = json!({"ready": is_ready, "stores": {"1": 0, "2": under_replicated}});
    format!("echo '{state}' >/state/next; mv /state/next /state/db-0")
}

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn a_restart_waits_for_every_store_and_a_full_one_changes_the_ca() -> Result<()> {
    Space::run("cockroach", |space| {
        issue(&ExternalSet { space })?;
        ExternalSet::run(space, &stateful_set(), |external| {
            external.wait_healthy()?;
            nothing_is_touched_without_the_annotation(external)?;
            a_rolling_restart_waits_for_every_store(external)?;
            a_restart_waits_for_kubernetes(external)?;

            let pods = external.uids()?;
            issue(external)?;
            external.plugin("restart", &["--no-wait"])?.ok()?;
            external.wait_operation("Running", "cannot be asked: invalid peer certificate")?;
            external.kubectl(&["delete", "redisopoperations", "--all"])?;
            assert_eq!(external.uids()?, pods);
            external
                .plugin("restart", &["--mode=FullCluster", "--yes"])?
                .expect(0, &["replacing every pod", "restarted 3 pods"])?;
            assert!(external.uids()?.is_disjoint(&pods));
            external.plugin("status", &[])?.expect(0, &["Healthy, cockroachdb", "ready, stores: 2"])?;
            external.plugin("failover", &[])?.expect(1, &["cockroachdb has no primary"])
        })
    })
}

fn nothing_is_touched_without_the_annotation(external: &ExternalSet<'_>) -> Result<()> {
    let pods = external.uids()?;
    external.annotate("redisop.dev/driver-")?;
    external.plugin("status", &[])?.expect(2, &["db has not opted in"])?;
    let spec = json!({"target": {"kind": "StatefulSet", "name": "db"}, "restart": {}});
    external.space.apply(&redisop_tests::space::resource("RedisopOperation", "unwanted", spec))?.ok()?;
    external.wait_operation("Failed", "db has not opted in")?;
    external.annotate("redisop.dev/driver=mysql")?;
    external.wait_event("InvalidSpec", "redisop.dev/driver: there is no such driver")?;
    external.annotate("redisop.dev/driver=cockroachdb")?;
    assert_eq!(external.uids()?, pods);
    Ok(())
}

fn a_rolling_restart_waits_for_every_store(external: &ExternalSet<'_>) -> Result<()> {
    let pods = external.uids()?;
    external.shell("db-0", &report(true, None))?;
    external.annotate("redisop.dev/restart=rolling")?;
    external.wait_operation("Running", "store 2 of db-0 reports no ranges_underreplicated")?;
    external.shell("db-0", &report(false, Some(0)))?;
    external.wait_operation("Running", "db-0 is not ready: it answers /health?ready=1 with the status 503")?;
    external.plugin("doctor", &[])?.expect(1, &["with the status 503"])?;

    external.shell("db-0", &format!("{}; sleep 3; {}", report(true, Some(0)), report(true, Some(7))))?;
    external.wait_operation("Running", "store 2 of db-0 has 7 under-replicated ranges")?;
    sleep(SETTLING / 2);
    assert_eq!(external.uids()?, pods);
    let healthy_since = Instant::now();
    external.shell("db-0", &report(true, Some(0)))?;
    eventually("a pod has gone", || (external.uids()? != pods).then_some(()).context("none has"))?;
    assert!(healthy_since.elapsed() >= SETTLING, "the earlier zero does not count");

    external.annotate("redisop.dev/settling-time=1s")?;
    let status = external.wait_operation("Succeeded", "restarted 3 pods")?;
    assert_eq!(steps(&status), ["replacing db-2", "replacing db-1", "replacing db-0"]);
    eventually("the annotation is removed", || {
        ensure!(
            external.space.get("apps/v1", "statefulsets/db")?["metadata"]["annotations"]["redisop.dev/restart"]
                .is_null()
        );
        Ok(())
    })
}

fn a_restart_waits_for_kubernetes(external: &ExternalSet<'_>) -> Result<()> {
    external.kubectl(&["set", "image", TARGET, "db=absent:1"])?;
    external.plugin("restart", &["--pod", "db-0", "--no-wait"])?.ok()?;
    external.wait_operation("Pending", "Kubernetes is itself rolling the set")?;
    eventually("db-2 has the new image", || {
        ensure!(external.space.get("v1", "pods/db-2")?["spec"]["containers"][0]["image"] == "absent:1");
        Ok(())
    })?;
    external.kubectl(&["set", "image", TARGET, "db=guests:1"])?;
    external.wait_operation("Succeeded", "restarted 1 pod").map(drop)
}
