//! Backups to a real S3 server and to a local folder, and what comes back from them.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use redis::{Commands, ConnectionLike, cmd};
use redisop_api::redis::{ARRIVED_ANNOTATION, BACKED_UP, READY};
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::instance::{Instance, ask, info};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::Victim;
use redisop_tests::on_each_server;
use redisop_tests::operator::Process;
use redisop_tests::space::Space;
use redisop_tests::store::{KEY, KEY_ID, Store};
use redisop_tests::{Database, REDIS_7, Sharded, eventually, operator, shell};
use serde_json::{Value, json};

const WRITES: [&str; 7] = [
    "SET KEY text",
    "RPUSH KEY a b c",
    "SADD KEY 1 2 3",
    "ZADD KEY 1 a 2.5 b",
    "HSET KEY a 1 b 2",
    "XADD KEY 1-1 a 1",
    "PFADD KEY a b",
];
const SAMPLES: usize = 70;

fn write_samples(server: &mut impl ConnectionLike) -> Result<()> {
    for number in 0..SAMPLES {
        let key = format!("sample:{number}");
        let words = WRITES[number % WRITES.len()].replace("KEY", &key);
        let (name, rest) = words.split_once(' ').context("no command")?;
        cmd(name).arg(rest.split(' ').collect::<Vec<_>>()).exec(server)?;
        if number % 2 == 0 {
            cmd("EXPIRE").arg(&key).arg(9000 + number).exec(server)?;
        }
    }
    Ok(())
}

/// Each sample's value with its type, and when it expires.
fn samples(server: &mut impl ConnectionLike) -> Result<BTreeMap<String, (Vec<u8>, i64)>> {
    let read = |key: String| {
        let (value, end): (Option<Vec<u8>>, i64) =
            (cmd("DUMP").arg(&key).query(server)?, cmd("PEXPIRETIME").arg(&key).query(server)?);
        Ok((key.clone(), (value.with_context(|| format!("{key} is missing"))?, end)))
    };
    (0..SAMPLES).map(|number| format!("sample:{number}")).map(read).collect()
}

/// 24 MiB that do not shrink, so that an upload has several parts.
fn write_bulk(server: &mut impl ConnectionLike) -> Result<()> {
    let mut value = vec![0; 120 << 10];
    fastrand::fill(&mut value);
    (0..200).try_for_each(|number| Ok(cmd("SET").arg(format!("bulk:{number}")).arg(&value).exec(server)?))
}

fn back_up(instance: &Instance<'_>, flags: &[&str]) -> Result<shell::Output> {
    instance.space.kubectl(&[&["redisop", "backup", &instance.name], flags].concat())
}

fn last_backup(instance: &Instance<'_>, before: &str) -> Result<String> {
    eventually("the status names the backup", || {
        let last = instance.target()?.status.backup.clone().and_then(|backup| backup.last);
        last.map(|last| last.url).filter(|url| url.as_str() > before).context("it does not")
    })
}

fn with(mut spec: Value, key: &str, value: Value) -> Value {
    spec[key] = value;
    spec
}

