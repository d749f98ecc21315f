use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Write};

use anyhow::Result;
use redis::{Commands, RedisConnectionInfo};
use redisop_tests::Database;
use redisop_tests::instance::{Instance, ask, connect};
use redisop_tests::space::Space;
use redisop_topology::settings::InternalUser;
use serde_json::json;

const PASSWORD: &str = "one for \"both\" #$%\\ é";

fn addresses(instance: &Instance<'_>, component: &str) -> Result<BTreeSet<String>> {
    instance.pod_names(component)?.iter().map(|pod| Ok(instance.ip(pod)?.to_string())).collect()
}

/// Each Sentinel knows exactly its own instance's pods, and each server holds exactly its own instance's data.
fn expect_apart(instance: &Instance<'_>) -> Result<()> {
    instance.wait_ready()?;
    let own: BTreeSet<String> = &addresses(instance, "redis")? | &addresses(instance, "sentinel")?;
    for pod in instance.pod_names("sentinel")? {
        let mut known = BTreeSet::from([instance.ip(&pod)?.to_string()]);
        for list in ["MASTERS", "REPLICAS redismaster", "SENTINELS redismaster"] {
            let entries: Vec<HashMap<String, String>> = ask(&mut instance.admin(&pod)?, &format!("SENTINEL {list}"))?;
            known.extend(entries.into_iter().filter_map(|mut entry| entry.remove("ip")));
        }
        assert_eq!(known, own, "as {pod} sees it");
    }
    for pod in instance.pod_names("redis")? {
        assert_eq!(instance.admin(&pod)?.keys::<_, Vec<String>>("*")?, [instance.name.as_str()], "on {pod}");
    }
    for service in ["master", "replicas", "haproxy"] {
        assert_eq!(
            instance.client(service)?.keys::<_, Vec<String>>("*")?,
            [instance.name.as_str()],
            "through {service}"
        );
    }
    Ok(())
}

#[test]
fn two_instances_with_one_password_and_similar_names_stay_apart() -> Result<()> {
    Space::run("apart", |space| {
        space.kubectl(&["create", "secret", "generic", "shared", &format!("--from-literal=pw={PASSWORD}")])?.ok()?;
        let spec = json!({"replicas": 2, "auth": {"secretName": "shared", "key": "pw"}, "haproxy": {"enabled": true, "replicas": 1}});
        // The one's name is the start of the other's pods' names.
        let (a, b) = (space.create("cache", spec.clone())?, space.create("cache-redis", spec)?);
        for instance in [&a, &b] {
            instance.wait_ready()?;
            instance.client("haproxy")?.set::<_, _, ()>(&instance.name, 1)?;
            instance.failover(&[])?.ok()?;
        }
        expect_apart(&a)?;
        expect_apart(&b)
    })
}

/// Needs an instance that has failed over, so that there are events and logs to search.
pub fn nothing_changes_without_credentials_and_none_are_given_away(instance: &Instance<'_>) -> Result<()> {
    let space = instance.space;
    let master = instance.ip(&instance.wait_ready()?)?;
    for address in [(master, 6379), (instance.ip("cache-sentinel-0")?, 26379)] {
        let anonymous =
            connect(address.into(), &RedisConnectionInfo::default()).and_then(|mut each| ask::<()>(&mut each, "ROLE"));
        assert!(anonymous.is_err_and(|error| error.code() == Some("NOAUTH")), "{address:?}");
    }
    let http = |request: &str| -> Result<String> {
        let (mut agent, mut response) = (std::net::TcpStream::connect((master, 8379))?, String::new());
        write!(agent, "{request} HTTP/1.1\r\nAuthorization: Bearer guess\r\nConnection: close\r\n\r\n")?;
        agent.read_to_string(&mut response)?;
        Ok(response)
    };
    for path in ["/handover", "/handover/announce", "/lead"] {
        assert!(http(&format!("POST {path}"))?.starts_with("HTTP/1.1 401"), "{path}");
    }

    let mut visible = http("GET /status")?;
    for command in [
        &["get", "redisop,pods,statefulsets,configmaps,events", "-o", "json"][..],
        &["logs", "-l", "redisop.dev/kind", "--tail=-1"],
        &["logs", "-n", "redisop-system", "-l", "app.kubernetes.io/name=redisop", "--tail=-1"],
        &["exec", "cache-redis-0", "--", "sh", "-c", "cat /proc/1/environ /proc/1/cmdline; ps"],
    ] {
        visible += &space.kubectl(command)?.ok()?;
    }
    let internal = InternalUser::ALL.map(|user| ("cache-internal", user.key()));
    for (secret, key) in internal.into_iter().chain([("cache-auth", "password")]) {
        assert!(!visible.contains(&space.secret(secret, key)?), "{key} is visible");
    }
    Ok(())
}
