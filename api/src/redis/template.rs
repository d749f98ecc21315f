//! Validates a user's `podTemplate`. Anything is allowed that would not break the agent or its server.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use redisop_protocol::names::{
    AGENT_PORT, COMPONENT_LABEL, Component, INSTANCE_LABEL, KIND_LABEL, NAME_LABEL, NFS_PORT, ROLE_LABEL, SHARD_LABEL,
    is_dns_label,
};
use serde_json::Value;

use crate::findings::Findings;
use crate::labels;
use crate::shape::Shape;

/// The name of the container that runs Ganesha.
pub const NFS_CONTAINER: &str = "nfs";
/// The init container that copies the agent into the pod.
pub const AGENT_CONTAINER: &str = "redisop-agent";
/// A master needs this long to hand over.
const SHORTEST_GRACE_SECONDS: i64 = 10;

/// The API server stores a template unchecked, so without this check a typo would silently do nothing.
static SHAPE: LazyLock<Shape> = LazyLock::new(Shape::of::<PodTemplateSpec>);

/// What the rules need to know of the pod that a template is merged over.
#[derive(Clone, Copy)]
struct Host {
    /// The path of the spec section that holds the `podTemplate`.
    field: &'static str,
    container: &'static str,
    ports: &'static [(&'static str, u16)],
    holds_data: bool,
    has_peers: bool,
    runs_as_root: bool,
}

/// Validates and decodes the template of a component of a `Redis` or a `RedisCluster`.
pub fn resolve(component: Component, given: &Value, findings: &mut Findings) -> PodTemplateSpec {
    let host = Host {
        field: component.field(),
        container: component.as_str(),
        ports: component.ports(),
        holds_data: component == Component::Redis,
        has_peers: true,
        runs_as_root: false,
    };
    resolve_on(host, given, findings)
}

/// Validates and decodes the template of an NFS server, which runs as root and has no peers.
pub fn resolve_for_nfs(given: &Value, findings: &mut Findings) -> PodTemplateSpec {
    let host = Host {
        field: "spec",
        container: NFS_CONTAINER,
        ports: &[("nfs", NFS_PORT)],
        holds_data: false,
        has_peers: false,
        runs_as_root: true,
    };
    resolve_on(host, given, findings)
}

fn resolve_on(host: Host, given: &Value, findings: &mut Findings) -> PodTemplateSpec {
    let field = format!("{}.podTemplate", host.field);
    let template: PodTemplateSpec = SHAPE.decode(&field, given, findings).unwrap_or_default();
    if let Some(metadata) = &template.metadata {
        labels::check_metadata(&format!("{field}.metadata"), metadata, findings);
    }
    let pod = &given["spec"];
    let volumes = items(pod, "", "volumes").filter_map(|(_, volume)| volume["name"].as_str()).collect();
    let mut rules = Rules { host, field, pod, volumes, findings };
    for label in [KIND_LABEL, NAME_LABEL, COMPONENT_LABEL, INSTANCE_LABEL, ROLE_LABEL, SHARD_LABEL] {
        let is_set = !given["metadata"]["labels"][label].is_null();
        rules.refuse_if(is_set, &format!("metadata.labels.{label}"), "pods are selected by this label; remove it");
    }
    for key in given["metadata"]["annotations"].as_object().into_iter().flatten().map(|(key, _)| key) {
        let at = format!("metadata.annotations.{}", key.escape_debug());
        rules.refuse_if(key.starts_with("redisop.dev/"), &at, "the operator reads this on single pods; remove it");
    }
    rules.pod(pod);
    for list in ["containers", "initContainers"] {
        for (at, container) in items(pod, "spec", list) {
            rules.container(&at, container, list == "initContainers");
        }
    }
    template
}

struct Rules<'a> {
    host: Host,
    field: String,
    pod: &'a Value,
    /// The names of the volumes that the template adds.
    volumes: BTreeSet<&'a str>,
    findings: &'a mut Findings,
}