fn a_backup_under_load_restores_whole_and_a_bad_one_never_serves(image: &str) -> Result<()> {
    Space::run("backup", |space| {
        let store = Store::start(space, "400m")?;
        let cache = space.start("cache", json!({"image": image, "backup": store.location("s3://backups/redis")}))?;
        let master = cache.wait_ready()?;
        let mut server = cache.admin(&master)?;
        write_samples(&mut server)?;
        write_bulk(&mut server)?;
        ask::<()>(&mut server, "COPY sample:0 elsewhere DB 3")?;
        let load = Load::start(&cache, &[Way::MasterService])?;
        let key: String = ask::<Vec<String>>(&mut server, "KEYS cache:load:*")?.remove(0);
        let written: usize = server.scard(&key)?;
        ask::<()>(&mut server, "COPY sample:0 last")?;
        ensure!(ask::<u32>(&mut server, "WAIT 2 9000")? == 2);

        // The pod that sends it is killed after its second part.
        for pod in cache.others(&master)? {
            ask::<()>(&mut cache.admin(&pod)?, "CONFIG SET rdb-key-save-delay 20000")?;
        }
        let forks = info(&mut server, "total_forks")?;
        let made = std::thread::scope(|scope| {
            let run = scope.spawn(|| back_up(&cache, &[]));
            let sender = eventually("parts have been sent", || {
                let has_sent = |pod: &&_| sent(pod) > 11 << 20;
                cache.pod_set()?.pods.iter().find(has_sent).cloned().context("none has")
            })?;
            cache.signal(&sender.name, "STOP", Victim::Server)?;
            assert_eq!(store.list()?, [""; 0]);
            assert_eq!(info(&mut server, "total_forks")?, forks, "the master is spared");
            cache.signal(&sender.name, "KILL", Victim::Container)?;
            run.join().ok().context("the plugin's thread has ended")?
        })?;
        made.expect(0, &["MiB, done", "Succeeded"])?;
        load.expect_none_lost(&cache)?;
        let url = last_backup(&cache, "")?;
        let [file, index] = &store.list()?[..] else { anyhow::bail!("{:?}", store.list()) };
        assert_eq!(*index, format!("{url}/index.json"));

        let local = tempfile::tempdir()?;
        let path = local.path().join("dump.rdb");
        store.download(file, &path)?;
        let checker = format!(
            "{}/{}/bin/redis-check-rdb",
            std::env::var("LAB_TOOLS")?,
            image.rsplit('/').next().unwrap_or(image).replace(':', "-")
        );
        shell::run(Command::new(checker).arg(&path), "")?.expect(0, &["RDB looks OK"])?;
        let mut bytes = std::fs::read(&path)?;
        bytes[9 << 20] ^= 1;
        std::fs::write(&path, bytes)?;
        store.upload(&path, &file.replace(&url, "s3://backups/damaged"))?;
        store.download(index, &path)?;
        store.upload(&path, "s3://backups/damaged/index.json")?;

        let lone = json!({"image": image, "replicas": 1, "storage": {"size": "1Gi"}});
        let copy = space.create("copy", with(lone.clone(), "restoreFrom", store.location("s3://backups/damaged")))?;
        if image != REDIS_7 {
            let old =
                space.create("old", json!({"image": REDIS_7, "replicas": 1, "restoreFrom": store.location(&url)}))?;
            old.wait_problem("RestoreRefused", "too new for Redis 7.0")?;
            ensure!(old.admin("old-redis-0").is_err());
        }
        copy.wait_problem("RestoreRefused", "its checksum differs")?;
        ensure!(copy.admin("copy-redis-0").is_err());
        let latest = store.location(url.rsplit_once('/').context("no folder")?.0);
        copy.patch(json!({"restoreFrom": latest}))?;
        let mut restored = copy.admin(&copy.wait_ready()?)?;
        assert_eq!(samples(&mut restored)?, samples(&mut server)?);
        assert_eq!(info(&mut restored, "db3")?.split(',').next(), Some("keys=1"));
        assert_eq!(ask::<usize>(&mut restored, "DBSIZE")?, ask::<usize>(&mut server, "DBSIZE")?);
        ensure!(restored.scard::<_, usize>(&key)? >= written);

        // Neither a restart nor a new resource on the same claim restores over what was written since.
        ask::<()>(&mut restored, "SET since restored")?;
        let refusal = copy.patch(json!({"restoreFrom": {"url": url}})).err().context("the edit was taken")?;
        ensure!(refusal.to_string().contains("nothing is restored over data"), "{refusal}");
        let annotations = eventually("the restore is marked as done", || {
            let annotations = copy.target()?.metadata.annotations.unwrap_or_default();
            ensure!(annotations.contains_key(ARRIVED_ANNOTATION));
            Ok(annotations)
        })?;
        // The user drops the field, or the resource has its annotations, as from a backup of the namespace.
        for patch in [json!({"spec": {"restoreFrom": null}}), json!({"metadata": {"annotations": annotations}})] {
            space.kubectl(&["delete", "redis", "copy", "--cascade=foreground"])?.ok()?;
            let again = space.create("copy", with(lone.clone(), "restoreFrom", latest.clone()))?;
            again.wait_problem("RestoreRefused", "copy-redis-0 holds data")?;
            space.kubectl(&["patch", "redis", "copy", "--type=merge", "--patch", &patch.to_string()])?.ok()?;
            assert_eq!(again.admin(&again.wait_ready()?)?.get::<_, String>("since")?, "restored");
        }
        Ok(())
    })
}
on_each_server!(a_backup_under_load_restores_whole_and_a_bad_one_never_serves);

fn sent(pod: &redisop_topology::pod_set::PodView) -> u64 {
    pod.data()
        .and_then(|data| data.transfer.as_ref())
        .filter(|each| each.outcome.is_none())
        .map_or(0, |each| each.bytes)
}

