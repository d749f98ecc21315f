//! Faults on one `Redis`, one round after another, each under load and judged by the promises.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::Commands;
use redisop_protocol::names::{Component, REDIS_PORT};
use redisop_simulation::promises::{self, Write};
use redisop_topology::pod_set::{PodSet, PodView};

use crate::load::{Audit, Load, Way};
use crate::writer::Manner;
use crate::{Database, eventually};

pub struct Trial<'a, D> {
    pub instance: &'a D,
    /// The ways of further writers, besides HAProxy, the Sentinels and the master's own address.
    more_ways: Vec<Way>,
    /// The size of each set that earlier rounds have left.
    kept: BTreeMap<String, usize>,
}

/// A whole instance under load, for a fault to act on.
pub struct Round<'a, D> {
    pub instance: &'a D,
    pub before: PodSet,
    pub master: PodView,
    pub load: Load,
}

pub struct Outcome {
    pub audits: Vec<Audit>,
    pub writes: Vec<Write>,
}

impl<'a, D: Database> Trial<'a, D> {
    pub fn new(instance: &'a D) -> Self {
        Self { instance, more_ways: vec![], kept: BTreeMap::new() }
    }

    /// Adds a writer through the master Service, which needs the real controller.
    pub fn with_master_service(self) -> Self {
        Self { more_ways: vec![Way::MasterService], ..self }
    }

    /// `fault` ends what it has begun. The instance must then become whole by itself.
    pub fn round(&mut self, what: &str, fault: impl FnOnce(&mut Round<'a, D>) -> Result<()>) -> Result<Outcome> {
        let play = || {
            let mut round = self.begin()?;
            // It sends nothing, so only HAProxy can end its connection to a master that is deposed.
            let _idle = self.instance.client("haproxy")?;
            fault(&mut round)?;
            self.judge(round.load)
        };
        let outcome = { play }().context(what.to_owned())?;
        let (lost, overlap) = (promises::lost(&outcome.writes), outcome.overlap());
        println!("{what}: {lost} plain writes lost, overlap {overlap:.1?}; {:?}", outcome.audits);
        Ok(outcome)
    }

    fn begin(&self) -> Result<Round<'a, D>> {
        let (instance, mut load) = (self.instance, Load::default());
        let before = instance.wait_whole()?;
        let master = before.master().context("there is no master")?.clone();
        load.add(instance, Way::Haproxy, Manner::Confirmed(before.of(Component::Redis).count() - 1), None)?;
        for way in [Way::WarySentinel, direct(&master)?].iter().chain(&self.more_ways) {
            load.add(instance, *way, Manner::Traced, None)?;
        }
        load.wait_for_writes_of(|_| true)?;
        Ok(Round { instance, before, master, load })
    }

    fn judge(&mut self, load: Load) -> Result<Outcome> {
        let instance = self.instance;
        let mut master = instance.admin(&instance.wait_master()?)?;
        let audits = load.audit(&mut master)?;
        let writes: Vec<Write> = audits.iter().flat_map(|audit| audit.writes.iter().copied()).collect();
        ensure!(writes.iter().any(|write| write.is_confirmed), "no write was confirmed");
        promises::confirmed_writes_stay(&writes).with_context(|| format!("{audits:#?}"))?;
        promises::one_writable_master(&writes).with_context(|| format!("{audits:#?}"))?;
        instance.expect_nothing_flushed()?;

        for Audit { key, .. } in &audits {
            self.kept.insert(key.clone(), master.scard(key)?);
        }
        instance.pod_names("redis")?.iter().try_for_each(|pod| self.expect_kept_on(pod))?;
        Ok(Outcome { audits, writes })
    }

    fn expect_kept_on(&self, pod: &str) -> Result<()> {
        let mut server = self.instance.admin(pod)?;
        let mut keys: Vec<String> = server.keys("*:load:*")?;
        keys.retain(|key| !key.starts_with(&format!("{}:", self.instance.full_name().name)));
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

impl<D: Database> Round<'_, D> {
    /// Waits until another pod is the master, and takes the writes that need no operator.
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

    /// Fails if any acknowledged write is lost, confirmed by the replicas or not.
    pub fn expect_none_lost(&self) -> Result<()> {
        ensure!(promises::lost(&self.writes) == 0, "acknowledged writes were lost: {:#?}", self.audits);
        Ok(())
    }
}
