//! A Linux kernel as the client, with the mount command that `status` prints.

use anyhow::{Context, Result, ensure};
use redisop_tests::eventually;
use redisop_tests::kernel_client::KernelClient;
use redisop_tests::nfs::{Server, export};
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

const AS_USER: &str = "setpriv --reuid=1000 --regid=1000 --clear-groups";

/// Returns the spec of the manual's first example, which exports the claim `data` as `share`.
fn example() -> Result<Value> {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/nfs.md"))?;
    let manifest = page.split("```").find_map(|block| block.strip_prefix("yaml")).context("the page has changed")?;
    Ok(serde_saphyr::from_str::<Value>(manifest)?["spec"].take())
}

fn mount(server: &Server<'_>, client: &mut KernelClient) -> Result<()> {
    let status = server.space.kubectl(&["redisop", "status", &server.name])?.ok()?;
    let line =
        status.lines().map(str::trim).find(|line| line.starts_with("mount ")).context("there is no such line")?;
    client.run(&format!("mkdir -p /mnt/share && {line} && cd /mnt/share")).map(drop)
}

/// Kills Ganesha, and returns as soon as the next one has read its list of clients.
fn crash(server: &Server<'_>) -> Result<()> {
    let starts =
        || anyhow::Ok(server.space.kubectl(&["logs", "files-0"])?.ok()?.matches("NFS SERVER INITIALIZED").count());
    let before = starts()?;
    server.shell("kill -9 $(cat /redisop/run/ganesha.pid)")?;
    eventually("Ganesha has started again", || {
        ensure!(starts()? > before);
        Ok(())
    })
}

fn only_on(node: &str) -> Value {
    json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}})
}

fn expect_failure(outcome: Result<String>, phrase: &str) -> Result<()> {
    ensure!(outcome.as_ref().is_err_and(|error| format!("{error:#}").contains(phrase)), "{outcome:?}");
    Ok(())
}

#[test]
#[ignore = "it needs the extra tools"]
fn a_lock_and_an_open_file_outlast_a_restart_a_move_and_crashes_in_a_row() -> Result<()> {
    Space::run("nfs-kernel", |space| {
        let mut spec = example()?;
        spec["podTemplate"] = only_on("node1");
        let server = space.start_nfs("files", spec)?;
        let (mut writer, mut reader) = (KernelClient::boot("writer", "node3")?, KernelClient::boot("reader", "node3")?);
        mount(&server, &mut writer)?;
        mount(&server, &mut reader)?;
        println!("{}", writer.run("uname -r; grep /mnt/share /proc/mounts")?);

        let digest = writer.run("head -c 3000000 /dev/urandom | tee large | sha256sum")?;
        assert_eq!(reader.run("sha256sum <large")?, digest);

        writer.run("touch journal && exec 7>>journal && flock 7")?;
        let mut written = vec![];
        let mut expect_held = |writer: &mut KernelClient, stage: &'static str| {
            // Through the descriptor from before. After a lost lock, the kernel fails that with EIO.
            writer.run(&format!("echo {stage} | dd conv=fsync status=none >&7"))?;
            written.push(stage);
            // The reader keeps trying while the server is away or in its grace period.
            assert_eq!(reader.run("flock --nonblock --conflict-exit-code 7 journal true; echo $?")?, "7", "{stage}");
            assert_eq!(reader.run("cat journal")?, written.join("\n"));
            anyhow::Ok(())
        };
        expect_held(&mut writer, "start")?;
        space.kubectl(&["redisop", "restart", "files"])?.ok()?;
        expect_held(&mut writer, "restart")?;
        server.patch(json!({"podTemplate": only_on("node2")}))?;
        server.wait_for("it has moved", |status| status.node.as_deref() == Some("node2") && status.is_ready())?;
        expect_held(&mut writer, "move")?;
        writer.while_suspended(|| (0..3).try_for_each(|_| crash(&server)))?;
        expect_held(&mut writer, "crashes")?;

        writer.run("exec 7>&-")?;
        reader.run("flock --timeout 60 journal true").map(drop)
    })
}

#[test]
#[ignore = "it needs the extra tools"]
fn client_lists_and_squashing_hold() -> Result<()> {
    Space::run("nfs-kernel-access", |space| {
        let mut spec = example()?;
        spec["podTemplate"] = only_on("node1");
        let server = space.start_nfs("files", spec)?;
        let mut client = KernelClient::boot("client", "node2")?;
        mount(&server, &mut client)?;
        client.run(&format!("touch by-root && {AS_USER} touch by-user"))?;
        assert_eq!(client.run("stat -c %u:%g by-root by-user")?, "65534:65534\n1000:1000");

        let address = |node: &str| {
            anyhow::Ok(space::get(&format!("/api/v1/nodes/{node}"))?["status"]["addresses"][0]["address"].take())
        };
        let list = |node: &str, mut group: Value| {
            group["clients"] = json!([address(node)?]);
            let mut share = export("data", json!({"accessMode": "None", "allowedClients": [group]}));
            share["name"] = "share".into();
            server.patch(json!({"exports": [share]}))?;
            server.wait_ready().map(drop)
        };
        list("node2", json!({"accessMode": "ReadWrite", "squash": "all"}))?;
        assert_eq!(client.run(&format!("{AS_USER} touch squashed && stat -c %u:%g squashed"))?, "65534:65534");
        list("node2", json!({"accessMode": "ReadWrite", "squash": "none"}))?;
        assert_eq!(client.run("touch trusted && stat -c %u:%g trusted")?, "0:0");
        list("node2", json!({"accessMode": "ReadOnly"}))?;
        expect_failure(client.run("touch refused"), "Read-only file system")?;
        client.run("cd / && umount /mnt/share")?;
        list("node3", json!({"accessMode": "ReadWrite"}))?;
        expect_failure(mount(&server, &mut client).map(|()| String::new()), "No such file or directory")
    })
}
