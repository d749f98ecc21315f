//! Carries the old installation's Services over to a draft.

use redisop_protocol::names::{Component, ROLE_LABEL};
use serde_json::{Value, json};

use super::Draft;
use crate::import::origin::Field;
use crate::import::services::{OldService, ServiceTarget};

impl OldService {
    /// Applies the type, annotations and source ranges of a `service` section to this Service and to the draft at `to`.
    pub fn exposed<'a>(mut self, draft: &mut Draft<'a>, to: &str, service: &Field<'a>) -> Self {
        let (kind, ranges) = (service.any(&["type", "serviceType"]), service.at("loadBalancerSourceRanges"));
        let known = ["NodePort", "LoadBalancer"].into_iter().find(|known| known.eq_ignore_ascii_case(&kind.peek()));
        self.kind = known.map(str::to_owned);
        self.source_ranges = ranges.take().filter(|_| known == Some("LoadBalancer")).cloned();
        draft.put(&format!("{to}.type"), known.map(str::to_owned).or(kind.text()), &kind);
        draft.copy(&format!("{to}.loadBalancerSourceRanges"), &ranges);
        draft.copy_texts(&format!("{to}.annotations"), &service.at("annotations"));
        self.annotated(&service.at("annotations"))
    }

    /// Returns the Service's manifest, which selects the pods of the draft's resource.
    pub fn manifest(&self, draft: &Draft<'_>) -> Value {
        // Target ports are named, so a pod that lacks a port of that name gets none of its connections.
        let port = |name: Component, port: i64| json!({"name": name, "port": port, "targetPort": name});
        let (server, sentinel) = (port(Component::Redis, self.port), port(Component::Sentinel, self.sentinel_port));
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
            ("spec", "type", self.kind.clone().map(Value::from)),
            ("spec", "loadBalancerSourceRanges", self.source_ranges.clone()),
            ("metadata", "annotations", Some(self.annotations.clone()).filter(|map| !map.is_empty()).map(Value::from)),
        ];
        for (section, key, value) in optional {
            value.into_iter().for_each(|value| service[section][key] = value);
        }
        service
    }
}
