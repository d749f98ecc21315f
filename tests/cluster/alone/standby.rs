//! A `Redis` with a standby in a second lab.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::Commands;
use redisop_protocol::site::SiteRole;
use redisop_tests::instance::ask;
use redisop_tests::load::Load;
use redisop_tests::sites::{NAME, NODE_PORT, Pair, Site};
use redisop_tests::writer::Manner;
use redisop_tests::{eventually, sandbox, shell};
use serde_json::json;

use crate::manual::script;

/// TLS's handshake, and the three requests of a switchover, each with its answer.
const TURNS: usize = 8;

fn with_pair(scenario: impl FnOnce(&Pair) -> Result<()>) -> Result<()> {
    let spec = json!({"replicas": 2, "storage": {"size": "1Gi"}, "acceptDataLoss": true});
    Pair::run(&sandbox::built()?, &spec, scenario)
}

/// Each site gets a writer of its own. Were both ever masters at once, one of the two would lose writes.
fn start_load(pair: &Pair) -> Result<Load> {
    let mut load = pair.start_application("master", Manner::Plain)?;
    pair.east.add_writer(&mut load)?;
    pair.west.add_writer(&mut load).map(|()| load)
}

fn expect_none_lost(pair: &Pair, load: Load) -> Result<()> {
    let audits = load.audit(&mut pair.wait_in_step()?.0.client("master")?)?;
    ensure!(audits.iter().all(|audit| audit.lost == 0), "acknowledged writes were lost: {audits:#?}");
    Ok(())
}

fn switch_over(from: &Site, to: &Site) -> Result<()> {
    shell::run(&mut from.switchover_to(to), "")?.expect(0, &[&format!("{} is the primary", to.context)])
}

fn expect_followed(pair: &Pair, value: &str) -> Result<()> {
    let (primary, standby) = pair.wait_in_step()?;
    eventually("the primary takes a write", || Ok(primary.client("master")?.set::<_, _, ()>("followed", value)?))?;
    let mut reader = standby.client("replicas")?;
    eventually("the standby has it", || {
        ensure!(reader.get::<_, String>("followed")? == value);
        Ok(())
    })?;
    let refusal = ask::<()>(&mut reader, "SET followed never").err().context("the standby takes writes")?;
    ensure!(refusal.code() == Some("READONLY"), "{refusal}");
    Ok(())
}

#[test]
#[ignore = "it starts a second lab"]
fn it_follows_through_failovers_and_switches_over_and_back_without_a_full_sync() -> Result<()> {
    with_pair(|pair| {
        let (east, west, load) = (&pair.east, &pair.west, start_load(pair)?);
        expect_followed(pair, "at the start")?;
        west.kubectl(&["redisop", "status", NAME])?.expect(0, &["Standby in term 0, behind by"])?;
        east.kubectl(&["redisop", "failover", NAME])?.ok()?;
        expect_followed(pair, "after a failover")?;
        west.kubectl(&["redisop", "restart", NAME])?.ok()?;
        expect_followed(pair, "after a restart of the standby")?;
        west.kubectl(&["redisop", "promote", NAME, "--yes"])?.expect(1, &["switchover loses no write"])?;

        let full_syncs = || anyhow::Ok((east.full_syncs()?, west.full_syncs()?));
        let before = full_syncs()?;
        switch_over(east, west)?;
        expect_followed(pair, "after a switchover")?;
        west.kubectl(&["redisop", "failover", NAME])?.ok()?;
        expect_followed(pair, "after a failover at the other site")?;
        switch_over(west, east)?;
        expect_followed(pair, "back again")?;
        assert_eq!(full_syncs()?, before);
        expect_none_lost(pair, load)
    })
}

#[test]
#[ignore = "it starts a second lab"]
fn a_cut_link_and_a_killed_plugin_lose_nothing_at_any_step_of_a_switchover() -> Result<()> {
    with_pair(|pair| {
        let (load, mut have_switched) = (start_load(pair)?, vec![]);
        for turn in 1..=TURNS {
            let (from, to) = pair.wait_in_step()?;
            pair.link.cut_at_turn(turn);
            let mut plugin = from.switchover_to(to).stdout(Stdio::null()).spawn()?;
            let cut = eventually("the link is cut", || pair.link.is_cut().then_some(()).context("it is whole"));
            plugin.kill()?;
            plugin.wait()?;
            cut?;
            // Longer than the master tries, and than a pod may take to take over.
            std::thread::sleep(Duration::from_secs(15));
            let has_switched = from.status()?.master.is_none();
            have_switched.push(has_switched);
            pair.link.heal();

            load.wait_for_writes().with_context(|| format!("after a cut at turn {turn}"))?;
            let primary = if has_switched { to } else { from };
            assert_eq!(pair.wait_in_step()?.0.context, primary.context, "after a cut at turn {turn}");
            switch_over(from, to)?;
            expect_followed(pair, &format!("after turn {turn}"))?;
        }
        assert!(have_switched.is_sorted() && !have_switched[0] && have_switched[TURNS - 1], "{have_switched:?}");
        expect_none_lost(pair, load)
    })
}

