//! Translates what the operators have in common: scheduling, security, sidecars, storage and PDBs.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use redisop_protocol::names::{Component, SHARD_LABEL};
use serde_json::{Value, json};

use super::draft::Draft;
use super::origin::Field;

const SAME_NAMES: [&str; 8] = [
    "priorityClassName",
    "serviceAccountName",
    "schedulerName",
    "runtimeClassName",
    "dnsPolicy",
    "dnsConfig",
    "hostAliases",
    "terminationGracePeriodSeconds",
];
const PROBES: [&str; 6] = [
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "customLivenessProbe",
    "customReadinessProbe",
    "customStartupProbe",
];

/// The labels of the old pods, which their affinities and topology spread constraints select by.
#[derive(Default)]
pub struct OldLabels(Vec<(Component, BTreeMap<String, String>)>);

impl OldLabels {
    /// Adds a group of pods with the labels `own`, which the old operator sets, and `more`, which the user sets.
    pub fn with(mut self, component: Component, own: &[(&str, &str)], more: &Field<'_>) -> Self {
        let more = more.entries().into_iter().map(|(key, value)| (key.to_owned(), value.peek()));
        self.0.push((
            component,
            more.chain(own.iter().map(|(key, value)| (key.to_string(), value.to_string()))).collect(),
        ));
        self
    }

    /// Rewrites every selector that matched old pods to match the new pods. Returns true if it rewrote any.
    fn reselect(&self, value: &mut Value, draft: &Draft<'_>, keeps_apart: bool) -> bool {
        if let Some(picked) = value.get("labelSelector").map(|selector| self.picked(selector)).filter(|p| !p.is_empty())
        {
            let is_one = picked.iter().all(|component| *component == picked[0]);
            let labels = if is_one { draft.name.component_selector(picked[0]) } else { draft.name.selector() };
            value["labelSelector"] = json!({"matchLabels": labels});
            // The old rule kept leaders apart, and followers apart. Keeping all pods apart would need twice the nodes,
            // so apply it within each shard.
            if keeps_apart && !draft.name.kind.is_redis() && picked.len() == 1 {
                value["matchLabelKeys"] = json!([SHARD_LABEL]);
            }
            return true;
        }
        let inner: Vec<(bool, &mut Value)> = match value {
            Value::Object(map) => map.iter_mut().map(|(key, inner)| (key == "podAntiAffinity", inner)).collect(),
            Value::Array(items) => items.iter_mut().map(|item| (false, item)).collect(),
            _ => vec![],
        };
        inner.into_iter().fold(false, |any, (is_anti, inner)| self.reselect(inner, draft, keeps_apart || is_anti) | any)
    }

    fn picked(&self, selector: &Value) -> Vec<Component> {
        let selector = serde_json::from_value::<LabelSelector>(selector.clone()).ok().map(Selector::try_from);
        let Some(Ok(selector)) = selector else { return vec![] };
        // A selector that only excludes labels matches almost any pod, so it is not aimed at the old pods.
        let is_about_them = !selector.matches(&BTreeMap::new());
        self.0.iter().filter(|(_, labels)| is_about_them && selector.matches(labels)).map(|group| group.0).collect()
    }
}

/// Writes the pod settings of one component into a draft.
pub struct Pods<'d, 'a> {
    pub draft: &'d mut Draft<'a>,
    pub component: Component,
}

