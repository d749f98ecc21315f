//! What each namespace demands of its pods: requests within its LimitRanges, and on OpenShift user ids from its range.

use futures::future::join_all;
use k8s_openapi::api::core::v1::{LimitRange, Namespace};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, ResourceExt};

use super::{Cache, Source, watched};
use crate::default_requests::DefaultRequests;
use crate::scope::Scope;

/// The uid range that OpenShift gives each namespace. Its `restricted-v2` SCC refuses a pod with an id outside it.
const UID_RANGE_ANNOTATION: &str = "openshift.io/sa.scc.uid-range";
/// OpenShift applies no constraints in these namespaces, or in one whose run level is 0 or 1, and so fills in no id.
const UNCONSTRAINED: [&str; 6] =
    ["default", "kube-system", "kube-public", "openshift", "openshift-infra", "openshift-node"];
const RUN_LEVEL_LABEL: &str = "openshift.io/run-level";

/// Caches of the LimitRanges and the namespaces.
pub struct NamespaceRules {
    /// One store for each scope.
    limit_ranges: Vec<Store<LimitRange>>,
    namespaces: Store<Namespace>,
}

impl NamespaceRules {
    /// Starts the watches and returns once the caches are filled. A change in a namespace triggers each instance that
    /// has a StatefulSet there, according to `sets`.
    pub(super) async fn start(source: &Source, sets: &Cache) -> Self {
        let (sets, triggers) = (sets.clone(), source.triggers.clone());
        let trigger_all_in = move |namespace: Option<String>| {
            let owners = sets.lock().owners().into_iter();
            owners.filter(|name| namespace.as_ref() == Some(&name.namespace)).for_each(|name| triggers.send(name));
        };
        let watch_ranges = |scope: &Scope| {
            let trigger_all_in = trigger_all_in.clone();
            let trim = |range: &mut LimitRange| range.metadata.annotations = None;
            watched(scope.api(&source.client), Default::default(), trim, move |range| trigger_all_in(range.namespace()))
        };
        let limit_ranges = join_all(source.scopes.iter().map(watch_ranges)).await;

        let trim = |namespace: &mut Namespace| {
            (namespace.spec, namespace.status) = (None, None);
            namespace.labels_mut().retain(|key, _| key == RUN_LEVEL_LABEL);
            namespace.annotations_mut().retain(|key, _| key == UID_RANGE_ANNOTATION);
        };
        let on_change = move |namespace: Namespace| {
            if has_uid_range(&namespace) {
                trigger_all_in(namespace.metadata.name);
            }
        };
        let namespaces = watched(Api::all(source.client.clone()), Default::default(), trim, on_change).await;
        Self { limit_ranges, namespaces }
    }

    /// Returns the default requests that the namespace's LimitRanges leave to us.
    pub fn default_requests(&self, namespace: &str) -> DefaultRequests {
        let all = self.limit_ranges.iter().flat_map(Store::state);
        all.filter(|range| range.metadata.namespace.as_deref() == Some(namespace))
            .fold(DefaultRequests::BUILT_IN, |defaults, range| defaults.yield_to(&range))
    }

    /// Returns true if the namespace's pods get their user and group ids at admission.
    pub fn assigns_ids(&self, namespace: &str) -> bool {
        self.namespaces.get(&ObjectRef::new(namespace)).is_some_and(|namespace| is_constrained(&namespace))
    }
}

fn is_constrained(namespace: &Namespace) -> bool {
    let starts_early = namespace.labels().get(RUN_LEVEL_LABEL).is_some_and(|level| level == "0" || level == "1");
    has_uid_range(namespace) && !starts_early && !UNCONSTRAINED.contains(&namespace.name_any().as_str())
}

fn has_uid_range(namespace: &Namespace) -> bool {
    namespace.annotations().contains_key(UID_RANGE_ANNOTATION)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_keep_their_ids_where_openshift_would_fill_in_none() {
        let judge = |name: &str, level: &str| {
            let annotations = json!({UID_RANGE_ANNOTATION: "1000650000/10000"});
            let metadata = json!({"name": name, "labels": {RUN_LEVEL_LABEL: level}, "annotations": annotations});
            is_constrained(&serde_json::from_value(json!({"metadata": metadata})).unwrap())
        };
        assert_eq!([judge("shop", ""), judge("default", ""), judge("shop", "1")], [true, false, false]);
    }
}
