//! The plugin as users install it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use redisop_tests::eventually;
use redisop_tests::shell::{self, run_line};
use redisop_tests::space::Space;
use serde_json::json;

/// With nothing on the path but kubectl and this folder, and under the roles that we ship.
fn use_plugin_from(directory: &Path) -> Result<()> {
    Space::run("archive", |space| {
        let kubectl = run_line("which kubectl")?.ok()?;
        std::os::unix::fs::symlink(kubectl.trim(), directory.join("kubectl"))?;
        let plugin = |line: &str| {
            let mut command = Command::new(directory.join("kubectl"));
            shell::run(command.args(line.split(' ')).env("PATH", directory).current_dir(directory), "")
        };
        let (instance, namespace) =
            (space.start("cache", json!({"replicas": 2, "sentinel": {"replicas": 1}}))?, &space.name);
        for (user, role) in [("viewer", "viewer"), ("paged", "on-call"), ("owner", "on-call"), ("owner", "admin")] {
            let (binding, role) = (format!("{user}-{role}"), format!("--clusterrole=redisop-{role}"));
            space.kubectl(&["create", "rolebinding", &binding, &role, "--user", user])?.ok()?;
        }
        eventually("the roles are in effect", || {
            plugin(&format!("redisop cli cache -n {namespace} --as owner PING"))?.expect(0, &["PONG"])
        })?;
        plugin(&format!("redisop status -n {namespace} --as viewer"))?
            .expect(0, &["cache-redis-0 is the master", "stored status"])?;
        plugin(&format!("redisop failover cache -n {namespace} --as viewer"))?.expect(2, &["forbidden"])?;
        plugin(&format!("redisop cli cache -n {namespace} --as paged PING"))?.expect(1, &["Forbidden"])?;
        plugin(&format!("redisop logs cache -n {namespace} --as paged"))?.ok()?;
        plugin(&format!("redisop failover cache -n {namespace} --as paged"))?.ok()?;
        assert_eq!(instance.wait_ready_after(1)?, "cache-redis-1");
        plugin(&format!("redisop status -n {namespace} --as paged"))?
            .expect(0, &["Healthy, cache-redis-1 is the master"])?;

        let completer = directory.join("kubectl_complete-redisop");
        if !completer.exists() {
            std::fs::write(&completer, plugin("redisop completion kubectl")?.ok()?)?;
            run_line(&format!("chmod +x {}", completer.display()))?.ok()?;
        }
        plugin(&format!("__complete redisop status -n {namespace} ca"))?.expect(0, &["cache\n:4"])
    })
}

#[test]
fn the_plugin_works_from_its_archive() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let (binary, out) = (run_line("which kubectl-redisop")?.ok()?, directory.path().display());
    let archive = run_line(&format!("release/plugin {binary} linux-amd64 {out}"))?.ok()?;
    let digest = run_line(&format!("sha256sum {archive}"))?.ok()?;
    let krew: serde_json::Value =
        serde_saphyr::from_str(&run_line(&format!("release/krew {out} https://example.com/redisop"))?.ok()?)?;
    let platform = &krew["spec"]["platforms"][0];
    assert_eq!(
        [&platform["sha256"], &platform["selector"]["matchLabels"]["os"], &platform["bin"]],
        [&digest[..64], "linux", "kubectl-redisop"]
    );
    run_line(&format!("tar -xf {archive} -C {out}"))?.ok()?;
    use_plugin_from(directory.path())
}

#[test]
#[ignore = "a repeat with another build"]
fn the_plugin_works_from_cargo_install() -> Result<()> {
    let installed = std::env::var("REDISOP_INSTALLED_PLUGIN").context("make test-full builds it")?;
    let directory = tempfile::tempdir()?;
    std::fs::copy(installed, directory.path().join("kubectl-redisop"))?;
    use_plugin_from(directory.path())
}
