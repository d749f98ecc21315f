//! Each field of a spec changes what the controller writes: an object that it owns, an event or the status.
//!
//! The fields come from the CRDs, so a new one fails here until it has a case in `fields/`. What the servers then
//! make of those objects is for the rig and the cluster to show.

mod observe;
mod prerequisites;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use redisop_tests::eventually;
use redisop_tests::space::{self, Space};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::harness::kubernetes::create;
use crate::harness::{CRDS, ControlPlane};

/// Cases that are applied to one resource, each on top of those before it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Series {
    /// The spec that the resource starts with.
    spec: Value,
    cases: Vec<Case>,
}

/// Setting `field` to `value` changes what `object` has at the JSON pointer `at`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Case {
    /// A leaf of the spec. `users[].key` is set in the list's first item.
    field: String,
    value: Value,
    /// See [`observe::read`].
    object: String,
    at: String,
    /// What is there before. Default: nothing. `other` stands for any value but the one that is to come.
    #[serde(default)]
    from: Value,
    /// What is there afterwards, which may be null. Default: the value.
    #[serde(default, deserialize_with = "present")]
    to: Option<Value>,
    /// A field that cannot be set together with this one.
    unset: Option<String>,
    /// The field cannot be edited, so the series goes on with a new resource.
    #[serde(default)]
    immutable: bool,
    /// A Secret whose password is changed first.
    rotate: Option<String>,
}

/// Keeps an explicit null apart from a missing key.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// A resource under test, and the spec that it was last given.
struct Subject<'a> {
    space: &'a Space,
    kind: &'a str,
    name: String,
    spec: Value,
}

impl<'a> Subject<'a> {
    fn create(space: &'a Space, kind: &'a str, spec: Value) -> Result<Self> {
        let mut resource = space::resource(kind, "", spec.clone());
        resource["metadata"] = json!({"generateName": "subject-"});
        let name = crate::harness::name(&create(&space.collection(kind), &resource)?).to_owned();
        Ok(Self { space, kind, name, spec })
    }

    fn path(&self) -> String {
        format!("{}/{}", self.space.collection(self.kind), self.name)
    }

    /// Waits until the controller has seen the current spec, and the case's object has the expected value.
    fn wait_for(&self, case: &Case, expected: &Value, when: &str) -> Result<()> {
        let expected: Value = serde_json::from_str(&expected.to_string().replace("$name", &self.name))?;
        eventually(&format!("{} has {expected} at {}, {when} spec.{} is set", case.object, case.at, case.field), || {
            let resource = space::get(&self.path())?;
            let status = &resource["status"];
            ensure!(status["observedGeneration"] == resource["metadata"]["generation"], "the status is outdated");
            let found = observe::read(self.space, &resource, &case.object, &case.at.replace("$name", &self.name))?;
            ensure!(found == expected, "it has {found}; the problems are {}", status["problems"]);
            Ok(())
        })
    }

    fn check(&mut self, case: &Case) -> Result<()> {
        let to = case.to.as_ref().unwrap_or(&case.value);
        ensure!(*to != case.from, "the case of {} expects no change", case.field);
        if let Some(secret) = &case.rotate {
            prerequisites::rotate_password(self.space, secret)?;
        }
        if case.from == "other" {
            let found = observe::read(self.space, &space::get(&self.path())?, &case.object, &case.at)?;
            ensure!(found != *to, "the value is there before the field is set");
        } else {
            self.wait_for(case, &case.from, "before")?;
        }

        *field_in(&mut self.spec, &case.field) = case.value.clone();
        if let Some(other) = &case.unset {
            *field_in(&mut self.spec, other) = Value::Null;
        }
        if case.immutable {
            *self = Self::create(self.space, self.kind, self.spec.clone())?;
        } else {
            space::send("PATCH", &self.path(), &json!({"spec": self.spec}))?.ok()?;
        }
        self.wait_for(case, to, "after")
    }
}

fn field_in<'a>(spec: &'a mut Value, field: &str) -> &'a mut Value {
    field.split('.').fold(spec, |parent, key| match key.strip_suffix("[]") {
        Some(list) => &mut parent[list][0],
        None => &mut parent[key],
    })
}

/// The paths of the fields under this schema that have no fields of their own.
fn leaves(path: &str, schema: &Value) -> Vec<String> {
    match schema["properties"].as_object() {
        Some(fields) => fields.iter().flat_map(|(name, field)| leaves(&format!("{path}.{name}"), field)).collect(),
        None if schema["items"]["properties"].is_object() => leaves(&format!("{path}[]"), &schema["items"]),
        None => vec![path.trim_start_matches('.').to_owned()],
    }
}

