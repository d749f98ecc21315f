//! Who may do what.

use anyhow::Result;
use redisop_tests::nfs::{Client, ROOT, export, open_export};
use redisop_tests::space::Space;
use serde_json::{Value, json};

use super::expect_error;

const NOBODY: u32 = 65534;

#[test]
fn modes_squashes_and_clients_are_enforced_and_change_without_a_restart() -> Result<()> {
    Space::run("nfs-access", |space| {
        let server = space.start_nfs("files", json!({"exports": [open_export("data"), open_export("other")]}))?;
        let (address, pod) = (server.wait_ready()?, server.pod()?);
        let give = |access: Value| {
            server.patch(json!({"exports": [export("data", access), open_export("other")]}))?;
            server.wait_ready()
        };
        let mut client = Client::new(&address, None)?;
        client.mount("/data", ROOT)?.write("/first", "é")?;
        server.shell("chmod 777 /redisop/exports/data")?;

        let users = [ROOT, [1000, 0], [1000, 1000]];
        for (squash, owners) in [
            ("none", users),
            ("rootid", [[NOBODY; 2], [1000, NOBODY], [1000, 1000]]),
            ("root", [[NOBODY; 2], [1000, NOBODY], [1000, 1000]]),
            ("all", [[NOBODY; 2]; 3]),
        ] {
            give(json!({"squash": squash}))?;
            for (user, [uid, gid]) in users.into_iter().zip(owners) {
                let file = format!("/{squash}-{}-{}", user[0], user[1]);
                client.mount("/data", user)?.write(&file, "mine")?;
                assert_eq!(
                    server.shell(&format!("stat -c %u:%g /redisop/exports/data{file}"))?.trim(),
                    format!("{uid}:{gid}"),
                    "{file}"
                );
            }
        }

        give(json!({"accessMode": "ReadOnly", "squash": "none"}))?;
        assert_eq!(client.mount("/data", ROOT)?.read("/first")?, "é");
        expect_error(client.write("/second", "no"), "NFS4ERR_ROFS")?;
        give(json!({"accessMode": "None"}))?;
        expect_error(client.mount("/data", ROOT), "NFS4ERR_NOENT")?;
        client.mount("/other", ROOT)?.write("/still", "open")?;

        // The server sees a client on another node by that node's address.
        let nodes = space.kubectl(&["get", "nodes", "-o=json"])?.ok()?;
        let nodes: Vec<Value> = serde_json::from_value(serde_json::from_str::<Value>(&nodes)?["items"].take())?;
        let mut away = nodes.iter().filter(|node| node["metadata"]["name"] != pod["spec"]["nodeName"]);
        let [writer, reader] = [(); 2].map(|()| away.next().unwrap());
        let [writers, readers] = [writer, reader].map(|node| &node["status"]["addresses"][0]["address"]);
        give(json!({"accessMode": "None", "squash": "none", "allowedClients": [
            {"clients": [writers], "accessMode": "ReadWrite"},
            {"clients": [writers, readers], "accessMode": "ReadOnly"},
        ]}))?;
        let [writer, reader] = [writer, reader].map(|node| Client::new(&address, node["metadata"]["name"].as_str()));
        let (mut writer, mut reader) = (writer?, reader?);
        writer.mount("/data", ROOT)?.write("/listed", "yes")?;
        assert_eq!(reader.mount("/data", ROOT)?.read("/listed")?, "yes");
        expect_error(reader.write("/listed", "no"), "NFS4ERR_ROFS")?;
        expect_error(client.mount("/data", ROOT), "NFS4ERR_NOENT")?;

        // libnfs does not renew its lease, so nothing slow may come between.
        writer.mount("/other", ROOT)?.call(json!(["lock", "/still"]))?;
        expect_error(reader.mount("/other", ROOT)?.call(json!(["lock", "/still"])), "NFS4ERR_DENIED")?;

        assert_eq!(server.pod()?["metadata"]["uid"], pod["metadata"]["uid"]);
        let log = space.kubectl(&["logs", "files-0"])?.ok()?;
        assert_eq!(log.matches("NFS SERVER INITIALIZED").count(), 1);
        let mount = format!("mount -t nfs4 {address}:/data /mnt/data");
        space.kubectl(&["redisop", "status"])?.expect(0, &["Healthy, 2 of 2 exports", "all others", &mount])
    })
}

#[test]
fn odd_names_and_every_form_of_client_are_served() -> Result<()> {
    Space::run("nfs-odd", |space| {
        let long = ["a".repeat(63).as_str(); 4].join(".")[..253].to_owned();
        let claims = ["etc", "true", "0", "1.2.3.4", "export", &long];
        let clients = json!([
            "192.0.2.7",
            "192.0.2.0/24",
            "fd00::7",
            "fd00::/64",
            "localhost",
            "*.example.com",
            "web[!0-3]?",
            "10.0.0.*",
            "@admins",
        ]);
        let groups = json!([{"name": "\"; } EXPORT {", "clients": clients, "accessMode": "None"}, {"clients": ["ALL"], "accessMode": "rw"}]);
        let exports = claims.iter().zip(["redisop-bin", "0", "on", "a", "b", "c"]).map(|(claim, name)| {
            let mut export = export(claim, json!({"accessMode": "None", "squash": "none", "allowedClients": groups}));
            export["name"] = name.into();
            export
        });
        let server = space.start_nfs("export", json!({"exports": Vec::from_iter(exports)}))?;
        let mut client = Client::new(&server.wait_ready()?, None)?;
        for claim in claims {
            client.mount(&format!("/{claim}"), ROOT)?.write("/name", claim)?;
            assert_eq!(server.shell(&format!("cat /redisop/exports/{claim}/name"))?, claim);
        }
        Ok(())
    })
}
