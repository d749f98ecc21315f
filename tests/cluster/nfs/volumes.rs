//! Volumes that a storage class provisions.

use anyhow::{Context, Result, ensure};
use redisop_tests::eventually;
use redisop_tests::nfs::{Client, export, open_export};
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

fn class(space: &Space, policy: &str, export: &str) -> Result<String> {
    let name = format!("{}-{}-{export}", space.name, policy.to_lowercase());
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": "redisop.dev/nfs", "reclaimPolicy": policy, "mountOptions": ["nfsvers=4.1"],
        "parameters": {"nfsServerName": "files", "nfsServerNamespace": space.name, "exportName": export},
    });
    space.apply(&class)?.ok().map(|_| name)
}

fn mount(volume: &Value) -> Result<Client> {
    let [server, path] =
        ["server", "path"].map(|key| volume["spec"]["nfs"][key].as_str().context("it is no nfs volume"));
    let mut client = Client::new(server?)?;
    client.mount(path?, [1000, 1000])?;
    Ok(client)
}

#[test]
fn a_claim_gets_a_folder_that_is_removed_or_kept_as_its_class_says() -> Result<()> {
    Space::run("nfs-volumes", |space| {
        let mut share = export("data", json!({}));
        share["name"] = "share".into();
        let spec = json!({"exports": [share, open_export("other")]});
        let server = space.start_nfs("files", spec.clone())?;
        space.claim("misled", Some(&class(space, "Delete", "absent")?))?;
        space.claim("gone", Some(&class(space, "Delete", "share")?))?;
        space.claim("kept", Some(&class(space, "Retain", "share")?))?;
        let (gone, kept) = (space.wait_bound("gone")?, space.wait_bound("kept")?);
        assert_eq!(gone["spec"]["mountOptions"], json!(["noresvport", "nfsvers=4.1"]));
        eventually("the claim says what is wrong", || {
            space
                .kubectl(&["describe", "pvc", "misled"])?
                .expect(0, &["ProvisioningFailed", "has no export named absent"])
        })?;

        let [gone_path, kept_path] =
            [&gone, &kept].map(|volume| format!("/redisop/exports{}", volume["spec"]["nfs"]["path"].as_str().unwrap()));
        mount(&kept)?.write("/precious", "kept")?;
        let mut client = mount(&gone)?;
        client.write("/scratch", "gone")?;
        for (index, target) in [&*kept_path, "..", "/redisop/recovery"].into_iter().enumerate() {
            client.call(json!(["link", target, format!("/link-{index}")]))?;
        }
        assert_eq!(server.shell(&format!("cat {gone_path}/scratch {gone_path}/link-0/precious"))?, "gonekept");

        // The volumes lead to the server again after it has been deleted and applied anew.
        server.wait_for("the volumes are counted", |status| status.volumes == Some(2))?;
        eventually("the API server warns", || {
            space
                .kubectl(&["delete", "nfsserver", "files", "--dry-run=server"])?
                .expect(0, &["Warning", "volumes in use: 2"])
        })?;
        space.kubectl(&["delete", "nfsserver", "files", "--cascade=foreground"])?.ok()?;
        assert_eq!(space.create_nfs("files", spec)?.wait_ready()?, gone["spec"]["nfs"]["server"]);
        assert_eq!(mount(&gone)?.read("/scratch")?, "gone");

        space.kubectl(&["delete", "pvc", "gone", "kept"])?.ok()?;
        let stored = |volume: &Value| {
            space::send(
                "GET",
                &format!("/api/v1/persistentvolumes/{}", volume["metadata"]["name"].as_str().unwrap()),
                &Value::Null,
            )
        };
        eventually("the one is deleted and the other released", || {
            ensure!(stored(&gone)?.body["code"] == 404 && stored(&kept)?.body["status"]["phase"] == "Released");
            Ok(())
        })?;
        assert_eq!(
            server.shell("find /redisop/exports/data -mindepth 1")?,
            format!("{kept_path}\n{kept_path}/precious\n")
        );
        server.shell("test -s /redisop/recovery/export-ids.json")?;
        server.wait_for("no volume is in use", |status| status.volumes == Some(0))?;
        assert_eq!(space.kubectl(&["delete", "nfsserver", "files"])?.stderr, "");
        Ok(())
    })
}
