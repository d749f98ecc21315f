//! A policy's limits, and where an instance breaks them.

use super::LimitsSpec;
use super::footprint::{Footprint, Place};
use super::images::Pattern;
use crate::findings::{Fault, Findings};
use crate::quantity::QuantityText;
use crate::redis::{Instance, MOST_PODS, Password};
use crate::spelling::{Choices, alternatives, quoted};

/// The values that `spec.limits.require` accepts.
pub const REQUIREMENTS: Choices = Choices(&[("auth", &[]), ("tls", &[]), ("storage", &[])]);
/// The names of the limits, as `spec.limits` and exceptions have them.
pub const LIMIT_NAMES: [&str; 5] = [MIN_REPLICAS, MAX_MEMORY, MAX_STORAGE, ALLOWED_IMAGES, REQUIRE];
const MIN_REPLICAS: &str = "minReplicas";
const MAX_MEMORY: &str = "maxMemory";
const MAX_STORAGE: &str = "maxStorage";
const ALLOWED_IMAGES: &str = "allowedImages";
const REQUIRE: &str = "require";
const MOST_PATTERNS: usize = 100;
const MOST_NAMED: usize = 8;
const DATA_MEMORY: &str = "spec.resources.limits.memory";

/// The validated `spec.limits` of a policy.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    min_replicas: u32,
    max_memory: Option<Ceiling>,
    max_storage: Option<Ceiling>,
    /// An empty list allows every image.
    allowed_images: Vec<Pattern>,
    required: Vec<&'static str>,
}

#[derive(Clone, Debug)]
struct Ceiling {
    bytes: u64,
    as_written: String,
}

/// One place where a resource is past a limit.
#[derive(Debug)]
pub struct Excess {
    /// One of [`LIMIT_NAMES`].
    pub limit: &'static str,
    pub fault: Fault,
    /// Identifies what violates the limit. Unlike the fault's field, it stays the same when a list is reordered.
    subject: String,
    /// Grows with the size of the violation.
    amount: u64,
}

impl Excess {
    /// Returns true if `before` is about the same thing, and is at least as far past the limit.
    pub fn is_no_worse_than(&self, before: &Self) -> bool {
        self.subject == before.subject && self.amount <= before.amount
    }
}

impl Limits {
    /// Validates the limits. An invalid one is recorded as a fault and left out.
    pub fn resolve(spec: &LimitsSpec, findings: &mut Findings) -> Self {
        let mut limits = Self {
            min_replicas: findings.count("spec.limits.minReplicas", spec.min_replicas, 0, 0..=MOST_PODS),
            max_memory: ceiling("spec.limits.maxMemory", spec.max_memory.as_ref(), findings),
            max_storage: ceiling("spec.limits.maxStorage", spec.max_storage.as_ref(), findings),
            ..Self::default()
        };
        if spec.allowed_images.as_ref().is_some_and(|patterns| !(1..=MOST_PATTERNS).contains(&patterns.len())) {
            findings.refuse(
                "spec.limits.allowedImages",
                format!("list 1 to {MOST_PATTERNS} patterns, or remove it to allow all"),
            );
        }
        for (index, text) in spec.allowed_images.iter().flatten().take(MOST_PATTERNS).enumerate() {
            match Pattern::new(text) {
                Some(pattern) => limits.allowed_images.push(pattern),
                None => findings.refuse_once(
                    &format!("spec.limits.allowedImages[{index}]"),
                    format!("{} can match no image; write it like redis:8.* or valkey/*", quoted(text)),
                ),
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

    /// Returns the names of the limits that are set.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let are_set = [
            self.min_replicas > 0,
            self.max_memory.is_some(),
            self.max_storage.is_some(),
            !self.allowed_images.is_empty(),
            !self.required.is_empty(),
        ];
        LIMIT_NAMES.into_iter().zip(are_set).filter_map(|(name, is_set)| is_set.then_some(name))
    }

    /// Returns each violation of these limits. `policy` is the name to put in the messages.
    pub fn excesses(&self, policy: &str, footprint: &Footprint<'_>) -> Vec<Excess> {
        let mut excesses = vec![];
        let mut note = |limit: &'static str, at: &Place, detail: &str, amount: u64, demand: &str| {
            let fault = Fault { field: at.field.clone(), message: format!("the policy {policy} {demand}") };
            excesses.push(Excess { limit, fault, subject: format!("{} {detail}", at.id), amount });
        };
        if let Some(instance) = footprint.instance {
            self.check_database(instance, footprint, &mut note);
        }
        for (limit, most, sizes) in
            [(MAX_MEMORY, &self.max_memory, &footprint.memory), (MAX_STORAGE, &self.max_storage, &footprint.claims)]
        {
            let Some(most) = most else { continue };
            for (at, size) in sizes.iter().filter(|(_, size)| size.bytes > most.bytes) {
                note(
                    limit,
                    at,
                    "",
                    size.bytes,
                    &format!("allows at most {}, and this is {}; lower it", most.as_written, size.as_written),
                );
            }
        }
        for (at, image) in footprint.images.iter().filter(|_| !self.allowed_images.is_empty()) {
            if !self.allowed_images.iter().any(|pattern| pattern.allows(image)) {
                let named = self.allowed_images.iter().take(MOST_NAMED).map(|pattern| pattern.as_written.as_str());
                let allowed = alternatives(
                    named.chain((self.allowed_images.len() > MOST_NAMED).then_some("another that it lists")),
                );
                note(
                    ALLOWED_IMAGES,
                    at,
                    image.reference,
                    0,
                    &format!("does not allow {}; use {allowed}", quoted(image.reference)),
                );
            }
        }
        excesses
    }

    fn check_database(
        &self,
        instance: &Instance,
        footprint: &Footprint<'_>,
        note: &mut impl FnMut(&'static str, &Place, &str, u64, &str),
    ) {
        let count = instance.sharding.as_ref().map_or(instance.data.count, |sharding| sharding.pods_per_shard);
        let least = self.min_replicas;
        if count < least {
            let (each, enough) = if instance.sharding.is_some() { (" in a shard", least - 1) } else { ("", least) };
            let demand =
                format!("asks for at least {least} data pods{each}, and this has {count}; use {enough} or more");
            note(MIN_REPLICAS, &Place::of(instance.replicas_field()), "", (least - count).into(), &demand);
        }
        if self.required.contains(&"auth") && instance.password == Password::None {
            note(REQUIRE, &Place::of("spec.auth.enabled"), "", 0, "requires a password; set this to true");
        }
        if self.required.contains(&"tls") && instance.tls.is_none() {
            note(REQUIRE, &Place::of("spec.tls.enabled"), "", 0, "requires TLS; set this to true");
        }
        if self.required.contains(&"storage") && instance.storage.is_none() {
            note(REQUIRE, &Place::of("spec.storage.size"), "none", 0, "requires storage; set a size, like 10Gi");
        } else if self.required.contains(&"storage") && !instance.writes_files() {
            note(
                REQUIRE,
                &Place::of("spec.config.save"),
                "",
                0,
                "requires storage, and nothing is written to it; leave appendonly or save on",
            );
        }
        if let Some(most) =
            self.max_memory.as_ref().filter(|_| !footprint.memory.iter().any(|(at, _)| at.field == DATA_MEMORY))
        {
            note(
                MAX_MEMORY,
                &Place::of(DATA_MEMORY),
                "",
                u64::MAX,
                &format!("asks for a memory limit; set one of at most {}", most.as_written),
            );
        }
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
