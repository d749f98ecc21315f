//! A `Redis` or a `RedisCluster` on the rig: its spec, its credentials and its pods.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::Signal;
use redis::RedisConnectionInfo;
use redisop_api::findings::Findings;
use redisop_api::redis::{Instance as Spec, Password};
use redisop_api::target::Target;
use redisop_certs::issue::Bundle;
use redisop_protocol::access::{
    ACCESS_FILE, Access, Bus, BusStage, Certificates, DEFAULT_USER, GATEWAY_ACCESS_FILE, Login, PROXY_ACCESS_FILE,
};
use redisop_protocol::internal_passwords::{InternalPasswords, InternalUser, PasswordSet, hashed};
use redisop_protocol::names::{Component, InstanceName, REDIS_PORT, SENTINEL_PORT, TargetKind};
use redisop_protocol::report::Unreachable;
use redisop_protocol::settings::{
    DATA_DIR, MEMORY_LIMIT_FILE, PASSWORD_FILE, POD_DIR, SECRETS_DIR, SETTINGS_DIR, SETTINGS_FILE, Settings,
};
use redisop_topology::pod_set::PodView;
use serde_json::Value;

use super::controller::{self, Controller};
use super::network::Network;
use super::pod::PodSpec;
use super::{Fault, Pod, disk, lock, replace_file, state_path};
use crate::database::Route;
use crate::{Database, eventually, space};

/// Every user of every instance has this one, so that only the internal passwords keep two of them apart.
const CLIENT_PASSWORD: &str = "one for \"all\" #$%\\ é";

/// A handle to an instance. Its pods run until the test ends.
#[derive(Clone)]
pub struct RigInstance(Arc<State>);

struct State {
    name: InstanceName,
    network: Arc<Network>,
    directory: PathBuf,
    /// The passwords of the internal users start with this.
    secret: u64,
    wanted: Mutex<Wanted>,
    /// By name. A pod whose power is cut stays here, as it would in Kubernetes.
    pods: Mutex<BTreeMap<String, Arc<Pod>>>,
    /// The volumes that outlive their pods, by pod name.
    claims: Mutex<BTreeMap<String, PathBuf>>,
    controller: Controller,
}

struct Wanted {
    written: Value,
    spec: Spec,
    revision: u32,
}

/// How a pod ends.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// The agent gets `SIGTERM`, and all the time that it needs.
    Gracefully,
    /// Its processes are killed.
    ByForce,
}

impl RigInstance {
    pub(super) fn create(
        network: &Arc<Network>,
        kind: TargetKind,
        name: &str,
        written: Value,
        bus_stage: BusStage,
    ) -> Result<Self> {
        let name = InstanceName::new("rig", name).of_kind(kind);
        let instance = Self(Arc::new(State {
            network: network.clone(),
            directory: state_path(format!("instances/{}", name.name)),
            secret: fastrand::u64(..),
            wanted: Mutex::new(Wanted { spec: resolve(&name, &written)?, written, revision: 0 }),
            pods: Mutex::default(),
            claims: Mutex::default(),
            controller: Controller::default(),
            name,
        }));
        instance.write_secrets(bus_stage)?;
        instance.patch(serde_json::json!({}))?;
        controller::spawn(&instance);
        Ok(instance)
    }

    /// Merges this into the spec, hands the settings to the agents, and starts the pods that are missing.
    /// It replaces no pod, and stops none.
    pub fn patch(&self, patch: Value) -> Result<()> {
        let mut wanted = lock(&self.0.wanted);
        json_patch::merge(&mut wanted.written, &patch);
        wanted.spec = resolve(&self.0.name, &wanted.written)?;
        wanted.revision += 1;
        let settings = Settings { revision: wanted.revision.to_string(), ..wanted.spec.settings(&self.0.name) };
        drop(wanted);
        replace_file(&self.0.directory.join("settings").join(SETTINGS_FILE), serde_json::to_vec(&settings)?)?;
        for name in self.wanted_pods()? {
            if self.pod(&name).is_err() {
                self.start_pod(&name, None)?;
            }
        }
        Ok(())
    }