/// Runs the cases, after checking that they and the exceptions together name just the fields of the kind's CRD.
fn check_fields(kind: &str, cases: &str, exceptions: &[&str]) -> Result<()> {
    let _plane = ControlPlane::start()?;
    let all: Vec<Series> = serde_saphyr::from_str(cases)?;
    let crds = space::get(CRDS)?;
    let crd = crds["items"].as_array().into_iter().flatten().find(|crd| crd["spec"]["names"]["kind"] == kind);
    let schema = &crd.context("there is no such CRD")?["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let fields = BTreeSet::from_iter(leaves("", &schema["properties"]["spec"]));
    let with_case = all.iter().flat_map(|series| &series.cases).map(|case| case.field.clone());
    let named: BTreeSet<String> = with_case.chain(exceptions.iter().map(ToString::to_string)).collect();
    ensure!(fields.is_subset(&named), "these fields need a case in tests/api/fields: {:?}", &fields - &named);
    ensure!(named.is_subset(&fields), "a {kind} has no such fields: {:?}", &named - &fields);

    Space::run("fields", |space| {
        prerequisites::create_all(space)?;
        for series in all {
            let mut subject = Subject::create(space, kind, series.spec)?;
            for case in &series.cases {
                subject.check(case).with_context(|| format!("in the case of spec.{}", case.field))?;
            }
        }
        Ok(())
    })
}

/// The cases that both Redis kinds share, with the name that a kind gives to its data pods' StatefulSet.
fn common_cases(data: &str) -> String {
    include_str!("fields/common.yaml").replace("$data", data)
}

/// The cases of each Service, which is given as its field, the end of its name, and a spec that has it.
fn service_cases(services: &[(&str, &str, &str)]) -> String {
    // Kubernetes hands out the lowest node ports last.
    let cases = |(port, (field, suffix, start)): (u16, &(&str, &str, &str))| {
        let named = include_str!("fields/service.yaml").replace("$object", &format!("$name-{suffix}"));
        named.replace("$field", field).replace("$start", start).replace("$port", &port.to_string())
    };
    (30001..).zip(services).map(cases).collect()
}

#[test]
fn each_field_of_a_redis_that_needs_no_pod_changes_an_object() -> Result<()> {
    let exceptions = [
        // It decides only on data that running pods hold.
        "acceptDataLoss",
        // It is sent to an agent, with the order to complete a backup.
        "backup.keep",
        // It is an order to an agent that is in sync with the source.
        "replicaOf.cutOver",
    ];
    let services = service_cases(&[
        ("service", "master", "{}"),
        ("replicasService", "replicas", "{}"),
        ("sentinel.service", "sentinel", "{}"),
        ("haproxy.service", "haproxy", "{haproxy: {enabled: true}}"),
        ("gateway.service", "gateway", "{gateway: {enabled: true}}"),
        ("peerSite.service", "site", "{peerSite: {startsAs: Primary, secretName: pair, service: {type: ClusterIP}}}"),
    ]);
    let cases = common_cases("$name-redis") + include_str!("fields/redis.yaml") + &services;
    check_fields("Redis", &cases, &exceptions)
}

#[test]
fn each_field_of_a_cluster_that_needs_no_pod_changes_an_object() -> Result<()> {
    let exceptions = [
        // It decides only on data that running pods hold.
        "acceptDataLoss",
        // It is sent to an agent, with the order to complete a backup.
        "backup.keep",
        // They pace the repair of a shard whose nodes report that they have lost each other.
        "repair.interval",
        "repair.tries",
        // It starts handovers between running servers.
        "spreadMastersAfter",
    ];
    let services = service_cases(&[("service", "cluster", "{}")]);
    let cases = common_cases("$name-shard-0") + include_str!("fields/cluster.yaml") + &services;
    check_fields("RedisCluster", &cases, &exceptions)
}

#[test]
fn each_field_of_an_nfs_server_that_has_an_effect_changes_an_object() -> Result<()> {
    let exceptions = [
        // It is accepted for Rook's manifests, and has no effect there either.
        "exports[].persistentVolumeClaim.readOnly",
        // It only tells the groups of one export apart.
        "exports[].server.allowedClients[].name",
    ];
    let cases = include_str!("fields/nfs.yaml").replace("$version", env!("CARGO_PKG_VERSION"));
    check_fields("NFSServer", &cases, &exceptions)
}
