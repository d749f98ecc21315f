//! Every field of a Redis has a scenario that shows its effect. Those that no other scenario needs are here.

use std::collections::BTreeSet;
use std::io::Read;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redis::RedisConnectionInfo;
use redisop_tests::instance::{ALL, Instance, ask, connect, connect_in_haste, info};
use redisop_tests::nodes::Victim;
use redisop_tests::space::{self, Space};
use redisop_tests::{VALKEY_9, eventually, shell};
use serde_json::{Value, json};

/// The start of a scenario's name, and the fields whose effect it shows.
const SHOWN_BY: &[(&str, &str)] = &[
    ("scaling::three_five_two", "replicas sentinel.replicas"),
    ("scaling::volumes_grow", "storage.size storage.storageClassName"),
    ("rollouts::an_upgrade", "image"),
    ("rollouts::a_resource_change", "resources.limits"),
    ("restart::the_last_copy", "acceptDataLoss"),
    ("last_resort::min_replicas", "minReplicasToWrite"),
    ("triggers::the_annotation_and_restarted_at", "restartedAt"),
    ("objects::drift_is_repaired", "paused haproxy.enabled"),
    ("settings::settings_change_live", "config"),
    (
        "settings::the_spec_reaches",
        "sentinel.masterName sentinel.quorum sentinel.downAfter sentinel.failoverTimeout sentinel.parallelSyncs \
         sentinel.auth.enabled",
    ),
    ("tls::certificates_authorities", "tls.enabled tls.extraNames tls.rotationOverlap auth.rotationOverlap"),
    ("tls::a_cluster_changes", "tls.secretName"),
    ("users::any_password", "users"),
    ("monitoring::prometheus", "monitoring.podMonitor monitoring.labels"),
    (
        "reach::services",
        "haproxy.readPort networkPolicy.enabled networkPolicy.clients networkPolicy.monitors \
         service.type service.annotations service.loadBalancerSourceRanges \
         replicasService.type replicasService.annotations replicasService.loadBalancerSourceRanges \
         sentinel.service.type sentinel.service.annotations sentinel.service.loadBalancerSourceRanges \
         haproxy.service.type haproxy.service.annotations haproxy.service.loadBalancerSourceRanges",
    ),
    (
        "backups::the_schedule",
        "backup.url backup.endpoint backup.region backup.secretName backup.schedule backup.keep restoreFrom.upload",
    ),
    ("backups::a_backup_under_load", "restoreFrom.url restoreFrom.endpoint restoreFrom.region restoreFrom.secretName"),
    (
        "moving_in::a_migration",
        "replicaOf.host replicaOf.port replicaOf.masterName replicaOf.username replicaOf.secretName replicaOf.key \
         replicaOf.sentinelKey replicaOf.tls replicaOf.cutOver",
    ),
    ("idle::an_idle_connection", "haproxy.timeouts.client haproxy.timeouts.tunnel"),
    ("fields::a_changed_password_source", "auth.enabled auth.secretName auth.key"),
    (
        "fields::images_resources_and_templates",
        "resources.requests podTemplate sentinel.image sentinel.resources.requests sentinel.resources.limits \
         sentinel.podTemplate haproxy.image haproxy.replicas haproxy.resources.requests haproxy.resources.limits \
         haproxy.podTemplate",
    ),
    (
        "fields::each_budget",
        "pdb.enabled pdb.maxUnavailable pdb.minAvailable sentinel.pdb.enabled sentinel.pdb.maxUnavailable \
         sentinel.pdb.minAvailable haproxy.pdb.enabled haproxy.pdb.maxUnavailable haproxy.pdb.minAvailable",
    ),
    (
        "fields::haproxys_limits",
        "haproxy.maxConnections haproxy.checkInterval haproxy.timeouts.server haproxy.timeouts.connect",
    ),
];

fn leaves(path: &str, schema: &Value) -> Vec<String> {
    match schema["properties"].as_object() {
        Some(fields) => fields.iter().flat_map(|(name, field)| leaves(&format!("{path}.{name}"), field)).collect(),
        None => vec![path.trim_start_matches('.').to_owned()],
    }
}

