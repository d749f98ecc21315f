//! What an installation consists of.

use anyhow::Result;
use redisop_tests::shell::run_line;
use redisop_tests::{eventually, sandbox};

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
    run_line("helm template redisop deploy/chart --set namespace=a")?.expect(1, &["'namespace' not allowed"])
}
