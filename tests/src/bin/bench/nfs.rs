//! From the restart of an NFS server to the first write, at our grace period and at Ganesha's own.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::nfs::{Client, ROOT, open_export};
use redisop_tests::space::Space;
use serde_json::{Value, json};

use crate::cluster::median;

const RUNS: usize = 3;
const RATIO: f64 = 5.0;

/// `has_client`: one that the server has a record of, and that never says it has reclaimed all.
fn restarts(grace: Value, has_client: bool) -> Result<(Duration, String)> {
    let mut times = vec![];
    for _ in 0..RUNS {
        Space::run("bench", |space| {
            let server = space.start_nfs("files", json!({"gracePeriod": grace, "exports": [open_export("data")]}))?;
            let address = server.wait_ready()?;
            if has_client {
                Client::new(&address)?.mount("/data", ROOT)?.write("/before", "restart")?;
            }
            let started = Instant::now();
            space.delete_pods(&["files-0"])?;
            let mut client = Client::new(&address)?;
            eventually("a write succeeds", || client.mount("/data", ROOT)?.write("/after", "restart"))?;
            times.push(started.elapsed());
            Ok(())
        })?;
    }
    Ok(median(times))
}

pub fn run() -> Result<()> {
    let (ours, theirs, idle) =
        (restarts(Value::Null, true)?, restarts("90s".into(), true)?, restarts(Value::Null, false)?);
    println!("Seconds from a restart to the first write: the median (and range) of {RUNS} runs\n");
    println!("| redisop | Ganesha's default grace period | redisop, with no earlier client |\n|---|---|---|");
    println!("| {} | {} | {} |\n", ours.1, theirs.1, idle.1);
    ensure!(theirs.0.div_duration_f64(ours.0) >= RATIO, "the target is {RATIO} times shorter");
    Ok(())
}
