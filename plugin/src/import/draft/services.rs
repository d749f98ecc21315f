//! Carries the old installation's Services over to a draft.

use redisop_api::redis::{LOAD_BALANCER, NODE_PORT};
use redisop_protocol::names::{Component, ROLE_LABEL};
use serde_json::{Value, json};

use super::Draft;
use crate::import::origin::Field;
use crate::import::services::{OldService, ServiceTarget};

const OF_LOAD_BALANCERS: [&str; 2] = ["loadBalancerSourceRanges", "loadBalancerClass"];
const OF_ANY_TYPE: [&str; 3] = ["internalTrafficPolicy", "ipFamilyPolicy", "ipFamilies"];

/// Returns the type of a `service` section, if clients outside Kubernetes can reach that type.
pub fn outside_type(service: &Field<'_>) -> Option<&'static str> {
    let given = service.any(&["type", "serviceType"]).peek();
    [NODE_PORT, LOAD_BALANCER].into_iter().find(|known| known.eq_ignore_ascii_case(&given))
}

impl<'a> Draft<'a> {
    /// Sets `spec.externalAccess` from a `service` section. `switch` is the field that has the old pods hand out outside
    /// addresses. The value is one entry, so admission refuses it as a whole.
    pub fn give_external_access(&mut self, switch: &Field<'a>, service: &Field<'a>) {
        let kind = outside_type(service).unwrap_or(LOAD_BALANCER);
        let mut access = json!({"type": kind});
        let of_type = OF_LOAD_BALANCERS.into_iter().filter(|_| kind == LOAD_BALANCER);
        for key in of_type.chain(["annotations"]) {
            service.at(key).take().into_iter().for_each(|value| access[key] = value.clone());
        }
        service.any(&["type", "serviceType"]).take();
        self.put("spec.externalAccess", Some(access), switch);
        self.notes.push("each pod's outside address is new; status.external lists them".to_owned());
    }
}

impl OldService {
    /// Applies a `service` section to this Service and to the draft at `to`.
    pub fn exposed<'a>(mut self, draft: &mut Draft<'a>, to: &str, service: &Field<'a>) -> Self {
        let (kind, outside) = (service.any(&["type", "serviceType"]), outside_type(service));
        self.exposure.extend(outside.map(|kind| ("type".to_owned(), kind.into())));
        draft.put(&format!("{to}.type"), outside.map(str::to_owned).or(kind.text()), &kind);
        let applies = OF_LOAD_BALANCERS.map(|key| (key, outside == Some(LOAD_BALANCER)));
        let applies = applies.into_iter().chain([("externalTrafficPolicy", outside.is_some())]);
        for (key, applies) in applies.chain(OF_ANY_TYPE.map(|key| (key, true))) {
            let field = service.at(key);
            if applies {
                self.exposure.extend(field.take().map(|value| (key.to_owned(), value.clone())));
                draft.copy(&format!("{to}.{key}"), &field);
            }
            field.leave("a Service of this type has no use for it");
        }
        if outside.is_some() {
            self.keep_node_ports(draft, to, service);
        }
        draft.copy_texts(&format!("{to}.labels"), &service.at("labels"));
        draft.copy_texts(&format!("{to}.annotations"), &service.at("annotations"));
        self.annotated(&service.at("annotations"))
    }

    /// Only one Service can have a node port. While the old installation runs, the port stays with the old name.
    fn keep_node_ports<'a>(&mut self, draft: &mut Draft<'a>, to: &str, service: &Field<'a>) {
        let of_servers = service.any(&["nodePorts.redis", "redisNodePort", "nodePort"]);
        let of_sentinels = service.any(&["nodePorts.sentinel", "sentinelNodePort"]);
        (self.node_port, self.sentinel_node_port) = (of_servers.number(), of_sentinels.number());
        let (port, field) = match self.target {
            ServiceTarget::Sentinels | ServiceTarget::ServersAndSentinels => (self.sentinel_node_port, of_sentinels),
            _ => (self.node_port, of_servers),
        };
        match port {
            Some(port) if draft.shares_with_old => {
                draft.notes.push(format!("the node port {port} stays with the Service {}", self.name));
            }
            port => draft.put(&format!("{to}.nodePort"), port, &field),
        }
    }

    /// Returns the Service's manifest, which selects the pods of the draft's resource.
    pub fn manifest(&self, draft: &Draft<'_>) -> Value {
        // Target ports are named, so a pod that lacks a port of that name gets none of its connections.
        let port = |name: Component, port: i64, node_port: Option<i64>| {
            let mut port = json!({"name": name, "port": port, "targetPort": name});
            node_port.into_iter().for_each(|number| port["nodePort"] = number.into());
            port
        };
        let server = port(Component::Redis, self.port, self.node_port);
        let sentinel = port(Component::Sentinel, self.sentinel_port, self.sentinel_node_port);
        let (mut selector, ports) = match self.target {
            ServiceTarget::Sentinels => (draft.name.component_selector(Component::Sentinel), vec![sentinel]),
            ServiceTarget::ServersAndSentinels => (draft.name.selector(), vec![server, sentinel]),
            _ => (draft.name.component_selector(Component::Redis), vec![server]),
        };
        let role = [(ServiceTarget::Master, "master"), (ServiceTarget::Replicas, "replica")].into_iter();
        selector.extend(
            role.filter(|(target, _)| *target == self.target).map(|(_, role)| (ROLE_LABEL.into(), role.into())),
        );
        let mut service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": draft.metadata(&self.name),
            "spec": {"selector": selector, "ports": ports},
        });
        let optional = [
            ("spec", "clusterIP", self.is_headless.then(|| "None".into())),
            ("metadata", "annotations", Some(self.annotations.clone()).filter(|map| !map.is_empty()).map(Value::from)),
        ];
        for (section, key, value) in optional {
            value.into_iter().for_each(|value| service[section][key] = value);
        }
        self.exposure.iter().for_each(|(key, value)| service["spec"][key] = value.clone());
        service
    }
}
