//! An upgrade of the operator from the last release, under load.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use redis::{Commands, RedisConnectionInfo};
use redisop_protocol::settings::Settings;
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::instance::{ALL, Instance, connect};
use redisop_tests::load::{Load, Way};
use redisop_tests::nfs::{Client, ROOT, open_export};
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::shell::run_line;
use redisop_tests::space::Space;
use redisop_tests::store::Store;
use redisop_tests::{Cleanup, Database, Sharded, eventually, nodes, operator, tls};
use serde_json::{Value, json};

const KEYS: usize = 5000;
const RELEASED_IMAGE: &str = "redisop:released";
const CURRENT_IMAGE: &str = concat!("redisop:", env!("CARGO_PKG_VERSION"));

fn install(manifests: &str) -> Result<()> {
    run_line(&format!("kubectl apply --server-side --force-conflicts -k {manifests}"))?.ok()?;
    // The changelog's step for kustomize, which removes no object that a release has dropped.
    let dropped = "validatingadmissionpolicy,validatingadmissionpolicybinding redisop-definitions";
    run_line(&format!("kubectl delete {dropped} --ignore-not-found"))?.ok()?;
    for part in ["controller", "webhook"] {
        operator::kubectl(&["rollout", "status", &format!("deployment/redisop-{part}"), "--timeout=2m"])?.ok()?;
    }
    operator::wait_for_controllers()?;
    operator::wait_for_pods("webhook", 2)?;
    eventually("the webhook answers", || {
        run_line("kubectl create --dry-run=server -f deploy/examples/minimal.yaml")?.ok().map(drop)
    })
}

/// Returns the images from which the namespace's pods have their agents.
fn agent_images(space: &Space) -> Result<Vec<String>> {
    let image = |pod: &Value| pod["spec"]["initContainers"][0]["image"].as_str().map(str::to_owned);
    let images: BTreeSet<String> = space.list("v1", "pods")?.iter().filter_map(image).collect();
    Ok(images.into_iter().collect())
}

/// Returns the CAs of these instances.
fn authorities(instances: &[&Instance<'_>]) -> Result<String> {
    let authority = |instance: &&Instance<'_>| {
        eventually("it has a CA", || instance.space.secret(&format!("{}-connection", instance.name), "ca.crt"))
    };
    instances.iter().map(authority).collect()
}

fn wait_requires_signatures(instance: &Instance<'_>) -> Result<()> {
    eventually("the agents must sign their reports", || {
        let map = instance.space.get("v1", &format!("configmaps/{}", instance.full_name().settings_config_map()))?;
        let settings: Settings = serde_json::from_str(map["data"]["settings.json"].as_str().context("it is empty")?)?;
        ensure!(settings.requires_signatures);
        Ok(())
    })
}

/// Fails unless the operator has removed each of these pods once, and no other.
fn expect_rolled_once(space: &Space, mut pods: Vec<String>) -> Result<()> {
    let removals = nodes::lab(&["removals", &space.name])?.ok()?;
    let mut removed: Vec<&str> = removals.lines().filter_map(|line| line.split(' ').nth(1)).collect();
    pods.sort();
    removed.sort_unstable();
    ensure!(removed == pods, "{removals}");
    let proxy_versions = space.list("apps/v1", "replicasets")?.len();
    ensure!(proxy_versions == 2, "HAProxy has had {proxy_versions} versions");
    Ok(())
}

/// Runs a scenario under the last release, and gives it the function that upgrades the operator.
fn from_last_release(name: &str, scenario: impl Fn(&Space, &dyn Fn() -> Result<()>) -> Result<()>) -> Result<()> {
    let released = std::env::var("REDISOP_LAST_RELEASE")?;
    for image in ["image", "nfs-image"] {
        nodes::lab(&["load", &format!("{released}/{image}.tar")])?.ok().context("run make last-release first")?;
    }
    let copy = tempfile::tempdir()?;
    let current = copy.path().display().to_string();
    run_line(&format!("tests/lab/components {current}"))?.ok()?;
    let _operator = Cleanup(|| install(&current));
    install(&format!("{released}/source/deploy"))?;
    Space::run(name, |space| scenario(space, &|| install(&current)))
}

