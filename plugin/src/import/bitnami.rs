//! Translates the values of Bitnami's Redis chart, in the current layout and in that of chart versions before 14.

mod removal;

use redisop_api::redis::NODE_PORT;
use redisop_protocol::names::{COMPONENT_LABEL, Component, INSTANCE_LABEL, REDIS_PORT, TargetKind};

use super::config::{self, Settings};
use super::draft::{Draft, outside_type, read_envelope};
use super::origin::helm_values::values_in;
use super::origin::{Field, Origin};
use super::pods::{self, OldLabels, Pods};
use super::services::{OldService, ServiceTarget};
use super::{Input, image};

/// Returns a `global` value. A parent chart's value takes precedence over the chart's own.
fn global<'a>(values: &Field<'a>, path: &str) -> Field<'a> {
    values.origin.root().at("global").at(path).or(values.at("global").at(path))
}

/// Returns the name that Flux or Argo CD gives the Helm release.
fn release_of(origin: &Origin) -> Option<String> {
    let root = origin.root();
    let is_first_flux = root.at("apiVersion").peek().starts_with("helm.fluxcd.io");
    let prefix = root.at("spec.targetNamespace").text().or(origin.namespace().filter(|_| is_first_flux));
    let derived = prefix.map_or(origin.name(), |prefix| format!("{prefix}-{}", origin.name()));
    root.any(&["spec.releaseName", "spec.source.helm.releaseName"])
        .text()
        .or(Some(derived))
        .filter(|name| !name.is_empty())
}

/// Translates the chart's values into a `Redis`.
pub fn translate<'a>(origin: &'a Origin, input: &'a Input<'a>) -> Draft<'a> {
    let values = values_in(origin).unwrap_or(origin.root());
    read_envelope(origin);
    let release = input.args.release.clone().or(release_of(origin));
    let name = full_name(&values, release.as_deref().unwrap_or("redis"));
    let mut draft = Draft::named(TargetKind::Redis, name.clone(), origin, input);
    if release.is_none() && !values.at("fullnameOverride").is_set() {
        draft.notes.push("the names are those of a release called redis; --release gives the real one".to_owned());
    }
    if let Some(namespace) = values
        .at("namespaceOverride")
        .or(origin.root().any(&["spec.targetNamespace", "spec.destination.namespace"]))
        .text()
    {
        draft.name.namespace = namespace;
    }
    if values.at("cluster.nodes").is_set() {
        draft
            .refusals
            .push("cluster.nodes: these values are for the chart redis-cluster; write a RedisCluster".to_owned());
    }
    let elsewhere = origin.root().any(&[
        "spec.valuesFrom",
        "spec.source.helm.values",
        "spec.source.helm.valueFiles",
        "spec.source.helm.parameters",
    ]);
    if elsewhere.is_set() {
        draft.refusals.push(format!(
            "{}: these values cannot be read here; import the output of `helm get values`",
            elsewhere.path
        ));
    }
    let version = origin.root().any(&["spec.chart.spec.version", "spec.chart.version", "spec.source.targetRevision"]);
    version.leave("it decides the server's version; to stay on that, give --image");
    draft.copy_texts("metadata.labels", &values.at("commonLabels"));
    draft.copy_texts("metadata.annotations", &values.at("commonAnnotations"));

    let (master, replica, sentinel) = (values.at("master"), values.any(&["replica", "slave"]), values.at("sentinel"));
    let is_alone = values.at("architecture").text().is_some_and(|given| given.eq_ignore_ascii_case("standalone"))
        || values.at("cluster.enabled").flag() == Some(false);
    let has_sentinels = sentinel.at("enabled").flag() == Some(true) && !is_alone;
    let count = values.any(&["replica.replicaCount", "cluster.slaveCount"]);
    let pods = if is_alone { 1 } else { count.number().unwrap_or(3) + i64::from(!has_sentinels) };
    draft.put("spec.replicas", Some(pods), &count);

    // With Sentinels, the current chart configures every pod from the `replica` section.
    let (used, unused) =
        if has_sentinels && !values.at("cluster").is_set() { (&replica, &master) } else { (&master, &replica) };
    let old = old_labels(&values, release.as_deref().unwrap_or("redis"), used);
    servers(&mut draft, &values, used, &old, input);
    password(&mut draft, &values, &name);
    let mut settings = Settings::default();
    settings.read(&values.any(&["commonConfiguration", "configmap"]));
    settings.read(&used.any(&["configuration", "configmap"]));
    settings.read_config_map(&values.at("existingConfigmap"), &["redis.conf", "master.conf"], input);
    settings.read_flags(&used.at("extraFlags"));
    settings.write(&mut draft);
    if !draft.has("spec.auth") {
        draft.set("spec.auth.enabled", false);
    }
    tls(&mut draft, &values.at("tls"), &name);

    if has_sentinels {
        sentinels(&mut draft, &values, &name, pods, &old);
    } else {
        let service = |draft: &mut Draft<'a>, suffix: &str, target: ServiceTarget, to: &str, from: &Field<'a>| {
            let port = from.any(&["service.ports.redis", "service.port"]).number();
            let service = OldService::new(format!("{name}-{suffix}"), target).on(port);
            if port.is_some_and(|port| port != i64::from(REDIS_PORT)) && draft.name.name == name {
                draft
                    .notes
                    .push(format!("{} has the port 6379; with --name, an old Service keeps its port", service.name));
            }
            let service = service.exposed(draft, to, &from.at("service"));
            draft.old_services.push(service);
        };
        service(&mut draft, "master", ServiceTarget::Master, "spec.service", &master);
        if !is_alone {
            service(&mut draft, "replicas", ServiceTarget::Replicas, "spec.replicasService", &replica);
            draft.notes.push("it gets three Sentinels, so a lost master is replaced".to_owned());
        }
        draft.old_services.push(OldService::new(format!("{name}-headless"), ServiceTarget::AnyServer).headless());
        sentinel.leave("the chart's Sentinels are off");
    }
    for (key, field) in unused.entries().into_iter().filter(|(key, _)| *key != "service") {
        if field.raw() != used.child(key).raw() {
            field.leave(format!("any pod may become the master, so all are set up from {}", used.path));
        }
        field.take();
    }
    // With `namespaceOverride`, the release is in another namespace than its objects.
    let is_plain_release = values.path == origin.root().path && !values.at("namespaceOverride").is_set();
    removal::keep_services(&mut draft, release.as_deref().filter(|_| is_plain_release));
    draft
}

