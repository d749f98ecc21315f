//! Translates the four kinds of OT-CONTAINER-KIT's operator, in `v1beta1` and `v1beta2`.

mod sentinel;

use redisop_api::redis::NODE_PORT;
use redisop_protocol::names::{Component, REDIS_PORT, TargetKind};
use serde_json::{Value, json};

pub use self::sentinel::stray as stray_sentinel;
use super::config::Settings;
use super::draft::{Draft, is_bookkeeping, outside_type};
use super::origin::{Family, Field, Origin};
use super::pods::{self, OldLabels, Pods};
use super::services::{OldService, ServiceTarget};
use super::{Input, image};

/// Translates a `Redis`, or a `RedisReplication` together with its Sentinels.
pub fn redis<'a>(origin: &'a Origin, input: &'a Input<'a>) -> Draft<'a> {
    let (spec, name) = (origin.root().at("spec"), origin.name());
    // The earliest release had one kind for everything.
    if spec.at("mode").text().is_some_and(|mode| mode.eq_ignore_ascii_case("cluster")) {
        return cluster(origin, input);
    }
    let mut draft = Draft::of_resource(TargetKind::Redis, origin, input);
    let is_replicated = origin.family == Family::Replication;
    let count = if is_replicated { spec.at("clusterSize").number().unwrap_or(3) } else { 1 };
    draft.put("spec.replicas", Some(count), &spec.at("clusterSize"));

    let watchers = sentinel::of(origin, input).filter(|_| is_replicated);
    let setup = if is_replicated { "replication" } else { "standalone" };
    let old = old_labels(OldLabels::default(), Component::Redis, origin, &name, [setup, setup]);
    let old = sentinel::labelled(old, origin, watchers);
    servers(&mut draft, &spec, &spec, &old, input);
    Pods { draft: &mut draft, component: Component::Redis }.pdb(&spec.at("pdb"));

    let services = old_services(&mut draft, origin, &name, ServiceTarget::Master);
    draft.old_services = services.into();
    if is_replicated {
        draft.old_services.push(OldService::new(format!("{name}-master"), ServiceTarget::Master));
        draft.old_services.push(OldService::new(format!("{name}-replica"), ServiceTarget::Replicas));
        sentinel::carry(&mut draft, watchers, &old);
    }
    draft
}

/// Translates a `RedisCluster`. Its leaders become shards, and its followers become their replicas.
pub fn cluster<'a>(origin: &'a Origin, input: &'a Input<'a>) -> Draft<'a> {
    let mut draft = Draft::of_resource(TargetKind::RedisCluster, origin, input);
    let (spec, name) = (origin.root().at("spec"), origin.name());
    let (leader, follower) = (spec.any(&["redisLeader", "master"]), spec.any(&["redisFollower", "slave"]));
    let size = spec.any(&["clusterSize", "size"]);
    let usual = size.number().unwrap_or(3);
    let [shards, followers] = [&leader, &follower].map(|group| group.at("replicas").number().unwrap_or(usual));
    draft.put("spec.shards", Some(shards), &leader.at("replicas").or(size.clone()));
    let each = (followers + shards - 1) / shards.max(1);
    draft.put("spec.replicasPerShard", Some(each), &follower.at("replicas").or(size));
    if each * shards != followers {
        draft
            .notes
            .push(format!("every shard has as many replicas, so {followers} followers become {}", each * shards));
    }

    let groups = ["leader", "follower"].map(|role| (role, format!("{name}-{role}")));
    let old = groups.iter().fold(OldLabels::default(), |old, (role, set)| {
        old_labels(old, Component::Redis, origin, set, ["cluster", role])
    });
    servers(&mut draft, &spec, &leader, &old, input);
    for (key, field) in follower.entries() {
        if field.raw() == leader.child(key).raw() && key != "pdb" {
            field.take();
        }
        field.leave("any pod may become the master, so all are set up like the leaders");
    }
    leader.at("pdb").leave("each shard has a PDB of its own, which lets one pod go at a time");
    spec.at("clusterVersion").take();
    let persists = spec.at("persistenceEnabled");
    if persists.flag() == Some(false) && draft.has("spec.storage") {
        persists.reject("with storage, the data is saved; spec.config can switch appendonly and save off");
    }
    for field in ["storage.nodeConfVolume", "storage.nodeConfVolumeClaimTemplate"] {
        spec.at(field).leave("nodes.conf is kept beside the data");
    }

    let service = spec.at("kubernetesConfig.service");
    if outside_type(&service) == Some(NODE_PORT) {
        // With this type, the old operator gives each pod a node port, and has the pod announce it.
        draft.give_external_access(&service.at("serviceType"), &service);
    }
    let port = spec.at("port").number();
    if port.is_some_and(|port| port != i64::from(REDIS_PORT)) {
        spec.at("port").reject("the servers listen on 6379; the Services under the old names keep the old port");
    }
    let mut services = vec![OldService::new(format!("{name}-master"), ServiceTarget::AnyServer)];
    groups.iter().for_each(|(_, set)| services.extend(old_services(&mut draft, origin, set, ServiceTarget::AnyServer)));
    draft.old_services = services.into_iter().map(|service| service.on(port)).collect();
    draft
}

