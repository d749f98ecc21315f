//! The pause and the loss of a planned change of master, ours beside two baselines on the same pods.

use std::time::Duration;

use anyhow::{Result, ensure};
use redisop_tests::instance::{Instance, ask};
use redisop_tests::load::{Audit, Load, Way};
use redisop_tests::space::Space;
use redisop_tests::{Database, REDIS_7, REDIS_8, VALKEY_9};
use serde_json::json;

use crate::spread::Spread;

const RUNS: usize = 9;
/// Against the lossless baseline behind the same HAProxy, ours, so that only the method differs.
const TARGET_RATIO: f64 = 10.0;
/// Sentinels are still settling for a moment after a change of master, which would slow the next baseline.
const REST: Duration = Duration::from_secs(2);

type Method = fn(&Instance<'_>, &str) -> Result<()>;

fn handover(instance: &Instance<'_>, _: &str) -> Result<()> {
    instance.failover(&[])?.ok().map(drop)
}

fn sentinel_failover(instance: &Instance<'_>, _: &str) -> Result<()> {
    Ok(ask(&mut instance.admin("bench-sentinel-0")?, "SENTINEL FAILOVER redismaster")?)
}

/// The stop hook of the strongest chart, asking its Sentinel every 10 ms instead of every second.
fn pause_failover_shutdown(instance: &Instance<'_>, master: &str) -> Result<()> {
    let (mut server, mut sentinel) = (instance.admin(master)?, instance.admin("bench-sentinel-0")?);
    let before = instance.ip(master)?.to_string();
    ask::<()>(&mut server, "CLIENT PAUSE 22000 WRITE")?;
    ask::<()>(&mut sentinel, "SENTINEL FAILOVER redismaster")?;
    for _ in 0..2000 {
        if ask::<(String, u16)>(&mut sentinel, "SENTINEL GET-MASTER-ADDR-BY-NAME redismaster")?.0 != before {
            // It answers by closing the connection.
            let _ = ask::<()>(&mut server, "SHUTDOWN NOSAVE NOW");
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    anyhow::bail!("the Sentinel did not fail over")
}

fn start_checking_haproxy(instance: &Instance<'_>) -> Result<Way> {
    let servers = instance.pod_names("redis")?.iter().map(|pod| instance.ip(pod)).collect::<Result<Vec<_>>>()?;
    let password = instance.space.secret("bench-auth", "password")?;
    crate::checking::start(instance.space, &servers, Some(&password)).map(Way::Proxy)
}

fn measure(instance: &Instance<'_>, ways: &[Way], method: Method) -> Result<Vec<Audit>> {
    std::thread::sleep(REST);
    let (master, epoch) = (instance.wait_ready()?, instance.epoch()?);
    let load = Load::dense(instance, ways)?;
    method(instance, &master)?;
    let master = instance.wait_ready_after(epoch)?;
    load.audit(&mut instance.admin(&master)?)
}

fn pauses(audits: &[Audit], way: Way) -> Spread {
    Spread::of(audits.iter().filter(|audit| audit.way == way).map(|audit| audit.longest_pause))
}

fn row(image: &str, name: &str, ways: [Way; 4], audits: &[Audit]) -> String {
    let cells = ways.map(|way| pauses(audits, way).in_milliseconds());
    let (lost, all) = audits.iter().fold((0, 0), |(lost, all), audit| (lost + audit.lost, all + audit.acknowledged));
    format!("| `{image}` | {name} | {lost} of {all} | {} |", cells.join(" | "))
}

pub fn run() -> Result<()> {
    let methods: [(&str, Method); 3] = [
        ("`kubectl redisop failover`", handover),
        ("`SENTINEL FAILOVER`", sentinel_failover),
        ("`CLIENT PAUSE WRITE`, `SENTINEL FAILOVER`, shutdown", pause_failover_shutdown),
    ];
    println!("Longest pause of each run in ms: the median (and range) of {RUNS} runs\n");
    println!("| Server | Method | Writes lost | Our HAProxy | Checking HAProxy | Master Service | Sentinel client |");
    println!("|---|---|---|---|---|---|---|");
    let (mut verdicts, mut is_met) = (vec![], true);
    for image in [REDIS_8, REDIS_7, VALKEY_9] {
        Space::run("bench", |space| {
            let instance = space.start("bench", json!({"image": image, "haproxy": {"enabled": true}}))?;
            let checking = start_checking_haproxy(&instance)?;
            let ways = [Way::Haproxy, checking, Way::MasterService, Way::Sentinel];
            let mut audits: [Vec<Audit>; 3] = Default::default();
            // In turns, so that whatever else the machine does falls on all alike.
            for _ in 0..RUNS {
                for ((_, method), audits) in methods.iter().zip(&mut audits) {
                    audits.extend(measure(&instance, &ways, *method)?);
                }
            }
            methods.iter().zip(&audits).for_each(|((name, _), audits)| println!("{}", row(image, name, ways, audits)));

            let [ours, _, lossless] = &audits;
            let ratio = pauses(lossless, Way::Haproxy).ratio_to(&pauses(ours, Way::Haproxy));
            verdicts.push(format!(
                "{image}: behind our HAProxy, our pause is {ratio:.0} times shorter than the lossless baseline's"
            ));
            is_met &= ratio >= TARGET_RATIO && ours.iter().all(|audit| audit.lost == 0);
            Ok(())
        })?;
    }
    println!("\n{}", verdicts.join("\n"));
    ensure!(is_met, "the target is none lost, and a pause {TARGET_RATIO} times shorter");
    Ok(())
}
