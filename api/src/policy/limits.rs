//! A policy's limits, and where an instance breaks them.

use k8s_openapi::api::core::v1::ResourceRequirements;
use wildmatch::WildMatch;

use super::LimitsSpec;
use crate::findings::{Fault, Findings};
use crate::names::Component;
use crate::quantity::{Quantity, QuantityText};
use crate::redis::{Instance, MOST_PODS, Password};
use crate::spelling::{Choices, alternatives, quoted};

pub const REQUIREMENTS: Choices = Choices(&[("auth", &[]), ("storage", &[])]);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    min_replicas: u32,
    max_memory: Option<Ceiling>,
    max_storage: Option<Ceiling>,
    /// Empty allows all.
    allowed_images: Vec<(String, WildMatch)>,
    required: Vec<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
struct Ceiling {
    bytes: u64,
    as_written: String,
}

#[derive(Debug)]
pub struct Breach {
    pub fault: Fault,
    /// What breaks the limit. Unlike the field, it stays the same when a list is reordered.
    subject: String,
    excess: u64,
}

impl Breach {
    /// Whether the other is this breach again, and no further past the limit.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.subject == other.subject && self.excess >= other.excess
    }
}

/// A container that the user's spec decides about.
struct Container<'a> {
    field: String,
    /// Its component and name.
    id: (Component, &'a str),
    image: Option<&'a str>,
    resources: Option<&'a ResourceRequirements>,
}

impl Limits {
    pub fn resolve(spec: &LimitsSpec, findings: &mut Findings) -> Self {
        let mut limits = Self {
            min_replicas: findings.count("spec.limits.minReplicas", spec.min_replicas, 0, 0..=MOST_PODS),
            max_memory: ceiling("spec.limits.maxMemory", spec.max_memory.as_ref(), findings),
            max_storage: ceiling("spec.limits.maxStorage", spec.max_storage.as_ref(), findings),
            ..Self::default()
        };
        if spec.allowed_images.as_ref().is_some_and(Vec::is_empty) {
            findings.refuse("spec.limits.allowedImages", "an empty list would allow no image; list some, or remove it");
        }
        for (index, pattern) in spec.allowed_images.iter().flatten().enumerate() {
            if pattern.is_empty() || !pattern.chars().all(|c| c.is_ascii_alphanumeric() || "*._-:/@".contains(c)) {
                let message = format!("{} can match no image; write it like redis:8.* or valkey/*", quoted(pattern));
                findings.refuse_once(&format!("spec.limits.allowedImages[{index}]"), message);
            } else {
                let glob = if pattern.ends_with('/') { format!("{pattern}*") } else { pattern.clone() };
                limits.allowed_images.push((pattern.clone(), WildMatch::new(&glob)));
            }
        }
        for (index, word) in spec.require.iter().flatten().enumerate() {
            match REQUIREMENTS.check(word) {
                Ok(required) => limits.required.push(required),
                Err(message) => findings.refuse_once(&format!("spec.limits.require[{index}]"), message),
            }
        }
        limits
    }