fn full_name(values: &Field<'_>, release: &str) -> String {
    let chart = values.at("nameOverride").text().unwrap_or("redis".to_owned());
    let derived = if release.contains(&chart) { release.to_owned() } else { format!("{release}-{chart}") };
    values.at("fullnameOverride").text().unwrap_or(derived)
}

fn old_labels(values: &Field<'_>, release: &str, used: &Field<'_>) -> OldLabels {
    let chart = values.at("nameOverride").text().unwrap_or("redis".to_owned());
    ["master", "replica", "node"].into_iter().fold(OldLabels::default(), |old, component| {
        let own = [
            ("app.kubernetes.io/name", chart.as_str()),
            ("app", chart.as_str()),
            (INSTANCE_LABEL, release),
            ("release", release),
            (COMPONENT_LABEL, component),
        ];
        old.with(Component::Redis, &own, &used.at("podLabels"))
    })
}

fn servers<'a>(draft: &mut Draft<'a>, values: &Field<'a>, from: &Field<'a>, old: &OldLabels, input: &Input<'_>) {
    let repository = values.at("image.repository").text().unwrap_or("bitnami/redis".to_owned());
    let tag = values.at("image.tag").text();
    // A mirror of Bitnami's image may have any path that ends in `/redis`. Another name, as for an image with modules,
    // is not Bitnami's.
    let owned = if repository.ends_with("/redis") { "bitnami/redis" } else { &repository };
    image::choose(draft, &tag.map(|tag| format!("{owned}:{tag}")).unwrap_or_default(), input);
    for field in ["image.registry", "global.imageRegistry", "image.digest"] {
        values.at(field).leave("a stock image takes the place of Bitnami's; --image names one in your registry");
    }
    let mut pods = Pods { draft, component: Component::Redis };
    pods.common(from, old);
    pods.resources(&from.at("resources"));
    pods.pulling(&values.at("image.pullPolicy"), &pull_secrets(values));
    pods.security(&from.at("podSecurityContext"), &from.at("containerSecurityContext"));
    pods.extras(from);
    pods.pdb(&from.at("pdb").or(values.at("pdb")));
    let preset = from.at("podAntiAffinityPreset");
    if preset.text().is_some_and(|preset| preset == "hard") && !from.at("affinity").is_set() {
        pods.keep_apart(&preset);
        pods.draft.notes.push("each data pod needs a node of its own, the master included".to_owned());
    }
    from.at("resourcesPreset").leave("presets are the chart's; give spec.resources");
    from.at("disableCommands").leave("no command is disabled; the rules of spec.users can deny them");
    if from.at("disableCommands").raw().is_null() {
        draft.notes.push("FLUSHALL and FLUSHDB work, which the chart disables".to_owned());
    }
    storage(draft, &from.at("persistence"), &global(values, "storageClass").or(global(values, "defaultStorageClass")));

    let metrics = values.at("metrics");
    let monitors = ["serviceMonitor", "podMonitor"].map(|kind| metrics.at(kind));
    match monitors.iter().find(|monitor| monitor.at("enabled").raw() == true) {
        Some(monitor) if metrics.at("enabled").flag() == Some(true) => {
            draft.put("spec.monitoring.podMonitor", Some(true), &monitor.at("enabled"));
            draft.copy_texts("spec.monitoring.labels", &monitor.at("additionalLabels"));
        }
        _ => pods::leave_exporter(&metrics),
    }
    values.at("networkPolicy").leave("spec.networkPolicy names its clients in another way");
}

