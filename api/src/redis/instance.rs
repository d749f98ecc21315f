//! A spec with every value checked, parsed and filled in.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as RawQuantity;
use redisop_protocol::names::{self, Component, InstanceName, is_plain_word};
use redisop_protocol::sentinel::{SentinelTuning, majority};
use redisop_protocol::server_config::{ServerConfig, is_append_only, takes_snapshots};
use redisop_protocol::settings::{HaproxyTuning, Settings};
use serde_json::{Value, json};

use super::pods::{Pods, PodsSpec};
use super::sharding::Sharding;
use super::timeouts::Timeouts;
use super::{
    Arrival, ArrivalPhase, Backups, Gateway, HaproxySpec, Password, PeerSite, Reach, RedisSpec, SentinelSpec, Storage,
    Tls, User, built_in, config, service, tls, users,
};
use crate::duration::DurationText;
use crate::findings::Findings;
use crate::pdb;
use crate::quantity::Quantity;

/// The maximum number of data pods, of HAProxy pods and of gateway pods in a `Redis`.
pub const MOST_PODS: u32 = 32;
const LONGEST_RESTARTED_AT: usize = 253;
const MOST_SENTINELS: u32 = 15;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// The spec of a `Redis` or a `RedisCluster`, validated and with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub data: Pods,
    pub config: ServerConfig,
    pub storage: Option<Storage>,
    pub password: Password,
    pub users: Vec<User>,
    /// How long a replaced password keeps working.
    pub password_overlap: Duration,
    pub tls: Option<Tls>,
    pub reach: Reach,
    pub paused: bool,
    pub restarted_at: Option<String>,
    pub accepts_data_loss: bool,
    pub min_replicas_to_write: u32,
    pub backups: Option<Backups>,
    pub arrival: Arrival,
    pub peer_site: Option<PeerSite>,
    pub sentinels: Sentinels,
    pub haproxy: Option<Haproxy>,
    pub gateway: Option<Gateway>,
    /// Present for a cluster, where `data` describes the pods of each shard.
    pub sharding: Option<Sharding>,
}

/// The validated `spec.sentinel`. An instance without Sentinels has a pod count of 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Sentinels {
    pub pods: Pods,
    pub need_password: bool,
    pub tuning: SentinelTuning,
}

/// The validated `spec.haproxy` of an instance that has HAProxy enabled.
#[derive(Clone, Debug, PartialEq)]
pub struct Haproxy {
    pub pods: Pods,
    pub tuning: HaproxyTuning,
}

impl Instance {
    /// Validates the spec and fills in its defaults. A faulty value is recorded and replaced by its default, so that
    /// failover and routing can continue under a bad spec. Nothing may be applied from an instance that had faults.
    pub fn resolve(spec: &RedisSpec, findings: &mut Findings) -> Self {
        Self::resolve_sharded(spec, None, findings)
    }

    pub(crate) fn resolve_sharded(spec: &RedisSpec, sharding: Option<Sharding>, findings: &mut Findings) -> Self {
        let count = findings.count("spec.replicas", spec.replicas, built_in::REPLICAS, 0..=MOST_PODS);
        let pdb = pdb::resolve("spec.pdb", &spec.pdb.clone().unwrap_or_default(), count, 1, findings);
        let pods = PodsSpec {
            image: spec.image.as_ref(),
            resources: spec.resources.as_ref(),
            template: spec.pod_template.as_ref(),
        };
        let data = Pods::resolve(Component::Redis, pods, built_in::IMAGE, count, pdb, findings);
        let storage = spec.storage.as_ref().and_then(|given| Storage::resolve(given, findings));
        let is_sharded = sharding.is_some();
        let mut config =
            spec.config.as_ref().map(|given| config::resolve(given, is_sharded, findings)).unwrap_or_default();
        config::add_implied(&mut config, storage.is_some(), is_sharded);
        let auth = spec.auth.clone().unwrap_or_default();
        let tls = spec.tls.as_ref().and_then(|given| tls::resolve(given, findings));
        let mut instance = Self {
            config,
            storage,
            password: users::password(&auth, findings),
            users: users::resolve(spec.users.as_deref().unwrap_or_default(), !is_sharded, findings),
            password_overlap: users::overlap("spec.auth", auth.rotation_overlap.as_ref(), findings),
            backups: spec.backup.as_ref().and_then(|given| Backups::resolve(given, findings)),
            arrival: Arrival::resolve(spec, tls.is_some(), findings),
            peer_site: PeerSite::resolve(spec, findings),
            tls,
            reach: Reach::resolve(spec, is_sharded, findings),
            paused: spec.paused.unwrap_or(false),
            restarted_at: restarted_at(spec.restarted_at.as_ref(), findings),
            accepts_data_loss: spec.accept_data_loss.unwrap_or(false),
            min_replicas_to_write: min_replicas_to_write(spec.min_replicas_to_write, count, findings),
            sentinels: sentinels(&spec.sentinel.clone().unwrap_or_default(), &data, is_sharded, findings),
            haproxy: haproxy(&spec.haproxy.clone().unwrap_or_default(), &data, findings),
            gateway: Gateway::resolve(&spec.gateway.clone().unwrap_or_default(), &data, findings),
            data,
            sharding,
        };
        let has_own_limit =
            spec.pdb.as_ref().is_some_and(|pdb| pdb.max_unavailable.is_some() || pdb.min_available.is_some());
        if !has_own_limit && instance.has_only_unsaved_copy() {
            // An eviction would discard the only copy of the data.
            instance.data.pdb = instance.data.pdb.map(|_| pdb::Pdb::MaxUnavailable(pdb::Amount::Pods(0)));
        }
        instance.reach.external.as_ref().inspect(|external| external.check_with(&instance, findings));
        instance
    }

