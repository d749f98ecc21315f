//! The webhook's latency, throughput and memory, and what it adds to a creation.

mod policies;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use redisop_tests::space::{self, Space};
use redisop_tests::{operator, webhook};
use serde_json::{Value, json};

const CONNECTIONS: u32 = 4;
const RATE: u32 = 1000;
const PACED_FOR: Duration = Duration::from_secs(15);
const FLAT_OUT_FOR: Duration = Duration::from_secs(3);
const CREATIONS: usize = 1000;
const KUBECTL_CREATIONS: usize = 40;
const MANY_CLIENTS: usize = 50;
const MANY_POLICIES: usize = 100;

const TARGET_P99_MS: f64 = 2.0;
const TARGET_SLOWDOWN: f64 = 1.25;
const TARGET_RESIDENT_MIB: f64 = 20.0;

/// In milliseconds, shortest first.
struct Times(Vec<f64>);

impl Times {
    fn new(mut times: Vec<Duration>) -> Self {
        times.sort();
        Self(times.iter().map(|time| time.as_secs_f64() * 1000.0).collect())
    }

    fn percentile(&self, percent: usize) -> f64 {
        self.0[self.0.len() * percent / 100]
    }
}

/// Sends the request on several connections, at a steady rate or else as fast as it is answered.
fn load(webhook: SocketAddr, path: &str, body: &str, is_paced: bool) -> Result<Times> {
    let connections: Vec<_> = (0..CONNECTIONS).map(|_| operator::connect(webhook)).collect::<Result<_>>()?;
    let (start, spacing) = (Instant::now(), Duration::from_secs(1) / RATE);
    let client = |index: u32, mut connection: webhook::Connection| {
        let mut times = vec![];
        for turn in (index..).step_by(CONNECTIONS as usize) {
            let (now, due) = (Instant::now(), start + spacing * turn);
            // A request that the one before has held up counts from when it was due.
            let sent = match is_paced {
                true if due < now => due,
                true => {
                    std::thread::sleep(due - now);
                    Instant::now()
                }
                false => now,
            };
            if sent - start >= if is_paced { PACED_FOR } else { FLAT_OUT_FOR } {
                break;
            }
            let (status, answer) = connection.ask(path, body)?;
            times.push(sent.elapsed());
            ensure!(status == 200 && (body.is_empty() || answer.contains(r#""allowed":true"#)), "{status} {answer}");
        }
        Ok(times)
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> =
            (0..).zip(connections).map(|(index, connection)| scope.spawn(move || client(index, connection))).collect();
        let times = clients.into_iter().map(|client| client.join().map_err(|_| anyhow!("a client panicked"))?);
        Ok(Times::new(times.collect::<Result<Vec<_>>>()?.concat()))
    })
}

/// The median times of two creations that take turns.
fn in_turns(count: usize, creations: [&dyn Fn() -> Result<()>; 2]) -> Result<[f64; 2]> {
    let mut times = [vec![], vec![]];
    for _ in 0..count {
        for (create, times) in creations.iter().zip(&mut times) {
            let start = Instant::now();
            create()?;
            times.push(start.elapsed());
        }
    }
    Ok(times.map(|times| Times::new(times).percentile(50)))
}

/// The most that any webhook process has had resident since it started.
fn peak_resident_mib() -> Result<f64> {
    operator::pods("webhook")?.iter().try_fold(0.0, |peak, pod| Ok(operator::Process::of(pod)?.peak_mib()?.max(peak)))
}

fn manifest() -> Result<Value> {
    Ok(serde_saphyr::from_str(include_str!("../../../../deploy/examples/durable.yaml"))?)
}

/// Prints the times of creations by one client, and by many at once.
fn print_creations(checked_by: &str, space: &Space, object: &Value) -> Result<()> {
    for clients in [1, MANY_CLIENTS] {
        let create = |_| {
            let start = Instant::now();
            space.dry_run(object)?.ok().map(|_| start.elapsed())
        };
        let client = || (0..CREATIONS / clients).map(create).collect::<Result<Vec<_>>>();
        let times = std::thread::scope(|scope| {
            let running: Vec<_> = (0..clients).map(|_| scope.spawn(client)).collect();
            running
                .into_iter()
                .map(|each| each.join().map_err(|_| anyhow!("a client panicked"))?)
                .collect::<Result<Vec<_>>>()
        })?;
        let times = Times::new(times.concat());
        println!("| {checked_by} | {clients} | {:.1} | {:.1} |", times.percentile(50), times.percentile(99));
    }
    Ok(())
}

/// Creates one object, with its defaults written out, under no policy, under ours, and under Kubernetes' own.
fn compare_with_kubernetes(space: &Space, exempt: &Space) -> Result<()> {
    let object = space::redis("orders", space.dry_run(&manifest()?)?.ok()?["spec"].take());
    println!("\n{CREATIONS} dry-run creations under {MANY_POLICIES} policies: ms\n");
    println!("| Checked by | Clients | Median | p99 |\n|---|---|---|---|");
    print_creations("Nothing", exempt, &object)?;
    print_creations("The webhook", space, &object)?;
    let _policies = policies::enact_in_kubernetes(exempt, MANY_POLICIES, &object)?;
    // The controller manager checks their types and writes their status.
    std::thread::sleep(Duration::from_secs(15));
    print_creations("ValidatingAdmissionPolicies", exempt, &object)
}

/// Returns the targets that it missed.
fn measure(space: &Space, exempt: &Space, policies: usize, creations: &mut Vec<String>) -> Result<Vec<String>> {
    let manifest = manifest()?;
    // As `kubectl apply` and the API server pass it on.
    let applied = space.kubectl_with(
        &["apply", "--dry-run=server", "--show-managed-fields", "-o", "json", "-f", "-"],
        &manifest.to_string(),
    )?;
    let defaulted: Value = serde_json::from_str(&applied.ok()?)?;
    let mut given = json!({"apiVersion": manifest["apiVersion"], "kind": "Redis", "metadata": defaulted["metadata"], "spec": manifest["spec"]});
    given["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": manifest.to_string()});

    let (address, mut missed) = (operator::webhooks()?[0], vec![]);
    let reviews = [
        ("/readyz", String::new()),
        ("/mutate", webhook::review(&space.name, &given)),
        ("/validate", webhook::review(&space.name, &defaulted)),
    ];
    for (path, body) in reviews {
        let (paced, flat_out) = (load(address, path, &body, true)?, load(address, path, &body, false)?);
        let (median, p99) = (paced.percentile(50), paced.percentile(99));
        let rate = flat_out.0.len() as f64 / FLAT_OUT_FOR.as_secs_f64();
        println!("| {policies} | `{path}` | {median:.2} | {p99:.2} | {rate:.0} |");
        if p99 >= TARGET_P99_MS && !body.is_empty() {
            missed.push(format!("with {policies} policies, the p99 of {path} is {p99:.2} ms"));
        }
    }

    let direct = |space: &Space, object: &Value| space.dry_run(object)?.ok().map(drop);
    let kubectl = |space: &Space| {
        space.kubectl_with(&["create", "--dry-run=server", "-f", "-"], &manifest.to_string())?.ok().map(drop)
    };
    let written_out = space::redis("orders", defaulted["spec"].clone());
    let comparisons = [
        ("`kubectl create`", in_turns(KUBECTL_CREATIONS, [&|| kubectl(exempt), &|| kubectl(space)])?),
        ("Open connection", in_turns(CREATIONS, [&|| direct(exempt, &manifest), &|| direct(space, &manifest)])?),
        (
            "Open connection, baseline with the defaults written out",
            in_turns(CREATIONS, [&|| direct(exempt, &written_out), &|| direct(space, &manifest)])?,
        ),
    ];
    for (client, [without, with]) in comparisons {
        creations.push(format!("| {policies} | {client} | {without:.2} | {with:.2} | {:.2} |", with / without));
    }
    let [without, with] = comparisons[0].1;
    if with / without > TARGET_SLOWDOWN {
        missed.push(format!("with {policies} policies, kubectl's creation is {:.2} times as slow", with / without));
    }
    Ok(missed)
}

pub fn run() -> Result<()> {
    Space::run("bench", |space| {
        Space::run("bench-exempt", |exempt| {
            let _exempt = operator::exempt(exempt)?;
            println!("Reviews over TLS: ms at {RATE} a second, and the most a second\n");
            println!("| Policies | Request | Median | p99 | Throughput |\n|---|---|---|---|---|");
            let (mut missed, mut creations, mut enacted) = (vec![], vec![], 0);
            for count in [1, MANY_POLICIES] {
                for index in enacted..count {
                    space::send(
                        "POST",
                        &space.collection("RedisopPolicy"),
                        &space.policy(&index.to_string(), policies::ours(index))?,
                    )?
                    .ok()?;
                }
                enacted = count;
                operator::wait_for_policies()?;
                // The controller writes their status.
                std::thread::sleep(Duration::from_secs(5));
                missed.extend(measure(space, exempt, count, &mut creations)?);
            }
            println!("\nA dry-run creation: median ms\n");
            println!(
                "| Policies | Client | No webhook | With webhook | Ratio |\n|---|---|---|---|---|\n{}",
                creations.join("\n")
            );
            compare_with_kubernetes(space, exempt)?;
            let resident = peak_resident_mib()?;
            println!("\nPeak resident memory of a webhook: {resident:.1} MiB\n");
            if resident >= TARGET_RESIDENT_MIB {
                missed.push(format!("{resident:.1} MiB are resident"));
            }
            ensure!(missed.is_empty(), "targets missed: {}", missed.join("; "));
            Ok(())
        })
    })
}