fn pull_secrets<'a>(values: &Field<'a>) -> Field<'a> {
    values.at("image.pullSecrets").or(global(values, "imagePullSecrets"))
}

fn storage<'a>(draft: &mut Draft<'a>, from: &Field<'a>, global_class: &Field<'a>) {
    if from.at("enabled").flag() == Some(false) {
        from.take();
        return;
    }
    let (size, class) = (from.at("size"), from.at("storageClass").or(global_class.clone()));
    draft.put("spec.storage.size", size.text().or(Some("8Gi".to_owned())), &size);
    let class_name = class.text().map(|name| if name == "-" { String::new() } else { name });
    draft.put("spec.storage.storageClassName", class_name, &class);
    pods::access_modes(&from.at("accessModes"));
    pods::pvc_metadata(draft, from);
    from.at("existingClaim").leave("each pod gets a new PVC; `kubectl redisop migrate` moves the data");
}

fn password<'a>(draft: &mut Draft<'a>, values: &Field<'a>, name: &str) {
    let secret = values.any(&["auth.existingSecret", "existingSecret"]);
    let key = values.any(&["auth.existingSecretPasswordKey", "existingSecretPasswordKey"]);
    let given = global(values, "redis.password").or(values.any(&["auth.password", "password"]));
    values.at("auth.acl").leave("list its users in spec.users");
    if values.any(&["auth.enabled", "usePassword"]).flag() == Some(false) {
        [secret, key, given].iter().for_each(|field| field.leave("the password is switched off"));
        return;
    }
    if secret.is_set() {
        given.leave("the existing Secret comes first, as in the chart");
        draft.put("spec.auth.secretName", secret.text(), &secret);
        draft.put("spec.auth.key", key.text().or(Some("redis-password".to_owned())), &key);
    } else if let Some(password) = given.text() {
        draft.keep_password(&password);
    } else {
        draft.set("spec.auth.secretName", name);
        draft.set("spec.auth.key", "redis-password");
        removal::keep_secret(draft, name);
    }
}