    /// Returns the name of the spec field that sets how many copies of the data there are.
    pub fn replicas_field(&self) -> &'static str {
        if self.sharding.is_some() { "spec.replicasPerShard" } else { "spec.replicas" }
    }

    /// Returns the name of the spec field that stops every pod.
    pub fn stop_field(&self) -> &'static str {
        if self.sharding.is_some() { "spec.stopped" } else { "spec.replicas" }
    }

    /// Returns the pods of a component, or `None` for a proxy that is disabled.
    pub fn pods(&self, component: Component) -> Option<&Pods> {
        match component {
            Component::Redis => Some(&self.data),
            Component::Sentinel => Some(&self.sentinels.pods),
            Component::Haproxy => self.haproxy.as_ref().map(|haproxy| &haproxy.pods),
            Component::Gateway => self.gateway.as_ref().map(|gateway| &gateway.pods),
        }
    }

    /// Returns the proxy that applications should use, if there is one.
    pub fn preferred_proxy(&self) -> Option<Component> {
        [Component::Gateway, Component::Haproxy].into_iter().find(|each| self.pods(*each).is_some())
    }

    /// Returns the HAProxy port that routes to the replicas, if there is one.
    pub fn read_port(&self) -> Option<u16> {
        self.haproxy.as_ref()?.tuning.read_port
    }

    /// Returns the desired number of pods of a component. In a cluster, this is per shard.
    pub fn count(&self, component: Component) -> u32 {
        self.pods(component).map_or(0, |pods| pods.count)
    }

    /// Returns the desired number of pods of a component over all shards.
    pub fn total(&self, component: Component) -> u32 {
        self.count(component) * self.sharding.as_ref().map_or(1, |sharding| sharding.shards)
    }

    /// Returns true if the files in a pod's data directory are a copy of the data, and not just left over from a sync.
    pub fn persists(&self) -> bool {
        self.storage.is_some() || self.writes_files()
    }

    /// Returns true if the server keeps an append-only file or takes snapshots.
    pub fn writes_files(&self) -> bool {
        is_append_only(&self.config) || takes_snapshots(&self.config)
    }

    /// Returns true if the server takes snapshots but keeps no append-only file.
    pub fn keeps_only_snapshots(&self) -> bool {
        takes_snapshots(&self.config) && !is_append_only(&self.config)
    }

    /// Returns true if the data survives a stop of every pod.
    pub fn is_durable(&self) -> bool {
        self.storage.is_some() && self.writes_files()
    }

    /// Returns true if the one data pod holds the only copy of the data, does not save it, and may not lose it.
    pub(super) fn has_only_unsaved_copy(&self) -> bool {
        self.data.count == 1 && !self.is_durable() && !self.accepts_data_loss
    }

    /// Returns the spec values that can be changed only by replacing a pod. None of them comes from the operator
    /// itself, so upgrading the operator changes none.
    pub fn pod_inputs(&self, component: Component) -> BTreeMap<&'static str, Value> {
        let Some(pods) = self.pods(component) else { return BTreeMap::new() };
        let needs_password =
            component == Component::Redis || (component == Component::Sentinel && self.sentinels.need_password);
        let password = match &self.password {
            Password::Generated if needs_password => json!("generated"),
            Password::FromSecret { name, key } if needs_password => json!([name, key]),
            _ => Value::Null,
        };
        let amounts = |side: &Option<BTreeMap<String, RawQuantity>>| -> BTreeMap<String, String> {
            let by_value =
                |text: &str| text.parse::<Quantity>().map_or_else(|_| text.to_owned(), |amount| amount.canonical());
            side.iter().flatten().map(|(name, amount)| (name.clone(), by_value(&amount.0))).collect()
        };
        let mut inputs = BTreeMap::from([
            ("image", json!(pods.image)),
            ("resources", json!([amounts(&pods.resources.requests), amounts(&pods.resources.limits)])),
            ("podTemplate", json!(pods.template.spec.clone().unwrap_or_default())),
            ("auth", password),
        ]);
        // A running pod's agent may be from a release without the read port, so adding that port needs a new pod.
        if component == Component::Haproxy && self.read_port().is_some() {
            inputs.insert("readPort", true.into());
        }
        // Servers and Sentinels switch to TLS while they run. A gateway does not.
        if component == Component::Gateway && self.tls.is_some() {
            inputs.insert("tls", true.into());
        }
        inputs
    }
}

