//! What keeps a server from being ready is named, and is left behind once it is mended.

use anyhow::{Result, ensure};
use redisop_tests::nfs::{Client, ROOT, export, open_export};
use redisop_tests::nodes::lab;
use redisop_tests::space::{self, Space};
use redisop_tests::{Cleanup, eventually};
use serde_json::json;

const NODE: &str = "node1";

/// A volume on a file system without file handles.
fn on_ramfs(space: &Space) -> Result<Cleanup<impl FnMut() -> Result<()>>> {
    let path = format!("/run/{}", space.name);
    lab(&["on", NODE, "mount", "--mkdir", "-t", "ramfs", "ramfs", &path])?.ok()?;
    let on_node = json!([{"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}]);
    let spec = json!({
        "storageClassName": space.name, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"], "local": {"path": path},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": on_node}]}},
    });
    space
        .apply(
            &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": space.name}, "spec": spec}),
        )?
        .ok()?;
    Ok(Cleanup(move || lab(&["on", NODE, "umount", "-l", &path])?.ok().map(drop)))
}

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn claims_and_exports_that_fail_are_named_and_the_rest_is_served() -> Result<()> {
    Space::run("nfs-troubles", |space| {
        let server = space.create_nfs("files", json!({"exports": (["data", "ram"].map(open_export))}))?;
        server.wait_problem("Pending", "ClaimMissing", &["the PVC data does not exist"])?;
        space.claim("data", None)?;
        space.claim("ram", Some(&space.name))?;
        server.wait_for("one export is served", |status| status.served == ["data"])?;
        server.wait_problem("Pending", "ClaimUnbound", &["the PVC ram has no volume"])?;

        let _disk = on_ramfs(space)?;
        let status = server.wait_problem("Error", "ExportDropped", &["the export ram", "not supported"])?;
        assert_eq!(status.served, ["data"]);
        space.kubectl(&["redisop", "status"])?.expect(1, &["Degraded, 1 of 2", "Export ram: not served"])?;
        space.kubectl(&["redisop", "doctor", "files"])?.expect(1, &["does not serve the export ram"])?;
        space.kubectl(&["get", "events", "--field-selector=reason=ExportDropped"])?.expect(0, &["Warning"])?;

        let unknown =
            json!({"squash": "none", "allowedClients": [{"clients": ["nowhere.invalid"], "accessMode": "None"}]});
        server.patch(json!({"exports": [export("data", unknown)]}))?;
        server.wait_problem("Error", "ExportIncomplete", &["the export data", "nowhere.invalid"])?;
        server.patch(json!({"exports": [open_export("data")], "image": "absent.invalid/nfs:1"}))?;
        server.wait_problem("Error", "PodFailing", &["in container nfs"])?;
        server.patch(json!({"image": null}))?;
        let mut client = Client::new(&server.wait_ready()?)?;
        client.mount("/data", ROOT)?.write("/kept", "yes")?;

        // A new pod would let go of the claim, and so of the data.
        let pod = server.pod()?;
        space.kubectl(&["delete", "pvc", "data", "--wait=false"])?.ok()?;
        server.patch(json!({"annotations": {"a": "change"}}))?;
        server.wait_problem("Error", "ClaimBeingDeleted", &["the PVC data"])?;
        space.kubectl(&["redisop", "restart", "files", "--timeout=3s"])?.expect(1, &["is being deleted"])?;
        assert_eq!(
            (&server.pod()?["metadata"]["uid"], client.mount("/data", ROOT)?.read("/kept")?),
            (&pod["metadata"]["uid"], "yes".into())
        );
        Ok(())
    })
}

#[test]
fn a_spec_of_rooks_runs_each_field_has_its_effect_and_the_claim_outlives_it() -> Result<()> {
    Space::run("nfs-fields", |space| {
        let share = json!({
            "name": "share", "server": {"accessMode": "ReadWrite", "squash": "none"},
            "persistentVolumeClaim": {"claimName": "data", "readOnly": false},
        });
        let server = space.start_nfs(
            "files",
            json!({"replicas": 1, "serviceAccountName": "absent", "annotations": null, "exports": [share]}),
        )?;
        space.kubectl(&["redisop", "doctor", "files"])?.expect(1, &["the service account absent does not exist"])?;
        // CHOWN, DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER, FSETID, SETGID and SETUID.
        assert_eq!(server.shell("grep CapBnd /proc/1/status")?.trim(), "CapBnd:\t00000000000000df");

        space.kubectl(&["create", "serviceaccount", "absent"])?.ok()?;
        space.claim("records", None)?;
        space.wait_bound("records")?;
        server.patch(json!({
            "annotations": {"team": "shop"}, "gracePeriod": "30s", "recoveryClaimName": "records",
            "resources": {"limits": {"memory": "256Mi"}}, "podTemplate": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "node2"}}},
        }))?;
        server.wait_ready()?;
        let pod = server.pod()?;
        let spec = &pod["spec"];
        assert_eq!(
            [
                &pod["metadata"]["annotations"]["team"],
                &spec["serviceAccountName"],
                &spec["nodeName"],
                &spec["containers"][0]["resources"]["limits"]["memory"]
            ],
            ["shop", "absent", "node2", "256Mi"]
        );
        assert!(spec["volumes"].to_string().contains(r#""claimName":"records""#));
        space.kubectl(&["logs", "files-0"])?.expect(0, &["IN GRACE, duration 30"])?;
        space.kubectl(&["redisop", "doctor", "files"])?.expect(0, &["Nothing is wrong"])?;

        let writes = || anyhow::Ok(lab(&["writes"])?.ok()?.lines().filter(|line| line.contains(&space.name)).count());
        let settled = writes()?;
        space.kubectl(&["annotate", "nfsserver", "files", "look=1"])?.ok()?;
        std::thread::sleep(std::time::Duration::from_secs(2));
        assert_eq!(writes()?, settled, "a healthy server is not left alone");

        server.patch(json!({"replicas": 0}))?;
        server.wait_for("it has stopped", |status| {
            status.reason.as_deref() == Some("Stopped") && status.node.is_none()
        })?;
        space.kubectl(&["delete", "nfsserver", "files"])?.ok()?;
        eventually("only the user's claims are left", || {
            let left = space.kubectl(&["get", "pvc,services,statefulsets,secrets", "-o=name"])?.ok()?;
            ensure!(left == "persistentvolumeclaim/data\npersistentvolumeclaim/records\n", "{left}");
            Ok(())
        })?;

        space.kubectl(&["create", "service", "clusterip", "files", "--tcp=80"])?.ok()?;
        space.apply(&space::resource("NFSServer", "files", json!({"exports": [share]})))?.ok()?;
        server.wait_problem("Error", "NameTaken", &["the Service files"]).map(drop)
    })
}
