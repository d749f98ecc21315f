//! Each way to install, upgrade and uninstall, beside a database that must not notice.

use anyhow::{Result, ensure};
use redisop_tests::instance::Instance;
use redisop_tests::load::{Load, Way};
use redisop_tests::shell::run_line;
use redisop_tests::space::{self, Space};
use redisop_tests::{Cleanup, eventually, nodes, operator};
use serde_json::json;

const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const OURS: &str = "app.kubernetes.io/name=redisop";
const ELSEWHERE: &str = "operators";

/// Puts the lab's own installation back, from a copy that `tests/lab/components` has made.
pub fn reinstall(manifests: &str) -> Result<()> {
    run_line(&format!("kubectl apply --server-side --force-conflicts -k {manifests}"))?.ok()?;
    operator::wait_for_controllers()?;
    operator::wait_for_pods("webhook", 2)?;
    eventually("the webhook answers", || {
        run_line("kubectl create --dry-run=server -f deploy/examples/minimal.yaml")?.ok().map(drop)
    })
}

fn wait_operator(namespace: &str, tag: &str, instance: &Instance<'_>) -> Result<()> {
    for part in ["controller", "webhook"] {
        run_line(&format!("kubectl -n {namespace} rollout status deployment/redisop-{part} --timeout=2m"))?.ok()?;
    }
    let versions = run_line(&format!("kubectl redisop version --operator-namespace {namespace}"))?.ok()?;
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
        let left = run_line(&format!("kubectl get {kinds} -A -o name -l {OURS}"))?.ok()?;
        ensure!(left.is_empty(), "{left}");
        Ok(())
    })?;
    ensure!(run_line("kubectl get crds -o name")?.ok()?.matches(".redisop.dev").count() == 5);
    ensure!(instance.target()?.metadata.deletion_timestamp.is_none());
    run_line("kubectl delete --dry-run=server -f deploy/crds.yaml")?.expect(1, &["would delete every resource"])
}

fn expect_limited(namespace: &str) -> Result<()> {
    let account = format!("system:serviceaccount:{namespace}:redisop-controller");
    run_line(&format!("kubectl auth can-i get secrets -n default --as {account}"))?.expect(1, &["no"])?;
    run_line("kubectl create --dry-run=server -n default -f deploy/examples/minimal.yaml")?
        .expect(1, &["metadata.namespace", "serve"])
}

/// Keeps the API server from connecting to what these arguments of iptables match, until the result is dropped.
fn firewall(matching: String) -> Result<Cleanup<impl FnMut() -> Result<()>>> {
    let iptables = move |verb: &str| {
        let line = format!("exec iptables {verb} OUTPUT -p tcp {matching} -j REJECT --reject-with tcp-reset");
        nodes::lab(&Vec::from_iter(line.split(' ')))?.ok().map(drop)
    };
    iptables("--insert")?;
    Ok(Cleanup(move || iptables("--delete")))
}

#[test]
fn the_webhook_is_reached_through_the_firewall_of_a_private_gke_cluster() -> Result<()> {
    let pods = Vec::from_iter(operator::webhooks()?.iter().map(|webhook| webhook.ip().to_string())).join(",");
    let _firewall = firewall(format!("--destination {pods} -m multiport ! --dports 443,10250"))?;
    run_line("kubectl create --dry-run=server -f deploy/examples/minimal.yaml")?.ok().map(drop)
}

#[test]
fn each_way_installs_upgrades_and_uninstalls() -> Result<()> {
    Space::run("install", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "storage": {"size": "1Gi"}}))?;
        let (before, load) = (instance.uids(&["redis", "sentinel"])?, Load::start(&instance, &[Way::Sentinel])?);
        // The lab's own installation is from the plain manifests, with every component.
        let copies = tempfile::tempdir()?;
        let [current, next] = ["current", "next"].map(|name| copies.path().join(name).display().to_string());
        run_line(&format!("tests/lab/components {current}"))?.ok()?;
        run_line(&format!("cp -r deploy {next}"))?.ok()?;
        let _operator = Cleanup(|| {
            run_line(&format!("kubectl delete namespace {ELSEWHERE} --ignore-not-found"))?.ok()?;
            reinstall(&current)
        });

        run_line(&format!("sed -i s/{VERSION}$/next/ {next}/kustomization.yaml"))?.ok()?;
        run_line(&format!("kubectl apply --server-side --force-conflicts -k {next}"))?.ok()?;
        // This copy has no optional component, so their objects are left over.
        for file in ["nfs-volumes/role", "nfs-volumes/warning", "statefulsets/role", "monitoring/objects"] {
            run_line(&format!("kubectl delete -f deploy/{file}.yaml"))?.ok()?;
        }
        wait_operator("redisop-system", "next", &instance)?;
        run_line("kubectl redisop uninstall")?.expect(2, &["kubectl delete -k deploy -l"])?;
        Space::run("leaving", |leaving| {
            leaving.start("small", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
            run_line(&format!("kubectl delete -k deploy -l {OURS}"))?.ok()?;
            wait_uninstalled(&instance)?;
            run_line(&format!("kubectl delete namespace {} --timeout=2m", leaving.name))?.ok().map(drop)
        })?;

        let helm = format!("helm --namespace {ELSEWHERE}");
        let limit = format!("--set namespaces={{{},kube-public}}", space.name);
        // As on EKS with an overlay network, where the API server reaches only the nodes.
        let overlay = firewall("--destination 10.244.0.0/16 -m multiport --dports 10250,10260".to_owned())?;
        let values = format!("{limit} --set webhook.hostNetwork=true,webhook.port=10260");
        run_line(&format!("{helm} install redisop deploy/chart --create-namespace --take-ownership {values}"))?.ok()?;
        wait_operator(ELSEWHERE, VERSION, &instance)?;
        expect_limited(ELSEWHERE)?;
        // As when that namespace is deleted.
        run_line("kubectl -n kube-public delete rolebinding redisop-controller")?.ok()?;
        run_line(&format!("kubectl -n {ELSEWHERE} delete pods -l app.kubernetes.io/component=controller"))?.ok()?;
        instance.patch(json!({"config": {"hz": 20}}))?;
        instance.wait_ready()?;
        run_line(&format!("{helm} upgrade redisop deploy/chart --reuse-values --set image.tag=next"))?.ok()?;
        wait_operator(ELSEWHERE, "next", &instance)?;
        instance.failover(&["--operator-namespace", ELSEWHERE])?.ok()?;
        run_line("kubectl redisop install --image redisop:next")?.expect(2, &["add --operator-namespace operators"])?;
        run_line(&format!("kubectl redisop uninstall --operator-namespace {ELSEWHERE}"))?
            .expect(2, &["use helm uninstall"])?;
        run_line(&format!("{helm} uninstall redisop"))?.ok()?;
        drop(overlay);
        wait_uninstalled(&instance)?;

        run_line(&format!(
            "kubectl redisop install --image redisop:{VERSION} --with nfs-volumes --namespaces {}",
            space.name
        ))?
        .ok()?;
        wait_operator("redisop-system", VERSION, &instance)?;
        run_line("kubectl redisop install --image redisop:next --with")?
            .expect(0, &["Removed ClusterRole redisop-nfs-volumes"])?;
        wait_operator("redisop-system", "next", &instance)?;
        expect_limited("redisop-system")?;
        instance.failover(&[])?.ok()?;
        run_line("kubectl redisop uninstall")?.ok()?;
        wait_uninstalled(&instance)?;

        assert_eq!(instance.uids(&["redis", "sentinel"])?, before);
        load.expect_none_lost(&instance)
    })
}
