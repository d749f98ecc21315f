//! What the API server stores and refuses, with the webhook in place.

use anyhow::Result;
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

use crate::harness::ControlPlane;

#[test]
fn timeouts_are_defaulted_and_survive_a_second_apply() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("defaults", |space| {
        let spec = json!({"paused": true, "haproxy": {"enabled": true, "timeouts": {"client": 0, "server": "2m"}}});
        let instance = space.create("cache", spec.clone())?;
        let stored = instance.target()?;
        assert_eq!(
            json!(instance.stored_spec()?)["haproxy"]["timeouts"],
            json!({"connect": "5s", "client": "30s", "server": "2m"})
        );
        space.kubectl_with(&["replace", "-f", "-"], &space::redis("cache", spec).to_string())?.ok()?;
        assert_eq!(instance.target()?.metadata.generation, stored.metadata.generation);

        let without_spec = json!({"apiVersion": "redisop.dev/v1alpha1", "kind": "Redis", "metadata": {"name": "bare"}});
        let created =
            space.kubectl_with(&["create", "--dry-run=server", "-o", "json", "-f", "-"], &without_spec.to_string())?;
        created.expect(0, &["redismaster"])
    })
}

#[test]
fn fields_are_explained_and_the_examples_are_accepted() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("explain", |space| {
        space.kubectl(&["explain", "redis.spec.haproxy.timeouts.tunnel"])?.expect(0, &["0 means never"])?;
        let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/examples");
        let output = space.kubectl(&["create", "--dry-run=server", "-f", examples])?;
        assert_eq!((output.code, output.stdout.lines().count()), (Some(0), std::fs::read_dir(examples)?.count()));
        assert!(output.stderr.lines().all(|line| line.contains("there is no storage")), "{}", output.stderr);
        Ok(())
    })
}

#[test]
fn an_operation_is_checked_without_the_webhook_and_fails_without_a_target() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("operation", |space| {
        let apply = |mut spec: Value| {
            spec["target"] = json!({"kind": "Redis", "name": "nothing"});
            space.apply(&json!({"apiVersion": "redisop.dev/v1alpha1", "kind": "RedisopOperation", "metadata": {"name": "op"}, "spec": spec}))
        };
        apply(json!({}))?.expect(1, &["spec: ", "nothing to do"])?;
        apply(json!({"failover": {}, "startWithin": "soon"}))?.expect(1, &["spec.startWithin: ", "not a duration"])?;
        apply(json!({"failover": {}, "startWithin": "1m30s"}))?.ok()?;
        apply(json!({"failover": {"to": "other"}, "startWithin": "1m30s"}))?
            .expect(1, &["spec: ", "cannot be changed"])?;
        space.kubectl(&["wait", "rop/op", "--for=jsonpath={.status.phase}=Failed", "--timeout=2m"])?.ok()?;
        space.kubectl(&["get", "rop"])?.expect(0, &["there is no Redis \"nothing\""])
    })
}

/// All that an apply could change. The controller writes the rest.
fn applied_state(space: &Space, manifest: &Value) -> Result<Value> {
    let [kind, name] = [&manifest["kind"], &manifest["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
    let stored = space::get(&format!("{}/{name}", space.collection(kind)))?;
    let metadata = &stored["metadata"];
    let managers = metadata["managedFields"].as_array().into_iter().flatten();
    // Without their times: Kubernetes renews one, once, if the manifest has a value that admission replaces.
    let managers = managers.filter(|manager| manager["subresource"] != "status");
    let managers: Vec<[&Value; 2]> = managers.map(|manager| [&manager["manager"], &manager["fieldsV1"]]).collect();
    Ok(json!([stored["spec"], metadata["generation"], metadata["annotations"], managers]))
}

#[test]
fn a_second_apply_changes_nothing_even_under_a_new_policy() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("twice", |space| {
        let defaults = |replicas: u32, squash: &str| json!({"defaults": {"redis": {"replicas": replicas, "pdb": {"maxUnavailable": 2}}, "nfsExport": {"server": {"squash": squash}}}});
        space.enact("team", defaults(5, "all"))?;
        let export = json!({"name": "a", "persistentVolumeClaim": {"claimName": "a"}, "server": {"accessMode": " rw"}});
        let mut manifests = vec![];
        for (side, flag) in [("client", "--server-side=false"), ("server", "--server-side")] {
            let redis = json!({"paused": true, "storage": null, "auth": {}, "haproxy": {"timeouts": {"client": 0}}});
            let policy = space.policy(side, json!({"enforcement": "warn", "limits": {"require": ["Auth"]}}))?;
            let nfs = space::resource("NFSServer", side, json!({"exports": [export], "annotations": null}));
            manifests.extend([space::redis(side, redis), nfs, policy].map(|manifest| (flag, manifest)));
        }
        let apply = |flag: &str, manifest: &Value| {
            space.kubectl_with(&["apply", flag, "-f", "-"], &manifest.to_string())?.ok()?;
            applied_state(space, manifest)
        };
        let apply_all = || manifests.iter().map(|(flag, manifest)| apply(flag, manifest)).collect::<Result<Vec<_>>>();
        let first = apply_all()?;
        space.enact("team", defaults(7, "none"))?;
        // The times in managedFields have whole seconds.
        std::thread::sleep(std::time::Duration::from_millis(1100));
        for (second, first) in apply_all()?.iter().zip(&first) {
            assert_eq!(second.to_string(), first.to_string());
        }

        for (flag, mut manifest) in manifests.iter().filter(|(_, manifest)| manifest["kind"] == "Redis").cloned() {
            manifest["spec"]["pdb"] = json!({"minAvailable": 3});
            let spec = &apply(flag, &manifest)?[0];
            assert_eq!((&spec["replicas"], &spec["pdb"]), (&json!(5), &json!({"minAvailable": 3})), "{flag}");
        }
        Ok(())
    })
}
