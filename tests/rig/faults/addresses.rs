//! Two instances without passwords, whose pods come back at each other's addresses.

use std::slice;

use anyhow::{Context, Result, ensure};
use redisop_protocol::names::Component;
use redisop_tests::load::Way;
use redisop_tests::rig::{Rig, Stop};
use redisop_tests::{Database, eventually};
use redisop_topology::pod_set::PodView;
use serde_json::json;

use super::{Round, Trial};

type Swap = fn(&mut Round<'_>, &mut Round<'_>) -> Result<()>;

/// Stops the pods of both, and has those of the one come back at the other's addresses, and then the reverse.
fn swap(sides: [(&Round<'_>, &[PodView]); 2], stop: Stop, meanwhile: impl Fn() -> Result<()>) -> Result<()> {
    for (round, pods) in sides {
        round.instance.stop_pods(&pods.iter().map(|pod| &pod.name).collect::<Vec<_>>(), stop)?;
    }
    let [(first, firsts), (second, seconds)] = sides;
    firsts.iter().zip(seconds).try_for_each(|(pod, other)| first.instance.start_pod(&pod.name, other.ip))?;
    meanwhile()?;
    seconds.iter().zip(firsts).try_for_each(|(pod, other)| second.instance.start_pod(&pod.name, other.ip))
}

/// Without a password, only HAProxy can keep a client from whoever has an address now.
fn goes_by_address(way: Way) -> bool {
    way != Way::Haproxy
}

fn swap_masters(a: &mut Round<'_>, b: &mut Round<'_>) -> Result<()> {
    a.load.end_those(goes_by_address);
    b.load.end_those(goes_by_address);
    swap([(a, slice::from_ref(&a.master)), (b, slice::from_ref(&b.master))], Stop::ByForce, || Ok(()))
}

/// The second's Sentinels and HAProxy know only addresses at which the first's servers then answer.
fn swap_all(a: &mut Round<'_>, b: &mut Round<'_>) -> Result<()> {
    a.load.end_those(goes_by_address);
    b.load.end_those(goes_by_address);
    let ours: Vec<PodView> = a.before.of(Component::Redis).cloned().collect();
    let theirs: Vec<PodView> = b.before.of(Component::Redis).cloned().collect();
    swap([(a, &ours), (b, &theirs)], Stop::Gracefully, || {
        let at_their_masters_address = a.instance.wait_whole()?.name_of(b.master.ip.context("no address")?);
        if a.instance.wait_master()? != at_their_masters_address {
            a.instance.hand_over(Some(&at_their_masters_address))?;
        }
        eventually("no Sentinel names the other's master", || {
            ensure!(b.instance.pod_set()?.peer_reports().running_sentinels().count() == 0);
            Ok(())
        })?;
        a.load.wait_for_writes()
    })
}

#[test]
fn two_instances_swap_addresses_and_stay_apart() -> Result<()> {
    let rig = Rig::new()?;
    let spec =
        json!({"auth": {"enabled": false}, "storage": {"size": "1Gi"}, "haproxy": {"enabled": true, "replicas": 1}});
    let (one, other) = (rig.start("one", spec.clone())?, rig.start("other", spec)?);
    let (mut first, mut second) = (Trial::new(&one), Trial::new(&other));
    let mut both =
        |what: &str, swap: Swap| first.round(what, |a| second.round(what, |b| swap(a, b)).map(drop)).map(drop);
    both("every data pod swaps its address", swap_all)?;
    both("the masters swap addresses", swap_masters)?;
    let _stopped = (one.stop_controller(), other.stop_controller());
    both("the masters swap addresses, without the controller", swap_masters)
}
