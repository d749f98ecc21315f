//! The gateway beside our HAProxy: throughput and latency, idle connections, and a handover under load. It runs on the rig.

mod crowd;

use std::net::{IpAddr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use redisop_protocol::names::REDIS_PORT;
use redisop_tests::rig::{Rig, RigInstance};
use redisop_tests::wire::Wire;
use redisop_tests::{Database, sandbox, shell};
use serde_json::json;

use self::crowd::Crowd;
use crate::spread::Spread;

/// Most of a run's spread is where the scheduler happens to put the processes, so many short runs beat a few long ones.
const RUNS: usize = 25;
const HANDOVERS: usize = 7;
const LEAST_THROUGHPUT: f64 = 0.9;
const MOST_P99: f64 = 1.1;
/// Connections, requests in a pipeline, and requests in a run.
const LOADS: [(u32, u32, u32); 4] = [(1, 1, 5000), (1, 16, 80_000), (50, 1, 30_000), (50, 16, 300_000)];
const IDLE_CONNECTIONS: usize = 10_000;
const MOST_IDLE_MIB: f64 = 100.0;
const BUSY_CONNECTIONS: usize = 1000;
const LONGEST_DELAY: Duration = Duration::from_millis(100);
/// Longer than a demoted master refuses connections, so that each replica can be the target.
const REST: Duration = Duration::from_secs(2);
const PROXIES: [&str; 2] = ["gateway", "haproxy"];

pub fn run() -> Result<()> {
    crate::on_the_rig("gateway", || {
        let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?;
        // A proxy needs two files for each connection, and some of its own.
        let idle = IDLE_CONNECTIONS.min((usize::try_from(hard_limit)? - 100) / 2);
        let haproxy = json!({"enabled": true, "replicas": 1, "maxConnections": idle});
        let gateway = json!({"enabled": true, "replicas": 1});
        let spec = json!({"config": {"maxclients": IDLE_CONNECTIONS + 100}, "gateway": gateway, "haproxy": haproxy});
        let instance = Rig::new()?.start("bench", spec)?;
        // The idle connections come before the busy ones, whose memory would count towards the peak.
        let outcomes = [throughput(&instance), idle_memory(&instance, idle), handovers(&instance)];
        outcomes.into_iter().collect()
    })
}

fn pod(proxy: &str) -> String {
    format!("bench-{proxy}-0")
}

fn password(instance: &RigInstance) -> Result<String> {
    Ok(instance.client_login()?.password().context("there is no password")?.to_owned())
}

/// Returns the time for each request, and the p99 of the latency.
fn redis_benchmark(ip: IpAddr, password: &str, test: &str, load: (u32, u32, u32)) -> Result<[Duration; 2]> {
    let mut command = Command::new(sandbox::tools()?.join("redis-8.8/bin/redis-benchmark"));
    command.args(["--csv", "-h", &ip.to_string(), "-a", password, "-t", test, "-r", "10000", "-d", "64"]);
    command
        .args([("-c", load.0), ("-P", load.1), ("-n", load.2)].map(|(flag, n)| [flag.into(), n.to_string()]).concat());
    let output = shell::run(&mut command, "")?.ok()?;
    let cells: Vec<&str> = output.lines().last().unwrap_or_default().split(',').collect();
    let number = |index: usize| anyhow::Ok(cells.get(index).context(output.clone())?.trim_matches('"').parse::<f64>()?);
    Ok([1.0 / number(1)?, number(6)? / 1000.0].map(Duration::from_secs_f64))
}

fn throughput(instance: &RigInstance) -> Result<()> {
    println!("`redis-benchmark`: the medians of {RUNS} runs in turns\n");
    println!(
        "| Command | Connections | Pipeline | Gateway, per s | HAProxy, per s | Ratio | Gateway's p99, ms | HAProxy's p99, ms | Ratio |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let (password, mut is_met) = (password(instance)?, true);
    for (test, load) in ["SET", "GET"].into_iter().flat_map(|test| LOADS.map(|load| (test, load))) {
        let mut runs: [Vec<[Duration; 2]>; 2] = Default::default();
        for (index, proxy) in (0..RUNS).flat_map(|_| PROXIES.into_iter().enumerate()) {
            runs[index].push(redis_benchmark(instance.ip(&pod(proxy))?, &password, test, load)?);
        }
        let [times, p99s] =
            [0, 1].map(|figure| runs.each_ref().map(|runs| Spread::of(runs.iter().map(|run| run[figure]))));
        let (speed, latency) = (times[1].ratio_to(&times[0]), p99s[0].ratio_to(&p99s[1]));
        let [ours, theirs] = times.map(|time| 1.0 / time.median.as_secs_f64());
        let [our_p99, their_p99] = p99s.map(|time| time.median.as_secs_f64() * 1000.0);
        let (connections, pipeline, _) = load;
        println!(
            "| `{test}` | {connections} | {pipeline} | {ours:.0} | {theirs:.0} | {speed:.2} | {our_p99:.3} | {their_p99:.3} | {latency:.2} |"
        );
        is_met &= speed >= LEAST_THROUGHPUT && latency <= MOST_P99;
    }
    ensure!(is_met, "the targets are {LEAST_THROUGHPUT} times HAProxy's throughput, and {MOST_P99} times its p99");
    Ok(())
}

fn idle_memory(instance: &RigInstance, connections: usize) -> Result<()> {
    let mut peaks = vec![];
    for proxy in PROXIES {
        let connect = |_| Wire::log_in(instance, &pod(proxy), "default");
        let _connections: Vec<Wire> = (0..connections).map(connect).collect::<Result<_>>()?;
        peaks.push(instance.pod(&pod(proxy))?.peak_kib()? as f64 / 1024.0);
    }
    println!(
        "\nThe pod's peak with {connections} idle connections: gateway {:.1} MiB, HAProxy {:.1} MiB",
        peaks[0], peaks[1]
    );
    let most = MOST_IDLE_MIB * connections as f64 / IDLE_CONNECTIONS as f64;
    ensure!(peaks[0] <= most, "the target is {most:.1} MiB");
    Ok(())
}

fn handovers(instance: &RigInstance) -> Result<()> {
    println!(
        "\nThe longest delay of any of {BUSY_CONNECTIONS} busy connections in ms: the median (and range) of {HANDOVERS} runs\n"
    );
    println!("| Through | At rest | In a handover | Failed requests |\n|---|---|---|---|");
    let mut is_met = true;
    for proxy in PROXIES {
        let address = SocketAddr::new(instance.ip(&pod(proxy))?, REDIS_PORT);
        let crowd = Crowd::start(address, &password(instance)?, BUSY_CONNECTIONS)?;
        let (mut at_rest, mut in_handover) = (vec![], vec![]);
        for _ in 0..HANDOVERS {
            std::thread::sleep(REST);
            instance.wait_converged()?;
            at_rest.push(crowd.longest_delay(|| Ok(()))?);
            in_handover.push(crowd.longest_delay(|| instance.hand_over(None).map(drop))?);
        }
        let (at_rest, in_handover, failures) = (Spread::of(at_rest), Spread::of(in_handover), crowd.failures());
        println!("| {proxy} | {} | {} | {failures} |", at_rest.in_milliseconds(), in_handover.in_milliseconds());
        is_met &= proxy != "gateway" || (in_handover.median <= LONGEST_DELAY && failures == 0);
    }
    println!();
    ensure!(is_met, "the target is {LONGEST_DELAY:?}, and no failed request");
    Ok(())
}
