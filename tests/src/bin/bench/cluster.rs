//! Forming, a total change of addresses, and resharding: ours beside plain servers and `redis-cli --cluster`.

use std::net::{SocketAddr, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redisop_protocol::names::{AGENT_PORT, REDIS_PORT};
use redisop_tests::agents::ask_agents;
use redisop_tests::cluster::{self, masters};
use redisop_tests::instance::{Instance, ask};
use redisop_tests::space::Space;
use redisop_tests::{Database, REDIS_7, REDIS_8, Sharded, VALKEY_9, eventually, operator};
use redisop_topology::cluster::layout::Layout;
use serde_json::json;

use crate::plain_cluster::{Plain, SELECTOR};
use crate::spread::Spread;

const RUNS: usize = 3;
const KEYS: usize = 1_000_000;
const SERVED_WITHIN: Duration = Duration::from_secs(3);
/// How long the lab's DNS, like most, keeps an answer. Without the controller, the pods find each other only by DNS.
const DNS_CACHE: Duration = Duration::from_secs(30);
/// How many times as fast as `redis-cli` resharding must be. On Redis 7.0, both move the keys with `MIGRATE`.
const RESHARD_RATIOS: [(&str, f64); 3] = [(REDIS_8, 2.0), (REDIS_7, 1.0), (VALKEY_9, 2.0)];
/// Both sides wait for the same thing: a master serves no sooner than 2 s after its start.
const FORMING_RATIO: f64 = 1.1;
const LEFT_ALONE_FOR: Duration = Duration::from_secs(35);
const OURS: &str = "redisop.dev/name=shop";

/// When the check first passes, if it does within the limit.
fn moment(limit: Duration, mut check: impl FnMut() -> bool) -> Option<Instant> {
    let started = Instant::now();
    while !check() {
        (started.elapsed() < limit).then(|| sleep(Duration::from_millis(40)))?;
    }
    Some(Instant::now())
}

/// When the last of this many pods begins to listen.
fn last_start(space: &Space, selector: &str, count: usize, port: u16) -> Result<Instant> {
    let listens = |pod: &&serde_json::Value| {
        let address =
            pod["status"]["podIP"].as_str().and_then(|ip| ip.parse().ok()).map(|ip| SocketAddr::new(ip, port));
        address.is_some_and(|address| TcpStream::connect_timeout(&address, Duration::from_millis(100)).is_ok())
    };
    let pods = || space.list("v1", &format!("pods?labelSelector={selector}")).unwrap_or_default();
    moment(Duration::from_secs(120), || pods().iter().filter(listens).count() == count).context("the pods do not start")
}

/// From when the last pod listens on `port` until every slot is served in even shares, and every node knows every other.
fn until_settled(cluster: &Instance<'_>, pods: usize, port: u16) -> Result<Duration> {
    let started = last_start(cluster.space, OURS, pods, port)?;
    let (spec, name, pods) = (cluster.target()?.instance, cluster.full_name(), cluster.pod_views()?);
    let is_settled = || {
        ask_agents(&name, &pods).is_ok_and(|pod_set| {
            let layout = Layout::new(&spec, &pod_set);
            layout.is_settled()
                && layout.slots_to_move() == 0
                && pods.iter().all(|pod| pod_set.named(&pod.name).is_some_and(|pod| pod_set.is_in_sync(pod)))
        })
    };
    Ok(moment(Duration::from_secs(300), is_settled).context("the cluster does not settle")? - started)
}

/// Waits until the pods are gone, so that they take no time from the next run.
fn alone(run: impl FnOnce(&Space) -> Result<()>) -> Result<()> {
    Space::run("bench", |space| {
        run(space)?;
        space.kubectl(&["delete", "redisclusters,statefulsets", "--all"])?.ok()?;
        eventually("the pods are gone", || space.list("v1", "pods")?.is_empty().then_some(()).context("some are left"))
    })
}

fn form(plain: &Plain<'_>, space: &Space) -> Result<Duration> {
    let started = last_start(space, SELECTOR, 6, REDIS_PORT)?;
    plain.cli("create", 0..6, &["--cluster-replicas", "1"])?;
    Ok(moment(Duration::from_secs(30), || plain.is_served(6)).context("the baseline does not form")? - started)
}

/// Stops every pod, and measures from their return at new addresses.
fn return_at_new_addresses(cluster: &Instance<'_>, has_controller: bool) -> Result<Duration> {
    cluster.wait_sound()?;
    let stopped_controller = operator::stop_controller()?;
    cluster.scale_sets(0..3, 0)?;
    cluster.wait_no_pods()?;
    std::thread::scope(|scope| {
        if has_controller {
            // The controller scales the StatefulSets back up.
            scope.spawn(move || drop(stopped_controller));
        } else {
            cluster.scale_sets(0..3, 2)?;
        }
        // The servers start only once the agents have found each other, and that time counts.
        until_settled(cluster, 6, AGENT_PORT)
    })
}

fn forming_and_addresses() -> Result<bool> {
    let (mut ours, mut theirs, mut returns, mut unaided, mut left_alone) = (vec![], vec![], vec![], vec![], None);
    for run in 0..RUNS {
        alone(|space| {
            let cluster = space.create_cluster("shop", json!({"storage": {"size": "1Gi"}}))?;
            ours.push(until_settled(&cluster, 6, REDIS_PORT)?);
            returns.push(return_at_new_addresses(&cluster, true)?);
            return_at_new_addresses(&cluster, false).map(|time| unaided.push(time))
        })?;
        alone(|space| {
            let plain = Plain::create(space, REDIS_8, true)?;
            theirs.push(form(&plain, space)?);
            if run == 0 {
                [0, 6].into_iter().try_for_each(|pods| plain.scale(pods))?;
                let started = last_start(space, SELECTOR, 6, REDIS_PORT)?;
                left_alone = moment(LEFT_ALONE_FOR, || plain.is_served(6)).map(|at| at - started);
            }
            Ok(())
        })?;
    }
    let [ours, theirs, returns, unaided] = [ours, theirs, returns, unaided].map(Spread::of);
    println!("| Forming 3 shards | `{REDIS_8}` | {} | {} |", ours.in_seconds(), theirs.in_seconds());
    let left_alone =
        left_alone.map_or(format!("not within {}", LEFT_ALONE_FOR.as_secs()), |time| format!("{time:.2?}"));
    println!("| Every address is new | `{REDIS_8}` | {} | {left_alone} |", returns.in_seconds());
    println!("| The same without the controller | `{REDIS_8}` | {} | {left_alone} |", unaided.in_seconds());
    let is_even = ours.ratio_to(&theirs) <= FORMING_RATIO;
    Ok(is_even && returns.median <= SERVED_WITHIN && unaided.median <= DNS_CACHE + SERVED_WITHIN)
}

fn reshard(image: &str) -> Result<Duration> {
    let mut time = Duration::ZERO;
    alone(|space| {
        let cluster = space.start_cluster("shop", json!({"image": image}))?;
        cluster.fill(KEYS)?;
        cluster.patch(json!({"shards": 6}))?;
        time = until_settled(&cluster, 12, AGENT_PORT)?;
        let sizes = masters(&cluster.wait_sound()?)
            .into_iter()
            .map(|pod| Ok(ask::<usize>(&mut cluster.admin(&pod.name)?, "DBSIZE")?));
        let sizes: Vec<usize> = sizes.collect::<Result<_>>()?;
        ensure!(sizes.iter().sum::<usize>() == KEYS, "the shards hold {sizes:?}");
        Ok(())
    })?;
    Ok(time)
}

fn reshard_with_redis_cli(image: &str) -> Result<Duration> {
    let mut time = Duration::ZERO;
    alone(|space| {
        let plain = Plain::create(space, image, false)?;
        form(&plain, space)?;
        (0..3).try_for_each(|master| anyhow::Ok(cluster::fill(&mut plain.connect(master)?, KEYS)?))?;
        plain.scale(12)?;
        last_start(space, SELECTOR, 12, REDIS_PORT)?;
        for new in 6..12 {
            ask::<()>(&mut plain.connect(new)?, &format!("CLUSTER MEET {} {REDIS_PORT}", plain.address(0)?.ip()))?;
        }
        moment(Duration::from_secs(60), || plain.is_served(12)).context("the new pods do not join")?;
        for master in 6..9 {
            let id: String = ask(&mut plain.connect(master)?, "CLUSTER MYID")?;
            ask::<()>(&mut plain.connect(master + 3)?, &format!("CLUSTER REPLICATE {id}"))?;
        }
        eventually("every node knows the new replicas", || {
            for pod in 0..12 {
                ensure!(ask::<String>(&mut plain.connect(pod)?, "CLUSTER NODES")?.matches("slave").count() == 6);
            }
            Ok(())
        })?;
        let started = Instant::now();
        // With this pipeline, each slot takes one MIGRATE. The default is 10 keys.
        plain.cli("rebalance", [0], &["--cluster-use-empty-masters", "--cluster-pipeline", "1000"])?;
        time = started.elapsed();
        Ok(())
    })?;
    Ok(time)
}

/// Returns how many times as fast as the baseline we are.
fn resharding(image: &str) -> Result<f64> {
    let in_turns = (0..RUNS).map(|_| Ok((reshard(image)?, reshard_with_redis_cli(image)?)));
    let (ours, theirs): (Vec<_>, Vec<_>) = in_turns.collect::<Result<_>>()?;
    let [ours, theirs] = [ours, theirs].map(Spread::of);
    println!("| A million keys, from 3 shards to 6 | `{image}` | {} | {} |", ours.in_seconds(), theirs.in_seconds());
    Ok(theirs.ratio_to(&ours))
}

pub fn run() -> Result<()> {
    println!("Seconds: the median (and range) of {RUNS} runs\n");
    println!("| Work | Server | redisop | Plain servers and `redis-cli --cluster` |\n|---|---|---|---|");
    let mut is_met = forming_and_addresses()?;
    for (image, least_ratio) in RESHARD_RATIOS {
        is_met &= resharding(image)? >= least_ratio;
    }
    ensure!(
        is_met,
        "the targets are forming at most {FORMING_RATIO} times as slow, {SERVED_WITHIN:?} after new addresses ({DNS_CACHE:?} more without the \
         controller), and these ratios in resharding: {RESHARD_RATIOS:?}"
    );
    Ok(())
}
