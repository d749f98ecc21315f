//! Translates spotahome's `RedisFailover`, in `v1` and in the older `v1alpha2`.

use redisop_protocol::names::{COMPONENT_LABEL, Component, REDIS_PORT, TargetKind};

use super::config::{self, Settings};
use super::draft::Draft;
use super::origin::{Field, Origin};
use super::pods::{self, OldLabels, Pods};
use super::services::{OldService, ServiceTarget};
use super::{Input, image};

const DEFAULT_IMAGE: &str = "redis:6.2.6-alpine";

/// Translates a `RedisFailover` into a `Redis` with Sentinels.
pub fn translate<'a>(origin: &'a Origin, input: &'a Input<'a>) -> Draft<'a> {
    let mut draft = Draft::of_resource(TargetKind::Redis, origin, input);
    let spec = origin.root().at("spec");
    let (redis, sentinel) = (spec.at("redis"), spec.at("sentinel"));
    let old = old_labels(origin);
    for (component, from) in [(Component::Redis, &redis), (Component::Sentinel, &sentinel)] {
        let mut pods = Pods { draft: &mut draft, component };
        component_fields(&mut pods, from, &old);
        if spec.at("hardAntiAffinity").flag() == Some(true) {
            pods.keep_apart(&spec.at("hardAntiAffinity"));
        }
    }
    image::choose(&mut draft, &image_of(&redis), input);
    image::leave_sentinels(&sentinel.at("image"));

    [&spec, &spec.at("auth")].into_iter().for_each(|section| draft.insist_on_section(section));
    draft.copy("spec.auth.secretName", &spec.at("auth.secretPath"));
    let mut settings = Settings::default();
    settings.read(&redis.at("customConfig"));
    settings.write(&mut draft);
    if !draft.has("spec.auth") {
        draft.set("spec.auth.enabled", false);
    }
    draft.set("spec.sentinel.masterName", "mymaster");
    draft.set("spec.sentinel.auth.enabled", false);
    config::sentinel(&mut draft, &sentinel.at("customConfig"));
    redis.at("customCommandRenames").leave("commands keep their names; the rules of spec.users can deny them");

    pods::storage(&mut draft, &redis.at("storage.persistentVolumeClaim.spec"));
    pods::leave_deletion(&redis.at("storage.keepAfterDeletion"));
    pods::pvc_metadata(&mut draft, &redis.at("storage.persistentVolumeClaim.metadata"));
    redis.at("storage.persistentVolumeClaim.metadata.name").leave("PVCs are named after their pods");

    let source = spec.at("bootstrapNode");
    draft.put("spec.replicaOf.host", source.at("host").text(), &source.at("host"));
    draft.put("spec.replicaOf.port", source.at("port").number(), &source.at("port"));
    if source.is_set() {
        draft.copy("spec.replicaOf.secretName", &spec.at("auth.secretPath"));
    }
    source.at("allowSentinels").leave("the Sentinels run from the start");
    services(&mut draft, &origin.name(), &redis, &sentinel);
    draft
}

fn component_fields<'a>(pods: &mut Pods<'_, 'a>, from: &Field<'a>, old: &OldLabels) {
    let section = pods.component.field();
    let count = from.at("replicas").number().filter(|count| *count > 0).unwrap_or(3);
    pods.draft.put(&format!("{section}.replicas"), Some(count), &from.at("replicas"));
    pods.common(from, old);
    pods.resources(&from.at("resources"));
    pods.pulling(&from.at("imagePullPolicy"), &from.at("imagePullSecrets"));
    pods.security(&from.at("securityContext"), &from.at("containerSecurityContext"));
    pods.extras(from);
    pods.draft.copy(&pods.pod("terminationGracePeriodSeconds"), &from.at("terminationGracePeriod"));
    let no_pdb = from.at("disablePodDisruptionBudget");
    pods.draft.put(&format!("{section}.pdb.enabled"), no_pdb.flag().map(|is_off| !is_off), &no_pdb);
    pods.draft.copy_texts(&format!("{section}.service.annotations"), &from.at("serviceAnnotations"));
    pods::leave_exporter(&from.at("exporter"));
    for script in ["shutdownConfigMap", "startupConfigMap"] {
        from.at(script).leave("the agent starts the server, and hands over before it stops");
    }
}

fn image_of(redis: &Field<'_>) -> String {
    match (redis.at("image").text(), redis.at("version").text()) {
        (image, Some(tag)) => format!("{}:{tag}", image.as_deref().unwrap_or("redis")),
        (image, None) => image.unwrap_or(DEFAULT_IMAGE.to_owned()),
    }
}

fn old_labels(origin: &Origin) -> OldLabels {
    let name = origin.name();
    [Component::Redis, Component::Sentinel].into_iter().fold(OldLabels::default(), |old, component| {
        let own = [
            ("app.kubernetes.io/name", name.as_str()),
            ("redisfailovers.databases.spotahome.com/name", name.as_str()),
            ("app.kubernetes.io/part-of", "redis-failover"),
            ("app.kubernetes.io/managed-by", "redis-operator"),
            (COMPONENT_LABEL, component.as_str()),
        ];
        old.with(component, &own, &origin.root().at("metadata.labels"))
    })
}

fn services(draft: &mut Draft<'_>, name: &str, redis: &Field<'_>, sentinel: &Field<'_>) {
    let port = redis.at("port").number();
    if port.is_some_and(|port| port != i64::from(REDIS_PORT)) {
        redis.at("port").reject("the servers listen on 6379; the Services under the old names keep the old port");
    }
    let of_servers = |prefix: &str, target: ServiceTarget| {
        OldService::new(format!("{prefix}-{name}"), target).on(port).annotated(&redis.at("serviceAnnotations"))
    };
    draft.old_services = vec![
        OldService::new(format!("rfs-{name}"), ServiceTarget::Sentinels).annotated(&sentinel.at("serviceAnnotations")),
        of_servers("rfrm", ServiceTarget::Master),
        of_servers("rfrs", ServiceTarget::Replicas),
    ];
}
