//! Each way to install, upgrade and uninstall, beside a database that must not notice.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use redisop_tests::instance::Instance;
use redisop_tests::load::{Load, Way};
use redisop_tests::shell::{self, Output};
use redisop_tests::space::{self, Space};
use redisop_tests::{Afterwards, eventually, operator};
use serde_json::json;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const OURS: &str = "app.kubernetes.io/name=redisop";
const ELSEWHERE: &str = "operators";

/// A line without quotes, from the root of the repository.
fn run(line: &str) -> Result<Output> {
    let mut words = line.split_whitespace();
    shell::run(Command::new(words.next().context("the line is empty")?).args(words).current_dir(ROOT), "")
}

fn wait_operator(namespace: &str, tag: &str, instance: &Instance<'_>) -> Result<()> {
    for part in ["controller", "webhook"] {
        run(&format!("kubectl -n {namespace} rollout status deployment/redisop-{part} --timeout=2m"))?.ok()?;
    }
    let versions = run(&format!("kubectl redisop version --operator-namespace {namespace}"))?.ok()?;
    ensure!(versions.matches(&format!("(image redisop:{tag})")).count() == 2, "{versions}");
    eventually("the webhook fills in defaults", || {
        ensure!(instance.space.dry_run(&space::redis("probe", json!({})))?.ok()?["spec"]["replicas"] == 3);
        Ok(())
    })?;
    eventually("the controller has been at work", || {
        let set = instance.space.get("apps/v1", "statefulsets/cache-redis")?;
        ensure!(set["spec"]["template"]["spec"]["initContainers"][0]["image"] == format!("redisop:{tag}"));
        Ok(())
    })?;
    instance.wait_ready().map(drop)
}

fn wait_uninstalled(instance: &Instance<'_>) -> Result<()> {
    eventually("the operator is gone", || {
        let kinds = "pods,services,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,\
                     validatingwebhookconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies";
        let left = run(&format!("kubectl get {kinds} -A -o name -l {OURS}"))?.ok()?;
        ensure!(left.is_empty(), "{left}");
        Ok(())
    })?;
    ensure!(run("kubectl get crds -o name")?.ok()?.matches(".redisop.dev").count() == 5);
    ensure!(instance.resource()?.metadata.deletion_timestamp.is_none());
    Ok(())
}

fn expect_limited(namespace: &str) -> Result<()> {
    let account = format!("system:serviceaccount:{namespace}:redisop-controller");
    run(&format!("kubectl auth can-i get secrets -n default --as {account}"))?.expect(1, &["no"])?;
    run("kubectl create --dry-run=server -n default -f deploy/examples/minimal.yaml")?
        .expect(1, &["metadata.namespace", "serve"])
}

#[test]
fn each_way_installs_upgrades_and_uninstalls() -> Result<()> {
    Space::run("install", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "storage": {"size": "1Gi"}}))?;
        let (before, load) = (instance.uids(&["redis", "sentinel"])?, Load::start(&instance, &[Way::Sentinel])?);
        let _operator = Afterwards(|| {
            run(&format!("kubectl delete namespace {ELSEWHERE} --ignore-not-found"))?.ok()?;
            run("kubectl apply --server-side --force-conflicts -k deploy")?.ok()?;
            operator::wait_for_controllers()?;
            operator::wait_for_pods("webhook", 2)?;
            eventually("the webhook answers", || {
                run("kubectl create --dry-run=server -f deploy/examples/minimal.yaml")?.ok().map(drop)
            })
        });

        // The cluster's own installation is from the plain manifests.
        let copy = tempfile::tempdir()?;
        let copy = copy.path().display();
        run(&format!("cp -r deploy/. {copy}"))?.ok()?;
        run(&format!("sed -i s/{VERSION}$/next/ {copy}/kustomization.yaml"))?.ok()?;
        run(&format!("kubectl apply --server-side --force-conflicts -k {copy}"))?.ok()?;
        wait_operator("redisop-system", "next", &instance)?;
        run("kubectl delete --dry-run=server -f deploy/crds.yaml")?.expect(1, &["uninstall redisop first"])?;
        run("kubectl redisop uninstall")?.expect(2, &["kubectl delete -k deploy -l"])?;
        Space::nested("leaving", |leaving| {
            leaving.start("small", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
            run(&format!("kubectl delete -k deploy -l {OURS}"))?.ok()?;
            wait_uninstalled(&instance)?;
            run(&format!("kubectl delete namespace {} --timeout=2m", leaving.name))?.ok().map(drop)
        })?;

        let helm = format!("helm --namespace {ELSEWHERE}");
        let limit = format!("--set namespaces={{{},kube-public}}", space.name);
        run(&format!("{helm} install redisop deploy/chart --create-namespace --take-ownership {limit}"))?.ok()?;
        wait_operator(ELSEWHERE, VERSION, &instance)?;
        expect_limited(ELSEWHERE)?;
        // As when that namespace is deleted.
        run("kubectl -n kube-public delete rolebinding redisop-controller")?.ok()?;
        run(&format!("kubectl -n {ELSEWHERE} delete pods -l app.kubernetes.io/component=controller"))?.ok()?;
        instance.patch(json!({"config": {"hz": 20}}))?;
        instance.wait_ready()?;
        run(&format!("{helm} upgrade redisop deploy/chart --reuse-values --set image.tag=next"))?.ok()?;
        wait_operator(ELSEWHERE, "next", &instance)?;
        instance.failover(&["--operator-namespace", ELSEWHERE])?.ok()?;
        run("kubectl redisop install --image redisop:next")?.expect(2, &["add --operator-namespace operators"])?;
        run(&format!("kubectl redisop uninstall --operator-namespace {ELSEWHERE}"))?
            .expect(2, &["use helm uninstall"])?;
        run(&format!("{helm} uninstall redisop"))?.ok()?;
        wait_uninstalled(&instance)?;

        run(&format!(
            "kubectl redisop install --image redisop:{VERSION} --with nfs-volumes --namespaces {}",
            space.name
        ))?
        .ok()?;
        wait_operator("redisop-system", VERSION, &instance)?;
        run("kubectl redisop install --image redisop:next --with")?
            .expect(0, &["Removed ClusterRole redisop-nfs-volumes"])?;
        wait_operator("redisop-system", "next", &instance)?;
        expect_limited("redisop-system")?;
        instance.failover(&[])?.ok()?;
        run("kubectl redisop uninstall")?.ok()?;
        wait_uninstalled(&instance)?;

        assert_eq!(instance.uids(&["redis", "sentinel"])?, before);
        load.expect_none_lost(&instance)
    })
}