/// Translates the servers' settings. `group` is the section that places the pods: the spec, or a cluster's leaders.
fn servers<'a>(draft: &mut Draft<'a>, spec: &Field<'a>, group: &Field<'a>, old: &OldLabels, input: &'a Input<'a>) {
    let general = spec.any(&["kubernetesConfig", "global"]);
    image::choose(draft, &general.at("image").text().unwrap_or_default(), input);
    let mut pods = Pods { draft, component: Component::Redis };
    pod_fields(&mut pods, spec, &general, old);
    if group.path != spec.path {
        pods.common(group, old);
        pods.resources(&group.at("resources"));
        security(&mut pods, group);
    }
    pods.volumes(&spec.at("storage.volumeMount.volume"), &spec.at("storage.volumeMount.mountPath"));
    pods::storage(draft, &spec.at("storage.volumeClaimTemplate.spec"));
    pods::pvc_metadata(draft, &spec.at("storage.volumeClaimTemplate.metadata"));
    pods::leave_deletion(&spec.at("storage.keepAfterDelete"));

    let secret = general.any(&["redisSecret", "existingPasswordSecret"]);
    [spec, &general, &secret].into_iter().for_each(|section| draft.insist_on_section(section));
    draft.copy("spec.auth.secretName", &secret.at("name"));
    draft.copy("spec.auth.key", &secret.at("key"));
    general.at("password").text().filter(|_| !secret.is_set()).inspect(|password| draft.keep_password(password));
    let sections = if group.path == spec.path { vec![spec] } else { vec![spec, group] };
    settings(draft, &sections, input);
    let acl = spec.at("acl");
    acl.leave("its users are in a Secret or a volume; list them in spec.users");
    match draft.has("spec.auth") {
        true => {}
        false if acl.is_set() => draft.notes.push("the ACL file may hold a password, so ours generates one".to_owned()),
        false => draft.set("spec.auth.enabled", false),
    }
    tls(draft, &spec.at("TLS"));
}

fn settings<'a>(draft: &mut Draft<'a>, sections: &[&Field<'a>], input: &'a Input<'a>) {
    const KEYS: [&str; 3] = ["additionalRedisConfig", "dynamicConfig", "maxMemoryPercentOfLimit"];
    let mut settings = Settings::default();
    for config in sections.iter().map(|section| section.at("redisConfig")) {
        if config.entries().iter().all(|(key, _)| !KEYS.iter().any(|known| known.eq_ignore_ascii_case(key))) {
            settings.read(&config);
        }
        settings.read_config_map(&config.at(KEYS[0]), &["redis-additional.conf"], input);
        settings.read(&config.at(KEYS[1]));
        config.at(KEYS[2]).leave("maxmemory is 75% of the memory limit, unless spec.config sets it");
    }
    settings.write(draft);
}

