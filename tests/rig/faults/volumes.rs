//! Volumes that come back stale, or fill up.

use std::path::PathBuf;

use anyhow::Result;
use nix::sys::signal::Signal;
use redisop_tests::Database;
use redisop_tests::nodes::Victim;
use serde_json::{Value, json};

use super::{Controller, Trial};

pub fn with_storage(mut spec: Value) -> Value {
    spec["storage"] = json!({"size": "1Gi"});
    spec
}

pub fn rounds(trial: &mut Trial<'_>, controller: Controller) -> Result<()> {
    let instance = trial.instance;
    let (first, mut snapshot) = (instance.pod(&instance.wait_master()?)?, PathBuf::new());
    trial.round("the master returns from a stale volume", |round| {
        let frozen = first.freeze(Victim::Container)?;
        snapshot = first.snapshot_volume()?;
        drop(frozen);
        round.load.wait_for_writes()?;
        first.signal(Signal::SIGSTOP, Victim::Container)?;
        first.restore_volume(&snapshot)?;
        first.kill(Victim::Container)?;
        round.wait_successor().map(drop)
    })?;

    if controller == Controller::Up {
        trial.round("every server crashes, and an old master returns from a stale volume", |_| {
            let elections = instance.elections_held();
            first.signal(Signal::SIGSTOP, Victim::Container)?;
            first.restore_volume(&snapshot)?;
            for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
                for pod in instance.pod_names("redis")? {
                    instance.pod(&pod)?.signal(signal, Victim::Container)?;
                }
            }
            assert!(instance.wait_election(elections)?.request.position.is_some_and(|position| !position.exact));
            assert_ne!(instance.wait_master()?, first.name);
            Ok(())
        })?;
    }

    let outcome = trial.round("the master's disk is full", |round| {
        let master = instance.pod(&round.master.name)?;
        let _full = master.fill_disk()?;
        round.wait_successor()?;
        instance.wait_reasons(&[&format!("the disk of {} is full", master.name), "spec.storage.size"])
    })?;
    outcome.expect_none_lost()
}
