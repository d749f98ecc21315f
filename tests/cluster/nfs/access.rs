//! Access rules through the Service, and under the pod's own capabilities. The rig has every form of them.

use anyhow::Result;
use redisop_tests::nfs::{Client, ROOT, expect_error, export};
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

#[test]
fn a_client_is_known_by_its_nodes_address_and_is_squashed() -> Result<()> {
    Space::run("nfs-access", |space| {
        let server = space.start_nfs("files", json!({"exports": [export("data", json!({}))]}))?;
        let (address, pod) = (server.wait_ready()?, server.pod()?);
        // A new directory, since Ganesha has cached the mode of the export's own.
        server.shell("mkdir -m 777 /redisop/exports/data/open")?;
        let nodes: Vec<Value> = serde_json::from_value(space::get("/api/v1/nodes")?["items"].take())?;
        let mut away = nodes.iter().filter(|node| node["metadata"]["name"] != pod["spec"]["nodeName"]);
        let [writer, reader] = [(); 2].map(|()| away.next().unwrap());
        let [writers, readers] = [writer, reader].map(|node| &node["status"]["addresses"][0]["address"]);
        let access = json!({"accessMode": "None", "squash": "root", "allowedClients": [
            {"clients": [writers], "accessMode": "ReadWrite"},
            {"clients": [writers, readers], "accessMode": "ReadOnly"},
        ]});
        server.patch(json!({"exports": [export("data", access)]}))?;
        server.wait_ready()?;

        let [writer, reader] =
            [writer, reader].map(|node| Client::on_node(node["metadata"]["name"].as_str().unwrap(), &address));
        let (mut writer, mut reader) = (writer?, reader?);
        writer.mount("/data", ROOT)?.write("/open/by-root", "yes")?;
        writer.mount("/data", [1000, 1000])?.write("/open/by-user", "yes")?;
        assert_eq!(
            server.shell("cd /redisop/exports/data/open; stat -c %u:%g by-root by-user")?,
            "65534:65534\n1000:1000\n"
        );
        assert_eq!(reader.mount("/data", ROOT)?.read("/open/by-root")?, "yes");
        expect_error(reader.write("/open/by-root", "no"), "NFS4ERR_ROFS")?;
        expect_error(Client::new(&address)?.mount("/data", ROOT), "NFS4ERR_NOENT")?;
        assert_eq!(server.pod()?["metadata"]["uid"], pod["metadata"]["uid"]);
        Ok(())
    })
}
