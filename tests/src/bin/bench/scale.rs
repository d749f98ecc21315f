//! The controller with 1, 50 and 500 resources, among other people's pods and Secrets.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redisop_tests::instance::Instance;
use redisop_tests::nodes::{self, lab};
use redisop_tests::operator::{self, Process};
use redisop_tests::space::{self, Space};
use redisop_tests::{Database, eventually, shell};
use serde_json::{Value, json};

use crate::spread::Spread;

const UNRELATED: usize = 5000;
const COUNTS: [usize; 3] = [1, 50, 500];
/// Two cores cannot run the pods of all, so the others are stopped.
const RUNNING_ONE_IN: usize = 10;
/// Longer than the time between two looks at a healthy instance.
const REST: Duration = Duration::from_secs(190);
const RUNS: usize = 15;
const UNREACHABLE: usize = 10;
const FLEET_WITHIN: Duration = Duration::from_secs(2);

struct Figures {
    count: usize,
    start: Duration,
    peak_mib: f64,
    percent_at_rest: f64,
    writes_at_rest: usize,
    failover: Spread,
}

pub fn run() -> Result<()> {
    let mut missed = vec![];
    let mut expect = |is_met: bool, target: &str| missed.extend((!is_met).then(|| target.to_owned()));
    Space::run("bench", |space| {
        let instance = space.start("bench", json!({"haproxy": {"enabled": true}}))?;
        Space::run("crowd", |crowd| {
            add_unrelated(crowd)?;
            println!(
                "| Resources | With running pods | Start, s | Peak MiB | CPU at rest | Writes at rest | Failover, ms |"
            );
            println!("|---|---|---|---|---|---|---|");
            let mut all: Vec<Figures> = vec![];
            for count in COUNTS {
                add_instances(crowd, all.last().map_or(1, |last| last.count)..count)?;
                all.push(measure(&instance, count)?);
            }
            let (one, some, many) = (&all[0], &all[1], &all[2]);
            let growth = (many.count / some.count) as f64;
            expect(one.peak_mib < 25.0 && many.peak_mib < 64.0, "under 25 MiB with one, and 64 MiB with 500");
            expect(
                many.peak_mib <= some.peak_mib * growth && many.start <= some.start.mul_f64(growth),
                "no faster growth than the count",
            );
            expect(
                all.iter().all(|each| each.writes_at_rest == 0 && each.percent_at_rest < 2.0),
                "no write and under 2% at rest",
            );
            expect(many.failover.ratio_to(&one.failover) <= 1.5, "a failover at most 1.5 times as slow");

            let (status, pods) =
                (|| space.kubectl(&["redisop", "status"])?.ok(), || space.kubectl(&["get", "pods"])?.ok());
            let pairs = (0..RUNS).map(|_| Ok((timed(status)?, timed(pods)?)));
            let (status, pods): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
            let (status, pods) = (Spread::of(status), Spread::of(pods));
            println!(
                "\n`kubectl redisop status` takes {} ms, and `kubectl get pods` {} ms.",
                status.in_milliseconds(),
                pods.in_milliseconds()
            );
            expect(status.ratio_to(&pods) <= 2.0, "status at most 2 times as slow as kubectl get pods");
            expect(fleet(crowd)? <= FLEET_WITHIN, "status -A and doctor -A within 2 s");
            Ok(())
        })?;
        for component in redisop_tests::instance::ALL {
            let peaks =
                instance.pods(component)?.iter().map(|pod| Process::of(pod)?.peak_mib()).collect::<Result<Vec<_>>>()?;
            let peak = peaks.into_iter().fold(0.0, f64::max);
            println!("The agent of {component} peaks at {peak:.1} MiB.");
            expect(peak < 8.0, "an agent under 8 MiB");
        }
        Ok(())
    })?;
    ensure!(missed.is_empty(), "missed: {}", missed.join("; "));
    Ok(())
}

