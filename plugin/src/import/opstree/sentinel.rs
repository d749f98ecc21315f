//! Translates the Sentinels of a `RedisReplication`, from its `sentinel` section or from a `RedisSentinel`.

use redisop_protocol::names::{Component, TargetKind};

use super::{old_labels, old_services, pod_fields};
use crate::import::draft::{Draft, read_envelope};
use crate::import::origin::{Family, Field, Origin};
use crate::import::pods::{OldLabels, Pods};
use crate::import::services::{OldService, ServiceTarget};
use crate::import::{Input, config, image};

const WATCHED: &str = "spec.redisSentinelConfig.redisReplicationName";

/// Finds the first `RedisSentinel` in the input that watches this `RedisReplication`.
pub fn of<'a>(replication: &Origin, input: &'a Input<'a>) -> Option<&'a Origin> {
    input.beside(replication, Family::Sentinel).find(|each| each.root().at(WATCHED).peek() == replication.name())
}

/// Returns a refused draft for a `RedisSentinel`, or `None` if it is imported together with its `RedisReplication`.
pub fn stray<'a>(origin: &'a Origin, input: &'a Input<'a>) -> Option<Draft<'a>> {
    let watched = origin.root().at(WATCHED).peek();
    let refusal = match input.beside(origin, Family::Replication).find(|each| each.name() == watched) {
        Some(replication) if of(replication, input).is_some_and(|first| std::ptr::eq(first, origin)) => return None,
        Some(_) => format!("another RedisSentinel watches {watched} too, and one set of Sentinels serves a Redis"),
        None => format!("Sentinels are part of our Redis; add the RedisReplication {watched:?} to the input"),
    };
    let mut draft = Draft::named(TargetKind::Redis, origin.name(), origin, input);
    draft.refusals.push(format!("{WATCHED}: {refusal}"));
    Some(draft)
}

/// Adds the labels of the old Sentinel pods. `apart` is the separate `RedisSentinel`, if there is one.
pub fn labelled(old: OldLabels, replication: &Origin, apart: Option<&Origin>) -> OldLabels {
    let set = apart.map_or(format!("{}-s", replication.name()), |apart| format!("{}-sentinel", apart.name()));
    old_labels(old, Component::Sentinel, apart.unwrap_or(replication), &set, ["sentinel"; 2])
}

/// Adds the Sentinels to the draft, from the `RedisSentinel` `apart` or else from the replication's own section.
pub fn carry<'a>(draft: &mut Draft<'a>, apart: Option<&'a Origin>, old: &OldLabels) {
    let replication = draft.origins[0];
    let built_in = replication.root().at("spec.sentinel");
    let servers_secret = replication.root().at("spec.kubernetesConfig.redisSecret");
    let Some(origin) = apart else {
        if built_in.at("size").number().is_some_and(|size| size > 0) {
            draft.set("spec.sentinel.masterName", "mymaster");
            draft.put("spec.sentinel.replicas", built_in.at("size").number(), &built_in.at("size"));
            fields(draft, [&built_in; 3], old);
            password(draft, &built_in.at("redisSecret").or(servers_secret.clone()), &servers_secret);
            draft
                .old_services
                .push(OldService::new(format!("{}-s-hl", replication.name()), ServiceTarget::Sentinels).headless());
        } else {
            draft.notes.push("the input has no Sentinels for it; if it has some, add their RedisSentinel".to_owned());
        }
        return;
    };
    draft.origins.push(origin);
    read_envelope(origin);
    let spec = origin.root().at("spec");
    let (general, tuning) = (spec.at("kubernetesConfig"), spec.at("redisSentinelConfig"));
    let (name, size) = (tuning.at("masterGroupName"), spec.at("clusterSize"));
    draft.put("spec.sentinel.masterName", name.text().or(Some("myMaster".to_owned())), &name);
    draft.put("spec.sentinel.replicas", size.number(), &size);
    fields(draft, [&spec, &general, &tuning], old);
    password(draft, &general.at("redisSecret"), &servers_secret);
    // These fields say how to reach the servers, which redisop's Sentinels already know.
    for known in ["redisReplicationName", "redisReplicationPassword", "redisPort"] {
        tuning.at(known).take();
    }
    if spec.at("TLS").raw() == replication.root().at("spec.TLS").raw() {
        spec.at("TLS").take();
    }
    spec.at("TLS").leave("the Sentinels use TLS as the servers do");
    let services = old_services(draft, origin, &format!("{}-sentinel", origin.name()), ServiceTarget::Sentinels);
    draft.old_services.extend(services);
}

fn fields<'a>(draft: &mut Draft<'a>, [spec, general, tuning]: [&Field<'a>; 3], old: &OldLabels) {
    let mut pods = Pods { draft, component: Component::Sentinel };
    pod_fields(&mut pods, spec, general, old);
    pods.pdb(&spec.at("pdb"));
    image::leave_sentinels(&general.at("image"));
    for name in ["quorum", "parallelSyncs"] {
        draft.put(&format!("spec.sentinel.{name}"), tuning.at(name).number(), &tuning.at(name));
    }
    draft.put_millis("spec.sentinel.downAfter", &tuning.at("downAfterMilliseconds"));
    draft.put_millis("spec.sentinel.failoverTimeout", &tuning.at("failoverTimeout"));
    config::announce(draft, &tuning.at("announceHostnames"));
    // redisop's Sentinels watch addresses whatever they announce.
    tuning.at("resolveHostnames").take();
    if tuning.path == spec.path {
        config::sentinel(draft, &tuning.at("additionalSentinelConfig"));
    }
}

fn password(draft: &mut Draft<'_>, own: &Field<'_>, of_servers: &Field<'_>) {
    draft.set("spec.sentinel.auth.enabled", own.is_set());
    if own.raw() == of_servers.raw() {
        own.take();
    }
    if !of_servers.is_set() {
        own.leave("the Sentinels can only have the password of the servers, which have none");
    }
    own.leave("the Sentinels take the password of the servers, so their clients must give that one");
}
