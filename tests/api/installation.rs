//! The ways to install redisop agree. This needs no server.

use std::process::Command;

use anyhow::{Context, Result};
use redisop_tests::sandbox;
use redisop_tests::shell::{self, Output};

use crate::harness::ROOT;

/// Runs a line without quotes, from the root of the repository.
fn run(line: &str) -> Result<Output> {
    let mut words = line.split_whitespace();
    shell::run(Command::new(words.next().context("the line is empty")?).args(words).current_dir(ROOT), "")
}

#[test]
fn the_chart_and_the_plugin_give_the_same_objects() -> Result<()> {
    sandbox::require()?;
    let objects = |line: &str| {
        let mut objects: Vec<serde_json::Value> = serde_saphyr::from_multiple(&run(line)?.ok()?)?;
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
    run("helm template redisop deploy/chart --set namespace=a")?.expect(1, &["'namespace' not allowed"])
}
