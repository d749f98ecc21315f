//! Fields whose effect shows only in a running pod, and that no other scenario needs.

use anyhow::Result;
use redis::RedisConnectionInfo;
use redisop_tests::instance::{ALL, Instance, ask, connect, info};
use redisop_tests::space::Space;
use redisop_tests::{Database, VALKEY_9};
use serde_json::json;

fn run_in(instance: &Instance<'_>, component: &str, script: &str) -> Result<String> {
    let pod = instance.pod_names(component)?.remove(0);
    Ok(instance.space.kubectl(&["exec", &pod, "--", "sh", "-c", script])?.ok()?.trim().to_owned())
}

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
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
        assert_eq!(
            (proxies.len(), &proxies[0]["spec"]["containers"][0]["image"]),
            (1, &json!("docker.io/library/haproxy:next"))
        );
        Ok(())
    })
}
