//! The manual's examples, as a reader would paste them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use redisop_tests::instance::Instance;
use redisop_tests::space::Space;
use redisop_tests::store::Store;
use redisop_tests::{Database, shell};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The blocks of a page, from one heading to another. A manifest is applied.
pub fn script(page: &str, [from, to]: [&str; 2]) -> Result<String> {
    let text = std::fs::read_to_string(format!("{ROOT}/{page}"))?;
    let part = text.split_once(from).and_then(|(_, rest)| rest.split_once(to)).context("the page has changed")?.0;
    let step = |block: &str| match block.split_once('\n')? {
        ("sh", commands) => Some(commands.to_owned()),
        ("yaml", manifest) => Some(format!("kubectl apply -f - <<'END'\n{manifest}END\n")),
        _ => None,
    };
    Ok(part.split("```").filter_map(step).collect())
}

/// Returns the command that runs a script in this directory, with the test's namespace as kubectl's default.
pub fn bash(space: &Space, directory: &Path, script: &str) -> Command {
    let head = r#"set -ex; kubectl() { command kubectl "$1" -n "$SPACE" "${@:2}"; }"#;
    // The installation takes no namespace.
    let script = script.replace("kubectl redisop install", "command kubectl redisop install");
    // Where the lab's three nodes put the pods decides whether doctor finds them fragile.
    let script = script.replace("kubectl redisop doctor", "judge kubectl redisop doctor");
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{head}; judge() {{ \"$@\" || [[ $? == 1 ]]; }}\n{script}")]);
    bash.env("SPACE", &space.name).current_dir(directory);
    bash
}

#[test]
fn the_examples_work_as_written() -> Result<()> {
    Space::run("manual", |space| {
        let (store, directory) = (Store::start(space, "40m")?, tempfile::tempdir()?);
        std::os::unix::fs::symlink(format!("{ROOT}/deploy"), directory.path().join("deploy"))?;
        let run = |script: String| shell::run(&mut bash(space, directory.path(), &script), "");
        run(script("README.md", ["--image REGISTRY", "## Figures"])?)?.expect(0, &["Healthy", "Succeeded"])?;
        Instance { space, name: "cache".into(), kind: Default::default() }.wait_whole()?;
        run(script("docs/runbook.md", ["# Runbook", "## When data"])?)?.expect(0, &["Healthy", "Succeeded"])?;
        // The tutorial's Redis is the README's, and the tutorial deletes it.
        run(script("docs/tutorial.md", ["# Tutorial", "## Next"])?)?
            .expect(0, &["took over", "acknowledged, 0 lost"])?;

        let endpoint = store.location("")["endpoint"].as_str().context("there is no endpoint")?.to_owned();
        let run_with_store = |script: String| {
            run(script.replace("https://s3.example:9000", &endpoint).replace("/shop/", &format!("/{}/", space.name)))
        };
        run_with_store(script("docs/backups.md", ["# Backups", "## The format"])?)?
            .expect(0, &["is complete", "Restored the backup", "orders-restored condition met"])?;

        let password = space.secret("orders-auth", "password")?;
        space.kubectl(&["delete", "redis", "orders-restored", "orders-local"])?.ok()?;
        run_with_store(script("docs/runbook.md", ["### Restoring under", "## When a file"])?)?
            .expect(0, &["\"data-orders-redis-2\" deleted", r#""phase":"Restored""#])?;
        assert_eq!(space.secret("orders-auth", "password")?, password);
        Ok(())
    })
}

#[test]
#[ignore = "other tests cover the same features; this one follows their pages"]
fn the_pages_on_outside_clients_and_on_changes_work_as_written() -> Result<()> {
    Space::run("manual-reach", |space| {
        let directory = tempfile::tempdir()?;
        let run = |script: String| shell::run(&mut bash(space, directory.path(), &script), "");
        run(script("docs/outside.md", ["# Host names", "## Services"])?)?.expect(0, &["FROM OUTSIDE", "PONG"])?;
        space.kubectl(&["delete", "redis", "named", "reached"])?.ok()?;
        run(script("docs/changes.md", ["# Adding storage", "A stopped cluster keeps"])?)?.expect(0, &["grid scaled"])
    })
}