    pub fn breaches(&self, policy: &str, instance: &Instance) -> Vec<Breach> {
        let mut breaches = vec![];
        let mut note = |field: &str, subject: String, excess: u64, rule: String| {
            let fault = Fault { field: field.to_owned(), message: format!("the policy {policy} {rule}") };
            breaches.push(Breach { fault, subject, excess });
        };
        let (count, least) = (instance.data.count, self.min_replicas);
        if count < least {
            let rule = format!("asks for at least {least} data pods, and this has {count}; use {least} or more");
            note("spec.replicas", "replicas".into(), (least - count).into(), rule);
        }
        if self.required.contains(&"auth") && instance.password == Password::None {
            note("spec.auth.enabled", "auth".into(), 0, "requires a password; set this to true".into());
        }
        match (&instance.storage, &self.max_storage) {
            (None, _) if self.required.contains(&"storage") => {
                note("spec.storage.size", "storage".into(), 0, "requires storage; set a size, like 10Gi".into());
            }
            (Some(storage), Some(most)) if storage.size.units() > most.bytes => {
                note("spec.storage.size", "size".into(), storage.size.units(), most.rule(&storage.size_as_written));
            }
            _ => {}
        }
        if self.max_memory.is_none() && self.allowed_images.is_empty() {
            return breaches;
        }
        for Container { field, id, image, resources } in containers(instance) {
            if let Some(image) = image.filter(|image| !self.allows(image)) {
                let allowed = alternatives(self.allowed_images.iter().map(|(pattern, _)| pattern.as_str()));
                let rule = format!("does not allow {}; use {allowed}", quoted(image));
                note(&format!("{field}.image"), format!("{id:?} {image}"), 0, rule);
            }
            let Some(most) = &self.max_memory else { continue };
            let limit = resources.and_then(|resources| resources.limits.as_ref()?.get("memory"));
            // To Kubernetes, a limit of 0 is none.
            let bytes = limit.and_then(|limit| limit.0.parse().ok()).map(Quantity::units).filter(|bytes| *bytes > 0);
            let (excess, rule) = match limit.zip(bytes) {
                Some((limit, bytes)) if bytes > most.bytes => (bytes, most.rule(&limit.0)),
                None if field == "spec" => {
                    (u64::MAX, format!("asks for a memory limit; set one of at most {}", most.as_written))
                }
                _ => continue,
            };
            note(&format!("{field}.resources.limits.memory"), format!("{id:?}"), excess, rule);
        }
        breaches
    }

    /// A pattern may leave out the digest, or the tag as well.
    fn allows(&self, image: &str) -> bool {
        let tagged = image.split('@').next().unwrap_or(image);
        let name = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(tagged, |(name, _)| name);
        // Otherwise `redis:*` would match `redis:5000/other`, which is an image on a registry named redis.
        let may_match = |pattern: &str| !name.contains(':') || pattern.contains('/') || pattern == "*";
        self.allowed_images.is_empty()
            || self.allowed_images.iter().any(|(pattern, glob)| {
                may_match(pattern) && [image, tagged, name].iter().any(|form| glob.matches(form))
            })
    }
}

impl Ceiling {
    fn rule(&self, given: &str) -> String {
        format!("allows at most {}, and this is {given}; lower it", self.as_written)
    }
}

fn ceiling(field: &str, given: Option<&QuantityText>, findings: &mut Findings) -> Option<Ceiling> {
    let bytes = findings.check(field, given?.parse())?.units();
    if bytes < 1 << 20 {
        findings.refuse(field, "this is less than 1Mi; give a size with its unit, like 10Gi");
        return None;
    }
    Some(Ceiling { bytes, as_written: given?.text() })
}

/// The agent's init container is not among them: its image is the operator's, and its resources are the server's.
fn containers(instance: &Instance) -> Vec<Container<'_>> {
    let mut containers = vec![];
    for (component, pods) in Component::ALL.into_iter().filter_map(|each| Some((each, instance.pods(each)?))) {
        let is_inherited = component == Component::Sentinel && pods.image == instance.data.image;
        containers.push(Container {
            field: component.field().to_owned(),
            id: (component, component.as_str()),
            image: Some(pods.image.as_str()).filter(|_| !is_inherited),
            resources: Some(&pods.resources),
        });
        let Some(pod) = &pods.template.spec else { continue };
        for (list, added) in
            [("containers", &*pod.containers), ("initContainers", pod.init_containers.as_deref().unwrap_or_default())]
        {
            containers.extend(added.iter().enumerate().map(|(index, container)| Container {
                field: format!("{}.podTemplate.spec.{list}[{index}]", component.field()),
                id: (component, &container.name),
                image: container.image.as_deref(),
                resources: container.resources.as_ref(),
            }));
        }
    }
    containers
}
