//! The README's installation, word by word, outside the checkout and through a real registry.

use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use redisop_tests::shell::{self, run_line};
use redisop_tests::space::Space;
use redisop_tests::{Cleanup, eventually, sandbox};
use serde_json::{Value, json};

use super::installation::{OURS, reinstall};
use crate::manual;

/// The lab's certificate names this address, and its nodes trust that.
const REGISTRY: &str = "10.88.0.1:5000";

fn lab_directory() -> Result<PathBuf> {
    Ok(std::env::var("LAB")?.into())
}

fn start_registry(storage: &Path) -> Result<Cleanup<impl FnMut() -> Result<()> + use<>>> {
    let tls = json!({"certificate": lab_directory()?.join("api.crt"), "key": lab_directory()?.join("api.key")});
    let config = json!({
        "version": "0.1", "http": {"addr": REGISTRY, "tls": tls}, "storage": {"filesystem": {"rootdirectory": storage}},
    });
    std::fs::write(storage.join("config.yaml"), config.to_string())?;
    let mut command = Command::new(sandbox::tools()?.join("debian/usr/bin/docker-registry"));
    command.arg("serve").arg(storage.join("config.yaml")).stdout(Stdio::null()).stderr(Stdio::null());
    let mut process = command.spawn()?;
    let registry = Cleanup(move || Ok(process.kill().and_then(|()| process.wait()).map(drop)?));
    eventually("the registry listens", || Ok(TcpStream::connect(REGISTRY)?)).map(|_| registry)
}

/// Removes the operator, and runs the README's commands as `edit` leaves them.
fn follow_readme(edit: impl Fn(String) -> String) -> Result<()> {
    let [home, storage, manifests] = [tempfile::tempdir()?, tempfile::tempdir()?, tempfile::tempdir()?];
    let (dist, manifests) = (sandbox::built()?.join("dist"), manifests.path().display().to_string());
    ensure!(dist.exists(), "run make extra-tools test-dist first");
    symlink(dist, home.path().join("dist"))?;
    let _registry = start_registry(storage.path())?;
    run_line(&format!("tests/lab/components {manifests}"))?.ok()?;
    let _operator = Cleanup(|| run_line("kubectl redisop uninstall")?.ok().and_then(|_| reinstall(&manifests)));
    run_line(&format!("kubectl delete -k {manifests} -l {OURS} --cascade=foreground"))?.ok()?;

    Space::run("readme", |space| {
        let run = |script: String| {
            let mut bash = manual::bash(space, home.path(), &script.replace("REGISTRY", REGISTRY));
            // Without the lab's own copy of the plugin.
            bash.env("PATH", format!("{}/bin:/usr/bin:/bin", sandbox::tools()?.display()));
            shell::run(bash.env("HOME", home.path()).env("SSL_CERT_FILE", lab_directory()?.join("ca.crt")), "")
        };
        run(edit(manual::script("README.md", ["## Install on your cluster", "## Figures"])?))?
            .expect(0, &["Healthy", "Succeeded"])?;

        let push = manual::script("docs/nfs.md", ["# The NFSServer", "```yaml"])?;
        run(push.lines().next().context("the page has changed")?.to_owned())?.ok()?;
        let image = format!("{REGISTRY}/redisop-nfs:{}", env!("CARGO_PKG_VERSION"));
        let index: Value = serde_json::from_str(&run(format!("skopeo inspect --raw docker://{image}"))?.ok()?)?;
        assert_eq!([0, 1].map(|place| &index["manifests"][place]["platform"]["architecture"]), ["amd64", "arm64"]);
        let server = space.start_nfs("files", json!({"exports": [redisop_tests::nfs::open_export("data")]}))?;
        assert_eq!(server.pod()?["spec"]["containers"][0]["image"], image);
        Ok(())
    })
}

#[test]
#[ignore = "it needs the extra tools"]
fn its_installation_from_dist_ends_with_a_failover() -> Result<()> {
    follow_readme(|script| script)
}

#[test]
#[ignore = "a repeat with another build"]
fn so_does_that_with_the_plugin_from_git() -> Result<()> {
    let installed = std::env::var("REDISOP_INSTALLED_PLUGIN").context("make test-full builds it")?;
    let copy = format!("cp {installed} ~/.local/bin");
    follow_readme(|script| {
        let lines = script.lines().map(|line| if line.starts_with("tar ") { &copy } else { line });
        Vec::from_iter(lines).join("\n")
    })
}
