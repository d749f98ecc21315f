//! What an installation consists of.

use anyhow::{Result, ensure};
use redisop_tests::shell::run_line;
use redisop_tests::space::{self, Space};
use redisop_tests::{eventually, sandbox};
use serde_json::json;

use crate::harness::ControlPlane;

#[test]
fn only_its_component_lets_the_controller_create_volumes() -> Result<()> {
    let _plane = ControlPlane::start()?;
    let question =
        "kubectl auth can-i create persistentvolumes --as=system:serviceaccount:redisop-system:redisop-controller";
    run_line(question)?.expect(1, &["no"])?;
    run_line("kubectl create -f deploy/nfs-volumes/role.yaml")?.ok()?;
    eventually("the role is in effect", || run_line(question)?.expect(0, &["yes"]))
}

#[test]
fn the_controller_creates_pods_only_as_a_dry_run() -> Result<()> {
    let _plane = ControlPlane::start()?;
    run_line("kubectl create serviceaccount default -n default")?.ok()?;
    let controller = "--as=system:serviceaccount:redisop-system:redisop-controller";
    let create = format!("kubectl run cache-redis-0 -n default --image=none {controller}");
    run_line(&format!("{create} --dry-run=server"))?.ok()?;
    // The API server takes a moment to load the policy.
    eventually("the policy refuses it", || {
        run_line("kubectl delete pod cache-redis-0 -n default --ignore-not-found")?.ok()?;
        run_line(&create)?.expect(1, &["creates pods only as a dry run"])
    })
}

#[test]
fn a_tenant_gets_neither_the_policies_nor_the_operators_accounts() -> Result<()> {
    let _plane = ControlPlane::start()?;
    run_line("kubectl create clusterrolebinding tenant --clusterrole=redisop-admin --user=tenant")?.ok()?;
    let may = |right: &str| run_line(&format!("kubectl auth can-i {right} --as=tenant"));
    eventually("the role is in effect", || may("list redisoppolicies")?.expect(0, &["yes"]))?;
    for verb in ["create", "update", "patch", "delete"] {
        may(&format!("{verb} redisoppolicies"))?.expect(1, &["no"])?;
    }

    let template = |field: &str, account: &str| json!({"podTemplate": {"spec": {field: account}}});
    let as_controller = template("serviceAccountName", "redisop-controller");
    let exports = json!([{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]);
    let (operators, others) = (Space { name: "redisop-system".into() }, Space { name: "default".into() });
    for (kind, spec, field) in [
        ("Redis", as_controller.clone(), "spec.podTemplate.spec.serviceAccountName"),
        ("Redis", json!({"sentinel": as_controller}), "spec.sentinel.podTemplate.spec.serviceAccountName"),
        ("Redis", json!({"haproxy": as_controller}), "spec.haproxy.podTemplate.spec.serviceAccountName"),
        ("RedisCluster", template("serviceAccount", "redisop-webhook"), "spec.podTemplate.spec.serviceAccount"),
        ("NFSServer", json!({"exports": exports, "serviceAccountName": "redisop-webhook"}), "spec.serviceAccountName"),
    ] {
        let resource = space::resource(kind, "cache", spec);
        // The API server takes a moment to load the policy.
        eventually("the policy refuses it", || {
            let message = operators.dry_run(&resource)?.body["message"].to_string();
            ensure!(message.contains(&format!("{field}: this is the operator's own service account")), "{message}");
            Ok(())
        })?;
        others.dry_run(&resource)?.ok()?;
    }
    operators.dry_run(&space::redis("cache", template("serviceAccountName", "backups")))?.ok().map(drop)
}

#[test]
fn the_databases_outlast_a_repeated_deletion_of_the_manifests() -> Result<()> {
    let _plane = ControlPlane::start()?;
    run_line("kubectl create -f deploy/examples/minimal.yaml")?.ok()?;
    let deleting_crds = |flag: &str| run_line(&format!("kubectl delete -f deploy/crds.yaml {flag}"));
    let refusal = ["this would delete every resource of its kind"];
    eventually("the policy is in force", || deleting_crds("--dry-run=server")?.expect(1, &refusal))?;

    for _ in 0..2 {
        run_line("kubectl delete -k deploy --wait=false")?.expect(1, &refusal)?;
        let bindings = run_line("kubectl get validatingadmissionpolicybindings -o jsonpath={..policyName}")?.ok()?;
        assert_eq!(bindings, "redisop-crds");
    }
    run_line("kubectl get -f deploy/examples/minimal.yaml")?.ok()?;

    let way_out = "kubectl delete validatingadmissionpolicy,validatingadmissionpolicybinding redisop-crds";
    deleting_crds("--dry-run=server")?.expect(1, &[way_out])?;
    run_line(way_out)?.ok()?;
    eventually("the CRDs may go", || deleting_crds("--dry-run=server")?.ok().map(drop))
}

#[test]
fn the_webhook_can_write_no_admission_policy_but_its_own() -> Result<()> {
    let _plane = ControlPlane::start()?;
    let webhook = "--as=system:serviceaccount:redisop-system:redisop-webhook";
    for kind in ["validatingadmissionpolicies", "validatingadmissionpolicybindings"] {
        for right in [format!("create {kind}"), format!("patch {kind}/redisop-confinement")] {
            run_line(&format!("kubectl auth can-i {right} {webhook}"))?.expect(1, &["no"])?;
        }
    }
    Ok(())
}

#[test]
fn the_chart_and_the_plugin_give_the_same_objects() -> Result<()> {
    sandbox::require()?;
    let objects = |line: &str| {
        let mut objects: Vec<serde_json::Value> = serde_saphyr::from_multiple(&run_line(line)?.ok()?)?;
        objects.retain(|object| object["kind"] != "Namespace");
        for object in &mut objects {
            object["metadata"]["labels"]["app.kubernetes.io/managed-by"].take();
            object["metadata"]["annotations"]["redisop.dev/installed-with"].take();
            let env = object.pointer_mut("/spec/template/spec/containers/0/env").and_then(|env| env.as_array_mut());
            env.into_iter().for_each(|env| env.sort_by_key(ToString::to_string));
        }
        objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]));
        anyhow::Ok(objects)
    };
    let by_chart = objects(
        "helm template redisop deploy/chart -n ops --kube-version 1.34 --set image.tag=next,namespaces={a,b},logFormat=json \
         --set nfsVolumes=true,statefulSets=true,certManager=true,monitoring.enabled=true",
    )?;
    let by_plugin = objects(
        "kubectl redisop install --dry-run --operator-namespace ops --image redisop:next --namespaces a,b \
         --env REDISOP_LOG_FORMAT=json --with nfs-volumes,statefulsets,cert-manager,monitoring",
    )?;
    assert_eq!(by_chart.len(), by_plugin.len());
    by_chart.iter().zip(&by_plugin).for_each(|(chart, plugin)| assert_eq!(chart, plugin));
    let chart_with = |value: &str| run_line(&format!("helm template deploy/chart --kube-version 1.34 --set {value}"));
    chart_with("webhook.hostNetwork=true")?.expect(1, &["webhook.port: the kubelet listens on 10250"])?;
    chart_with("controller.hostNetwork=true")?.expect(1, &["/controller/hostNetwork"])?;
    chart_with("namespace=a")?.expect(1, &["'namespace' not allowed"])
}