    fn write_secrets(&self, bus_stage: BusStage) -> Result<()> {
        let (spec, secrets) = (self.spec()?, self.0.directory.join("secrets"));
        ensure!(spec.tls.is_none(), "the rig has no TLS");
        fs::create_dir_all(&secrets)?;
        fs::create_dir_all(self.0.directory.join("settings"))?;
        let mut access =
            Access { revision: "1".into(), are_sentinels_open: !spec.sentinels.need_password, ..Access::default() };
        let used = PasswordSet::collect(|user| self.internal_password(user).ok()).context("a password is missing")?;
        access.internal = Some(InternalPasswords { used, rotation: None });
        if spec.sharding.is_some() {
            let issued = Bundle::default().renewed(&self.0.name.cluster_service(), time::OffsetDateTime::now_utc())?;
            let Bundle { trusted, certificate, key, .. } = issued.context("no certificate was issued")?;
            let certificates = Certificates { trusted, certificate, key, ..Certificates::default() };
            access.bus = Some(Bus { certificates, stage: bus_stage });
        }
        let login = Login { hashes: vec![hashed(CLIENT_PASSWORD.as_bytes())], ..Login::default() };
        for user in spec.users {
            access.users.insert(user.name, Login { rules: user.rules, ..login.clone() });
        }
        if spec.password != Password::None {
            access.users.insert(DEFAULT_USER.into(), login);
            fs::write(secrets.join(PASSWORD_FILE), CLIENT_PASSWORD)?;
        }
        self.write_access(&access)
    }

    fn write_access(&self, access: &Access) -> Result<()> {
        for (component, file, content) in [
            (Component::Redis, ACCESS_FILE, serde_json::to_vec(access)?),
            (Component::Haproxy, PROXY_ACCESS_FILE, serde_json::to_vec(&access.for_proxy())?),
            (Component::Gateway, GATEWAY_ACCESS_FILE, serde_json::to_vec(&access.for_gateway())?),
        ] {
            fs::create_dir_all(self.secrets_of(component))?;
            replace_file(&self.secrets_of(component).join(file), content)?;
        }
        Ok(())
    }

    fn secrets_of(&self, component: Component) -> PathBuf {
        self.0.directory.join(if component.is_proxy() { format!("{component}-secrets") } else { "secrets".into() })
    }

    /// Does the controller's part in switching the cluster bus: hands out this stage, and waits until every pod has it.
    pub fn set_bus_stage(&self, stage: BusStage) -> Result<()> {
        self.change_access(|access| access.bus.iter_mut().for_each(|bus| bus.stage = stage))
    }

    /// Changes the logins or certificates, and waits until every pod has applied that.
    pub fn change_access(&self, change: impl FnOnce(&mut Access)) -> Result<()> {
        let path = self.secrets_of(Component::Redis).join(ACCESS_FILE);
        let mut access: Access = serde_json::from_slice(&fs::read(&path)?)?;
        change(&mut access);
        access.revision += "+";
        self.write_access(&access)?;
        eventually("every pod has the change", || {
            let has_it = |pod: &PodView| {
                pod.report().and_then(|report| report.access()).is_some_and(|taken| taken.revision == access.revision)
            };
            ensure!(self.pod_set()?.pods.iter().all(has_it));
            Ok(())
        })
    }

    fn wanted_pods(&self) -> Result<Vec<String>> {
        let (name, spec) = (&self.0.name, self.spec()?);
        let mut pods = vec![];
        if let Some(sharding) = &spec.sharding {
            for shard in 0..sharding.shards {
                pods.extend((0..spec.data.count).map(|ordinal| name.shard_pod(shard, ordinal)));
            }
        } else {
            for component in Component::ALL {
                pods.extend((0..spec.count(component)).map(|ordinal| name.pod(component, ordinal)));
            }
        }
        Ok(pods)
    }