fn restarted_at(given: Option<&String>, findings: &mut Findings) -> Option<String> {
    if given.is_some_and(|text| text.len() > LONGEST_RESTARTED_AT) {
        findings.refuse("spec.restartedAt", format!("this is longer than {LONGEST_RESTARTED_AT} bytes; use a time"));
        return None;
    }
    given.filter(|text| !text.is_empty()).cloned()
}

fn min_replicas_to_write(given: Option<i32>, data_pods: u32, findings: &mut Findings) -> u32 {
    const FIELD: &str = "spec.minReplicasToWrite";
    let wanted = findings.count(FIELD, given, 0, 0..=MOST_PODS - 1);
    let Some(replicas) = data_pods.checked_sub(1).filter(|replicas| wanted > *replicas) else { return wanted };
    let fix = format!("use at most {replicas}, or raise spec.replicas to {}", wanted + 1);
    findings
        .refuse(FIELD, format!("the master would never have {wanted} replicas, and would refuse every write; {fix}"));
    0
}

/// Checks that the name of a `Redis` is valid in the names of its Services and pods.
pub fn check_name(name: &str, findings: &mut Findings) {
    crate::naming::check_name(name, "-sentinel", findings);
}

fn sentinels(spec: &SentinelSpec, data: &Pods, is_sharded: bool, findings: &mut Findings) -> Sentinels {
    let usual = if data.count == 1 || is_sharded { 0 } else { 3 };
    let count = findings.count("spec.sentinel.replicas", spec.replicas, usual, 0..=MOST_SENTINELS);
    if count == 0 && usual > 0 && data.count > 1 {
        let message = format!("{} data pods need Sentinels to fail over; use 3, or set spec.replicas to 1", data.count);
        findings.refuse("spec.sentinel.replicas", message);
    }
    let quorum = quorum(spec.quorum, count, findings);
    let pdb = pdb::resolve_for_sentinels(&spec.pdb.clone().unwrap_or_default(), count, quorum, findings);

    let master_name = spec.master_name.clone().unwrap_or_else(|| built_in::MASTER_NAME.to_owned());
    if !is_plain_word(&master_name) {
        findings.refuse(
            "spec.sentinel.masterName",
            "Sentinel cannot carry this name; use letters, digits, '-', '_' and '.'",
        );
    }
    let mut interval = |field: &str, given: &Option<DurationText>, default: Duration| {
        findings.duration(field, given.as_ref(), SHORTEST_INTERVAL..=Duration::from_secs(3600)).unwrap_or(default)
    };
    let down_after = interval("spec.sentinel.downAfter", &spec.down_after, built_in::DOWN_AFTER);
    let failover_timeout =
        interval("spec.sentinel.failoverTimeout", &spec.failover_timeout, built_in::FAILOVER_TIMEOUT);
    let parallel_syncs =
        findings.count("spec.sentinel.parallelSyncs", spec.parallel_syncs, built_in::PARALLEL_SYNCS, 1..=MOST_PODS);

    let pods = PodsSpec {
        image: spec.image.as_ref(),
        resources: spec.resources.as_ref(),
        template: spec.pod_template.as_ref(),
    };
    let running = if data.count == 0 { 0 } else { count };
    Sentinels {
        pods: Pods::resolve(Component::Sentinel, pods, &data.image, running, pdb, findings),
        need_password: spec.auth.as_ref().and_then(|auth| auth.enabled).unwrap_or(true),
        tuning: SentinelTuning { master_name, quorum, down_after, failover_timeout, parallel_syncs },
    }
}

