//! The result of importing one resource, and the report on it.

use std::collections::BTreeMap;

use redisop_api::redis::LOAD_BALANCER;
use redisop_protocol::names::{Component, InstanceName, TargetKind};
use serde_json::Value;

use super::draft::Draft;
use crate::terminal::plain;

/// The names that are already in use, keyed by namespace and `KIND/NAME`.
#[derive(Default)]
pub struct Taken {
    /// The objects in the cluster, each with the name of the redisop resource that owns it, if any.
    pub in_cluster: BTreeMap<(String, String), Option<String>>,
    /// The names that earlier imports of this run need, each with the title of that import.
    by_imports: BTreeMap<(String, String), String>,
}

/// The objects to print for one import, and what to tell the user. A refused import has no objects.
pub struct Outcome {
    pub objects: Vec<Value>,
    pub services: Vec<Value>,
    pub refusals: Vec<String>,
    title: String,
    target: String,
    collisions: Vec<String>,
    left: Vec<String>,
    notes: Vec<String>,
}

impl Outcome {
    /// Finishes the draft and checks its names for collisions. Unless it is refused, reserves those names in `taken`.
    pub fn of(mut draft: Draft<'_>, taken: &mut Taken) -> Self {
        let object = draft.settle();
        let sources: Vec<String> = draft.origins.iter().map(ToString::to_string).collect();
        let title = format!("{}: {}", draft.origins[0].place, sources.join(" and "));
        let names = needed_names(&draft.name);
        let key = |name: &String| (draft.name.namespace.clone(), name.clone());
        if let Some((name, other)) = names.iter().find_map(|name| Some((name, taken.by_imports.get(&key(name))?))) {
            draft.refusals.push(format!("it needs {name}, as does {other}; import it by itself, with --name"));
        }
        let is_old = |name: &String| draft.old_services.iter().any(|old| format!("Service/{}", old.name) == *name);
        let is_anothers = |owner: &Option<String>| owner.as_ref() != Some(&draft.name.name);
        let collides = |name: &&String| is_old(name) || taken.in_cluster.get(&key(name)).is_some_and(is_anothers);
        let mut outcome = Self {
            objects: vec![],
            services: vec![],
            collisions: names.iter().filter(collides).cloned().collect(),
            left: leftovers(&draft),
            target: format!("{}/{}", draft.name.kind, draft.name.name),
            title,
            notes: std::mem::take(&mut draft.notes),
            refusals: std::mem::take(&mut draft.refusals),
        };
        if outcome.refusals.is_empty() {
            taken.by_imports.extend(names.iter().map(|name| (key(name), outcome.title.clone())));
            let others = draft.old_services.iter().filter(|old| !names.contains(&format!("Service/{}", old.name)));
            outcome.services = others.map(|old| old.manifest(&draft)).collect();
            if let Some(service) = outcome.services.iter().find(|service| service["spec"]["type"] == LOAD_BALANCER) {
                let name = service["metadata"]["name"].as_str().unwrap_or_default();
                outcome.notes.push(format!(
                    "{name} and a Service of ours are load balancers with the same annotations; keep one"
                ));
            }
            outcome.objects = draft.secret.into_iter().chain([object]).collect();
        }
        outcome
    }

    /// Renders the report for the user. `has_services` is true if the output includes the Services under the old names.
    pub fn report(&self, has_services: bool) -> String {
        let mut lines = vec![];
        if !self.refusals.is_empty() {
            lines.push(format!("{} cannot be imported", self.title));
            lines.extend(self.refusals.iter().map(|refusal| format!("  error: {refusal}")));
            return lines.iter().map(|line| plain(line) + "\n").collect();
        }
        lines.push(format!("{} becomes {}", self.title, self.target));
        if !self.collisions.is_empty() {
            let fix = "remove the old one first, or choose another name with --name to run both";
            lines.push(format!("  name collision: it needs {}, in use today; {fix}", self.collisions.join(", ")));
        }
        lines.extend(self.left.iter().map(|left| format!("  not carried over: {left}")));
        lines.extend(self.notes.iter().map(|note| format!("  note: {note}")));
        let offered: Vec<&str> = self.services.iter().filter_map(|each| each["metadata"]["name"].as_str()).collect();
        if !offered.is_empty() && !has_services {
            lines.push(format!("  note: --old-services adds Services under the old names: {}", offered.join(", ")));
        }
        lines.iter().map(|line| plain(line) + "\n").collect()
    }
}

fn leftovers(draft: &Draft<'_>) -> Vec<String> {
    let mut lines = vec![];
    for (index, origin) in draft.origins.iter().enumerate() {
        let of = if index == 0 { String::new() } else { format!("{origin} ") };
        lines.extend(origin.leftovers().iter().map(|left| format!("{of}{left}")));
    }
    lines
}

fn needed_names(name: &InstanceName) -> Vec<String> {
    let (data, sentinel) = (name.of(Component::Redis), name.of(Component::Sentinel));
    let (services, sets) = match name.kind {
        TargetKind::Redis => {
            (vec![name.master_service(), name.replicas_service(), data.clone(), sentinel.clone()], vec![data, sentinel])
        }
        TargetKind::RedisCluster => (vec![name.cluster_service(), data], vec![name.shard(0)]),
        TargetKind::NfsServer | TargetKind::StatefulSet => (vec![name.name.clone()], vec![name.name.clone()]),
    };
    let services = services.into_iter().map(|name| format!("Service/{name}"));
    services.chain(sets.into_iter().map(|name| format!("StatefulSet/{name}"))).collect()
}
