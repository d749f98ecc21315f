//! Failovers through the plugin and the controller. The rig has the handover itself, in more forms.

use std::time::Duration;

use anyhow::{Result, ensure};
use redisop_tests::Database;
use redisop_tests::instance::{Instance, ask};
use redisop_tests::load::{Load, Way};

/// Needs three data pods, and HAProxy.
pub fn failovers_and_a_deletion_lose_nothing(instance: &Instance<'_>) -> Result<()> {
    let (load, mut master) = (Load::start(instance, &Way::ALL)?, instance.wait_ready()?);
    let wanted = instance.others(&master)?.remove(1);
    for flags in [&["--to", &wanted][..], &[]] {
        instance
            .failover(flags)?
            .expect(0, &["waited until the Sentinels reported the new master", &format!("took over from {master}")])?;
        let next = instance.wait_ready()?;
        ensure!(next != master && (flags.is_empty() || next == wanted), "{next} follows {master}, with {flags:?}");
        master = next;
        load.wait_for_writes()?;
    }

    let (space, epoch) = (instance.space, instance.epoch()?);
    let log = std::thread::scope(|scope| {
        let follower = scope.spawn(|| space.kubectl(&["logs", "-f", "--tail=-1", &master]));
        std::thread::sleep(Duration::from_secs(1));
        space.delete_pods(&[&master])?;
        follower.join().expect("kubectl is only waited for")?.ok()
    })?;
    let last_handover = log.lines().rfind(|line| line.contains("handed over")).unwrap_or_default();
    assert_ne!(instance.wait_ready_after(epoch)?, master);
    ensure!(last_handover.contains(&format!("epoch={}", instance.epoch()?)), "the Sentinels had to step in: {log}");
    load.expect_none_lost(instance)
}

/// Needs three data pods, and HAProxy.
pub fn an_unfit_target_is_refused(instance: &Instance<'_>) -> Result<()> {
    let (master, epoch) = (instance.wait_ready()?, instance.epoch()?);
    let (load, mut untouched) = (Load::start(instance, &Way::ALL)?, instance.client("haproxy")?);
    instance.failover(&["--to", &master])?.expect(0, &["is the master already"])?;
    instance
        .failover(&["--to", "cache-redis-7"])?
        .expect(1, &["\"cache-redis-7\" is not a data pod", "cache-redis-2"])?;
    instance.failover(&["--to", "cache-sentinel-0"])?.expect(1, &["is not a data pod"])?;

    // The agent's own reason must reach the user.
    let target = instance.others(&master)?.remove(0);
    let mut replica = instance.admin(&target)?;
    ask::<()>(&mut replica, "CLIENT PAUSE 120000 WRITE")?;
    instance.failover(&["--to", &target])?.expect(1, &[&format!("{target} lags"), "bytes behind"])?;
    ask::<()>(&mut replica, "CLIENT UNPAUSE")?;
    assert_eq!((instance.wait_ready()?, instance.epoch()?), (master, epoch));
    ask::<()>(&mut untouched, "SET still served")?;
    load.expect_none_lost(instance)
}