impl<'a> Pods<'_, 'a> {
    /// Returns the path of a field in the component's pod spec.
    pub fn pod(&self, field: &str) -> String {
        format!("{}.podTemplate.spec.{field}", self.component.field())
    }

    /// Returns the path of a field in the component's main container.
    pub fn container(&self, field: &str) -> String {
        self.pod(&format!("containers.@{}.{field}", self.component))
    }

    /// Copies the pod fields that have the same name in every operator, such as `tolerations` and `affinity`.
    pub fn common(&mut self, from: &Field<'a>, old: &OldLabels) {
        for name in SAME_NAMES {
            self.draft.copy(&self.pod(name), &from.at(name));
        }
        self.draft.copy_texts(&self.pod("nodeSelector"), &from.at("nodeSelector"));
        self.draft.copy_each(&self.pod("tolerations"), &from.at("tolerations"));
        if from.at("hostNetwork").flag() == Some(true) {
            self.draft.put(&self.pod("hostNetwork"), Some(true), &from.at("hostNetwork"));
        }
        for name in ["affinity", "topologySpreadConstraints"] {
            let mut value = from.at(name).take().cloned();
            if value.as_mut().is_some_and(|value| old.reselect(value, self.draft, false)) {
                self.draft.notes.push(format!("{} now picks the new pods, whose labels differ", from.at(name).path));
            }
            self.draft.put(&self.pod(name), value, &from.at(name));
        }
        for (ours, theirs) in [("labels", "podLabels"), ("annotations", "podAnnotations")] {
            self.draft.copy_texts(&format!("{}.podTemplate.metadata.{ours}", self.component.field()), &from.at(theirs));
        }
        PROBES.iter().for_each(|probe| from.at(probe).leave("the agent answers the probes"));
        ["command", "args"].iter().for_each(|name| from.at(name).leave("the agent starts the server"));
    }

    /// Copies the resource requests and limits.
    pub fn resources(&mut self, from: &Field<'a>) {
        for side in ["requests", "limits"] {
            self.draft.copy_texts(&format!("{}.resources.{side}", self.component.field()), &from.at(side));
        }
    }

    /// Copies the image pull policy and the pull Secrets, which may be plain names or `{name: ...}` objects.
    pub fn pulling(&mut self, policy: &Field<'a>, secrets: &Field<'a>) {
        self.draft.copy(&self.container("imagePullPolicy"), policy);
        for secret in secrets.items() {
            let name = if secret.raw().is_object() { secret.at("name") } else { secret };
            self.draft.put(&self.pod("imagePullSecrets.-"), name.text().map(|name| json!({"name": name})), &name);
        }
    }

    /// Copies the security contexts of the pod and of the main container.
    pub fn security(&mut self, pod: &Field<'a>, container: &Field<'a>) {
        for (to, from) in [(self.pod("securityContext"), pod), (self.container("securityContext"), container)] {
            // Charts put an `enabled` switch among the fields of a security context.
            if from.at("enabled").flag() == Some(false) {
                from.take();
                continue;
            }
            for (key, field) in from.entries().into_iter().filter(|(key, field)| *key != "enabled" && field.is_set()) {
                self.draft.put_under(&to, key, Some(field.raw().clone()), &field);
            }
        }
    }

    /// Copies sidecars, init containers and volumes from the fields that spotahome and Bitnami use.
    pub fn extras(&mut self, from: &Field<'a>) {
        for (list, given) in [
            ("containers.-", from.any(&["extraContainers", "sidecars"])),
            ("initContainers.-", from.at("initContainers")),
        ] {
            for item in given.items() {
                self.draft.put(&self.pod(list), item.take().cloned().map(with_our_data_volume), &item);
            }
        }
        self.volumes(&from.at("extraVolumes"), &from.at("extraVolumeMounts"));
    }

    /// Copies extra volumes and their mounts, except a mount named `data`: redisop's data volume has that name.
    pub fn volumes(&mut self, volumes: &Field<'a>, mounts: &Field<'a>) {
        self.draft.copy_each(&self.pod("volumes"), volumes);
        for mount in mounts.items() {
            if mount.at("name").raw() == "data" {
                mount.leave("that name is the data volume's now; give the volume another");
            } else {
                self.draft.copy(&self.container("volumeMounts.-"), &mount);
            }
        }
    }

    /// Adds a required anti-affinity that puts each of the component's pods on its own node.
    pub fn keep_apart(&mut self, from: &Field<'a>) {
        let selector = json!({"matchLabels": self.draft.name.component_selector(self.component)});
        let term = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}]);
        let to = self.pod("affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution");
        self.draft.put(&to, Some(term), from);
    }

    /// Copies the limit of an enabled PDB. Reports a disabled one as not carried over.
    pub fn pdb(&mut self, from: &Field<'a>) {
        if from.any(&["enabled", "create"]).flag() != Some(true) {
            return from.leave("it is off; ours lets one pod go at a time");
        }
        let (name, amount) = ["maxUnavailable", "minAvailable"]
            .map(|name| (name, from.at(name)))
            .into_iter()
            .find(|(_, amount)| amount.is_set())
            .unwrap_or(("maxUnavailable", from.at("maxUnavailable")));
        self.draft.copy(&format!("{}.pdb.{name}", self.component.field()), &amount);
    }
}

/// Renames a container's mounts of the data volume from `redis-data`, as spotahome and Bitnami call it, to `data`.
fn with_our_data_volume(mut container: Value) -> Value {
    let mounts = container.get_mut("volumeMounts").and_then(Value::as_array_mut).into_iter().flatten();
    mounts.filter(|mount| mount["name"] == "redis-data").for_each(|mount| mount["name"] = "data".into());
    container
}

/// Translates the spec of a PVC into `spec.storage`.
pub fn storage<'a>(draft: &mut Draft<'a>, claim: &Field<'a>) {
    let (size, class) = (claim.at("resources.requests.storage"), claim.at("storageClassName"));
    if claim.is_set() && !size.is_set() {
        draft.refusals.push(format!("{}: a PVC needs a size; add one, like 10Gi", size.path));
    }
    draft.copy("spec.storage.size", &size);
    // An empty class name is kept, because it does not mean the default StorageClass.
    draft.put("spec.storage.storageClassName", class.raw().as_str(), &class);
    access_modes(&claim.at("accessModes"));
}

/// Copies the labels and annotations of the PVCs from the section that has them.
pub fn pvc_metadata<'a>(draft: &mut Draft<'a>, metadata: &Field<'a>) {
    if draft.has("spec.storage") {
        draft.copy_texts("spec.storage.labels", &metadata.at("labels"));
        draft.copy_texts("spec.storage.annotations", &metadata.at("annotations"));
    }
}

/// Reports access modes other than `ReadWriteOnce` as not carried over.
pub fn access_modes(modes: &Field<'_>) {
    if *modes.raw() == json!(["ReadWriteOnce"]) {
        modes.take();
    }
    modes.leave("each pod has a PVC of its own, which is ReadWriteOnce");
}

/// Reports a metrics exporter as not carried over, because the agent serves the metrics.
pub fn leave_exporter(exporter: &Field<'_>) {
    exporter.leave("each agent serves the metrics, on port 8379; spec.monitoring makes a PodMonitor");
}

/// Reports a setting that deletes the PVCs with their resource as not carried over.
pub fn leave_deletion(keeps: &Field<'_>) {
    if keeps.flag() == Some(false) {
        keeps.reject("PVCs always outlive the resource");
    }
}