/// Times the commands that look at every resource, while some pods are frozen. Returns the slowest median of ours.
fn fleet(space: &Space) -> Result<Duration> {
    let instances = (1..=UNREACHABLE).map(|number| format!("r{}", number * RUNNING_ONE_IN));
    let instances = Vec::from_iter(instances.map(|name| Instance { space, name, kind: Default::default() }));
    let pods = instances.iter().map(|instance| instance.pod_view(&format!("{}-redis-0", instance.name)));
    let pods = pods.collect::<Result<Vec<_>>>()?;
    let _frozen = pods.iter().map(nodes::freeze).collect::<Result<Vec<_>>>()?;
    instances.iter().try_for_each(|instance| instance.wait_problem("PodUnreachable", ""))?;

    println!("\n| Command, with {UNREACHABLE} unreachable | ms |\n|---|---|");
    let time = |args: &[&str], status: i32| {
        let runs = (0..5).map(|_| timed(|| space.kubectl(args)?.expect(status, &["r10"])));
        let spread = Spread::of(runs.collect::<Result<Vec<_>>>()?);
        println!("| `kubectl {}` | {} |", args.join(" "), spread.in_milliseconds());
        anyhow::Ok(spread.median)
    };
    time(&["get", "redises", "-A", "-o", "json"], 0)?;
    Ok(time(&["redisop", "status", "-A"], 1)?.max(time(&["redisop", "doctor", "-A"], 1)?))
}

fn add_unrelated(space: &Space) -> Result<()> {
    space.kubectl(&["label", "namespace", &space.name, "pod-security.kubernetes.io/enforce-"])?.ok()?;
    let post = |plural: &str, object: Value| {
        space::send("POST", &format!("/api/v1/namespaces/{}/{plural}", space.name), &object)?.ok()
    };
    for number in 0..UNRELATED {
        let metadata = json!({"name": format!("other-{number}")});
        let spec = json!({"schedulerName": "none", "containers": [{"name": "app", "image": "app"}]});
        eventually("a pod is created", || post("pods", json!({"metadata": metadata, "spec": spec})))?;
        post("secrets", json!({"metadata": metadata, "stringData": {"key": "x".repeat(2048)}}))?;
    }
    Ok(())
}

fn add_instances(space: &Space, numbers: std::ops::Range<usize>) -> Result<()> {
    for number in numbers {
        let spec = json!({"replicas": u8::from(number % RUNNING_ONE_IN == 0)});
        space::send("POST", &space.collection("Redis"), &space::redis(&format!("r{number}"), spec))?.ok()?;
        if number % RUNNING_ONE_IN == 0 {
            Instance { space, name: format!("r{number}"), kind: Default::default() }.wait_ready()?;
        }
    }
    eventually("all have settled", || {
        let all = space.list("redisop.dev/v1alpha1", "redises")?;
        let is_settled = |redis: &Value| {
            ["Healthy", "Stopped"].iter().any(|reason| redis["status"]["conditions"].to_string().contains(reason))
        };
        ensure!(all.iter().all(is_settled));
        Ok(())
    })
}

fn measure(instance: &Instance<'_>, count: usize) -> Result<Figures> {
    // The standby has never led, so it starts from nothing.
    operator::kill_controller()?;
    operator::wait_for_controllers()?;
    let first = operator::leader()?;
    let standby =
        operator::pods("controller")?.into_iter().find(|pod| pod["metadata"]["name"] != first["metadata"]["name"]);
    let process = Process::of(&standby.context("there is no standby")?)?;
    let start = timed(|| {
        Process::of(&first)?.signal("TERM")?;
        let started = Instant::now();
        while process.metrics()?.matches("\nredisop_instance_ready{").count() < count {
            ensure!(started.elapsed() < REST, "the standby does not take over");
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    })?;
    operator::wait_for_controllers()?;

    let writes = || anyhow::Ok(lab(&["writes"])?.ok()?.lines().filter(|line| !line.contains("/leases/")).count());
    let (writes_before, ticks_before) = (writes()?, process.ticks()?);
    std::thread::sleep(REST);
    let per_second: f64 = shell::run(Command::new("getconf").arg("CLK_TCK"), "")?.ok()?.trim().parse()?;
    let percent_at_rest = (process.ticks()? - ticks_before) as f64 / per_second / REST.as_secs_f64() * 100.0;
    let writes_at_rest = writes()? - writes_before;

    let fail_over = |_| {
        instance.wait_ready()?;
        std::thread::sleep(Duration::from_secs(2));
        timed(|| instance.failover(&[])?.ok())
    };
    let (failover, peak_mib) = (Spread::of((0..RUNS).map(fail_over).collect::<Result<Vec<_>>>()?), process.peak_mib()?);
    let (running, seconds, millis) = (count.div_ceil(RUNNING_ONE_IN), start.as_secs_f64(), failover.in_milliseconds());
    println!(
        "| {count} | {running} | {seconds:.2} | {peak_mib:.1} | {percent_at_rest:.2}% | {writes_at_rest} | {millis} |"
    );
    Ok(Figures { count, start, peak_mib, percent_at_rest, writes_at_rest, failover })
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let started = Instant::now();
    work().map(|_| started.elapsed())
}