impl Rules<'_> {
    fn refuse_if(&mut self, is_faulty: bool, at: &str, message: &str) {
        if is_faulty {
            self.findings.refuse(format!("{}.{at}", self.field), message);
        }
    }

    fn pod(&mut self, pod: &Value) {
        let is_short =
            pod["terminationGracePeriodSeconds"].as_i64().is_some_and(|given| given < SHORTEST_GRACE_SECONDS);
        let short =
            format!("the master would be killed before it has handed over; use {SHORTEST_GRACE_SECONDS} or more");
        for (key, is_faulty, message) in [
            ("hostNetwork", pod["hostNetwork"] == true, "each pod needs an address and ports of its own; remove it"),
            (
                "restartPolicy",
                pod["restartPolicy"].as_str().is_some_and(|policy| policy != "Always"),
                "the server must restart; remove it",
            ),
            ("activeDeadlineSeconds", !pod["activeDeadlineSeconds"].is_null(), "the pods must keep running; remove it"),
            (
                "dnsPolicy",
                pod["dnsPolicy"] == "Default" && self.host.has_peers,
                "agents find each other through the cluster's DNS; remove it",
            ),
            ("terminationGracePeriodSeconds", is_short && self.host.holds_data, &short),
        ] {
            self.refuse_if(is_faulty, &format!("spec.{key}"), message);
        }
        self.user("spec", pod, &Value::Null);
        let has_no_dns = pod["dnsPolicy"] == "None" && pod["dnsConfig"]["nameservers"][0].is_null();
        self.refuse_if(
            has_no_dns && self.host.has_peers,
            "spec.dnsPolicy",
            "agents find each other through DNS; add dnsConfig.nameservers, or remove it",
        );
        for (at, volume) in items(pod, "spec", "volumes") {
            self.refuse_if(
                self.is_our_volume(&volume["name"]),
                &format!("{at}.name"),
                "this volume is the operator's; choose another name",
            );
        }
    }

    /// Refuses `runAsUser: 0` where the pod would not start with it. `own` is the pod or a container, and `outer` what
    /// it inherits from.
    fn user(&mut self, at: &str, own: &Value, outer: &Value) {
        let may_be_root =
            own["securityContext"]["runAsNonRoot"].as_bool().or(outer["securityContext"]["runAsNonRoot"].as_bool())
                == Some(false);
        let message = "the pods refuse to start as root; use another user, or also set runAsNonRoot: false";
        self.refuse_if(
            own["securityContext"]["runAsUser"] == 0 && !may_be_root && !self.host.runs_as_root,
            &format!("{at}.securityContext.runAsUser"),
            message,
        );
    }

    fn container(&mut self, at: &str, container: &Value, is_init: bool) {
        self.user(at, container, self.pod);
        for (at, mount) in items(container, at, "volumeMounts") {
            let is_known =
                self.is_our_volume(&mount["name"]) || self.volumes.contains(mount["name"].as_str().unwrap_or_default());
            self.refuse_if(!is_known, &format!("{at}.name"), "the pod has no such volume; add it under volumes");
        }
        let name = container["name"].as_str().unwrap_or_default();
        let ours = if is_init { AGENT_CONTAINER } else { self.host.container };
        if name == ours {
            return self.our_container(at, container, is_init);
        }
        let fault = if [AGENT_CONTAINER, self.host.container].contains(&name) {
            Some("this name is the operator's; choose another".to_owned())
        } else if !is_dns_label(name) {
            Some("give it a name of lower-case letters, digits and '-'".to_owned())
        } else if container["image"].is_null() {
            Some(format!("this adds a container without an image; give it one, or name it {ours} to change ours"))
        } else {
            None
        };
        self.refuse_if(fault.is_some(), &format!("{at}.name"), &fault.unwrap_or_default());
        for (at, port) in items(container, at, "ports") {
            let mut taken = self.host.ports.iter().map(|(_, port)| *port).chain([AGENT_PORT]);
            let is_taken = port["protocol"] != "UDP" && taken.any(|taken| port["containerPort"] == taken);
            self.refuse_if(
                is_taken,
                &format!("{at}.containerPort"),
                "the server or its agent listens here; choose another port",
            );
        }
    }

    fn our_container(&mut self, at: &str, container: &Value, is_init: bool) {
        let parent = self.host.field;
        let image =
            if is_init { "it is the operator's own image".to_owned() } else { format!("use {parent}.image instead") };
        for (key, fix) in [
            ("command", "the agent must run the server; remove it"),
            ("args", "the agent must run the server; remove it"),
            ("restartPolicy", "remove it"),
            ("image", &image),
            ("resources", &format!("use {parent}.resources instead")),
        ] {
            self.refuse_if(
                !container[key].is_null(),
                &format!("{at}.{key}"),
                &format!("the operator sets this; {fix}"),
            );
        }
        let context = &container["securityContext"];
        self.refuse_if(
            self.host.runs_as_root
                && !is_init
                && (context["runAsNonRoot"] == true || context["runAsUser"].as_i64().is_some_and(|user| user != 0)),
            &format!("{at}.securityContext"),
            "the server acts as each of its clients' users, and so must be root; remove runAsUser and runAsNonRoot",
        );
        for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
            for check in ["exec", "httpGet", "tcpSocket", "grpc"] {
                let message =
                    "the agent answers the probes, and never fails a server that loads; change only their timing";
                self.refuse_if(!container[probe][check].is_null(), &format!("{at}.{probe}.{check}"), message);
            }
        }
        let has_no_check = |probe: &&str| container[*probe].is_object() && (is_init || *probe == "startupProbe");
        for probe in ["livenessProbe", "readinessProbe", "startupProbe"].into_iter().filter(has_no_check) {
            if !self.findings.has_fault(&format!("{}.{at}.{probe}", self.field)) {
                self.refuse_if(
                    true,
                    &format!("{at}.{probe}"),
                    "the container has no such probe, and needs none; remove it",
                );
            }
        }
        for (at, variable) in items(container, at, "env") {
            let is_ours = variable["name"].as_str().is_some_and(|name| name.starts_with("REDISOP_"));
            self.refuse_if(is_ours, &format!("{at}.name"), "the agent reads the REDISOP_ variables; remove it");
        }
        for (at, mount) in items(container, at, "volumeMounts") {
            let path = mount["mountPath"].as_str().unwrap_or_default();
            let hides = match path.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>()[..] {
                [] | ["redisop", ..] => true,
                ["data"] | ["data", "appendonlydir" | "dump.rdb" | "redisop.json", ..] => self.host.holds_data,
                ref parts => parts.contains(&".."),
            };
            self.refuse_if(
                hides,
                &format!("{at}.mountPath"),
                "this would hide the agent's files or the data; mount it elsewhere",
            );
        }
        for (at, port) in items(container, at, "ports") {
            let is_moved =
                port["name"].is_string() && (port["name"] == "agent") != (port["containerPort"] == AGENT_PORT);
            self.refuse_if(
                is_moved,
                &format!("{at}.name"),
                "the probes find the agent's port by its name; choose another port and name",
            );
        }
    }

    fn is_our_volume(&self, name: &Value) -> bool {
        name.as_str().is_some_and(|name| name.starts_with("redisop-") || (name == "data" && self.host.holds_data))
    }
}

/// Returns the objects in the list `parent[list]`, each with its path.
fn items<'a>(parent: &'a Value, at: &'a str, list: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
    let items = parent[list].as_array().into_iter().flatten().enumerate();
    items.filter(|(_, item)| item.is_object()).map(move |(index, item)| (format!("{at}.{list}[{index}]"), item))
}
