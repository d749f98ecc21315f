//! What a client holds outlasts the server's pod.

use anyhow::{Context, Result};
use redisop_tests::nfs::{Client, ROOT, Server, export, open_export};
use redisop_tests::space::Space;
use serde_json::json;

#[test]
fn a_handle_outlasts_a_restart_and_changes_of_the_exports() -> Result<()> {
    hold_a_handle(None)
}

/// Moves a server's pod off the given node.
type Move = fn(&Server<'_>, &str) -> Result<()>;

pub fn hold_a_handle(move_off: Option<Move>) -> Result<()> {
    Space::run("nfs-handles", |space| {
        let server = space.start_nfs("files", json!({"exports": (["first", "data"].map(open_export))}))?;
        let (address, text) = (server.wait_ready()?, (0..30_000).map(|line| format!("{line}\n")).collect::<String>());
        let mut client = Client::new(&address)?;
        client.mount("/data", ROOT)?.write("/precious", &text)?;
        client.call(json!(["hold", "/precious"]))?;
        let (before, mut pod) = (client.call(json!(["stat", null]))?, server.pod()?);
        assert_eq!(before["size"], text.len());
        let mut expect_whole = |is_new_pod: bool| {
            assert_eq!(server.wait_ready()?, address);
            let earlier = std::mem::replace(&mut pod, server.pod()?);
            assert_eq!(earlier["metadata"]["uid"] != pod["metadata"]["uid"], is_new_pod);
            // The root, so that the server has only the handle to go by.
            client.reconnect("/")?;
            assert_eq!(client.call(json!(["stat", null]))?, before);
            assert!(client.mount("/data", ROOT)?.read("/precious")? == text);
            anyhow::Ok(pod["spec"]["nodeName"].as_str().context("the pod has no node")?.to_owned())
        };

        space.kubectl(&["redisop", "restart", "files", "--dry-run"])?.expect(0, &["1. replace files-0"])?;
        space.kubectl(&["redisop", "failover", "files"])?.expect(2, &["is an NFSServer"])?;
        space.kubectl(&["redisop", "restart", "files"])?.expect(0, &["restarted files-0"])?;
        let node = expect_whole(true)?;
        space.kubectl(&["redisop", "doctor", "--node", &node])?.expect(0, &["files-0 moves"])?;

        if let Some(move_off) = move_off {
            move_off(&server, &node)?;
            expect_whole(true)?;
        }

        server.patch(json!({"exports": (["data", "first"].map(open_export))}))?;
        expect_whole(false)?;
        space.claim("added", None)?;
        space.wait_bound("added")?;
        // Only a new server numbers its exports afresh, so it must find this one in another place.
        // The lab's claims share a file system, and a handle would work through any export that is open.
        server.patch(json!({"exports": [open_export("data"), export("added", json!({"accessMode": "None"}))]}))?;
        expect_whole(true)?;
        assert_eq!(server.shell("cd /redisop/exports; find . -mindepth 2")?.trim(), "./data/precious");

        let service = || space.get("v1", "services/files").map(|mut service| service["spec"]["clusterIP"].take());
        space.kubectl(&["delete", "service", "files", "--wait=false"])?.ok()?;
        assert_eq!(redisop_tests::eventually("the Service is back", service)?, address);
        expect_whole(false).map(drop)
    })
}