#[test]
#[ignore = "it starts a second lab"]
fn a_site_that_has_stepped_down_knows_it_after_all_its_pods_have_restarted() -> Result<()> {
    with_pair(|pair| {
        let (east, west, load) = (&pair.east, &pair.west, start_load(pair)?);
        // The request to take over is the last turn but one.
        pair.link.cut_at_turn(TURNS - 1);
        let mut plugin = east.switchover_to(west).stdout(Stdio::null()).spawn()?;
        let stepped_down = eventually("east has stepped down", || {
            ensure!(east.status()?.site.is_some_and(|site| site.role == SiteRole::Standby));
            Ok(())
        });
        plugin.kill()?;
        plugin.wait()?;
        stepped_down?;
        let scale = |replicas: &str| east.kubectl(&["scale", "redis", NAME, "--replicas", replicas])?.ok();
        scale("0")?;
        east.kubectl(&["wait", "pods", "--all", "--for=delete", "--timeout=2m"])?.ok()?;
        // What the old pods had sent never arrives.
        pair.link.drop_connections();
        scale("2")?;
        pair.link.heal();
        assert_eq!(pair.wait_in_step()?.0.context, "west");
        expect_none_lost(pair, load)
    })
}

#[test]
#[ignore = "it starts a second lab"]
fn a_promotion_says_what_may_be_lost_and_the_old_primary_follows_once_it_hears_of_it() -> Result<()> {
    with_pair(|pair| {
        let (east, west) = (&pair.east, &pair.west);
        expect_followed(pair, "before the cut")?;
        pair.link.cut();
        east.client("master")?.set::<_, _, ()>("unheard", "of east")?;
        eventually("the standby has noticed", || {
            west.kubectl(&["redisop", "status", NAME])?.expect(1, &["the link to the other site fails"])
        })?;
        assert_eq!(west.status()?.master, None, "it has promoted itself");

        let promotion = west.kubectl(&["redisop", "promote", NAME, "--yes"])?;
        promotion.expect(0, &["this may be lost", "the writes that the other site has taken since about"])?;
        west.wait_available()?;
        west.client("master")?.set::<_, _, ()>("promoted", "of west")?;

        pair.link.heal();
        assert_eq!(pair.wait_in_step()?.0.context, "west");
        expect_followed(pair, "after the promotion")?;
        let values: Vec<Option<String>> = ask(&mut east.client("replicas")?, "MGET unheard promoted")?;
        assert_eq!(values, [None, Some("of west".to_owned())]);
        Ok(())
    })
}

#[test]
#[ignore = "it starts a second lab"]
fn the_page_works_as_written() -> Result<()> {
    Pair::run_empty(&sandbox::built()?, |pair| {
        let directory = tempfile::tempdir()?;
        // The two labs have the same addresses, so each reaches the other's node port only through a relay.
        let (east, west) = (pair.way_to(&pair.east)?, pair.way_to(&pair.west)?);
        let run = |script: String| {
            let script = script
                .replace("orders-pair, $1", &format!("orders-pair, service: {{nodePort: {NODE_PORT}}}, $1"))
                .replace("$(address east)", &format!("$(address east | sed 's/.*:{NODE_PORT}$/{east}/')"))
                .replace("$(address west)", &format!("$(address west | sed 's/.*:{NODE_PORT}$/{west}/')"));
            let mut bash = Command::new("bash");
            shell::run(
                bash.args(["-exc", &script]).env("KUBECONFIG", &pair.east.kubeconfig).current_dir(&directory),
                "",
            )
        };
        run(script("docs/standby.md", ["## Setting it up", "## When the primary"])?)?
            .expect(0, &["Standby in term 0", "west is the primary", "east is the primary"])?;
        pair.wait_in_step()?;
        pair.link.cut();
        eventually("the standby has noticed", || {
            pair.west.kubectl(&["redisop", "status", NAME])?.expect(1, &["the link to the other site fails"])
        })?;
        run(script("docs/standby.md", ["## When the primary", "The sites take turns"])?)?.expect(0, &["Succeeded"])
    })
}
