//! Faults on one instance, one round after another, each under load and judged by the promises.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::Commands;
use redisop_api::names::{Component, REDIS_PORT};
use redisop_simulation::promises::{self, Write};
use redisop_topology::survey::{PodView, Survey};

use crate::eventually;
use crate::instance::Instance;
use crate::load::{Audit, Load, Way};
use crate::writer::Manner;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Up,
    Down,
}

pub struct Trial<'a> {
    pub instance: &'a Instance<'a>,
    pub operator: Operator,
    /// The size of each set that earlier rounds have left.
    kept: BTreeMap<String, usize>,
}

/// A whole instance under load, for a fault to act on.
pub struct Round<'a> {
    pub instance: &'a Instance<'a>,
    pub before: Survey,
    pub master: PodView,
    pub load: Load,
}

pub struct Outcome {
    pub audits: Vec<Audit>,
    pub writes: Vec<Write>,
}

impl<'a> Trial<'a> {
    pub fn new(instance: &'a Instance<'a>, operator: Operator) -> Self {
        Self { instance, operator, kept: BTreeMap::new() }
    }

    /// `fault` ends what it has begun. The instance must then become whole by itself.
    pub fn round(&mut self, what: &str, fault: impl FnOnce(&mut Round<'_>) -> Result<()>) -> Result<Outcome> {
        let what = format!("{what} (operator {:?})", self.operator);
        let play = || {
            let mut round = self.begin()?;
            fault(&mut round)?;
            self.judge(round.load)
        };
        let outcome = { play }().context(what.clone())?;
        let (lost, overlap) = (promises::lost(&outcome.writes), outcome.overlap());
        println!("{what}: {lost} plain writes lost, overlap {overlap:.1?}; {:?}", outcome.audits);
        Ok(outcome)
    }

    fn begin(&self) -> Result<Round<'a>> {
        let (instance, mut load) = (self.instance, Load::default());
        let before = instance.wait_whole()?;
        let master = before.master().context("there is no master")?.clone();
        load.add(instance, Way::Haproxy, Manner::Confirmed(before.of(Component::Redis).count() - 1), None)?;
        load.add(instance, Way::WarySentinel, Manner::Traced, None)?;
        load.add(instance, direct(&master)?, Manner::Traced, None)?;
        if self.operator == Operator::Up {
            load.add(instance, Way::MasterService, Manner::Traced, None)?;
        }
        load.wait_for_writes_of(|_| true)?;
        Ok(Round { instance, before, master, load })
    }

    fn judge(&mut self, load: Load) -> Result<Outcome> {
        let instance = self.instance;
        let survey = instance.wait_whole()?;
        let mut master = instance.admin(&survey.master().context("there is no master")?.name)?;
        let audits = load.audit(&mut master)?;
        let writes: Vec<Write> = audits.iter().flat_map(|audit| audit.writes.iter().copied()).collect();
        ensure!(writes.iter().any(|write| write.is_confirmed), "no write was confirmed");
        promises::confirmed_writes_stay(&writes).with_context(|| format!("{audits:#?}"))?;
        promises::one_writable_master(&writes).with_context(|| format!("{audits:#?}"))?;

        for Audit { key, .. } in &audits {
            self.kept.insert(key.clone(), master.scard(key)?);
        }
        survey.of(Component::Redis).try_for_each(|pod| self.expect_kept_on(&pod.name))?;
        Ok(Outcome { audits, writes })
    }

    fn expect_kept_on(&self, pod: &str) -> Result<()> {
        let mut server = self.instance.admin(pod)?;
        let mut keys: Vec<String> = server.keys("*:load:*")?;
        keys.retain(|key| !key.starts_with(&format!("{}:", self.instance.name)));
        promises::instances_stay_apart(&keys)?;
        let mut sizes = redis::pipe();
        for key in self.kept.keys() {
            sizes.scard(key);
        }
        eventually(&format!("{pod} has all that was kept"), || {
            let sizes: Vec<usize> = sizes.query(&mut server)?;
            let short = self.kept.iter().zip(sizes).find(|((_, kept), size)| size < kept);
            ensure!(short.is_none(), "{short:?}");
            Ok(())
        })
    }
}

pub fn direct(pod: &PodView) -> Result<Way> {
    Ok(Way::Direct((pod.ip.context("the pod has no address")?, REDIS_PORT).into()))
}

impl Round<'_> {
    /// Waits until another pod leads, and takes the writes that need no operator.
    pub fn wait_successor(&self) -> Result<PodView> {
        let successor = self.instance.wait_successor(&self.before.pods, &self.master)?;
        self.load.wait_for_writes_of(|way| [Way::Haproxy, Way::WarySentinel].contains(&way))?;
        Ok(successor)
    }

    /// The pods of a kind, but for the master.
    pub fn others(&self, component: Component) -> Vec<PodView> {
        self.before.of(component).filter(|pod| pod.name != self.master.name).cloned().collect()
    }
}

impl Outcome {
    pub fn overlap(&self) -> Duration {
        promises::overlap(&self.writes)
    }
}