fn tls<'a>(draft: &mut Draft<'a>, from: &Field<'a>, name: &str) {
    if from.at("enabled").flag() != Some(true) {
        from.take();
        return;
    }
    let secret = from.any(&["existingSecret", "certificatesSecret"]);
    if from.at("autoGenerated").flag() == Some(true) && !secret.is_set() {
        draft.set("spec.tls.secretName", format!("{name}-crt"));
        removal::keep_secret(draft, &format!("{name}-crt"));
    }
    draft.set("spec.tls.enabled", true);
    draft.put("spec.tls.secretName", secret.text(), &secret);
    if from.at("authClients").flag() != Some(false) {
        draft.notes.push("clients are asked for no certificate, while the chart asks for one".to_owned());
    }
    for (field, ours) in [("certCAFilename", "ca.crt"), ("certFilename", "tls.crt"), ("certKeyFilename", "tls.key")] {
        if from.at(field).text().is_some_and(|key| key != ours) {
            from.at(field).reject(format!("the Secret must have this under the key {ours}"));
        }
    }
}

fn sentinels<'a>(draft: &mut Draft<'a>, values: &Field<'a>, name: &str, count: i64, old: &OldLabels) {
    let from = values.at("sentinel");
    draft.set("spec.sentinel.replicas", count.clamp(3, 15));
    let master_name = from.at("masterSet");
    draft.put("spec.sentinel.masterName", master_name.text().or(Some("mymaster".to_owned())), &master_name);
    draft.set(
        "spec.sentinel.auth.enabled",
        values.any(&["auth.sentinel", "sentinel.usePassword"]).flag() != Some(false),
    );
    for field in ["quorum", "parallelSyncs"] {
        draft.put(&format!("spec.sentinel.{field}"), from.at(field).number(), &from.at(field));
    }
    draft.put_millis("spec.sentinel.downAfter", &from.at("downAfterMilliseconds"));
    draft.put_millis("spec.sentinel.failoverTimeout", &from.at("failoverTimeout"));
    config::sentinel(draft, &from.at("configuration"));
    config::announce(draft, &values.at("useHostnames"));
    let external = from.at("externalAccess");
    if external.at("enabled").flag() == Some(true) {
        draft.give_external_access(&external.at("enabled"), &external.at("service"));
    } else if outside_type(&from.at("service")) == Some(NODE_PORT) {
        // With this type, the chart gives each pod a node port, and has the pod announce it.
        draft.give_external_access(&from.at("service.type"), &from.at("service"));
    }
    image::leave_sentinels(&from.at("image"));
    let mut pods = Pods { draft, component: Component::Sentinel };
    pods.common(&from, old);
    pods.resources(&from.at("resources"));
    // The chart's Sentinels share the pods of the servers, so they need the same nodes.
    let servers = values.any(&["replica", "slave"]);
    pods.draft.copy_texts(&pods.pod("nodeSelector"), &servers.at("nodeSelector"));
    pods.draft.copy_each(&pods.pod("tolerations"), &servers.at("tolerations"));
    for field in ["affinity.nodeAffinity", "priorityClassName"] {
        pods.draft.copy(&pods.pod(field), &servers.at(field));
    }
    pods.pulling(&values.at("image.pullPolicy"), &pull_secrets(values));

    let mut both = OldService::new(name.to_owned(), ServiceTarget::ServersAndSentinels)
        .on(from.any(&["service.ports.redis", "service.redisPort"]).number());
    let headless = OldService::new(format!("{name}-headless"), ServiceTarget::ServersAndSentinels).headless();
    both.sentinel_port =
        from.any(&["service.ports.sentinel", "service.sentinelPort"]).number().unwrap_or(both.sentinel_port);
    draft.old_services = vec![both.exposed(draft, "spec.sentinel.service", &from.at("service")), headless];
    let has_master_service = ["masterService.enabled", "service.createMaster"].map(|path| from.at(path).flag());
    if has_master_service.contains(&Some(true)) {
        draft.old_services.push(OldService::new(format!("{name}-master"), ServiceTarget::Master));
    }
    draft.notes.push(format!("names of single pods, such as {name}-node-0, are gone; clients should ask {name}"));
}
