//! The pause and the loss when a master's process or node dies, ours beside plain Sentinel behind a checking HAProxy.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redisop_api::duration;
use redisop_api::redis::DOWN_AFTER;
use redisop_protocol::lease::LEAST_DOWN_AFTER;
use redisop_protocol::names::{Component, REDIS_PORT};
use redisop_tests::Database;
use redisop_tests::instance::Instance;
use redisop_tests::load::{Audit, Load, Way};
use redisop_tests::nodes::{self, Outage, Victim, node_of};
use redisop_tests::space::Space;

use crate::ordinal::Ordinal;
use crate::spread::Spread;

const RUNS: usize = 5;
const OTHER_OPERATORS: Duration = Duration::from_secs(5);
const CRASH_RATIO: f64 = 10.0;
const NODE_MARGIN: Duration = Duration::from_millis(300);
/// A Sentinel that has voted starts no failover for twice its `failover-timeout`, and then up to a second more.
const REST: Duration = Duration::from_secs(7);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    Process,
    Node,
}

/// The runs of one fault.
struct Runs(Vec<Audit>);

impl Runs {
    fn of(mut run: impl FnMut() -> Result<Vec<Audit>>) -> Result<Self> {
        let runs = (0..RUNS).map(|_| run()).collect::<Result<Vec<_>>>()?;
        Ok(Self(runs.into_iter().flatten().collect()))
    }

    fn pauses(&self) -> Spread {
        Spread::of(self.0.iter().map(|audit| audit.longest_pause))
    }

    fn lost(&self) -> usize {
        self.0.iter().map(|audit| audit.lost).sum()
    }

    fn cells(&self) -> String {
        let acknowledged: usize = self.0.iter().map(|audit| audit.acknowledged).sum();
        format!("{} | {} of {acknowledged}", self.pauses().in_milliseconds(), self.lost())
    }
}

/// Returns once the writer, whose HAProxy is on another node, is served again.
fn inflict(fault: Fault, node: &str, load: &Load, crash: impl FnOnce() -> Result<()>) -> Result<()> {
    let _power = match fault {
        Fault::Process => crash().map(|()| None)?,
        Fault::Node => Some(nodes::lose(node, Outage::Power)?),
    };
    load.wait_for_writes()
}

fn prepare(fault: Fault, node: &str) -> Result<()> {
    if fault == Fault::Node {
        nodes::clear_of_operator(node)?;
    }
    std::thread::sleep(REST);
    Ok(())
}

fn ours(instance: &Instance<'_>, fault: Fault) -> Result<Vec<Audit>> {
    let pod_set = instance.wait_whole()?;
    let master = pod_set.master().context("there is no master")?;
    let proxy = pod_set.of(Component::Haproxy).find(|pod| pod.node != master.node).and_then(|pod| pod.ip);
    prepare(fault, node_of(master)?)?;
    let load = Load::dense(instance, &[Way::Proxy((proxy.context("no HAProxy stays")?, REDIS_PORT).into())])?;
    inflict(fault, node_of(master)?, &load, || nodes::signal(master, "KILL", Victim::Server))?;
    load.audit(&mut instance.admin(&instance.wait_whole()?.master().context("there is no master")?.name)?)
}

fn plain(space: &Space, plain: &Ordinal<'_>, fault: Fault) -> Result<Vec<Audit>> {
    plain.wait_watched()?;
    let (node, _) = plain.settle()?;
    if fault == Fault::Node && space.get("v1", "pods/checking")?["spec"]["nodeName"] == node {
        self::plain(space, plain, Fault::Process)?;
        return self::plain(space, plain, fault);
    }
    prepare(fault, &node)?;
    let load = Load::without_login(plain.proxy)?;
    inflict(fault, &node, &load, || plain.crash_server_on(&node))?;
    plain.wait_watched()?;
    load.audit(&mut plain.settle()?.1)
}

pub fn run() -> Result<()> {
    println!("Longest pause of each run in ms: the median (and range) of {RUNS} runs\n");
    println!("| Fault | `downAfter` | redisop | Writes lost | Plain Sentinel | Writes lost |");
    println!("|---|---|---|---|---|---|");
    let (faults, mut verdicts, mut is_met) = ([Fault::Process, Fault::Node], vec![], true);
    for down_after in [LEAST_DOWN_AFTER, DOWN_AFTER, OTHER_OPERATORS] {
        let (mut runs, time) = (vec![], duration::format(down_after));
        Space::run("recovery", |space| {
            let mut spec = nodes::one_of_each_on_every_node("bench");
            spec["sentinel"]["downAfter"] = time.as_str().into();
            let instance = space.start("bench", spec)?;
            faults.iter().try_for_each(|fault| Runs::of(|| ours(&instance, *fault)).map(|ours| runs.push(ours)))
        })?;
        Space::run("baseline", |space| {
            let baseline = Ordinal::start(space, "none", down_after)?;
            faults.iter().try_for_each(|fault| Runs::of(|| plain(space, &baseline, *fault)).map(|each| runs.push(each)))
        })?;
        let [crash, node, plain_crash, plain_node] = &runs[..] else { anyhow::bail!("a run is missing") };
        println!("| Process killed | {time} | {} | {} |", crash.cells(), plain_crash.cells());
        println!("| Node lost | {time} | {} | {} |", node.cells(), plain_node.cells());

        let (ratio, beyond) =
            (plain_crash.pauses().ratio_to(&crash.pauses()), node.pauses().median.saturating_sub(down_after));
        verdicts.push(format!(
            "downAfter {time}: a crash pauses {ratio:.0} times shorter, and a lost node for downAfter + {} ms",
            beyond.as_millis()
        ));
        is_met &= ratio >= CRASH_RATIO && beyond <= NODE_MARGIN;
        is_met &= crash.lost() <= plain_crash.lost() && node.lost() <= plain_node.lost();
    }
    println!("\n{}", verdicts.join("\n"));
    ensure!(
        is_met,
        "the targets are {CRASH_RATIO} times shorter, downAfter + {NODE_MARGIN:?}, and no more writes lost"
    );
    Ok(())
}
