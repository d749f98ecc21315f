//! Two instances without passwords, whose pods come back at each other's addresses.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::slice;

use anyhow::{Context, Result, ensure};
use redisop_api::names::Component;
use redisop_tests::instance::Instance;
use redisop_tests::load::Way;
use redisop_tests::nodes::{self, Victim, lab};
use redisop_tests::space::Space;
use redisop_tests::trial::{Operator, Round, Trial};
use redisop_tests::{Afterwards, eventually, operator};
use redisop_topology::survey::PodView;
use serde_json::json;

const NODE: &str = "node1";

/// Data pods can be scheduled only while the node has their instance's label.
fn admit(name: &str, is_admitted: bool) -> Result<()> {
    let change = format!("admits-{name}{}", if is_admitted { "=yes" } else { "-" });
    operator::kubectl(&["label", "--overwrite", "node", NODE, &change])?.ok().map(drop)
}

fn create<'a>(space: &'a Space, name: &str) -> Result<Instance<'a>> {
    admit(name, true)?;
    let spec = json!({
        "auth": {"enabled": false}, "storage": {"size": "1Gi"}, "haproxy": {"enabled": true, "replicas": 1},
        "podTemplate": {"spec": {"nodeSelector": {format!("admits-{name}"): "yes"}}},
    });
    space.create(name, spec)
}

fn addresses(pods: &[PodView]) -> BTreeSet<IpAddr> {
    pods.iter().filter_map(|pod| pod.ip).collect()
}

/// Deletes the pods of both, and has those of the one come back at the other's addresses, and then the reverse.
fn swap(pairs: [(&Round<'_>, &[PodView]); 2], grace: &str, meanwhile: impl Fn() -> Result<()>) -> Result<()> {
    let [(first, firsts), (second, seconds)] = pairs;
    pairs.iter().try_for_each(|(round, _)| admit(&round.instance.name, false))?;
    let names: Vec<&str> = firsts.iter().chain(seconds).map(|pod| pod.name.as_str()).collect();
    first.instance.space.delete_pods(&[&[grace], &names[..]].concat())?;
    let _offer = Afterwards(|| lab(&["offer", NODE])?.ok().map(drop));
    let come_back = |instance: &Instance<'_>, pods: &[PodView], wanted: BTreeSet<IpAddr>| {
        let listed: Vec<String> = wanted.iter().map(IpAddr::to_string).collect();
        lab(&[vec!["offer", NODE], listed.iter().map(String::as_str).collect()].concat())?.ok()?;
        admit(&instance.name, true)?;
        eventually("the pods have the other's addresses", || {
            ensure!(pods.iter().map(|pod| instance.ip(&pod.name)).collect::<Result<BTreeSet<_>>>()? == wanted);
            Ok(())
        })
    };
    come_back(first.instance, firsts, addresses(seconds))?;
    meanwhile()?;
    come_back(second.instance, seconds, addresses(firsts))
}

/// Without a password, only HAProxy can keep a client from whoever has an address now. The kernel, for one, remembers
/// for two minutes where a Service has sent a connection that was never answered.
fn goes_by_address(way: Way) -> bool {
    way != Way::Haproxy
}

fn swap_masters(a: &mut Round<'_>, b: &mut Round<'_>) -> Result<()> {
    [&mut a.load, &mut b.load].into_iter().for_each(|load| load.end_those(goes_by_address));
    [&a.master, &b.master].into_iter().try_for_each(|master| nodes::signal(master, "STOP", Victim::Container))?;
    swap([(a, slice::from_ref(&a.master)), (b, slice::from_ref(&b.master))], "--grace-period=1", || Ok(()))
}

/// The second's Sentinels and HAProxy know only addresses at which the first's servers then answer.
fn swap_all(a: &mut Round<'_>, b: &mut Round<'_>) -> Result<()> {
    [&mut a.load, &mut b.load].into_iter().for_each(|load| load.end_those(goes_by_address));
    let [ours, theirs] = [&*a, &*b].map(|round| round.before.of(Component::Redis).cloned().collect::<Vec<_>>());
    swap([(a, &ours), (b, &theirs)], "--grace-period=-1", || {
        let takes_over = &a.instance.wait_whole()?.name_of(b.master.ip.context("no address")?);
        a.instance.failover(&["--to", takes_over])?.ok()?;
        eventually("no Sentinel names the other's master", || {
            ensure!(b.instance.survey()?.picture().running_sentinels().count() == 0);
            Ok(())
        })?;
        a.load.wait_for_writes()
    })
}

#[test]
fn two_instances_swap_addresses_and_stay_apart() -> Result<()> {
    Space::run("swap", |space| {
        let _labels = Afterwards(|| ["one", "other"].iter().try_for_each(|name| admit(name, false)));
        let (one, other) = (create(space, "one")?, create(space, "other")?);
        let (mut one, mut other) = (Trial::new(&one, Operator::Up), Trial::new(&other, Operator::Up));
        let mut both = |what: &str, operator: Operator, swap: fn(&mut Round<'_>, &mut Round<'_>) -> Result<()>| {
            (one.operator, other.operator) = (operator, operator);
            one.round(what, |a| other.round(what, |b| swap(a, b)).map(drop)).map(drop)
        };
        both("every data pod swaps its address", Operator::Up, swap_all)?;
        both("the masters swap addresses", Operator::Up, swap_masters)?;
        let _controller = operator::stop_controller()?;
        both("the masters swap addresses", Operator::Down, swap_masters)
    })
}
