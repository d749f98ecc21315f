//! Some or all of the Sentinels lost, and the master with them.

use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use redisop_tests::Database;
use redisop_tests::instance::{ask, info};
use redisop_tests::load::Way;
use redisop_tests::nodes::Victim;
use redisop_tests::rig::Stop;

use super::Trial;

pub fn rounds(trial: &mut Trial<'_>) -> Result<()> {
    let instance = trial.instance;
    let sentinels = instance.pod_names("sentinel")?;
    // A Sentinel that is thawed only watches for half a minute, so these stay frozen until they are replaced.
    let lose =
        |pods: &[String]| pods.iter().try_for_each(|pod| instance.pod(pod)?.signal(Signal::SIGSTOP, Victim::Container));

    trial.round("a minority of the Sentinels is lost, and then the master", |round| {
        lose(&sentinels[..1])?;
        let master = instance.pod(&round.master.name)?;
        let _frozen = master.freeze(Victim::Container)?;
        round.wait_successor()?;
        instance.delete_pods(&sentinels[..1], Stop::ByForce)
    })?;

    trial.round("a majority of the Sentinels is lost, and then the master", |round| {
        let master = &round.master.name;
        let mut server = instance.admin(master)?;
        ask::<()>(&mut server, "CONFIG RESETSTAT")?;
        lose(&sentinels[..2])?;
        // Longer than their last report counts.
        std::thread::sleep(Duration::from_secs(4));
        round.load.wait_for_writes_of(|way| way == Way::Haproxy)?;
        assert_eq!(info(&mut server, "errorstat_NOREPLICAS").ok(), None, "writes were refused");

        instance.pod(master)?.kill(Victim::Container)?;
        let waits = format!("{master} waits to start: it was the master, and another copy may be better");
        instance.wait_reasons(&["too few Sentinels answer", &waits])?;
        instance.delete_pods(&sentinels[..2], Stop::ByForce)
    })?;

    trial.round("two Sentinels are in TILT mode, and then the master is frozen", |round| {
        let tilted = [instance.pod(&sentinels[0])?, instance.pod(&sentinels[1])?];
        let frozen = [tilted[0].freeze(Victim::Container)?, tilted[1].freeze(Victim::Container)?];
        std::thread::sleep(Duration::from_secs(3));
        drop(frozen);
        let master = instance.pod(&round.master.name)?;
        let _frozen = master.freeze(Victim::Container)?;
        round.wait_successor()?;
        assert_eq!(info(&mut instance.admin(&sentinels[0])?, "sentinel_tilt")?, "1", "the failover waited for its end");
        instance.delete_pods(&sentinels[..2], Stop::ByForce)
    })?;

    trial.round("all Sentinels restart just before the master dies", |round| {
        lose(&sentinels)?;
        let master = instance.pod(&round.master.name)?;
        let _frozen = master.freeze(Victim::Container)?;
        instance.delete_pods(&sentinels, Stop::ByForce)?;
        master.kill(Victim::Container)
    })?;
    Ok(())
}