#[test]
#[ignore = "it needs a build of the last release"]
fn a_cluster_without_tls_gets_an_authenticated_bus_and_an_old_nfs_image_still_serves() -> Result<()> {
    from_last_release("upgrade-plain", |space, upgrade| {
        let spec = json!({"image": "redisop-nfs:released", "exports": [open_export("data")]});
        let files = space.start_nfs("files", spec)?;
        Client::new(&files.wait_ready()?)?.mount("/data", ROOT)?.write("/precious", "kept")?;
        let cluster = space.start_cluster("shop", json!({}))?;
        cluster.fill(KEYS)?;

        let load = ClusterLoad::start(&cluster)?;
        upgrade()?;
        cluster.wait_event("BusAuthenticated")?;
        for pod in cluster.pod_names("redis")? {
            eventually("the pod has taken the last stage", || {
                ensure!(cluster.setting(&pod, "cluster-announce-tls-port")? == "16380");
                Ok(())
            })?;
            assert_eq!(cluster.setting(&pod, "tls-cluster")?, "yes");
        }
        cluster.wait_sound()?;
        cluster.failover(&["--shard=0"])?.ok()?;
        load.expect_none_lost(&cluster)?;
        assert_eq!(cluster.missing(KEYS)?, 0);
        assert_eq!(nodes::lab(&["removals", &space.name])?.ok()?.lines().count(), 6, "each pod is replaced once");

        space.kubectl(&["redisop", "restart", "files"])?.ok()?;
        assert_eq!(Client::new(&files.wait_ready()?)?.mount("/data", ROOT)?.read("/precious")?, "kept");
        Ok(())
    })
}

#[test]
#[ignore = "it needs a build of the last release"]
fn running_instances_and_a_backup_outlast_an_upgrade() -> Result<()> {
    from_last_release("upgrade", |space, upgrade| {
        let store = Store::start(space, "400m")?;
        let (secure, storage) = (json!({"enabled": true}), json!({"size": "1Gi"}));
        let files = space.start_nfs("files", json!({"exports": [open_export("data")]}))?;
        let cluster = space.create_cluster("shop", json!({"tls": secure, "storage": storage}))?;
        let spec = json!({
            "tls": secure, "storage": storage, "users": [{"name": "app", "rules": "allkeys +@read"}],
            "haproxy": {"enabled": true}, "backup": store.location("s3://backups/redis"),
        });
        let cache = space.start("cache", spec)?;
        let _trust = tls::trust(&authorities(&[&cache, &cluster])?);
        cluster.wait_sound()?;
        assert_eq!(agent_images(space)?, [RELEASED_IMAGE]);

        fill(&cache)?;
        cluster.fill(KEYS)?;
        space.kubectl(&["redisop", "backup", "cache"])?.expect(0, &["Succeeded"])?;
        let app = RedisConnectionInfo::default().set_username("app");
        let app = app.set_password(space.secret("cache-user-app", "password")?);
        let mut nfs_client = Client::new(&files.wait_ready()?)?;
        nfs_client.mount("/data", ROOT)?.write("/precious", "kept")?;
        nfs_client.call(json!(["hold", "/precious"]))?;
        let held_file = nfs_client.call(json!(["stat", null]))?;

        let (cache_pods, cluster_pods) = (cache.uids(ALL)?, cluster.uids(ALL)?);
        let cache_load = Load::start(&cache, &[Way::Haproxy, Way::MasterService, Way::WarySentinel])?;
        let cluster_load = ClusterLoad::start(&cluster)?;
        upgrade()?;
        for (instance, pods) in [(&cache, &cache_pods), (&cluster, &cluster_pods)] {
            for pod in pods {
                eventually("a pod is replaced", || {
                    ensure!(!instance.uids(ALL)?.contains(pod), "{:#?}", instance.target()?.status);
                    Ok(())
                })?;
            }
            wait_requires_signatures(instance)?;
        }
        cache_load.expect_none_lost(&cache)?;
        cluster_load.expect_none_lost(&cluster)?;
        expect_filled(&cache)?;
        assert_eq!(cluster.missing(KEYS)?, 0);
        assert_eq!(connect(cache.service("haproxy")?, &app)?.scard::<_, usize>("precious")?, 1000);
        let pods = [cache.pod_names("redis")?, cache.pod_names("sentinel")?, cluster.pod_names("redis")?];
        expect_rolled_once(space, pods.concat())?;

        space.kubectl(&["redisop", "restart", "files"])?.expect(0, &["restarted files-0"])?;
        files.wait_ready()?;
        assert_eq!(agent_images(space)?, [CURRENT_IMAGE]);
        assert!(files.shell("ganesha.nfsd -v")?.contains("V6."));
        // The root, so that the server has only the handle to go by.
        nfs_client.reconnect("/")?;
        assert_eq!(nfs_client.call(json!(["stat", null]))?, held_file);

        let backups = store.location(&format!("s3://backups/redis/{}/cache", space.name));
        let spec = json!({"replicas": 1, "tls": secure, "restoreFrom": backups});
        let restored = space.start("restored", spec)?;
        let _trust = tls::trust(&authorities(&[&restored])?);
        expect_filled(&restored)
    })
}