fn quorum(given: Option<i32>, sentinels: u32, findings: &mut Findings) -> u32 {
    let majority = majority(sentinels);
    let Some(given) = given else { return majority };
    u32::try_from(given).ok().filter(|quorum| (1..=sentinels).contains(quorum)).unwrap_or_else(|| {
        let message = match sentinels {
            0 => "there are no Sentinels to form a quorum; remove it, or set spec.sentinel.replicas".to_owned(),
            _ => format!(
                "{given} is out of range for {sentinels} Sentinels; use 1 to {sentinels}, or remove it for a majority"
            ),
        };
        findings.refuse("spec.sentinel.quorum", message);
        majority
    })
}

fn haproxy(spec: &HaproxySpec, data: &Pods, findings: &mut Findings) -> Option<Haproxy> {
    let enabled = spec.enabled.unwrap_or(false);
    let count = findings.count("spec.haproxy.replicas", spec.replicas, built_in::HAPROXY_REPLICAS, 1..=MOST_PODS);
    let running = if enabled && data.count > 0 { count } else { 0 };
    let pdb = pdb::resolve("spec.haproxy.pdb", &spec.pdb.clone().unwrap_or_default(), running, 1, findings);

    let timeouts = Timeouts::resolve(&spec.timeouts.clone().unwrap_or_default(), findings);
    let tuning = HaproxyTuning {
        connect_timeout: timeouts.connect.unwrap_or(built_in::CONNECT_TIMEOUT),
        client_timeout: timeouts.client.unwrap_or(built_in::IDLE_TIMEOUT),
        server_timeout: timeouts.server.unwrap_or(built_in::IDLE_TIMEOUT),
        tunnel_timeout: timeouts.idle,
        check_interval: findings
            .duration(
                "spec.haproxy.checkInterval",
                spec.check_interval.as_ref(),
                SHORTEST_INTERVAL..=Duration::from_secs(30),
            )
            .unwrap_or(built_in::CHECK_INTERVAL),
        max_connections: findings.count(
            "spec.haproxy.maxConnections",
            spec.max_connections,
            built_in::MAX_CONNECTIONS,
            1..=100_000,
        ),
        read_port: read_port(spec.read_port, findings),
    };
    let pods = PodsSpec {
        image: spec.image.as_ref(),
        resources: spec.resources.as_ref(),
        template: spec.pod_template.as_ref(),
    };
    let pods = Pods::resolve(Component::Haproxy, pods, built_in::HAPROXY_IMAGE, running, pdb, findings);
    enabled.then_some(Haproxy { pods, tuning })
}

fn read_port(given: Option<i32>, findings: &mut Findings) -> Option<u16> {
    const FIELD: &str = "spec.haproxy.readPort";
    let port = service::port(FIELD, given, findings)?;
    if Component::Haproxy.ports().iter().any(|(_, taken)| *taken == port) {
        findings.refuse(FIELD, format!("the Service has {port} already; use another, such as {}", names::READ_PORT));
    }
    Some(port)
}

impl Instance {
    /// Returns what the agents of this instance get in their ConfigMap, without its revision.
    pub fn settings(&self, name: &InstanceName) -> Settings {
        Settings {
            revision: String::new(),
            instance: name.clone(),
            data_pods: self.data.count,
            config: self.config.clone(),
            persists: self.persists(),
            min_replicas_to_write: self.min_replicas_to_write,
            sentinels: self.sentinels.pods.count,
            sentinel: self.sentinels.tuning.clone(),
            haproxy: self.haproxy.as_ref().map(|haproxy| haproxy.tuning.clone()),
            gateway: self.gateway.as_ref().map(|gateway| gateway.tuning),
            node_timeout: self.sharding.as_ref().map(|sharding| sharding.node_timeout),
            awaits_backup: self.sharding.is_some() && self.arrival.phase == Some(ArrivalPhase::Fetching),
            announces_hostnames: self.reach.announces_hostnames,
            requires_signatures: true,
        }
    }
}
