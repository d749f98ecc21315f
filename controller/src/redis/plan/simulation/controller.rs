//! One reconcile on the simulated cluster, by the real planner and the real executor.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::FutureExt;
use redisop_api::findings::Findings;
use redisop_api::redis::Instance;
use redisop_api::target::InstanceStatus;
use redisop_topology::election::History;

use super::cluster::World;
use super::io::Model;
use crate::objects::{Object, ObjectKey};
use crate::permits::Permit;
use crate::redis::access::AccessPlan;
use crate::redis::carry_out;
use crate::redis::manifests::{self, secrets};
use crate::redis::observation::{Observation, SecretSeen};
use crate::redis::plan::decide;
use crate::redis::plan::tests::{NOW, SETUP};

type Manifests = BTreeMap<ObjectKey, Option<Object>>;

impl World {
    pub fn reconcile(&mut self) {
        let seen = self.observe();
        let io = Model { now: NOW + Duration::from_secs(self.round), world: Mutex::new(self) };
        // Only a controller that has been killed never gets an answer.
        let outcome = carry_out(&io, &seen, decide(&seen, io.now), AccessPlan::default()).now_or_never();
        assert!(outcome.is_none_or(|outcome| outcome.is_ok()));
    }

    fn observe(&self) -> Observation {
        let instance = Instance::resolve(&self.redis.spec, &mut Findings::default());
        let (finished, operations) = self.operations.iter().cloned().partition(|each| each.phase().is_final());
        let secret = |needed: secrets::NeededSecret| {
            (needed.name, SecretSeen { is_labelled: true, filled_keys: needed.keys.into_iter().collect() })
        };
        let recorded_epoch = self.redis.status.as_ref().and_then(|status| status.epoch).map_or(0, i64::unsigned_abs);
        Observation {
            name: self.name.clone(),
            metadata: self.redis.metadata.clone(),
            status: InstanceStatus::Redis(self.redis.status.clone().unwrap_or_default()),
            faults: vec![],
            wanted: self.manifests(&instance),
            stored: self.objects.clone(),
            secrets: secrets::needed(&self.name, &instance).into_iter().map(secret).collect(),
            secrets_in_use: Default::default(),
            foreign_pvcs: vec![],
            announced_pods: Default::default(),
            pods_with_other_storage: Default::default(),
            pod_set: self.pod_set(&instance.sentinels.tuning),
            history: History { recorded_epoch, pvcs: self.pvcs.len() as u32, ..History::default() },
            settings_revision: manifests::settings(&self.name, &instance, SETUP).revision,
            pvcs: vec![],
            rewrites: Default::default(),
            pod_refusals: Default::default(),
            successor_refusals: Default::default(),
            access: Default::default(),
            lacks_pod_monitors: false,
            silent_for: Default::default(),
            nodes: self.nodes.clone(),
            permit: Permit::Free,
            instance,
            operations,
            finished,
        }
    }

    /// Renders the manifests once for each spec. Rendering them in each of the many reconciles would take most of the time.
    fn manifests(&self, instance: &Instance) -> Manifests {
        thread_local! {
            static RENDERED: RefCell<Vec<(Instance, Manifests)>> = const { RefCell::new(vec![]) };
        }
        RENDERED.with_borrow_mut(|rendered| {
            if let Some((_, manifests)) = rendered.iter().find(|(spec, _)| spec == instance) {
                return manifests.clone();
            }
            let manifests = manifests::wanted(&self.name, "uid", instance, SETUP);
            rendered.push((instance.clone(), manifests.clone()));
            manifests
        })
    }
}
