//! Names and client lists that could confuse Kubernetes or Ganesha.

use anyhow::Result;
use redisop_tests::nfs::{Client, ROOT, export};
use redisop_tests::space::Space;
use serde_json::json;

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
        let mut client = Client::new(&server.wait_ready()?)?;
        for claim in claims {
            client.mount(&format!("/{claim}"), ROOT)?.write("/name", claim)?;
            assert_eq!(server.shell(&format!("cat /redisop/exports/{claim}/name"))?, claim);
        }
        let mount = format!("mount -t nfs4 -o noresvport {}:/etc /mnt/redisop-bin", server.wait_ready()?);
        space.kubectl(&["redisop", "status"])?.expect(0, &["Healthy, 6 of 6 exports", "all others", &mount])
    })
}
