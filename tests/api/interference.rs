//! What the rest of a cluster does to our objects: it rewrites them, edits them, and refuses their pods.

use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

use crate::harness::ControlPlane;
use crate::harness::kubernetes::{POD_CREATORS, create};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1beta1";
const SET: &str = "statefulsets/cache-redis";

/// Has the API server round up the CPU request in each StatefulSet, as GKE Autopilot does.
fn round_up_cpu() -> Result<()> {
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["statefulsets"], "operations": ["CREATE", "UPDATE"]});
    let patch =
        "[JSONPatch{op: 'replace', path: '/spec/template/spec/containers/0/resources/requests/cpu', value: '250m'}]";
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule]}, "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    });
    create(&format!("{ADMISSION}/mutatingadmissionpolicies"), &json!({"metadata": {"name": "cpu"}, "spec": spec}))?;
    let binding = json!({"metadata": {"name": "cpu"}, "spec": {"policyName": "cpu"}});
    create(&format!("{ADMISSION}/mutatingadmissionpolicybindings"), &binding).map(drop)
}

fn cpu(set: &Value) -> &Value {
    &set["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]
}

#[test]
fn an_edit_is_undone_and_a_rewrite_by_admission_is_accepted() -> Result<()> {
    let plane = ControlPlane::start()?;
    round_up_cpu()?;
    Space::run("rewrites", |space| {
        let spec =
            json!({"replicas": 1, "resources": {"requests": {"cpu": "10m"}}, "networkPolicy": {"enabled": true}});
        let instance = space.create("cache", spec)?;
        let path = |object: &str, group: &str| format!("/apis/{group}/namespaces/{}/{object}", space.name);
        eventually("the policy is in force", || {
            let touch = json!({"metadata": {"labels": {"touched": "yes"}}});
            ensure!(cpu(&space::send("PATCH", &path(SET, "apps/v1"), &touch)?.ok()?) == "250m");
            Ok(())
        })?;
        instance.wait_event_saying("ChangedByAdmission", "resources.requests.cpu in the StatefulSet cache-redis")?;

        let policy = path("networkpolicies/cache-redisop", "networking.k8s.io/v1");
        let rules = space::get(&policy)?["spec"]["ingress"].take();
        let applies = || {
            let writes = plane.kubernetes.operator_writes()?;
            anyhow::Ok(writes.iter().filter(|write| write["objectRef"]["resource"] == "statefulsets").count())
        };
        // Each round takes at least one reconcile. The first lets the controller's cache catch up with the label.
        let mut counts = vec![];
        for _ in 0..3 {
            let mut opened = rules.clone();
            opened.as_array_mut().into_iter().for_each(|rules| rules.push(json!({})));
            space::send("PATCH", &policy, &json!({"spec": {"ingress": opened}}))?.ok()?;
            eventually("the rule that admits everyone is gone", || {
                ensure!(space::get(&policy)?["spec"]["ingress"] == rules);
                Ok(())
            })?;
            counts.push(applies()?);
        }
        assert_eq!(counts[1], counts[2], "the StatefulSet is applied in each reconcile");
        instance.wait_event_saying("EditUndone", "make it in this resource's spec.networkPolicy")?;

        // An event with the same reason and another note is no repeat.
        let emptied = json!({"data": {"settings.json": "{}"}});
        space::send("PATCH", &format!("/api/v1/namespaces/{}/configmaps/cache-redisop", space.name), &emptied)?.ok()?;
        instance.wait_event_saying("EditUndone", "in the ConfigMap cache-redisop")
    })
}

/// Creates a quota on these resources, with the status that the quota controller would give it.
fn create_quota(space: &Space, hard: &Value) -> Result<()> {
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", space.name);
    create(&quotas, &json!({"metadata": {"name": "team"}, "spec": {"hard": hard}}))?;
    let used: Value = hard.as_object().into_iter().flatten().map(|(resource, _)| (resource, "0")).collect();
    space::send("PATCH", &format!("{quotas}/team/status"), &json!({"status": {"hard": hard, "used": used}}))?
        .ok()
        .map(drop)
}

#[test]
fn pods_without_resources_pass_a_compute_quota_and_a_limit_range() -> Result<()> {
    let plane = ControlPlane::start()?;
    let _controllers = plane.kubernetes.run_controllers(&POD_CREATORS)?;
    Space::run("requests", |space| {
        create_quota(space, &json!({"requests.cpu": "4", "requests.memory": "4Gi"}))?;
        space.create("cache", json!({"haproxy": {"enabled": true}}))?;
        let wait_requests = |count: usize, wanted: Value| {
            eventually("the pods are admitted", || {
                let pods = space.list("v1", "pods")?.into_iter();
                let matching = pods.filter(|pod| pod["spec"]["containers"][0]["resources"]["requests"] == wanted);
                ensure!(matching.count() >= count);
                Ok(())
            })
        };
        wait_requests(8, json!({"cpu": "25m", "memory": "64Mi"}))?;

        let limits = json!([{"type": "Container", "min": {"cpu": "100m"}}]);
        let ranges = format!("/api/v1/namespaces/{}/limitranges", space.name);
        create(&ranges, &json!({"metadata": {"name": "team"}, "spec": {"limits": limits}}))?;
        eventually("the template leaves the CPU to the LimitRange", || {
            ensure!(cpu(&space.get("apps/v1", SET)?).is_null());
            Ok(())
        })?;
        // HAProxy's Deployment keeps its template, since a change would close connections, until a pod is refused.
        assert_eq!(cpu(&space.get("apps/v1", "deployments/cache-haproxy")?), "25m");
        space.kubectl(&["delete", "pods", "--selector=app.kubernetes.io/component=haproxy"])?.ok()?;
        wait_requests(1, json!({"cpu": "100m", "memory": "64Mi"}))
    })
}

#[test]
fn a_refused_pod_is_explained_in_the_words_of_the_quota() -> Result<()> {
    let plane = ControlPlane::start()?;
    let _controllers = plane.kubernetes.run_controllers(&POD_CREATORS)?;
    Space::run("quota", |space| {
        create_quota(space, &json!({"limits.memory": "4Gi"}))?;
        let instance = space.create("cache", json!({"haproxy": {"enabled": true}}))?;
        for workload in ["StatefulSet cache-redis", "StatefulSet cache-sentinel", "Deployment cache-haproxy"] {
            instance.wait_problem("PodRefused", &format!("the {workload} cannot create a pod"))?;
        }
        instance.wait_problem("PodRefused", "failed quota: team: must specify limits.memory")
    })
}