#[test]
fn no_field_is_without_a_scenario() -> Result<()> {
    let crd = space::get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/redises.redisop.dev")?;
    let fields = leaves("", &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
    let shown: BTreeSet<&str> = SHOWN_BY.iter().flat_map(|(_, fields)| fields.split_whitespace()).collect();
    assert_eq!(shown, fields.iter().map(String::as_str).collect());
    let scenarios = shell::run(std::process::Command::new(std::env::current_exe()?).arg("--list"), "")?.ok()?;
    for (scenario, _) in SHOWN_BY {
        assert!(scenarios.lines().any(|line| line.starts_with(scenario)), "there is no {scenario}");
    }
    Ok(())
}

fn run_in(instance: &Instance<'_>, component: &str, script: &str) -> Result<String> {
    let pod = instance.pod_names(component)?.remove(0);
    Ok(instance.space.kubectl(&["exec", &pod, "--", "sh", "-c", script])?.ok()?.trim().to_owned())
}

#[test]
fn a_changed_password_source_reaches_the_server() -> Result<()> {
    Space::run("auth", |space| {
        let instance = space.start("cache", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        space
            .kubectl(&[
                "create",
                "secret",
                "generic",
                "mine",
                "--from-literal=password=one",
                "--from-literal=other=two",
            ])?
            .ok()?;
        let lets_in = |password: Option<&str>| -> Result<bool> {
            let login = RedisConnectionInfo::default();
            let login = password.map_or(login.clone(), |password| login.set_password(password));
            let address = (instance.ip("cache-redis-0")?, 6379).into();
            Ok(connect(address, &login).and_then(|mut server| ask::<()>(&mut server, "DBSIZE")).is_ok())
        };
        for (auth, right, wrong) in
            [(json!({"secretName": "mine"}), Some("one"), None), (json!({"key": "other"}), Some("two"), Some("one"))]
        {
            instance.patch(json!({"auth": auth}))?;
            instance.wait_ready()?;
            assert_eq!((lets_in(right)?, lets_in(wrong)?), (true, false), "{auth}");
        }
        instance.patch(json!({"auth": {"enabled": false, "secretName": null, "key": null}}))?;
        instance.wait_ready()?;
        assert!(lets_in(None)?);
        Ok(())
    })
}

#[test]
fn images_resources_and_templates_reach_the_pods_of_every_component() -> Result<()> {
    Space::run("templates", |space| {
        let spec = json!({"replicas": 1, "storage": {"size": "1Gi"}, "sentinel": {"replicas": 1}, "haproxy": {"enabled": true}});
        let instance = space.start("cache", spec)?;
        let part = |container: &str| {
            let of = |name: &str, resource: &str| json!({"name": name, "valueFrom": {"resourceFieldRef": {"resource": resource, "divisor": "1Mi"}}});
            let env = [of("REQUEST", "requests.memory"), of("LIMIT", "limits.memory")];
            json!({
                "resources": {"requests": {"memory": "30Mi"}, "limits": {"memory": "300Mi"}},
                "podTemplate": {"spec": {"containers": [{"name": container, "env": env}]}},
            })
        };
        let (mut edit, before) = (part("redis"), instance.uids(ALL)?);
        (edit["sentinel"], edit["haproxy"]) = (part("sentinel"), part("haproxy"));
        (edit["sentinel"]["image"], edit["haproxy"]["image"]) = (VALKEY_9.into(), "haproxy:next".into());
        edit["haproxy"]["replicas"] = 1.into();
        instance.patch(edit)?;
        instance.wait_replaced(&before)?;
        for component in ALL {
            assert_eq!(run_in(&instance, component, "echo $REQUEST $LIMIT")?, "30 300", "{component}");
        }
        assert!(info(&mut instance.admin("cache-sentinel-0")?, "valkey_version")?.starts_with("9."));
        let proxies = instance.pods("haproxy")?;
        assert_eq!((proxies.len(), &proxies[0]["spec"]["containers"][0]["image"]), (1, &json!("haproxy:next")));
        Ok(())
    })
}

#[test]
fn each_budget_decides_on_evictions() -> Result<()> {
    Space::run("budgets", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "haproxy": {"enabled": true}}))?;
        for (pdb, may_go) in [
            (json!({"maxUnavailable": 0}), false),
            (json!({"maxUnavailable": null, "minAvailable": "50%"}), true),
            (json!({"minAvailable": "100%"}), false),
            (json!({"minAvailable": null, "enabled": false}), true),
        ] {
            instance.patch(json!({"pdb": pdb, "sentinel": {"pdb": pdb}, "haproxy": {"pdb": pdb}}))?;
            instance.wait_ready()?;
            for component in ALL {
                let pod = instance.pod_names(component)?.remove(0);
                let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction?dryRun=All", space.name);
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
                eventually(&format!("{pdb} decides on {pod}"), || {
                    let reply = space::send("POST", &path, &eviction)?;
                    let is_refused = reply.body["details"]["causes"].to_string().contains("healthy pods");
                    ensure!((reply.is_success, is_refused) == (may_go, !may_go), "{reply:?}");
                    Ok(())
                })?;
            }
        }
        Ok(())
    })
}

