//! Coming from elsewhere: other operators' resources, and the data of a running master.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use redis::Commands;
use redisop_api::redis::{ArrivalPhase, READY};
use redisop_protocol::names::TargetKind;
use redisop_tests::instance::{Instance, ask, connect_in_haste, info};
use redisop_tests::source::{MASTER_NAME, Source};
use redisop_tests::space::Space;
use redisop_tests::{Database, REDIS_6, REDIS_7, VALKEY_9, eventually, on_each_server};
use serde_json::{Value, json};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../plugin/tests/import");

fn named<'a>(space: &'a Space, name: &str, kind: TargetKind) -> Instance<'a> {
    Instance { space, name: name.to_owned(), kind }
}

fn a_migration_loses_no_write_and_the_sentinel_client_carries_on(image: &str) -> Result<()> {
    Space::run("migrate", |space| {
        let migrate = |words: &str| {
            let words = format!("redisop migrate {words} --timeout=150s");
            space.kubectl(&words.split(' ').collect::<Vec<_>>())
        };
        let source = Source::start(space, if image == VALKEY_9 { REDIS_7 } else { REDIS_6 })?;
        let first = source.servers[0];
        let settings = || anyhow::Ok(ask::<BTreeMap<String, String>>(&mut source.connect(first)?, "CONFIG GET *")?);
        let before = settings()?;
        let follow =
            json!({"host": first.ip(), "port": first.port(), "username": "default", "secretName": "old", "key": "pw"});
        let trial = space.create("trial", json!({"replicas": 1, "tls": {"enabled": true}, "replicaOf": follow}))?;
        trial.wait_problem("SourceUnusable", "the server at")?;
        trial.patch(json!({"replicaOf": {"tls": false}}))?;
        migrate("trial")?.expect(0, &["In sync: trial-redis-0 lags by"])?;
        migrate("trial --abandon")?.expect(0, &["The source is as it was"])?;
        assert_eq!(settings()?, before);

        let start = format!("cache --from old-sentinels --master-name {MASTER_NAME} --secret old:pw --open-sentinels");
        migrate(&format!("{start} --storage 1Gi --image {image}"))?.expect(0, &["In sync", "--cut-over"])?;
        let cache = named(space, "cache", TargetKind::Redis);
        let before = cache.uids(&["redis"])?;
        cache.patch(json!({"replicaOf": {"sentinelKey": "pw"}, "resources": {"requests": {"cpu": "1m"}}}))?;
        eventually("the pods are replaced while they follow", || {
            ensure!(cache.uids(&["redis"])?.difference(&before).count() == 3);
            cache.wait_problem("Following", "in sync")
        })?;
        eventually("status shows the lag", || {
            space.kubectl(&["redisop", "status", "cache"])?.expect(1, &["Following", "lags by"])
        })?;

        // Its Sentinels have one replica to choose from, however many of ours they know.
        eventually("the old Sentinels know our pods", || {
            let state = info(&mut connect_in_haste(source.sentinels[0], &Default::default())?, "master0")?;
            let known = state.split_once("slaves=").and_then(|(_, rest)| rest.split(',').next()?.parse::<u32>().ok());
            ensure!(known >= Some(4), "{state}");
            Ok(())
        })?;
        source.ask_sentinel::<()>(&format!("FAILOVER {MASTER_NAME}"))?;
        let master = eventually("the source has failed over", || {
            Some(source.wait_calm()?).filter(|now| *now != first).context("not yet")
        })?;
        assert_eq!(master, source.servers[1]);
        eventually("our pods follow the new master", || {
            let follows = |pod: &String| info(&mut cache.admin(pod)?, "master_port");
            ensure!(
                cache
                    .pod_names("redis")?
                    .iter()
                    .map(follows)
                    .all(|port| port.is_ok_and(|port| port == master.port().to_string()))
            );
            Ok(())
        })?;

        // As a cutover leaves the source when its agent dies, which a withdrawal must mend.
        let service = cache.service("master")?;
        let sentinel = |address: &SocketAddr| connect_in_haste(*address, &Default::default());
        for address in &source.sentinels {
            ask::<()>(&mut sentinel(address)?, &format!("SENTINEL SET {MASTER_NAME} quorum 1002"))?;
        }
        ask::<()>(&mut source.connect(master)?, "CONFIG SET min-replicas-to-write 1000")?;
        ask::<()>(&mut source.connect(master)?, &format!("REPLICAOF {} {}", service.ip(), service.port()))?;
        let interrupted = json!({"status": {"arrival": {"phase": "CuttingOver"}}}).to_string();
        eventually("the source is open again", || {
            if info(&mut source.connect(master)?, "role")? != "master" {
                space
                    .kubectl(&["patch", "redis", "cache", "--subresource=status", "--type=merge", "-p", &interrupted])?
                    .ok()?;
            }
            Ok(source.connect(master)?.set::<_, _, ()>("open", 1)?)
        })?;
        for address in &source.sentinels {
            eventually("the Sentinel has its quorum back", || {
                let entry: BTreeMap<String, String> =
                    ask(&mut sentinel(address)?, &format!("SENTINEL MASTER {MASTER_NAME}"))?;
                ensure!(entry["quorum"] == "2", "{entry:?}");
                Ok(())
            })?;
        }
        cache.wait_for("it follows", |status| {
            status.arrival.as_ref().is_some_and(|each| each.phase == ArrivalPhase::Following)
        })?;
        source.wait_calm()?;

        let load = source.load()?;
        // Redis 6.2.6 lets a script write past min-replicas-to-write.
        let mut direct = source.connect(master)?;
        let scripted = std::thread::spawn(move || {
            let mut add = |value: &usize| {
                redis::cmd("EVAL")
                    .arg("return redis.call('SADD', 'scripted', ARGV[1])")
                    .arg(0)
                    .arg(value)
                    .exec(&mut direct)
            };
            (0..).take_while(|value| add(value).is_ok()).count()
        });
        let done = migrate("cache --cut-over")?;
        done.expect(0, &["It has cut over", "1 replicas refuse writes", "3 Sentinels send their clients"])?;
        ensure!(!done.stdout.contains("cannot save") && !done.stdout.contains("still names"), "{done:?}");
        load.wait_for_writes()?;
        cache.wait_ready()?;
        migrate("cache --abandon")?.expect(1, &["Nothing was deleted"])?;
        let acknowledged = scripted.join().ok().context("the writer has ended")?;
        assert_eq!(cache.admin(&cache.wait_ready()?)?.scard::<_, usize>("scripted")?, acknowledged);
        cache.failover(&[])?.ok()?;
        let audits = load.audit(&mut cache.admin(&cache.wait_ready()?)?)?;
        println!("{audits:?}");
        ensure!(audits.iter().all(|audit| audit.lost == 0), "{audits:?}");

        // Neither a promotion nor a restart opens the source again.
        for server in &source.servers {
            let _ = ask::<()>(&mut source.connect(*server)?, "SHUTDOWN NOSAVE");
            let mut server = eventually("it is back", || source.connect(*server))?;
            eventually("it leads", || Ok(ask::<()>(&mut server, "REPLICAOF NO ONE")?))?;
            assert_eq!(
                server.set::<_, _, ()>("late", 1).err().and_then(|error| error.code().map(str::to_owned)).as_deref(),
                Some("NOREPLICAS")
            );
        }
        assert_eq!(source.named_master()?, cache.service("master")?);
        Ok(())
    })
}
on_each_server!(a_migration_loses_no_write_and_the_sentinel_client_carries_on);

