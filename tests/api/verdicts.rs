//! The cluster and `kubectl redisop check` must agree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use redisop_tests::instance::Instance;
use redisop_tests::space::{self, Reply, Space};
use serde_json::{Value, json};

use crate::harness::{ControlPlane, plugin};

/// The entry for one document, after checking that the exit status goes with it.
fn check(space: &Space, file: &Path, flags: &[&str]) -> Result<Value> {
    let output = plugin(space, &[&["check", "-o", "json", "-f", &file.to_string_lossy()], flags].concat())?;
    let [entry]: [Value; 1] = serde_json::from_str(&output.stdout).with_context(|| format!("{output:?}"))?;
    assert_eq!(output.code, Some(i32::from(entry["allowed"] == false)));
    Ok(entry)
}

fn defaulted(object: &Value) -> [&Value; 2] {
    [&object["spec"], &object["metadata"]["annotations"]]
}

fn assert_agree(case: &Value, offline: &Value, reply: &Reply) {
    let about = format!("{case}\n{offline:#}\n{reply:#?}");
    assert_eq!([reply.is_success, offline["allowed"] == true], [case.get("refused").is_none(); 2], "{about}");
    let (errors, message) = (offline["errors"].as_array().into_iter().flatten(), reply.body["message"].to_string());
    if reply.is_success {
        assert_eq!(defaulted(&reply.body), defaulted(&offline["object"]), "{about}");
    } else if message.contains("denied the request") {
        let causes = reply.body["details"]["causes"].as_array().into_iter().flatten();
        let causes = causes.map(|cause| json!({"field": cause["field"], "message": cause["message"]}));
        assert_eq!(causes.collect::<Vec<_>>(), errors.cloned().collect::<Vec<_>>(), "{about}");
    } else {
        // The API server refuses unknown fields, and faulty operations, in its own words.
        assert!(errors.filter_map(|error| error["field"].as_str()).all(|field| message.contains(field)), "{about}");
        return;
    }
    assert_eq!(json!(reply.warnings), offline["warnings"], "{about}");
}

#[test]
fn every_case_gets_the_same_verdict_and_object() -> Result<()> {
    let _plane = ControlPlane::start()?;
    let documents: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../api/tests/cases.yaml"))?;
    let mut by_policies: BTreeMap<Vec<String>, Vec<&Value>> = BTreeMap::new();
    for case in documents[0].as_array().context("there are no cases")? {
        by_policies.entry(serde_json::from_value(case["policies"].clone()).unwrap_or_default()).or_default().push(case);
    }
    let directory = tempfile::tempdir()?;
    let [manifest, policies, stored] = ["manifest", "policies", "stored"].map(|name| directory.path().join(name));
    let (policies_text, stored_text) = (policies.to_string_lossy(), stored.to_string_lossy());
    for (names, cases) in by_policies {
        Space::run("verdicts", |space| {
            let enacted: Result<Vec<Value>> =
                names.iter().map(|name| space.enact(name, documents[1][name].clone())).collect();
            std::fs::write(&policies, json!({"kind": "List", "items": enacted?}).to_string())?;
            for (index, case) in cases.iter().enumerate() {
                let (kind, name) = (case["kind"].as_str().unwrap_or("Redis"), format!("case-{index}"));
                let mut object = space::resource(kind, case["name"].as_str().unwrap_or(&name), case["spec"].clone());
                std::fs::write(&manifest, object.to_string())?;
                let mut flags = if names.is_empty() { vec![] } else { vec!["--policy", &*policies_text] };
                let reply = if let Some(before) = case.get("before") {
                    space.apply(&space::resource(kind, &name, before.clone()))?.ok()?;
                    let instance = Instance { space, name: name.clone(), kind: serde_json::from_value(kind.into())? };
                    let has_tls = before["tls"]["enabled"] == true;
                    instance.wait_for("the spec is accepted", |status| {
                        status.accepted.as_ref().is_some_and(|accepted| accepted.tls == has_tls)
                    })?;
                    std::fs::write(&stored, space::get(&format!("{}/{name}", space.collection(kind)))?.to_string())?;
                    flags.extend(["--stored", &stored_text]);
                    redisop_tests::eventually("the update meets no other write", || {
                        object["metadata"]["resourceVersion"] = json!(instance.target()?.metadata.resource_version);
                        let reply =
                            space::send("PUT", &format!("{}/{name}?dryRun=All", space.collection(kind)), &object)?;
                        anyhow::ensure!(reply.body["reason"] != "Conflict");
                        Ok(reply)
                    })?
                } else {
                    space.dry_run(&object)?
                };
                assert_agree(case, &check(space, &manifest, &flags)?, &reply);
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn kubectl_and_check_read_files_alike() -> Result<()> {
    const HEAD: &str = "apiVersion: redisop.dev/v1alpha1\nkind: Redis\nmetadata:\n  name: cache\n";
    let clean = include_str!("../../deploy/examples/durable.yaml");
    let scalars = "spec:\n  replicas: 5.0\n  paused: no\n  config: {a: 0755, b: 1_000, c: yes, d: 0x10, e: 1e3, f: 12:30, g: ~, 1: x}\n  \
                   haproxy: &on {enabled: on}\n  sentinel: {auth: {<<: *on}}\n";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let files: [(bool, Vec<u8>); 12] = [
        (true, format!("\u{feff}{}", clean.replace('\n', "\r\n")).into()),
        (true, utf16(&format!("\u{feff}{clean}"))),
        (true, format!("---\n---\n# nothing\n---\n\u{feff}{clean}---\n").into()),
        (true, format!("{HEAD}{scalars}").into()),
        (true, format!("{HEAD}  labels:\nspec:\n").into()),
        (true, format!("{HEAD}spec: {{replicas: 2, replicas: 4}}\nstatus: {{master: a}}\n").into()),
        (false, clean.replace("replicas: 5", "replicas: '5'").into()),
        (false, format!("{HEAD}  labels: {{version: 1.5}}\n").into()),
        (false, format!("{HEAD}  labels: {{a: b c}}\n").into()),
        (false, format!("{HEAD}  lables: {{a: b}}\n").into()),
        (false, format!("{HEAD}Spec: {{}}\n").into()),
        (false, HEAD.replace("name: cache", &format!("generateName: {}", "a".repeat(39))).into()),
    ];
    let _plane = ControlPlane::start()?;
    Space::run("files", |space| {
        let file = tempfile::NamedTempFile::new()?;
        let mut specs = BTreeSet::new();
        for (index, (is_valid, bytes)) in files.iter().enumerate() {
            std::fs::write(&file, bytes)?;
            let online =
                space.kubectl(&["create", "--dry-run=server", "-o", "json", "-f", &file.path().to_string_lossy()])?;
            let offline = check(space, file.path(), &[])?;
            assert_eq!(
                [online.code == Some(0), offline["allowed"] == true],
                [*is_valid; 2],
                "{index}: {online:?} {offline}"
            );
            if *is_valid {
                assert_eq!(defaulted(&serde_json::from_str(&online.stdout)?), defaulted(&offline["object"]), "{index}");
            }
            if index < 3 {
                specs.insert(offline["object"]["spec"].to_string());
            }
        }
        assert_eq!(specs.len(), 1);
        Ok(())
    })
}
