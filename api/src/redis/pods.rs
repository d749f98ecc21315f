//! What the three components have in common: an image, resources and a pod template.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodTemplateSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as RawQuantity;
use serde_json::Value;

use super::{PodTemplate, ResourcesSpec};
use crate::admission::decode;
use crate::budget::Budget;
use crate::findings::Findings;
use crate::names::{COMPONENT_LABEL, Component, KIND_LABEL, NAME_LABEL, ROLE_LABEL};
use crate::quantity::{Quantity, QuantityText};

/// The init container that copies the agent into the pod.
pub const AGENT_CONTAINER: &str = "redisop-agent";

/// The pods of one component.
#[derive(Clone, Debug, PartialEq)]
pub struct Pods {
    pub count: u32,
    pub image: String,
    pub resources: ResourceRequirements,
    /// The user's template, to be merged over ours.
    pub template: PodTemplateSpec,
    pub budget: Option<Budget>,
}

pub struct PodsSpec<'a> {
    pub image: Option<&'a String>,
    pub resources: Option<&'a ResourcesSpec>,
    pub template: Option<&'a PodTemplate>,
}

impl Pods {
    pub(super) fn resolve(
        component: Component,
        spec: PodsSpec<'_>,
        default_image: &str,
        count: u32,
        budget: Option<Budget>,
        findings: &mut Findings,
    ) -> Self {
        let parent = if component == Component::Redis { "spec".to_owned() } else { format!("spec.{component}") };
        let is_no_reference = |image: &String| image.is_empty() || !image.bytes().all(|byte| byte.is_ascii_graphic());
        if spec.image.is_some_and(is_no_reference) {
            let message = format!("the image is empty or has spaces; write it like {default_image}");
            findings.refuse(format!("{parent}.image"), message);
        }
        let resources = spec.resources.map(|given| resources(&format!("{parent}.resources"), given, findings));
        let template = spec.template.map(|given| template(&parent, component, &given.0, findings));
        Self {
            count,
            image: spec.image.map_or(default_image, String::as_str).to_owned(),
            resources: resources.unwrap_or_default(),
            template: template.unwrap_or_default(),
            budget,
        }
    }

    pub(super) fn memory_limit(&self) -> Option<u64> {
        let limit: Quantity = self.resources.limits.as_ref()?.get("memory")?.0.parse().ok()?;
        Some(limit.units())
    }
}

fn resources(field: &str, given: &ResourcesSpec, findings: &mut Findings) -> ResourceRequirements {
    let mut read = |side: &str, amounts: &Option<BTreeMap<String, QuantityText>>| -> BTreeMap<String, Quantity> {
        let read_one = |(name, text): (&String, &QuantityText)| {
            Some((name.clone(), findings.check(&format!("{field}.{side}.{}", name.escape_debug()), text.parse())?))
        };
        amounts.iter().flatten().filter_map(read_one).collect()
    };
    let (requests, limits) = (read("requests", &given.requests), read("limits", &given.limits));
    for (name, request) in &requests {
        if limits.get(name).is_some_and(|limit| limit < request) {
            let message = "the request is above the limit; lower the one or raise the other";
            findings.refuse(format!("{field}.requests.{}", name.escape_debug()), message);
        }
    }
    let raw = |amounts: &BTreeMap<String, QuantityText>| -> BTreeMap<String, RawQuantity> {
        amounts.iter().map(|(name, text)| (name.clone(), RawQuantity(text.text()))).collect()
    };
    ResourceRequirements {
        requests: given.requests.as_ref().map(raw),
        limits: given.limits.as_ref().map(raw),
        claims: None,
    }
}

fn template(parent: &str, component: Component, given: &Value, findings: &mut Findings) -> PodTemplateSpec {
    let field = format!("{parent}.podTemplate");
    let template: PodTemplateSpec = match decode(&field, given) {
        Ok(template) => template,
        Err(fault) => {
            findings.faults.push(fault);
            return PodTemplateSpec::default();
        }
    };
    refuse_unknown_fields(&field, given, &serde_json::json!(template), findings);

    for label in [KIND_LABEL, NAME_LABEL, COMPONENT_LABEL, ROLE_LABEL] {
        if given["metadata"]["labels"].get(label).is_some() {
            findings.refuse(format!("{field}.metadata.labels.{label}"), "Services select by this label; remove it");
        }
    }
    for (index, container) in given["spec"]["containers"].as_array().into_iter().flatten().enumerate() {
        let field = format!("{field}.spec.containers[{index}]");
        if container["name"] == component.as_str() {
            for (key, fix) in [
                ("command", "the agent must run the server; remove it".to_owned()),
                ("args", "the agent must run the server; remove it".to_owned()),
                ("image", format!("use {parent}.image instead")),
                ("resources", format!("use {parent}.resources instead")),
            ] {
                if !container[key].is_null() {
                    findings.refuse(format!("{field}.{key}"), format!("the operator sets this; {fix}"));
                }
            }
        } else if container["image"].is_null() {
            let message =
                format!("this adds a container without an image; give it one, or name it {component} to change ours");
            findings.refuse(format!("{field}.name"), message);
        }
    }
    template
}

/// The API server keeps a template unchecked and decoding passes over what it does not know, so a typo would
/// silently do nothing.
fn refuse_unknown_fields(field: &str, given: &Value, decoded: &Value, findings: &mut Findings) {
    match given {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                let field = format!("{field}.{}", key.escape_debug());
                match decoded.get(key) {
                    Some(decoded) => refuse_unknown_fields(&field, value, decoded, findings),
                    None => findings.refuse(field, "a pod template has no such field; check its spelling and nesting"),
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                refuse_unknown_fields(&format!("{field}[{index}]"), item, &decoded[index], findings);
            }
        }
        _ => {}
    }
}