    fn component_of(&self, pod: &str) -> Component {
        let is_of = |component: &Component| self.0.name.ordinal(*component, pod).is_some();
        Component::ALL.into_iter().find(is_of).unwrap_or(Component::Haproxy)
    }

    pub fn pod(&self, name: &str) -> Result<Arc<Pod>> {
        lock(&self.0.pods).get(name).cloned().with_context(|| format!("there is no pod {name}"))
    }

    pub fn pods(&self) -> Vec<Arc<Pod>> {
        lock(&self.0.pods).values().cloned().collect()
    }

    /// Starts a pod from the current spec, at this address or at a new one. With storage, it gets its volume back.
    pub fn start_pod(&self, name: &str, address: Option<IpAddr>) -> Result<()> {
        let (spec, component) = (self.spec()?, self.component_of(name));
        let account = if component == Component::Haproxy { 99 } else { 999 };
        let mut volumes = vec![(self.0.directory.join("settings"), SETTINGS_DIR.to_owned())];
        volumes.push((self.secrets_of(component), SECRETS_DIR.to_owned()));
        if component == Component::Redis {
            // The agent learns of the limit, and nothing enforces it.
            let downward = self.0.directory.join(name);
            fs::create_dir_all(&downward)?;
            let limit = spec.data.memory_limit().map(|bytes| bytes.to_string());
            fs::write(downward.join(MEMORY_LIMIT_FILE), limit.unwrap_or_default())?;
            volumes.push((downward, POD_DIR.to_owned()));
            let claim = lock(&self.0.claims).get(name).cloned().filter(|_| spec.storage.is_some());
            let volume = claim.map_or_else(|| disk::new_volume(account), Ok)?;
            lock(&self.0.claims).insert(name.to_owned(), volume.clone());
            volumes.push((volume, DATA_DIR.to_owned()));
        }
        // The rig mounts the agent into any image, so a gateway needs none of its own.
        let owner = if component == Component::Gateway { Component::Redis } else { component };
        let image = spec.pods(owner).context("the spec has no such pods")?.image.clone();
        self.add_pod(PodSpec { name: name.to_owned(), role: component.as_str(), image, account, volumes }, address)
    }

    fn add_pod(&self, spec: PodSpec, address: Option<IpAddr>) -> Result<()> {
        let pod = Pod::start(spec, self.0.network.attach(address)?)?;
        lock(&self.0.pods).insert(pod.name.clone(), Arc::new(pod));
        self.publish_addresses()
    }

    fn publish_addresses(&self) -> Result<()> {
        let name = &self.0.name;
        // The lock keeps two threads from publishing their lists in the wrong order.
        let pods = lock(&self.0.pods);
        for (component, service) in
            [(Component::Redis, name.of(Component::Redis)), (Component::Sentinel, name.sentinel_peers_service())]
        {
            let members = pods.values().filter(|pod| self.component_of(&pod.name) == component);
            self.0.network.publish(service, members.map(|pod| pod.host.ip).collect())?;
        }
        Ok(())
    }

    /// Stops these pods all at once, and frees their addresses. Nothing brings them back.
    pub fn stop_pods(&self, names: &[impl AsRef<str>], stop: Stop) -> Result<()> {
        let signal = match stop {
            Stop::Gracefully => Signal::SIGTERM,
            Stop::ByForce => Signal::SIGKILL,
        };
        let pods: Vec<Arc<Pod>> = names.iter().map(|name| self.pod(name.as_ref())).collect::<Result<_>>()?;
        pods.iter().try_for_each(|pod| pod.begin_stopping(signal))?;
        for pod in &pods {
            pod.wait_stopped()?;
            pod.host.detach()?;
            lock(&self.0.pods).remove(&pod.name);
            self.publish_addresses()?;
        }
        Ok(())
    }

    /// Stops these pods and starts them at new addresses, as their StatefulSet does after `kubectl delete`.
    pub fn delete_pods(&self, names: &[impl AsRef<str>], stop: Stop) -> Result<()> {
        self.stop_pods(names, stop)?;
        names.iter().try_for_each(|name| self.start_pod(name.as_ref(), None))
    }

