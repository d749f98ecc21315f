//! Corrects for quotas in the dry run, which counts both a pod and its replacement though they never exist together.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Pod};
use redisop_api::quantity::Quantity;

/// Returns true if the refusal is for an exceeded quota, in which the pod's own share may make enough room.
///
/// Such a message ends like `requested: pods=1, used: pods=6, limited: pods=6`.
pub fn may_fit_in_place_of(pod: &Pod, refusal: &str) -> bool {
    let Some((_, figures)) = refusal.split_once("exceeded quota: ") else { return false };
    let [requested, used, limited] = ["requested: ", "used: ", "limited: "].map(|label| amounts(figures, label));
    let is_exceeded = |resource: &str| {
        Some(*used.get(resource)? + *requested.get(resource)? > *limited.get(resource)? + share(pod, resource)?)
    };
    requested.keys().all(|resource| is_exceeded(resource) != Some(true))
}

fn amounts<'a>(figures: &'a str, label: &str) -> BTreeMap<&'a str, Quantity> {
    let list = figures.split(", ").find_map(|part| part.strip_prefix(label)).unwrap_or_default();
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    pairs.filter_map(|(resource, amount)| Some((resource, amount.parse().ok()?))).collect()
}

/// Returns what the pod takes of one of a quota's resources.
fn share(pod: &Pod, resource: &str) -> Option<Quantity> {
    if ["pods", "count/pods"].contains(&resource) {
        return "1".parse().ok();
    }
    let (side, name) = resource.split_once('.').unwrap_or(("requests", resource));
    let amount = |container: &Container| -> Option<Quantity> {
        let resources = container.resources.as_ref()?;
        let amounts = if side == "limits" { &resources.limits } else { &resources.requests };
        amounts.as_ref()?.get(name)?.0.parse().ok()
    };
    // Resources of the pod as a whole, and a RuntimeClass's overhead, change the sum.
    let spec = pod.spec.as_ref().filter(|spec| spec.resources.is_none() && spec.overhead.is_none())?;
    let (sidecars, one_time): (Vec<&Container>, Vec<&Container>) =
        spec.init_containers.iter().flatten().partition(|container| container.restart_policy.is_some());
    let running =
        spec.containers.iter().chain(sidecars).filter_map(amount).fold(Quantity::default(), |sum, each| sum + each);
    Some(one_time.into_iter().filter_map(amount).fold(running, Quantity::max))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_successor_gets_the_share_of_the_pod_that_it_replaces() {
        let container = |memory: &str| json!({"name": "c", "resources": {"limits": {"memory": memory}}});
        let spec =
            json!({"containers": [container("256Mi"), container("256Mi")], "initContainers": [container("300Mi")]});
        let pod = serde_json::from_value(json!({"spec": spec})).unwrap();
        let fits = |memory: &str, pods: u32| {
            let refusal = format!(
                "pods \"a\" is forbidden: exceeded quota: team, requested: limits.memory={memory},pods=1, \
                 used: limits.memory=1Gi,pods={pods}, limited: limits.memory=1Gi,pods=2"
            );
            may_fit_in_place_of(&pod, &refusal)
        };
        assert_eq!([fits("512Mi", 2), fits("513Mi", 2), fits("512Mi", 3)], [true, false, false]);
        assert!(!may_fit_in_place_of(&pod, "pods \"a\" is forbidden: failed quota: team: must specify requests.cpu"));
    }
}