fn pod_fields<'a>(pods: &mut Pods<'_, 'a>, spec: &Field<'a>, general: &Field<'a>, old: &OldLabels) {
    pods.common(spec, old);
    pods.resources(&general.at("resources"));
    pods.pulling(&general.at("imagePullPolicy"), &general.at("imagePullSecrets"));
    security(pods, spec);
    for sidecar in spec.at("sidecars").items() {
        let mut container = sidecar.take().cloned();
        if let Some(fields) = container.as_mut().and_then(Value::as_object_mut) {
            fields.remove("mountPath").map(|mounts| fields.insert("volumeMounts".into(), mounts));
        }
        pods.draft.put(&pods.pod("containers.-"), container, &sidecar);
    }
    let init = spec.at("initContainer");
    if let Some(fields) = init.raw().as_object().filter(|_| init.at("enabled").flag() == Some(true)) {
        let own = fields.clone().into_iter().filter(|(key, _)| key != "enabled");
        let container: Value = own.chain([("name".to_owned(), json!("init"))]).collect();
        pods.draft.notes.push(format!("{} mounts no volume now; add those that it needs", init.path));
        pods.draft.put(&pods.pod("initContainers.-"), Some(container), &init);
    }
    spec.at("env").leave("it steers the scripts of the old image; server settings go in spec.config");
    general.at("updateStrategy").leave("the controller replaces the pods, the master last");
    pods::leave_exporter(&spec.at("redisExporter"));
}

/// Translates the security contexts. Up to release 0.14, `securityContext` applied to the pod and not the container.
fn security<'a>(pods: &mut Pods<'_, 'a>, from: &Field<'a>) {
    const PODS_OWN: [&str; 4] = ["fsGroup", "fsGroupChangePolicy", "supplementalGroups", "sysctls"];
    let (pod, either) = (from.at("podSecurityContext"), from.at("securityContext"));
    if PODS_OWN.iter().any(|key| either.at(key).is_set()) && !pod.is_set() {
        pods.security(&either, &pod);
    } else {
        pods.security(&pod, &either);
    }
}

fn tls<'a>(draft: &mut Draft<'a>, from: &Field<'a>) {
    if from.is_set() {
        draft.set("spec.tls.enabled", true);
    }
    draft.copy("spec.tls.secretName", &from.at("secret.secretName"));
    for (field, ours) in [("ca", "ca.crt"), ("cert", "tls.crt"), ("key", "tls.key")] {
        if from.at(field).text().is_some_and(|key| key != ours) {
            from.at(field).reject(format!("the Secret must have this under the key {ours}"));
        }
    }
}

fn old_labels(old: OldLabels, component: Component, origin: &Origin, set: &str, [setup, role]: [&str; 2]) -> OldLabels {
    let own = [("app", set), ("redis_setup_type", setup), ("role", role)];
    old.with(component, &own, &origin.root().at("metadata.labels"))
}

/// Returns the old operator's three Services for a StatefulSet. The first has the resource's annotations.
fn old_services<'a>(draft: &mut Draft<'a>, origin: &'a Origin, set: &str, target: ServiceTarget) -> [OldService; 3] {
    let (to, listed) = if target == ServiceTarget::Sentinels {
        ("spec.sentinel.service", target)
    } else {
        ("spec.service", ServiceTarget::AnyServer)
    };
    let mut plain = OldService::new(set.to_owned(), target).annotated(&origin.root().at("metadata.annotations"));
    plain.annotations.retain(|key, _| !is_bookkeeping(key));
    let wanted = origin.root().at("spec").any(&["kubernetesConfig.service", "service"]);
    [
        plain,
        OldService::new(format!("{set}-headless"), listed).headless(),
        OldService::new(format!("{set}-additional"), target).exposed(draft, to, &wanted),
    ]
}