fn a_cluster_comes_back_with_its_slots(image: &str) -> Result<()> {
    Space::run("backup-cluster", |space| {
        let store = Store::start(space, "200m")?;
        // As each upload to AWS has it.
        let checksum = json!({"name": "AWS_CHECKSUM_ALGORITHM", "value": "sha256"});
        let template = json!({"spec": {"containers": [{"name": "redis", "env": [checksum]}]}});
        let spec = json!({"image": image, "backup": store.location("s3://backups"), "podTemplate": template});
        let cache = space.start_cluster("cache", spec)?;
        write_samples(&mut cache.connect()?)?;
        cache.fill(3000)?;
        let load = ClusterLoad::start(&cache)?;
        back_up(&cache, &[])?.expect(0, &["cache-shard-2-", "Succeeded"])?;
        load.expect_none_lost(&cache)?;
        let (url, local) = (last_backup(&cache, "")?, tempfile::tempdir()?);
        assert_eq!(
            store.list()?,
            ["index.json", "shard-0.rdb", "shard-1.rdb", "shard-2.rdb"].map(|name| format!("{url}/{name}"))
        );
        let directory = local.path().to_string_lossy();
        back_up(&cache, &["--to", &directory])?.expect(0, &["holds the backup"])?;
        let expected = samples(&mut cache.connect()?)?;
        let slots = |cluster: &Instance<'_>| {
            anyhow::Ok(Vec::from_iter(cluster.target()?.status.shards().iter().map(|shard| shard.slots.clone())))
        };
        let before = slots(&cache)?;
        space.kubectl(&["delete", "rediscluster", "cache"])?.ok()?;

        let stored =
            json!({"image": image, "shards": 2, "storage": {"size": "1Gi"}, "restoreFrom": store.location(&url)});
        let copy = space.create_cluster("copy", stored)?;
        let sent = space
            .create_cluster("sent", json!({"image": image, "replicasPerShard": 0, "restoreFrom": {"upload": true}}))?;
        copy.wait_problem("RestoreRefused", "set spec.shards to 3")?;
        copy.patch(json!({"shards": 3}))?;
        space
            .kubectl(&["redisop", "restore", "sent", "--from", &directory, "--timeout=150s"])?
            .expect(0, &["Restored"])?;
        for cluster in [copy, sent] {
            cluster.wait_sound()?;
            assert_eq!((slots(&cluster)?, cluster.missing(3000)?), (before.clone(), 0));
            assert_eq!(samples(&mut cluster.connect()?)?, expected);
        }
        Ok(())
    })
}
on_each_server!(a_cluster_comes_back_with_its_slots);

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn the_schedule_keeps_the_last_good_backups_and_tells_of_a_failure() -> Result<()> {
    Space::run("schedule", |space| {
        let mut store = Store::start(space, "40m")?;
        let backup = with(with(store.location("s3://backups"), "schedule", "10s".into()), "keep", 2.into());
        let cache = space.start("cache", json!({"replicas": 1, "tls": {"enabled": true}, "backup": backup}))?;
        let cli = |name: &str, words: &[&str]| space.kubectl(&[&["redisop", "cli", name], words].concat())?.ok();
        cli("cache", &["SET", "kept", "yes"])?;
        let first = last_backup(&cache, "")?;
        cache.patch(json!({"backup": {"schedule": null}}))?;
        for _ in 0..3 {
            back_up(&cache, &[])?.ok()?;
        }
        let (good, newest) = eventually("the last two requested ones are kept beside the scheduled ones", || {
            let (good, newest) = (store.list()?, last_backup(&cache, &first)?);
            let (requested, scheduled): (Vec<_>, Vec<_>) = good.iter().partition(|file| file.contains("-requested-"));
            ensure!(requested.len() == 4 && requested[3].starts_with(&newest) && !scheduled.is_empty(), "{good:?}");
            Ok((good, newest))
        })?;

        let local = tempfile::tempdir()?;
        let directory = local.path().to_string_lossy();
        back_up(&cache, &["--to", &directory])?.ok()?;
        back_up(&cache, &["--to", &directory])?.expect(2, &["is not empty"])?;
        space
            .kubectl(&["redisop", "restore", "cache", "--from", &directory])?
            .expect(1, &["does not expect an uploaded backup"])?;
        space.create("copy", json!({"replicas": 1, "restoreFrom": {"upload": true}}))?;

        cli("cache", &["SETRANGE", "large", "3000000", "x"])?;
        cache.patch(json!({"config": {"rdbcompression": "no"}}))?;
        cache.wait_ready()?;
        store.fill()?;
        back_up(&cache, &[])?.expect(1, &["the store failed"])?;
        assert_eq!(store.list()?, good);
        store.stop();
        back_up(&cache, &[])?.expect(1, &["the store failed", "refused"])?;

        let status = cache.wait_for("it tells of the failure", |status| !status.is(BACKED_UP) && status.is(READY))?;
        assert_eq!(status.backup.clone().and_then(|backup| backup.last).map(|last| last.url), Some(newest));
        for verb in ["status", "doctor"] {
            space
                .kubectl(&["redisop", verb, "cache"])?
                .expect(1, &["a backup has failed", "kubectl redisop backup cache"])?;
        }
        let metrics = Process::of(&operator::leader()?)?.metrics()?;
        let is_ours = |line: &&str| line.starts_with("redisop_instance_backup_missed") && line.contains(&space.name);
        ensure!(metrics.lines().find(is_ours).is_some_and(|line| line.ends_with(" 1")), "{metrics}");
        let told = space.kubectl(&["get", "redis,rop,events", "-o", "yaml"])?.ok()?
            + &space.kubectl(&["redisop", "logs", "cache"])?.ok()?;
        ensure!(!told.contains(KEY) && !told.contains(KEY_ID));

        space.kubectl(&["redisop", "restore", "copy", "--from", &directory, "--timeout=150s"])?.ok()?;
        assert_eq!(cli("copy", &["GET", "kept"])?.trim(), "yes");
        Ok(())
    })
}
