//! One reconcile on the simulated cluster, with its changes in the executor's order.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use redisop_api::findings::Findings;
use redisop_api::operation::RedisopOperation;
use redisop_api::redis::Instance;
use redisop_topology::election::History;
use serde_json::Value;

use super::cluster::World;
use crate::objects::ObjectKey;
use crate::permits::Permit;
use crate::redis::manifests::{self, secrets};
use crate::redis::observe::{Observation, SecretSeen};
use crate::redis::plan::tests::{NOW, SETUP};
use crate::redis::plan::{Action, Plan, plan, status};

type Manifests = BTreeMap<ObjectKey, Option<Value>>;

struct Killed;

impl World {
    pub fn reconcile(&mut self) {
        let seen = self.observe();
        let _ = self.execute(&seen, plan(&seen, NOW + Duration::from_secs(self.round)));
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
            redis: self.redis.clone(),
            faults: vec![],
            sharding: Default::default(),
            wanted: self.manifests(&instance),
            stored: self.objects.clone(),
            secrets: secrets::needed(&self.name, &instance).into_iter().map(secret).collect(),
            secrets_in_use: Default::default(),
            foreign_claims: vec![],
            pod_set: self.pod_set(&instance.sentinels.tuning),
            history: History { recorded_epoch, claims: self.claims.len() as u32, ..History::default() },
            settings_revision: manifests::settings(&self.name, &instance, SETUP).revision,
            claims: vec![],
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

    /// Counts a change that is about to be made.
    fn survive(&mut self) -> Result<&mut Self, Killed> {
        self.changes += 1;
        if self.dies_before == Some(self.changes) { Err(Killed) } else { Ok(self) }
    }

    fn execute(&mut self, seen: &Observation, mut plan: Plan) -> Result<(), Killed> {
        for (name, role) in &plan.roles {
            let pod = self.survive()?.pods.iter_mut().find(|pod| pod.name == *name).unwrap();
            pod.role = role.map(str::to_owned);
        }
        for (slot, manifest) in &plan.objects.apply {
            self.survive()?.apply(slot, manifest);
        }
        for (slot, _) in &plan.objects.delete {
            self.survive()?.objects.remove(slot);
        }
        if let Some(patch) = &plan.requests.annotate {
            let annotations = self.survive()?.redis.annotations_mut();
            for (key, value) in patch.as_object().unwrap() {
                match value.as_str() {
                    Some(value) => annotations.insert(key.clone(), value.into()),
                    None => annotations.remove(key),
                };
            }
        }
        for operation in &plan.requests.create {
            self.survive()?.operations.push(operation.clone());
        }
        if let Some(action) = plan.action.take() {
            let stored = self.redis.status.clone().unwrap_or_default();
            if (&plan.rollout.handover, &plan.rollout.moved) != (&stored.handover, &stored.moved) {
                self.write_status(seen, &plan)?;
            }
            self.act(action)?;
        }
        self.write_status(seen, &plan)?;
        for operation in plan.operations {
            self.store(Some(Box::new(operation)))?;
        }
        for step in plan.backups {
            self.store(Some(Box::new(step.operation)))?;
            for (member, transfer) in &step.orders {
                self.survive()?.order(&member.pod, transfer);
            }
        }
        Ok(())
    }

    fn act(&mut self, action: Action) -> Result<(), Killed> {
        match action {
            Action::Elect(elected) | Action::Force { elected, .. } => self.survive()?.promote(&elected.member.pod),
            Action::HandOver { operation, request, .. } => {
                self.store(operation.clone())?;
                assert_eq!(request.epoch, self.epoch);
                let among = request.to.map_or(request.among, |to| vec![to.pod]);
                self.survive()?.hand_over(&among);
                if let Some(mut operation) = operation {
                    operation.status.get_or_insert_default().to = self.master().map(|master| master.name.clone());
                    self.store(Some(operation))?;
                }
            }
            Action::Replace { operation, uid, .. } => {
                self.store(operation)?;
                self.survive()?.remove(uid.parse().unwrap());
            }
            Action::RollProxies { operation, slot, manifest } => {
                self.store(Some(operation))?;
                self.survive()?.apply(&slot, &manifest);
            }
        }
        Ok(())
    }

    fn apply(&mut self, slot: &ObjectKey, manifest: &Value) {
        let mut object: DynamicObject = serde_json::from_value(manifest.clone()).unwrap();
        object.metadata.generation = Some(self.changes as i64);
        self.objects.insert(slot.clone(), Arc::new(object));
    }

    fn store(&mut self, operation: Option<Box<RedisopOperation>>) -> Result<(), Killed> {
        if let Some(operation) = operation {
            let stored =
                self.survive()?.operations.iter_mut().find(|each| each.metadata.name == operation.metadata.name);
            stored.unwrap().status = operation.status;
        }
        Ok(())
    }

    fn write_status(&mut self, seen: &Observation, plan: &Plan) -> Result<(), Killed> {
        let status = Some(status::next(seen, plan, &[], NOW));
        if status != self.redis.status {
            self.survive()?.redis.status = status;
        }
        Ok(())
    }
}
