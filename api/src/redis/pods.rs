//! What the components have in common: an image, resources and a pod template.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodTemplateSpec, ResourceRequirements, Toleration};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as RawQuantity;
use redisop_protocol::names::Component;
use redisop_protocol::version;

use super::{PodTemplate, ResourcesSpec, template};
use crate::findings::Findings;
use crate::pdb::Pdb;
use crate::quantity::{Quantity, QuantityText};
use crate::shape::child;
use crate::spelling::{alternatives, nearest};

/// The pods of one component.
#[derive(Clone, Debug, PartialEq)]
pub struct Pods {
    pub count: u32,
    pub image: String,
    pub resources: ResourceRequirements,
    /// The user's template, to be merged over ours.
    pub template: PodTemplateSpec,
    pub pdb: Option<Pdb>,
}

/// The spec fields that each component has, before validation.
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
        pdb: Option<Pdb>,
        findings: &mut Findings,
    ) -> Self {
        let parent = component.field();
        if let Some(image) = check_reference(&format!("{parent}.image"), spec.image, default_image, findings) {
            findings.check(&format!("{parent}.image"), version::check_supported(image));
        }
        let resources = spec.resources.map(|given| resources(&format!("{parent}.resources"), given, findings));
        let template = spec.template.map(|given| template::resolve(component, &given.0, findings));
        Self {
            count,
            image: spec.image.map_or(default_image, String::as_str).to_owned(),
            resources: resources.unwrap_or_default(),
            template: template.unwrap_or_default(),
            pdb,
        }
    }

    /// Returns the tolerations in the user's pod template.
    pub fn tolerations(&self) -> &[Toleration] {
        self.template.spec.as_ref().and_then(|pod| pod.tolerations.as_deref()).unwrap_or_default()
    }

    /// Returns the memory limit of the main container in bytes, if it has one.
    pub fn memory_limit(&self) -> Option<u64> {
        let limit: Quantity = self.resources.limits.as_ref()?.get("memory")?.0.parse().ok()?;
        Some(limit.units())
    }
}

/// Returns the given image, or records a fault if it is empty or has anything but visible ASCII characters.
pub(crate) fn check_reference<'a>(
    field: &str,
    image: Option<&'a String>,
    example: &str,
    findings: &mut Findings,
) -> Option<&'a String> {
    if image.is_some_and(|image| image.is_empty() || !image.bytes().all(|byte| byte.is_ascii_graphic())) {
        findings.refuse(field, format!("the image is empty or has spaces; write it like {example}"));
        return None;
    }
    image
}

pub(crate) fn resources(field: &str, given: &ResourcesSpec, findings: &mut Findings) -> ResourceRequirements {
    let mut read = |side: &str, amounts: &Option<BTreeMap<String, QuantityText>>| -> BTreeMap<String, Quantity> {
        let read_one = |(name, text): (&String, &QuantityText)| {
            Some((name.clone(), findings.check(&child(&format!("{field}.{side}"), name), amount(name, text))?))
        };
        amounts.iter().flatten().filter_map(read_one).collect()
    };
    let (requests, limits) = (read("requests", &given.requests), read("limits", &given.limits));
    for (name, request) in &requests {
        if limits.get(name).is_some_and(|limit| limit < request) {
            let message = "the request is above the limit; lower the one or raise the other";
            findings.refuse(child(&format!("{field}.requests"), name), message);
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

fn amount(resource: &str, text: &QuantityText) -> Result<Quantity, String> {
    const USUAL: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
    if !USUAL.contains(&resource) && !resource.starts_with("hugepages-") && !resource.contains('/') {
        let advice = nearest(resource, USUAL).map_or_else(|| alternatives(USUAL), str::to_owned);
        return Err(format!("Kubernetes has no such resource; did you mean {advice}?"));
    }
    let amount = text.parse().map_err(|error| error.to_string())?;
    if resource == "memory" && (1..1 << 20).contains(&amount.units()) {
        return Err(format!("{} is less than 1Mi; give it with a unit like Mi or Gi", text.text()));
    }
    Ok(amount)
}
