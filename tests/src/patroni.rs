//! A real Patroni with PostgreSQL, and a client that writes to it.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::external::{self, ExternalSet};
use crate::space::Space;
use crate::{Cleanup, eventually, shell};

pub const PASSWORD: &str = "p@ss w$rd#é";
/// While a pod has this file, it cannot finish copying the leader's data.
pub const HOLD: &str = "/tmp/hold";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// 3.0 on Debian 12, with asynchronous replicas.
    Debian,
    /// From PyPI, with a synchronous standby.
    Four,
}

pub fn run(
    name: &str,
    release: Release,
    strategy: &str,
    scenario: impl FnOnce(&ExternalSet<'_>) -> Result<()>,
) -> Result<()> {
    Space::run(name, |space| {
        let external = ExternalSet { space };
        external.kubectl(&["create", "role", "db", "--verb=*", "--resource=pods,configmaps,endpoints,services"])?;
        external.kubectl(&[
            "create",
            "rolebinding",
            "db",
            "--role=db",
            &format!("--serviceaccount={}:default", space.name),
        ])?;
        external.secret("api", json!({"username": "admin", "password": PASSWORD}))?;
        let annotations = json!({"redisop.dev/driver": "patroni", "redisop.dev/credentials-secret": "api"});
        let mut set = external::stateful_set(annotations, container(release, &space.name));
        set["spec"]["updateStrategy"]["type"] = strategy.into();
        ExternalSet::run(space, &set, scenario)
    })
}

fn container(release: Release, namespace: &str) -> Value {
    let dcs = json!({
        "loop_wait": 2, "ttl": 40, "retry_timeout": 15, "synchronous_mode": release == Release::Four,
        "postgresql": {"use_pg_rewind": true, "parameters": {"shared_buffers": "16MB", "wal_keep_size": "128MB"}},
    });
    let config = json!({
        "scope": "db", "name": "$(NAME)",
        "kubernetes": {"namespace": namespace, "labels": {"app": "db"}, "scope_label": "app"},
        "restapi": {
            "listen": "0.0.0.0:8008", "connect_address": "$(IP):8008",
            "authentication": {"username": "admin", "password": PASSWORD},
        },
        "bootstrap": {"dcs": dcs, "initdb": ["no-sync", "data-checksums", {"locale": "C"}]},
        "postgresql": {
            "listen": "0.0.0.0:5432", "connect_address": "$(IP):5432", "data_dir": "/data/pg", "pgpass": "/tmp/pgpass",
            "authentication": {"superuser": {"username": "postgres"}, "replication": {"username": "postgres"}},
            "parameters": {"unix_socket_directories": "/tmp"},
            "pg_hba": ["local all all trust", "host all all all trust", "host replication all all trust"],
            "create_replica_methods": ["hold", "basebackup"],
            "hold": {"command": format!("sh -c 'while [ -e {HOLD} ]; do sleep 1; done; exit 1'"), "no_params": true},
            "basebackup": {"checkpoint": "fast"},
        },
    });
    let from_pod = |name: &str, field: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
    json!({
        // The shell reaps what PostgreSQL leaves behind, and passes the signal on.
        "command": ["sh", "-c", "echo \"$CONFIG\" >/tmp/patroni.yml; python3 -m patroni /tmp/patroni.yml & trap 'kill $!; wait' TERM; wait"],
        "env": [
            from_pod("NAME", "metadata.name"), from_pod("IP", "status.podIP"),
            {"name": "CONFIG", "value": config.to_string()},
            {"name": "PYTHONPATH", "value": if release == Release::Four { "/opt/patroni-4" } else { "" }},
        ],
        "readinessProbe": {"httpGet": {"path": "/readiness", "port": 8008}, "periodSeconds": 1, "timeoutSeconds": 5},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    })
}

impl ExternalSet<'_> {
    /// The pod that leads once all is well, and a replica can take over.
    pub fn wait_leader(&self) -> Result<String> {
        let leader = self.wait_healthy()?["leader"].as_str().context("no pod leads")?.to_owned();
        eventually("a replica can take over", || {
            ensure!(!self.plugin("doctor", &[])?.stdout.contains("no replica can take over"));
            Ok(leader.clone())
        })
    }

    /// Its reply to `GET /patroni`.
    pub fn member(&self, pod: &str) -> Result<Value> {
        self.space.get("v1", &format!("pods/{pod}:8008/proxy/patroni"))
    }

    /// Each promotion adds one.
    pub fn timeline(&self) -> Result<u64> {
        self.member(&self.wait_leader()?)?["timeline"].as_u64().context("the leader has no timeline")
    }

    /// It finds the leader as applications do: by trying each pod.
    fn psql(&self) -> Result<Command> {
        let pods = self.pods()?;
        let hosts: Vec<&str> = pods.iter().filter_map(|pod| pod["status"]["podIP"].as_str()).collect();
        ensure!(!hosts.is_empty(), "no pod has an address");
        let options = "user=postgres port=5432 target_session_attrs=read-write connect_timeout=3 tcp_user_timeout=5000 keepalives_idle=2 keepalives_interval=1";
        let mut psql = Command::new("psql");
        psql.args(["-XAt", "-v", "ON_ERROR_STOP=1", &format!("host={} {options}", hosts.join(","))]);
        Ok(psql)
    }

    fn sql(&self, statement: &str) -> Result<String> {
        eventually("the leader answers", || shell::run(&mut self.psql()?, statement)?.ok())
    }

    /// Checks that every row that was committed before, during and after the work is there.
    pub fn under_load(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.sql("CREATE TABLE IF NOT EXISTS rows (id bigint); TRUNCATE rows;")?;
        let (is_over, count) = (AtomicBool::new(false), AtomicU64::new(0));
        let wait_for_writes = || {
            let before = count.load(Relaxed);
            eventually("rows are committed", || (count.load(Relaxed) > before + 20).then_some(()).context("too few"))
        };
        let committed = std::thread::scope(|scope| {
            let writer = scope.spawn(|| self.write_until(&is_over, &count));
            let stop = Cleanup(|| {
                is_over.store(true, Relaxed);
                Ok(())
            });
            wait_for_writes().and_then(|()| work()).and_then(|()| wait_for_writes())?;
            drop(stop);
            writer.join().map_err(|_| anyhow!("the writer has panicked"))?
        })?;
        let kept: BTreeSet<u64> =
            self.sql("SELECT id FROM rows;")?.lines().map(str::parse).collect::<Result<_, _>>()?;
        let lost = committed.difference(&kept).count();
        println!("{lost} of {} committed rows are lost", committed.len());
        ensure!(lost == 0, "{lost} of {} committed rows are lost", committed.len());
        Ok(())
    }

    fn write_until(&self, is_over: &AtomicBool, count: &AtomicU64) -> Result<BTreeSet<u64>> {
        let (mut committed, mut ids) = (BTreeSet::new(), 0_u64..);
        while !is_over.load(Relaxed) {
            std::thread::sleep(Duration::from_millis(200));
            let Ok(mut psql) = self.psql() else { continue };
            let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
            let mut replies = BufReader::new(psql.stdout.take().context("psql has no output")?).lines();
            let mut input = psql.stdin.take().context("psql has no input")?;
            for id in ids.by_ref().take_while(|_| !is_over.load(Relaxed)) {
                let is_sent = writeln!(input, "INSERT INTO rows VALUES ({id});").is_ok();
                if !is_sent || !replies.next().is_some_and(|reply| reply.is_ok_and(|reply| reply == "INSERT 0 1")) {
                    break;
                }
                committed.insert(id);
                count.fetch_add(1, Relaxed);
                std::thread::sleep(Duration::from_millis(5));
            }
            drop(input);
            psql.wait()?;
        }
        Ok(committed)
    }
}
