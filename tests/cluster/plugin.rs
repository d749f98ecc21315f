//! The plugin on a workstation.

use anyhow::Result;
use redisop_tests::instance::Instance;
use redisop_tests::nodes::{Victim, lab};
use redisop_tests::space::Space;
use redisop_tests::{Database, eventually};
use serde_json::{Value, json};

fn grant(space: &Space, user: &str, pod_rules: &[Value]) -> Result<()> {
    let mut rules = vec![
        json!({"apiGroups": ["redisop.dev"], "resources": ["redises"], "verbs": ["get", "list"]}),
        json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}),
    ];
    rules.extend_from_slice(pod_rules);
    space.apply(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": user}, "rules": rules}))?.ok()?;
    space.kubectl(&["create", "rolebinding", user, "--role", user, "--user", user])?.ok()?;
    eventually("the role is in effect", || {
        space.kubectl(&["auth", "can-i", "list", "pods", "--as", user])?.ok().map(drop)
    })
}

/// Starts with `cache-redis-0` as the master, and ends with `cache-redis-1`.
pub fn it_works_from_outside_the_pod_network_with_few_rights(instance: &Instance<'_>) -> Result<()> {
    let space = instance.space;
    let outside = |args: &[&str]| lab(&[&["on", "outside", "kubectl", "redisop"], args, &["-n", &space.name]].concat());
    let pod = instance.ip("cache-redis-0")?.to_string();
    lab(&["on", "outside", "redis-cli", "-h", &pod, "PING"])?.expect(1, &["unreachable"])?;

    let live = [
        "Healthy, cache-redis-0 is the master",
        "└─ cache-redis-2",
        "3 of 3 report cache-redis-0",
        "2 of 2 route to cache-redis-0",
    ];
    outside(&["status", "redis/cache"])?.expect(0, &[&live[..], &["zone"]].concat())?;
    outside(&["status", "-A", "-l", "no=match"])?.expect(0, &["No Redis found"])?;
    outside(&["status", "absent"])?.expect(2, &["\"absent\" not found"])?;
    outside(&["status", "--context", "absent"])?.expect(2, &["cannot use the kubeconfig", "absent"])?;

    let on_pods = |resource: &str| json!({"apiGroups": [""], "resources": [resource], "verbs": ["get", "create"]});
    let on_operations =
        json!({"apiGroups": ["redisop.dev"], "resources": ["redisopoperations"], "verbs": ["get", "create"]});
    grant(space, "by-proxy", &[on_pods("pods/proxy")])?;
    grant(space, "by-forward", &[on_pods("pods/portforward")])?;
    grant(space, "on-call", &[on_operations])?;
    outside(&["status", "--as", "by-proxy"])?.expect(0, &live)?;
    outside(&["status", "--as", "by-forward"])?.expect(0, &live)?;
    outside(&["status", "--as", "on-call"])?
        .expect(0, &["cache-redis-0 is the master", "stored status (last changed", "pods/proxy"])?;
    outside(&["failover", "cache", "--as", "by-proxy"])?.expect(2, &["forbidden"])?;
    outside(&["failover", "cache", "--to", "pod/cache-redis-1", "--as", "on-call"])?
        .expect(0, &[" ms  paused writes"])?;
    instance.wait_event("MasterChanged")?;

    instance.signal("cache-redis-2", "STOP", Victim::Container)?;
    let output = outside(&["status", "cache", "-o", "json"]);
    instance.signal("cache-redis-2", "CONT", Victim::Container)?;
    let output = output?;
    output.expect(1, &["cannot be asked: it does not answer"])?;
    let status: Value = serde_json::from_str(&output.stdout)?;
    assert_eq!((&status["verdict"], &status["master"]), (&json!("Degraded"), &json!("cache-redis-1")));
    assert_eq!([0, 1, 2].map(|index| &status["pods"][index]["state"]), ["replica", "master", "unreachable"]);
    Ok(())
}
