//! Who may do what on an NFS server: the real Ganesha, with libnfs as its client.

use anyhow::Result;
use redisop_tests::nfs::{Client, ROOT, expect_error, export, open_export};
use redisop_tests::rig::Rig;
use redisop_tests::sandbox;
use serde_json::{Value, json};

const NOBODY: u32 = 65534;

#[test]
fn modes_squashes_and_clients_are_enforced_and_change_without_a_restart() -> Result<()> {
    let rig = Rig::new()?;
    let server = rig.start_nfs("files", json!({"exports": [open_export("data"), open_export("other")]}))?;
    let (address, agent) = (server.pod.host.ip.to_string(), server.pod.agent_pid()?);
    let give = |access: Value| server.apply(json!({"exports": [export("data", access), open_export("other")]}));
    let mut client = Client::new(&address)?;
    client.mount("/data", ROOT)?.write("/first", "é")?;
    server.pod.exec("chmod 777 /redisop/exports/data")?;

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
                server.pod.exec(&format!("stat -c %u:%g /redisop/exports/data{file}"))?.trim(),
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

    let (writers_host, readers_host) = (rig.add_host()?, rig.add_host()?);
    let (writers, readers) = (writers_host.ip, readers_host.ip);
    give(json!({"accessMode": "None", "squash": "none", "allowedClients": [
        {"clients": [writers], "accessMode": "ReadWrite"},
        {"clients": [writers, readers], "accessMode": "ReadOnly"},
    ]}))?;
    let (mut writer, mut reader) = (Client::on(&writers_host, &address)?, Client::on(&readers_host, &address)?);
    writer.mount("/data", ROOT)?.write("/listed", "yes")?;
    assert_eq!(reader.mount("/data", ROOT)?.read("/listed")?, "yes");
    expect_error(reader.write("/listed", "no"), "NFS4ERR_ROFS")?;
    expect_error(client.mount("/data", ROOT), "NFS4ERR_NOENT")?;

    // libnfs does not renew its lease, so nothing slow may come between.
    writer.mount("/other", ROOT)?.call(json!(["lock", "/still"]))?;
    expect_error(reader.mount("/other", ROOT)?.call(json!(["lock", "/still"])), "NFS4ERR_DENIED")?;

    assert_eq!(server.pod.agent_pid()?, agent);
    assert_eq!(server.pod.log()?.matches("NFS SERVER INITIALIZED").count(), 1);
    Ok(())
}

#[test]
fn a_new_volume_is_writable_by_default_and_one_with_files_keeps_its_mode() -> Result<()> {
    let rig = Rig::new()?;
    for directory in ["new/lost+found", "used/reports"] {
        std::fs::create_dir_all(sandbox::logs()?.join("exports").join(directory))?;
    }
    let exports = [export("new", json!({})), export("used", json!({})), export("shown", json!({"accessMode": "ro"}))];
    let server = rig.start_nfs("files", json!({"exports": exports}))?;
    Client::new(&server.pod.host.ip.to_string())?.mount("/new", ROOT)?.write("/first", "yes")?;
    assert_eq!(server.pod.exec("cd /redisop/exports && stat -c %a new used shown")?.trim(), "1777\n755\n755");
    Ok(())
}
