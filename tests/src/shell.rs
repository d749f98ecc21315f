//! Running programs.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a program that must have succeeded.
    pub fn ok(self) -> Result<String> {
        ensure!(self.code == Some(0), "{self:#?}");
        Ok(self.stdout)
    }

    /// Checks that the program ended with this status, and said each of these things.
    pub fn expect(&self, code: i32, phrases: &[&str]) -> Result<()> {
        let says = |phrase: &&str| self.stdout.contains(phrase) || self.stderr.contains(phrase);
        ensure!(
            self.code == Some(code) && phrases.iter().all(says),
            "expected status {code} and {phrases:?}: {self:#?}"
        );
        Ok(())
    }
}

pub fn run(command: &mut Command, input: &str) -> Result<Output> {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot run {command:?}"))?;
    child.stdin.take().context("there is no standard input")?.write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) })
}

/// Runs a command line that has no quotes, from the root of the repository.
pub fn run_line(line: &str) -> Result<Output> {
    const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let mut words = line.split_whitespace();
    run(Command::new(words.next().context("the line is empty")?).args(words).current_dir(ROOT), "")
}