#[test]
fn a_sample_of_each_family_reaches_ready_under_its_old_names() -> Result<()> {
    Space::run("import", |space| {
        let import = |words: &[&str]| space.kubectl(&[&["redisop", "import", "--old-services"], words].concat())?.ok();
        let apply = |text: &str| space.kubectl_with(&["apply", "-f", "-"], text)?.ok();
        space.kubectl(&["create", "secret", "generic", "shop-login", "--from-literal=password=open sesame"])?.ok()?;
        space.claim("pictures", None)?;
        space
            .kubectl(&[
                "label",
                "--overwrite",
                "namespace",
                &space.name,
                "pod-security.kubernetes.io/enforce=privileged",
            ])?
            .ok()?;

        // From the cluster, with a definition that takes any fields.
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "redisfailovers.databases.spotahome.com"},
            "spec": {
                "group": "databases.spotahome.com", "scope": "Namespaced", "names": {"kind": "RedisFailover", "plural": "redisfailovers"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        space.apply(&definition)?.ok()?;
        eventually("the kind is served", || {
            space.kubectl(&["apply", "-f", &format!("{SAMPLES}/spotahome.yaml")])?.ok()
        })?;
        apply(&import(&[])?)?;
        space.kubectl_with(&["delete", "--wait=false", "-f", "-"], &definition.to_string())?.ok()?;
        for sample in ["opstree-standalone", "opstree-cluster", "rook", "bitnami-standalone"] {
            apply(&import(&["-f", &format!("{SAMPLES}/{sample}.yaml"), "--release=jobs"])?)?;
        }

        let through = |service: &str, port: u16, password: Option<&str>, words: &str| {
            eventually(service, || {
                let ip: Value = space.get("v1", &format!("services/{service}"))?["spec"]["clusterIP"].take();
                let login = password
                    .into_iter()
                    .fold(redis::RedisConnectionInfo::default(), |login, text| login.set_password(text));
                let address = (ip.as_str().context("no address")?.parse::<std::net::IpAddr>()?, port).into();
                Ok(ask::<redis::Value>(&mut connect_in_haste(address, &login)?, words)?)
            })
        };
        let shop = named(space, "shop", TargetKind::Redis);
        let master = shop.ip(&shop.wait_ready()?)?.to_string();
        let (named_ip, _): (String, u16) =
            redis::from_redis_value(through("rfs-shop", 26379, None, "SENTINEL GET-MASTER-ADDR-BY-NAME mymaster")?)?;
        assert_eq!(named_ip, master);
        through("rfrm-shop", 7000, Some("open sesame"), "SET a 1")?;
        for (name, kind) in
            [("sessions", TargetKind::Redis), ("jobs-redis", TargetKind::Redis), ("grid", TargetKind::RedisCluster)]
        {
            named(space, name, kind).wait_for("it is ready", |status| status.is(READY))?;
        }
        through("sessions", 6379, None, "SET a 1")?;
        through("jobs-redis-master", 6379, Some("from the values"), "SET a 1")?;
        through("grid-leader", 6379, Some("open sesame"), "CLUSTER SLOTS")?;
        space
            .kubectl(&["wait", "nfsservers.redisop.dev/files", "--for=condition=Ready", "--timeout=150s"])?
            .ok()
            .map(drop)
    })
}
