//! Objects that come back from a backup of the namespace, without their status, uid and owner.

use std::net::TcpListener;

use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

use crate::harness::ControlPlane;
use crate::harness::kubernetes::create;

/// Returns the object as Velero would create it again under this name.
fn restored(stored: &Value, name: &str) -> Value {
    let metadata = &stored["metadata"];
    json!({
        "apiVersion": stored["apiVersion"], "kind": stored["kind"], "spec": stored["spec"],
        "metadata": {"name": name, "labels": metadata["labels"], "annotations": metadata["annotations"]},
    })
}

#[test]
fn a_restored_operation_does_not_run_again_and_a_renamed_copy_does() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("restore", |space| {
        space.create("cache", json!({}))?;
        let operations = format!("/apis/redisop.dev/v1alpha1/namespaces/{}/redisopoperations", space.name);
        let wait_for_status = |name: &str| {
            eventually("the controller has taken it up", || {
                let operation = space::get(&format!("{operations}/{name}"))?;
                ensure!(operation["status"].is_object());
                Ok(operation)
            })
        };
        let spec = json!({"target": {"kind": "Redis", "name": "cache"}, "restart": {}});
        create(&operations, &space::resource("RedisopOperation", "restart", spec))?;
        let saved = wait_for_status("restart")?;
        space::send("DELETE", &format!("{operations}/restart"), &Value::Null)?.ok()?;

        create(&operations, &restored(&saved, "restart"))?;
        let status = wait_for_status("restart")?["status"].take();
        assert_eq!(status["phase"], "Cancelled", "{status}");
        assert!(status["message"].to_string().contains("it was restored"), "{status}");

        create(&operations, &restored(&saved, "again"))?;
        assert_ne!(wait_for_status("again")?["status"]["phase"], "Cancelled");
        Ok(())
    })
}

#[test]
fn a_restored_resource_does_not_cut_over_again_and_a_renamed_copy_does() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("cutover", |space| {
        let collection = space.collection("Redis");
        let path = format!("{collection}/cache");
        let phase_once_seen = |name: &str| {
            eventually("the controller has seen the spec", || {
                let mut stored = space::get(&format!("{collection}/{name}"))?;
                ensure!(stored["status"]["observedGeneration"] == stored["metadata"]["generation"]);
                Ok(stored["status"]["arrival"]["phase"].take())
            })
        };
        let instance = space.create("cache", json!({"replicaOf": {"host": "old", "cutOver": true}}))?;
        // No pod runs here, so the test writes the outcome. A reconcile that is under way may overwrite that.
        let mut edits = 10..;
        let mut reconcile = || {
            instance.patch(json!({"config": {"hz": edits.next()}}))?;
            phase_once_seen("cache")
        };
        eventually("the cutover is on record", || {
            let done = json!({"status": {"arrival": {"phase": "CutOver"}}});
            space::send("PATCH", &format!("{path}/status"), &done)?.ok()?;
            ensure!(reconcile()? == "CutOver");
            Ok(())
        })?;
        // The status is written before the annotation, so only a further reconcile shows that the last one has ended.
        reconcile()?;
        let saved = space::get(&path)?;
        space::send("DELETE", &path, &Value::Null)?.ok()?;

        for (name, phase) in [("cache", Value::Null), ("again", json!("Following"))] {
            create(&collection, &restored(&saved, name))?;
            assert_eq!(phase_once_seen(name)?, phase, "{name}");
        }
        Ok(())
    })
}

#[test]
fn a_resource_that_is_created_again_during_a_reconcile_does_not_inherit_the_status() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("again", |space| {
        let path = format!("{}/cache", space.collection("Redis"));
        let status_once_seen = || {
            eventually("the controller has seen the spec", || {
                let mut stored = space::get(&path)?;
                ensure!(stored["status"]["observedGeneration"] == stored["metadata"]["generation"]);
                Ok(stored["status"].take())
            })
        };
        let instance = space.create("cache", json!({}))?;
        let mut edits = 10..;
        let mut edit = || instance.patch(json!({"config": {"hz": edits.next()}}));
        eventually("an epoch is on record", || {
            space::send("PATCH", &format!("{path}/status"), &json!({"status": {"epoch": 7}}))?.ok()?;
            edit()?;
            ensure!(status_once_seen()?["epoch"] == 7);
            Ok(())
        })?;

        // A webhook that does not answer holds the reconcile at its ConfigMap.
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let webhook = json!({
            "name": "silent.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Ignore", "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{}", listener.local_addr()?)},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["UPDATE"]}],
        });
        let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        create(webhooks, &json!({"metadata": {"name": "silent"}, "webhooks": [webhook]}))?;
        let held = eventually("a reconcile waits for the webhook", || edit().and_then(|()| Ok(listener.accept()?)))?;
        space::send("DELETE", &path, &Value::Null)?.ok()?;
        space.create("cache", json!({"restoreFrom": {"url": "s3://backups/cache"}}))?;
        drop((listener, held));

        let status = status_once_seen()?;
        assert_eq!((&status["epoch"], &status["arrival"]["phase"]), (&Value::Null, &json!("Fetching")));
        Ok(())
    })
}

#[test]
fn restored_objects_are_adopted_and_keep_their_passwords() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("adoption", |space| {
        let collection = |version: &str, plural: &str| {
            let root = if version == "v1" { "api" } else { "apis" };
            format!("/{root}/{version}/namespaces/{}/{plural}", space.name)
        };
        let owned = [
            (collection("v1", "secrets"), "cache-redisop"),
            (collection("v1", "secrets"), "cache-connection"),
            (collection("v1", "configmaps"), "cache-redisop"),
            (collection("v1", "services"), "cache-master"),
            (collection("policy/v1", "poddisruptionbudgets"), "cache-redis"),
            (collection("apps/v1", "statefulsets"), "cache-redis"),
        ];
        let wait_owned = || {
            let uid = space::get(&format!("{}/cache", space.collection("Redis")))?["metadata"]["uid"].take();
            eventually("each object is the resource's", || {
                let read = |(collection, name): &(String, &str)| {
                    let object = space::get(&format!("{collection}/{name}"))?;
                    ensure!(object["metadata"]["ownerReferences"][0]["uid"] == uid, "{collection}/{name} is not");
                    Ok(object)
                };
                owned.iter().map(read).collect::<Result<Vec<Value>>>()
            })
        };
        space.create("cache", json!({}))?;
        let (saved, password) = (wait_owned()?, space.secret("cache-connection", "password")?);

        // No garbage collector runs here, so the objects stay, and the test removes their owner.
        space::send("DELETE", &format!("{}/cache", space.collection("Redis")), &Value::Null)?.ok()?;
        for (collection, name) in &owned {
            let ownerless = json!({"metadata": {"ownerReferences": null}});
            space::send("PATCH", &format!("{collection}/{name}"), &ownerless)?.ok()?;
        }
        space.create("cache", json!({}))?;
        let uids = |objects: &[Value]| Vec::from_iter(objects.iter().map(|object| object["metadata"]["uid"].clone()));
        assert_eq!(uids(&wait_owned()?), uids(&saved));
        assert_eq!(space.secret("cache-connection", "password")?, password);

        // Changing an owner takes the right to delete, which the controller must not be able to use.
        let controller = "--as=system:serviceaccount:redisop-system:redisop-controller";
        let delete = ["delete", "secret", "cache-connection", "--dry-run=server", controller];
        eventually("the policy is in force", || space.kubectl(&delete)?.expect(1, &["deletes no Secret"]))
    })
}
