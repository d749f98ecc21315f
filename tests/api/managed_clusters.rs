//! The rules that OpenShift and service meshes have for pods, imitated by admission policies.

use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::space::{self, Space};
use serde_json::json;

use crate::harness::ControlPlane;
use crate::harness::kubernetes::{POD_CREATORS, create};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Has the API server refuse each pod for which the CEL expression is false, and waits until it does.
fn require_of_pods(space: &Space, expression: &str) -> Result<()> {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let validation = json!({"expression": expression, "message": "the platform refuses it"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    let binding = json!({"policyName": "platform", "validationActions": ["Deny"]});
    for (collection, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)]
    {
        create(&format!("{ADMISSION}/{collection}"), &json!({"metadata": {"name": "platform"}, "spec": spec}))?;
    }
    let as_root = r#"--overrides={"spec": {"securityContext": {"runAsUser": 0}}}"#;
    let elsewhere = Space { name: "default".into() };
    eventually("the policy is in force", || {
        let output = elsewhere.kubectl(&["run", &space.name, "--image=none", "--dry-run=server", as_root])?;
        output.expect(1, &["the platform refuses it"])
    })
}

fn wait_for_pods(space: &Space, count: usize) -> Result<()> {
    eventually("the pods are admitted", || {
        let admitted = space.list("v1", "pods")?.len();
        ensure!(admitted >= count, "{admitted} are");
        Ok(())
    })
}

#[test]
fn pods_name_no_user_where_openshift_assigns_one() -> Result<()> {
    let plane = ControlPlane::start()?;
    let _controllers = plane.kubernetes.run_controllers(&POD_CREATORS)?;
    Space::run("openshift", |space| {
        // The SecurityContextConstraints `restricted-v2` admit only ids from the namespace's range, and fill in the rest.
        require_of_pods(
            space,
            "[object.spec.securityContext.?runAsUser, object.spec.securityContext.?fsGroup]\
             .all(id, id.orValue(1000650000) == 1000650000)",
        )?;
        let instance = space.create("cache", json!({"haproxy": {"enabled": true}}))?;
        instance.wait_problem("PodRefused", "the platform refuses it")?;

        let range = json!({"metadata": {"annotations": {"openshift.io/sa.scc.uid-range": "1000650000/10000"}}});
        space::send("PATCH", &format!("/api/v1/namespaces/{}", space.name), &range)?.ok()?;
        wait_for_pods(space, 7)?;

        // A spec that names a user relies on our group, without which it could not write to its volume.
        instance.patch(json!({"podTemplate": {"spec": {"securityContext": {"runAsUser": 1234}}}}))?;
        eventually("the template has the user's id and our group", || {
            let set = space.get("apps/v1", "statefulsets/cache-redis")?;
            let context = &set["spec"]["template"]["spec"]["securityContext"];
            ensure!(context["runAsUser"] == 1234 && context["fsGroup"] == 999, "{context}");
            Ok(())
        })
    })
}

#[test]
fn no_pod_joins_a_mesh_unless_its_template_asks() -> Result<()> {
    let plane = ControlPlane::start()?;
    let _controllers = plane.kubernetes.run_controllers(&POD_CREATORS)?;
    Space::run("mesh", |space| {
        // Istio's sidecars, its ambient mode and Linkerd each take every pod of a namespace that does not opt out.
        require_of_pods(
            space,
            "object.metadata.?labels['sidecar.istio.io/inject'].orValue('') == 'false' && \
             object.metadata.?labels['istio.io/dataplane-mode'].orValue('') == 'none' && \
             object.metadata.?annotations['linkerd.io/inject'].orValue('') == 'disabled'",
        )?;
        for part in ["controller", "webhook"] {
            let deployment = space::get(&format!("/apis/apps/v1/namespaces/redisop-system/deployments/redisop-{part}"));
            let mut pod = deployment?["spec"]["template"].take();
            pod["metadata"]["name"] = "probe".into();
            create("/api/v1/namespaces/redisop-system/pods?dryRun=All", &pod)?;
        }
        let instance = space.create("cache", json!({"haproxy": {"enabled": true}}))?;
        wait_for_pods(space, 8)?;

        instance.patch(json!({"podTemplate": {"metadata": {"labels": {"sidecar.istio.io/inject": "true"}}}}))?;
        eventually("the template's label wins", || {
            let set = space.get("apps/v1", "statefulsets/cache-redis")?;
            ensure!(set["spec"]["template"]["metadata"]["labels"]["sidecar.istio.io/inject"] == "true");
            Ok(())
        })
    })
}