    /// Cuts the power of these pods' node, so their peers hear nothing more. They return at new addresses.
    pub fn cut_power(&self, names: &[impl AsRef<str>]) -> Result<Fault<'_>> {
        let pods: Vec<Arc<Pod>> = names.iter().map(|name| self.pod(name.as_ref())).collect::<Result<_>>()?;
        pods.iter().try_for_each(|pod| pod.host.detach())?;
        pods.iter().try_for_each(|pod| pod.begin_stopping(Signal::SIGKILL))?;
        pods.iter().try_for_each(|pod| pod.wait_stopped())?;
        Ok(Fault::ended_by(move || pods.iter().try_for_each(|pod| self.add_pod(pod.spec.clone(), None))))
    }

    pub(super) fn controller(&self) -> &Controller {
        &self.0.controller
    }

    /// The revision of the settings that the pods were last given.
    pub(super) fn revision(&self) -> String {
        lock(&self.0.wanted).revision.to_string()
    }
}

fn resolve(name: &InstanceName, written: &Value) -> Result<Spec> {
    let object = serde_json::from_value(space::resource(&name.kind.to_string(), &name.name, written.clone()))?;
    let mut findings = Findings::default();
    let spec = Target::decode(name.kind, object, &mut findings)?.instance;
    ensure!(findings.faults.is_empty(), "admission would refuse this spec: {:?}", findings.faults);
    Ok(spec)
}

impl Database for RigInstance {
    fn full_name(&self) -> InstanceName {
        self.0.name.clone()
    }

    fn spec(&self) -> Result<Spec> {
        Ok(lock(&self.0.wanted).spec.clone())
    }

    fn pod_views(&self) -> Result<Vec<PodView>> {
        let view = |pod: &Arc<Pod>| PodView {
            name: pod.name.clone(),
            uid: pod.host.link.clone(),
            component: self.component_of(&pod.name),
            shard: self.0.name.place(&pod.name).map(|(shard, _)| shard),
            ip: Some(pod.host.ip),
            node: None,
            role_label: None,
            annotations: BTreeMap::new(),
            has_run: true,
            memory: Default::default(),
            // No kubelet probes it. `wait_converged` asks the agent instead.
            ready: true,
            terminating: pod.is_terminating(),
            trouble: None,
            answer: Err(Unreachable::NotAsked),
        };
        Ok(self.pods().iter().map(view).collect())
    }

    fn client_login(&self) -> Result<RedisConnectionInfo> {
        let login = RedisConnectionInfo::default();
        Ok(if self.spec()?.password == Password::None { login } else { login.set_password(CLIENT_PASSWORD) })
    }

    fn internal_password(&self, user: InternalUser) -> Result<String> {
        Ok(format!("{:x}-{}", self.0.secret, user.key()))
    }

    /// Each connection goes to a random pod of the Service, whether that is ready or not.
    fn route(&self, service: &str) -> Result<Route> {
        let (component, port) = match service {
            "haproxy" => (Component::Haproxy, REDIS_PORT),
            "gateway" => (Component::Gateway, REDIS_PORT),
            "sentinel" => (Component::Sentinel, SENTINEL_PORT),
            "cluster" => (Component::Redis, REDIS_PORT),
            _ => bail!("the {service} Service goes by labels that only the real controller sets"),
        };
        let instance = self.clone();
        Ok(Arc::new(move || {
            let mut pods = instance.pods();
            pods.retain(|pod| instance.component_of(&pod.name) == component);
            // Nothing listens on the test's own loopback, so a Service without pods refuses the connection.
            let ip = fastrand::choice(pods).map_or(IpAddr::from([127, 0, 0, 1]), |pod| pod.host.ip);
            SocketAddr::new(ip, port)
        }))
    }

    fn wait_converged(&self) -> Result<()> {
        eventually("it is healthy, with the current settings", || self.check_converged())?;
        self.controller().check_promises()
    }
}
