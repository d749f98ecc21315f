//! What a backup and a restore of 1 GB cost the agent, beside the server's own client and a plain upload.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redisop_protocol::internal_passwords::InternalUser;
use redisop_tests::instance::ask;
use redisop_tests::operator::Process;
use redisop_tests::space::Space;
use redisop_tests::store::Store;
use redisop_tests::{Database, shell};
use serde_json::json;

use crate::spread::Spread;

const RUNS: usize = 3;
const KEYS: usize = 100_000;
const VALUE_BYTES: usize = 10_000;
const MOST_ADDED_MIB: f64 = 64.0;

struct Run {
    backup: Duration,
    plain: Duration,
    restore: Duration,
    /// The agent's peak memory in MiB: before the backup, after it, and after the restore.
    at_rest: f64,
    sending: f64,
    fetching: f64,
}

pub fn run() -> Result<()> {
    let mut runs = vec![];
    (0..RUNS).try_for_each(|_| measure(&mut runs))?;
    let seconds = |time: fn(&Run) -> Duration| Spread::of(runs.iter().map(time)).in_seconds();
    let most = |mib: fn(&Run) -> f64| runs.iter().map(mib).fold(0.0, f64::max);
    println!("Seconds: the median (and range) of {RUNS} runs. Memory: the most in any run\n");
    println!("| Work on 1 GB | Seconds | The agent's peak, MiB |\n|---|---|---|");
    println!("| Backup | {} | {:.1} |", seconds(|run| run.backup), most(|run| run.sending));
    println!("| `redis-cli --rdb` to a file, then `curl` | {} | - |", seconds(|run| run.plain));
    println!("| Restore, until Ready | {} | {:.1} |\n", seconds(|run| run.restore), most(|run| run.fetching));
    let added = most(|run| run.sending.max(run.fetching) - run.at_rest);
    ensure!(added < MOST_ADDED_MIB, "the target is under {MOST_ADDED_MIB} MiB more");
    Ok(())
}

fn measure(runs: &mut Vec<Run>) -> Result<()> {
    Space::run("bench", |space| {
        let store = Store::start(space, "5g")?;
        let cache = space.start("cache", json!({"replicas": 2, "backup": store.location("s3://backups")}))?;
        let master = cache.wait_ready()?;
        let (replica, mut server, mut value) =
            (cache.others(&master)?.remove(0), cache.admin(&master)?, vec![0; VALUE_BYTES]);
        for number in 0..KEYS {
            fastrand::fill(&mut value);
            redis::cmd("SET").arg(number).arg(&value).exec(&mut server)?;
        }
        ensure!(ask::<u32>(&mut server, "WAIT 1 9000")? == 1);
        let agent = Process::of(&cache.pod(&replica)?)?;
        let (at_rest, started) = (agent.peak_mib()?, Instant::now());
        space.kubectl(&["redisop", "backup", "cache"])?.ok()?;
        let (backup, sending) = (started.elapsed(), agent.peak_mib()?);

        let (file, started) = (tempfile::NamedTempFile::new()?, Instant::now());
        let mut client = Command::new("redis-cli");
        client.env("REDISCLI_AUTH", space.secret("cache-internal", InternalUser::Operator.key())?);
        client.args(["-h", &cache.ip(&replica)?.to_string(), "--user", &InternalUser::Operator.name(), "--rdb"]);
        shell::run(client.arg(file.path()), "")?.ok()?;
        store.upload(file.path(), "s3://backups/plain.rdb")?;
        let plain = started.elapsed();

        let last =
            cache.target()?.status.backup.clone().and_then(|backup| backup.last).context("no backup is recorded")?;
        space.kubectl(&["delete", "redis", "cache"])?.ok()?;
        let started = Instant::now();
        let copy = space.start("copy", json!({"replicas": 1, "restoreFrom": store.location(&last.url)}))?;
        let (restore, fetching) = (started.elapsed(), Process::of(&copy.pod("copy-redis-0")?)?.peak_mib()?);
        ensure!(ask::<usize>(&mut copy.admin("copy-redis-0")?, "DBSIZE")? == KEYS);
        runs.push(Run { backup, plain, restore, at_rest, sending, fetching });
        Ok(())
    })
}
