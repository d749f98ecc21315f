//! Kubernetes and the servers, as far as the planner can tell.

use std::collections::BTreeMap;
use std::sync::Arc;

use redisop_api::operation::RedisopOperation;
use redisop_api::redis::Redis;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::report::{HandoverEnd, Position};
use redisop_protocol::settings::{SETTINGS_FILE, Settings};
use redisop_protocol::transfer::{TransferReport, Work};
use redisop_rollout::nodes::Nodes;
use serde_json::{Value, from_value, json};

use super::backups::Store;
use crate::objects::{Kind, Object, ObjectKey};

pub const NODES: [&str; 4] = ["node1", "node2", "node3", "node4"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// With the rounds that are left.
    Starting(u64),
    /// A data pod that waits for a master.
    Fenced,
    Syncing(u64),
    Serving,
    Stopping(u64),
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub number: u16,
    pub component: Component,
    pub node: String,
    pub annotations: BTreeMap<String, String>,
    pub role: Option<String>,
    pub life: Life,
    pub position: Option<Position>,
    pub settings: String,
    pub last_handover: Option<HandoverEnd>,
    pub transfer: TransferReport,
    /// What is left to do for that transfer.
    pub work: Option<Work>,
}

#[derive(Clone)]
pub struct World {
    pub name: InstanceName,
    pub redis: Redis,
    pub objects: BTreeMap<ObjectKey, Arc<Object>>,
    pub operations: Vec<RedisopOperation>,
    pub nodes: Arc<Nodes>,
    pub pods: Vec<Pod>,
    pub pvcs: BTreeMap<String, Position>,
    pub store: Store,
    pub leader: Option<u16>,
    pub epoch: u64,
    pub acknowledged: u64,
    pub round: u64,
    pub seed: u64,
    pub next_number: u16,
    pub made: Vec<Component>,
    pub handovers: usize,
    pub changes: usize,
    pub dies_before: Option<usize>,
}

impl World {
    pub fn new(spec: Value, seed: u64) -> Self {
        let mut redis = Redis::new("cache", serde_json::from_value(spec).unwrap());
        redis.metadata.uid = Some("uid".into());
        Self {
            name: InstanceName::new("shop", "cache"),
            redis,
            objects: BTreeMap::new(),
            operations: vec![],
            nodes: Arc::new(Nodes { staying: NODES.map(|node| (node.into(), vec![])).into(), ..Nodes::default() }),
            pods: vec![],
            pvcs: BTreeMap::new(),
            store: Store::default(),
            leader: None,
            epoch: 0,
            acknowledged: 0,
            round: 0,
            seed,
            next_number: 0,
            made: vec![],
            handovers: 0,
            changes: 0,
            dies_before: None,
        }
    }

    pub fn describe(&self) -> String {
        let operations: Vec<_> = self.operations.iter().map(|operation| &operation.status).collect();
        format!(
            "seed {}, killed before change {:?}: {:#?} {operations:#?}",
            self.seed, self.dies_before, self.redis.status
        )
    }

    pub fn edit(&mut self, fields: Value) {
        let mut spec = json!(self.redis.spec);
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.redis.spec = serde_json::from_value(spec).unwrap();
    }

    /// Creates an operation. `work` is `restart`, `failover` or `backup`.
    pub fn request(&mut self, work: &str, fields: Value) {
        let spec = json!({"target": {"kind": "Redis", "name": "cache"}, work: fields});
        let name = format!("asked-{}", self.operations.len());
        self.operations.push(RedisopOperation::new(&name, serde_json::from_value(spec).unwrap()));
    }

    /// Returns a pod's delay in this round: 0 to 2, by the seed.
    pub fn delay(&self, pod: u16) -> u64 {
        let mixed = ((self.seed << 40) ^ (self.round << 20) ^ u64::from(pod)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) % 3
    }

    pub fn master(&self) -> Option<&Pod> {
        self.pods.iter().find(|pod| Some(pod.number) == self.leader && pod.life == Life::Serving)
    }

    fn serving(&self, component: Component) -> usize {
        self.pods.iter().filter(|pod| pod.component == component && pod.life == Life::Serving).count()
    }

    pub fn promote(&mut self, name: &str) {
        let index = self.pods.iter().position(|pod| pod.name == name).unwrap();
        let offset = self.pods[index].position.map_or(0, |position| position.offset);
        assert_eq!(offset, self.acknowledged, "{name} leads without every write: {}", self.describe());
        self.epoch += 1;
        let pod = &mut self.pods[index];
        (self.leader, pod.life) = (Some(pod.number), Life::Serving);
        pod.position = Some(Position { epoch: self.epoch, offset, as_master: true, exact: true });
    }

    pub fn hand_over(&mut self, among: &[String]) {
        assert!(self.serving(Component::Sentinel) >= 2, "there are no votes: {}", self.describe());
        let (old, name) = (self.master().unwrap().number, &among[self.delay(0) as usize % among.len()]);
        let position = Some(Position { as_master: false, ..self.master().unwrap().position.unwrap() });
        for pod in
            self.pods.iter_mut().filter(|pod| pod.number == old || (pod.name == *name && pod.life == Life::Serving))
        {
            pod.position = position;
        }
        self.promote(name);
        self.handovers += 1;
        let old = self.pods.iter_mut().find(|pod| pod.number == old).unwrap();
        old.last_handover = Some(HandoverEnd { epoch: self.epoch, completed: true, ..Default::default() });
    }

