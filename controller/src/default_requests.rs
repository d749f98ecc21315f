//! The CPU and memory that a container requests if nobody has said how much.
//!
//! Without requests a pod is BestEffort: a compute quota refuses it, and a busy node starves it and evicts it first.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem, PodTemplateSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// The amount for each resource, or `None` where it is left to the namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DefaultRequests {
    cpu: Option<&'static str>,
    memory: Option<&'static str>,
}

impl DefaultRequests {
    /// The requests in a namespace without a LimitRange.
    pub const BUILT_IN: Self = Self { cpu: Some("25m"), memory: Some("64Mi") };

    /// Drops the default for each resource that the LimitRange governs. Our request would override the LimitRange's
    /// default, or break its bounds.
    pub fn yield_to(self, range: &LimitRange) -> Self {
        let is_free =
            |resource: &str| !range.spec.iter().flat_map(|spec| &spec.limits).any(|item| governs(item, resource));
        Self { cpu: self.cpu.filter(|_| is_free("cpu")), memory: self.memory.filter(|_| is_free("memory")) }
    }

    /// Returns the user's resources with the missing requests filled in. `template` is the user's pod template.
    pub fn fill(self, given: &ResourceRequirements, template: &PodTemplateSpec) -> ResourceRequirements {
        let of_pod = template.spec.as_ref().and_then(|spec| spec.resources.as_ref());
        // Kubernetes uses a limit as the request if there is none, and containers share the pod-level resources.
        let is_given = |resource: &str| {
            [given].into_iter().chain(of_pod).any(|each| has(&each.requests, resource) || has(&each.limits, resource))
        };
        let mut filled = given.clone();
        for (resource, amount) in [("cpu", self.cpu), ("memory", self.memory)] {
            if let Some(amount) = amount.filter(|_| !is_given(resource)) {
                filled.requests.get_or_insert_default().insert(resource.into(), Quantity(amount.into()));
            }
        }
        filled
    }
}

fn governs(item: &LimitRangeItem, resource: &str) -> bool {
    let rules = [&item.min, &item.max, &item.default, &item.default_request, &item.max_limit_request_ratio];
    rules.into_iter().any(|amounts| has(amounts, resource))
}

fn has(amounts: &Option<BTreeMap<String, Quantity>>, resource: &str) -> bool {
    amounts.as_ref().is_some_and(|amounts| amounts.contains_key(resource))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn requests(defaults: DefaultRequests, given: Value, template: Value) -> Value {
        json!(defaults.fill(&from_value(given).unwrap(), &from_value(template).unwrap()).requests)
    }

    #[test]
    fn only_a_resource_that_the_user_has_not_given_is_requested() {
        let with = |given, template| requests(DefaultRequests::BUILT_IN, given, template);
        assert_eq!(with(json!({}), json!({})), json!({"cpu": "25m", "memory": "64Mi"}));
        assert_eq!(with(json!({"requests": {"cpu": "0"}}), json!({})), json!({"cpu": "0", "memory": "64Mi"}));
        assert_eq!(with(json!({"limits": {"memory": "1Gi"}}), json!({})), json!({"cpu": "25m"}));
        let of_pod = json!({"spec": {"resources": {"limits": {"cpu": "10m"}}}});
        assert_eq!(with(json!({}), of_pod), json!({"memory": "64Mi"}));
    }

    #[test]
    fn a_resource_that_a_limit_range_governs_is_left_to_it() {
        let under = |item: Value| {
            let range = from_value(json!({"spec": {"limits": [item]}})).unwrap();
            requests(DefaultRequests::BUILT_IN.yield_to(&range), json!({}), json!({}))
        };
        for rule in ["min", "max", "default", "defaultRequest", "maxLimitRequestRatio"] {
            assert_eq!(under(json!({"type": "Container", rule: {"cpu": "2"}})), json!({"memory": "64Mi"}), "{rule}");
        }
        let for_claims = json!({"type": "PersistentVolumeClaim", "max": {"storage": "1Gi"}});
        assert_eq!(under(for_claims), json!({"cpu": "25m", "memory": "64Mi"}));
    }
}