#[test]
fn the_chart_and_the_plugin_give_the_same_objects() -> Result<()> {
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

/// With nothing on the path but kubectl and this folder, and under the roles that we ship.
fn use_plugin_from(folder: &Path) -> Result<()> {
    Space::run("archive", |space| {
        let kubectl = run("which kubectl")?.ok()?;
        std::os::unix::fs::symlink(kubectl.trim(), folder.join("kubectl"))?;
        let plugin = |line: &str| {
            let mut command = Command::new(folder.join("kubectl"));
            shell::run(command.args(line.split(' ')).env("PATH", folder).current_dir(folder), "")
        };
        let (instance, namespace) =
            (space.start("cache", json!({"replicas": 2, "sentinel": {"replicas": 1}}))?, &space.name);
        for (user, role) in [("viewer", "viewer"), ("paged", "on-call"), ("owner", "on-call"), ("owner", "admin")] {
            let (binding, role) = (format!("{user}-{role}"), format!("--clusterrole=redisop-{role}"));
            space.kubectl(&["create", "rolebinding", &binding, &role, "--user", user])?.ok()?;
        }
        eventually("the roles are in effect", || {
            plugin(&format!("redisop cli cache -n {namespace} --as owner PING"))?.expect(0, &["PONG"])
        })?;
        plugin(&format!("redisop status -n {namespace} --as viewer"))?
            .expect(0, &["cache-redis-0 leads", "stored status"])?;
        plugin(&format!("redisop failover cache -n {namespace} --as viewer"))?.expect(2, &["forbidden"])?;
        plugin(&format!("redisop cli cache -n {namespace} --as paged PING"))?.expect(1, &["Forbidden"])?;
        plugin(&format!("redisop logs cache -n {namespace} --as paged"))?.ok()?;
        plugin(&format!("redisop failover cache -n {namespace} --as paged"))?.ok()?;
        assert_eq!(instance.wait_ready_after(1)?, "cache-redis-1");
        plugin(&format!("redisop status -n {namespace} --as paged"))?.expect(0, &["Healthy, cache-redis-1 leads"])?;

        let completer = folder.join("kubectl_complete-redisop");
        if !completer.exists() {
            std::fs::write(&completer, plugin("redisop completion kubectl")?.ok()?)?;
            run(&format!("chmod +x {}", completer.display()))?.ok()?;
        }
        plugin(&format!("__complete redisop status -n {namespace} ca"))?.expect(0, &["cache\n:4"])
    })
}

#[test]
fn the_plugin_works_from_its_archive() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (binary, out) = (run("which kubectl-redisop")?.ok()?, folder.path().display());
    let archive = run(&format!("release/plugin {binary} linux-amd64 {out}"))?.ok()?;
    let digest = run(&format!("sha256sum {archive}"))?.ok()?;
    let krew: serde_json::Value =
        serde_saphyr::from_str(&run(&format!("release/krew {out} https://example.com/redisop"))?.ok()?)?;
    let platform = &krew["spec"]["platforms"][0];
    assert_eq!(
        [&platform["sha256"], &platform["selector"]["matchLabels"]["os"], &platform["bin"]],
        [&digest[..64], "linux", "kubectl-redisop"]
    );
    run(&format!("tar -xf {archive} -C {out}"))?.ok()?;
    use_plugin_from(folder.path())
}

#[test]
#[ignore = "a repeat with another build"]
fn the_plugin_works_from_cargo_install() -> Result<()> {
    let installed = std::env::var("REDISOP_INSTALLED_PLUGIN").context("make test-full builds it")?;
    let folder = tempfile::tempdir()?;
    std::fs::copy(installed, folder.path().join("kubectl-redisop"))?;
    use_plugin_from(folder.path())
}
