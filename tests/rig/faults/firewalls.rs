//! A firewall in the master's pod that rejects packets, or blocks only one direction or one port.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use redisop_protocol::names::{AGENT_PORT, Component};
use redisop_simulation::promises::MOST_OVERLAP;
use redisop_tests::load::Way;
use redisop_tests::rig::{Traffic, Verdict};
use redisop_tests::trial::direct;
use redisop_tests::writer::Manner;
use redisop_tests::{Database, agents};

use super::Trial;

pub fn rounds(trial: &mut Trial<'_>) -> Result<()> {
    let instance = trial.instance;
    for (what, traffic, verdict) in [
        ("all of the master's packets are rejected", Traffic::All, Verdict::Icmp),
        ("all of the master's connections are reset", Traffic::All, Verdict::Reset),
        ("the master's outgoing connections are dropped", Traffic::Outgoing, Verdict::Drop),
        // The lease is renewed, so here it is the Sentinels that fail over.
        ("the master's incoming connections are dropped", Traffic::Incoming, Verdict::Drop),
    ] {
        trial.round(what, |round| {
            let master = instance.pod(&round.master.name)?;
            round.load.add(instance, direct(&round.master)?, Manner::Traced, Some(master.host.namespace()?))?;
            round.load.wait_for_writes_of(|_| true)?;
            let _blocked = master.block(traffic, verdict)?;
            round.wait_successor()?;
            sleep(MOST_OVERLAP * 2);
            Ok(())
        })?;
    }

    let outcome = trial.round("the port of the master's agent is rejected", |round| {
        let master = instance.pod(&round.master.name)?;
        let _blocked = master.block(Traffic::Port(AGENT_PORT), Verdict::Reset)?;
        // Longer than any report counts.
        sleep(Duration::from_secs(4));
        round.load.wait_for_writes_of(|way| way == Way::Haproxy)?;
        let sentinels = agents::ask_agents(&instance.full_name(), &round.others(Component::Sentinel))?;
        assert_eq!(sentinels.peer_reports().named_master().context("no Sentinel answers")?.ip, master.host.ip);
        Ok(())
    })?;
    outcome.expect_none_lost()
}
