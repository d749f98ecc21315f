//! Some or all of the Sentinels lost, and the master with them.

use std::time::Duration;

use anyhow::Result;
use redisop_api::names::Component;
use redisop_tests::instance::{ask, info};
use redisop_tests::load::Way;
use redisop_tests::nodes::{self, Victim};
use redisop_tests::trial::{Round, Trial};
use redisop_topology::survey::PodView;

/// A Sentinel that is thawed only watches for half a minute, so these are replaced instead.
fn replace(round: &Round<'_>, pods: &[PodView]) -> Result<()> {
    let names: Vec<&str> = pods.iter().map(|pod| pod.name.as_str()).collect();
    round.instance.space.delete_pods(&[&["--grace-period=1"], &names[..]].concat())
}

pub fn run(trial: &mut Trial<'_>) -> Result<()> {
    trial.round("a minority of the Sentinels is lost, and then the master", |round| {
        let lost = &round.others(Component::Sentinel)[..1];
        nodes::signal(&lost[0], "STOP", Victim::Container)?;
        let _frozen = nodes::freeze(&round.master)?;
        round.wait_successor()?;
        replace(round, lost)
    })?;

    trial.round("a majority of the Sentinels is lost, and then the master", |round| {
        let (lost, master) = (&round.others(Component::Sentinel)[..2], &round.master.name);
        let mut server = round.instance.admin(master)?;
        ask::<()>(&mut server, "CONFIG RESETSTAT")?;
        lost.iter().try_for_each(|pod| nodes::signal(pod, "STOP", Victim::Container))?;
        // Longer than their last word counts.
        std::thread::sleep(Duration::from_secs(4));
        round.load.wait_for_writes_of(|way| way == Way::Haproxy)?;
        assert_eq!(info(&mut server, "errorstat_NOREPLICAS").ok(), None, "writes were refused");

        nodes::signal(&round.master, "KILL", Victim::Container)?;
        round.instance.wait_reasons(&[
            "too few Sentinels answer",
            &format!("{master} waits to start: it was the master, and another copy may be better"),
        ])?;
        replace(round, lost)
    })?;

    trial.round("all Sentinels restart just before the master dies", |round| {
        let sentinels = round.others(Component::Sentinel);
        sentinels.iter().try_for_each(|pod| nodes::signal(pod, "STOP", Victim::Container))?;
        nodes::signal(&round.master, "STOP", Victim::Container)?;
        replace(round, &sentinels)?;
        nodes::signal(&round.master, "KILL", Victim::Container)
    })?;
    Ok(())
}