#[test]
fn haproxys_limits_and_intervals_are_in_effect() -> Result<()> {
    Space::run("limits", |space| {
        let haproxy = json!({"enabled": true, "replicas": 1, "maxConnections": 1, "checkInterval": "100ms"});
        let instance =
            space.start("cache", json!({"replicas": 1, "config": {"tcp-backlog": 1}, "haproxy": haproxy}))?;
        let (address, login) = (instance.service("haproxy")?, instance.client_login()?);
        let only = instance.client("haproxy")?;
        assert!(
            connect_in_haste(address, &login).is_err_and(|error| error.is_timeout()),
            "a second connection is served"
        );
        drop(only);
        instance.client("haproxy")?;

        let segments_in_three_seconds = || -> Result<u64> {
            let sent = "$(awk '/^Tcp: [0-9]/ {print $12}' /proc/net/snmp)";
            run_in(&instance, "haproxy", &format!("before={sent}; sleep 3; echo $(({sent} - before))"))?
                .parse()
                .context("no number")
        };
        let often = segments_in_three_seconds()?;
        let timeouts = json!({"connect": "7s", "client": "10m", "server": "10m"});
        instance.patch(json!({"haproxy": {"maxConnections": 10, "checkInterval": "30s", "timeouts": timeouts}}))?;
        instance.wait_ready()?;
        eventually("it asks less often", || {
            let seldom = segments_in_three_seconds()?;
            ensure!(seldom * 2 < often, "{seldom} segments, after {often}");
            Ok(())
        })?;

        // A frozen server whose backlog is full takes no connection.
        let server = (instance.ip("cache-redis-0")?, 6379).into();
        instance.signal("cache-redis-0", "STOP", Victim::Container)?;
        let _backlog: Vec<_> =
            (0..9).map_while(|_| TcpStream::connect_timeout(&server, Duration::from_millis(500)).ok()).collect();
        let (since, mut client) = (Instant::now(), TcpStream::connect(address)?);
        client.set_read_timeout(Some(Duration::from_secs(30)))?;
        let read = client.read(&mut [0]);
        instance.signal("cache-redis-0", "CONT", Victim::Container)?;
        assert!(
            matches!(read, Ok(0)) && since.elapsed() > Duration::from_millis(6900),
            "{read:?} after {:?}",
            since.elapsed()
        );

        instance.patch(json!({"haproxy": {"timeouts": {"server": "1s"}}}))?;
        instance.wait_ready()?;
        let error =
            ask::<()>(&mut instance.client("haproxy")?, "BLPOP nothing 8").expect_err("the server is silent too long");
        assert!(error.is_connection_dropped(), "{error}");
        Ok(())
    })
}
