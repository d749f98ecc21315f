use std::io::{Read, Write};

use anyhow::Result;
use redis::{Commands, RedisConnectionInfo};
use redisop_protocol::internal_passwords::InternalUser;
use redisop_tests::Database;
use redisop_tests::instance::{Instance, ask, connect};
use redisop_tests::isolation::expect_apart;
use redisop_tests::space::Space;
use serde_json::json;

const PASSWORD: &str = "one for \"both\" #$%\\ é";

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
        [&a, &b].into_iter().try_for_each(|instance| expect_apart(instance, &["master", "replicas", "haproxy"]))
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
        &["exec", "cache-redis-0", "--", "sh", "-c", "cat /proc/1/environ && { cat /proc/[0-9]*/cmdline || true; }"],
    ] {
        visible += &space.kubectl(command)?.ok()?;
    }
    let internal = InternalUser::ALL.map(|user| ("cache-internal", user.key()));
    for (secret, key) in internal.into_iter().chain([("cache-auth", "password")]) {
        assert!(!visible.contains(&space.secret(secret, key)?), "{key} is visible");
    }
    Ok(())
}