    /// One pod, while the others serve.
    pub fn remove(&mut self, number: u16) {
        let Some(pod) = self.pods.iter().find(|pod| pod.number == number && !matches!(pod.life, Life::Stopping(_)))
        else {
            return;
        };
        let mut others =
            self.pods.iter().filter(|other| other.number != number && other.component != Component::Haproxy);
        assert!(
            others.all(|other| other.life == Life::Serving),
            "{} goes while another is away: {}",
            pod.name,
            self.describe()
        );
        assert_ne!(Some(number), self.leader, "the master is removed: {}", self.describe());
        self.stop(|pod| pod.number == number);
    }

    pub fn evict_from(&mut self, node: &str) {
        self.remove(self.pods.iter().find(|pod| pod.node == node && pod.component == Component::Redis).unwrap().number);
    }

    fn stop(&mut self, is_meant: impl Fn(&Pod) -> bool) {
        for index in 0..self.pods.len() {
            if is_meant(&self.pods[index]) && !matches!(self.pods[index].life, Life::Stopping(_)) {
                self.pods[index].life = Life::Stopping(self.delay(self.pods[index].number));
            }
        }
    }

    pub fn pass_time(&mut self) {
        self.round += 1;
        self.acknowledged += u64::from(self.master().is_some());
        for index in 0..self.pods.len() {
            self.pods[index] = self.aged(self.pods[index].clone());
        }
        self.run_transfers();
        for pod in self.pods.extract_if(.., |pod| pod.life == Life::Stopping(u64::MAX)) {
            self.pvcs.extend(
                pod.position.filter(|_| self.redis.spec.storage.is_some()).map(|position| (pod.name, position)),
            );
        }
        Component::ALL.into_iter().for_each(|component| self.run_workload(component));
    }

    fn aged(&self, mut pod: Pod) -> Pod {
        let (has_master, is_data, delay) =
            (self.master().is_some(), pod.component == Component::Redis, self.delay(pod.number));
        pod.life = match pod.life {
            Life::Starting(0) if is_data => Life::Fenced,
            Life::Starting(0) if !has_master => Life::Starting(0),
            Life::Starting(0) | Life::Syncing(0) => Life::Serving,
            Life::Starting(left) => Life::Starting(left - 1),
            Life::Syncing(left) => Life::Syncing(left - 1),
            Life::Fenced if has_master => Life::Syncing(delay),
            Life::Stopping(left) => Life::Stopping(left.wrapping_sub(1)),
            life => life,
        };
        if is_data && has_master && pod.life == Life::Serving {
            let as_master = Some(pod.number) == self.leader;
            let offset = self.acknowledged.saturating_sub(if as_master { 0 } else { 1 + delay });
            pod.position = Some(Position { epoch: self.epoch, offset, as_master, exact: true });
        }
        if delay > 0 || pod.settings.is_empty() {
            let map = &self.objects[&ObjectKey::new(Kind::ConfigMap, self.name.settings_config_map())];
            let Object::ConfigMap(map) = &**map else { unreachable!() };
            pod.settings =
                serde_json::from_str::<Settings>(&map.data.as_ref().unwrap()[SETTINGS_FILE]).unwrap().revision;
        }
        pod
    }

    fn run_workload(&mut self, component: Component) {
        let slot = ObjectKey::workload(&self.name, component, None);
        let kind = slot.kind;
        let workload = self.objects.get(&slot);
        let count = workload.and_then(|workload| workload.replicas()).unwrap_or(0) as u32;
        let annotations = workload.and_then(|each| each.template()?.metadata.clone()?.annotations).unwrap_or_default();
        let revision = crate::redis::manifests::short_digest(&json!(annotations));
        let name = |ordinal: u32| match kind {
            Kind::Deployment => format!("{}-{revision}-{ordinal}", slot.name),
            _ => self.name.pod(component, ordinal),
        };
        let wanted: Vec<String> = (0..count).map(name).collect();
        for name in &wanted {
            if !self.pods.iter().any(|pod| pod.name == *name) {
                self.make(name, component, annotations.clone());
            }
        }
        let is_surplus = |pod: &Pod| pod.component == component && !wanted.contains(&pod.name);
        let are_up = self.pods.iter().all(|pod| !wanted.contains(&pod.name) || pod.life == Life::Serving);
        if kind == Kind::StatefulSet || are_up {
            let takes_the_master = self.master().is_some_and(is_surplus);
            assert!(!takes_the_master || count == 0, "the master is scaled away: {}", self.describe());
            self.stop(is_surplus);
        }
        let old =
            self.pods.iter().filter(|pod| is_surplus(pod) && !matches!(pod.life, Life::Stopping(_))).count() as u32;
        if let Some(workload) = self.objects.get_mut(&slot) {
            let status = json!({"observedGeneration": workload.metadata().generation, "replicas": count + old, "updatedReplicas": count});
            match Arc::make_mut(workload) {
                Object::StatefulSet(set) => set.status = from_value(status).unwrap(),
                Object::Deployment(deployment) => deployment.status = from_value(status).unwrap(),
                _ => unreachable!(),
            }
        }
    }

    fn make(&mut self, name: &str, component: Component, annotations: BTreeMap<String, String>) {
        let siblings =
            |node: &&String| self.pods.iter().filter(|pod| pod.component == component && pod.node == **node).count();
        self.next_number += 1;
        let pod = Pod {
            name: name.to_owned(),
            number: self.next_number,
            node: self.nodes.staying.keys().min_by_key(siblings).unwrap().clone(),
            role: None,
            life: Life::Starting(self.delay(self.next_number)),
            position: self.pvcs.get(name).copied(),
            settings: String::new(),
            last_handover: None,
            transfer: TransferReport::default(),
            work: None,
            component,
            annotations,
        };
        self.pods.push(pod);
        self.made.push(component);
    }
}
