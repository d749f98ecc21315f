//! The image's Redis or Valkey server, and the format of its config file.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::process::Command;

/// The server binary in the image.
pub struct Program {
    name: &'static str,
    major_version: u32,
    /// Such as `Redis 8.8.0`.
    pub version: String,
}

impl Program {
    /// Finds the server on the `PATH`, and asks it for its version. Fails for a version before 7.
    pub async fn find() -> anyhow::Result<Self> {
        for name in ["valkey-server", "redis-server"] {
            let asked = tokio::time::timeout(Duration::from_secs(10), Command::new(name).arg("--version").output());
            let Ok(output) = asked.await.with_context(|| format!("{name} --version hangs"))? else { continue };
            let banner = String::from_utf8_lossy(&output.stdout);
            let major_version = major_version(&banner).with_context(|| format!("{name} does not tell its version"))?;
            ensure!(major_version >= 7, "the image has version {major_version}; use Redis 7.0 or later, or Valkey");
            let kind = if banner.starts_with("Valkey") || name == "valkey-server" { "Valkey" } else { "Redis" };
            let version = format!("{kind} {}", version_number(&banner).unwrap_or_default());
            return Ok(Self { name, major_version, version });
        }
        bail!("the image has neither redis-server nor valkey-server on its PATH")
    }

    /// Returns true if its Sentinel also has commands with `primary` in their names, as Valkey 8 and later do.
    pub fn speaks_of_primaries(&self) -> bool {
        self.name == "valkey-server" && self.major_version >= 8
    }

    /// Returns the command that checks an append-only file. The server's program acts as that under another name.
    pub fn aof_checker(&self) -> Command {
        let mut command = Command::new(self.name);
        command.arg0(if self.version.starts_with("Valkey") { "valkey-check-aof" } else { "redis-check-aof" });
        command
    }

    /// Returns the command that starts the server with this config file.
    pub fn command(&self, config_file: &Path) -> Command {
        let mut command = Command::new(self.name);
        command.arg(config_file);
        command
    }
}

fn version_number(banner: &str) -> Option<&str> {
    banner.split_once(" v=")?.1.split_whitespace().next()
}

fn major_version(banner: &str) -> Option<u32> {
    version_number(banner)?.split('.').next()?.parse().ok()
}

/// A config file under construction. Every word is quoted as needed, so that no value can inject another setting.
#[derive(Default)]
pub struct ConfigFile(String);

impl ConfigFile {
    /// Appends one line of these words.
    pub fn line<W: AsRef<str>>(&mut self, words: impl IntoIterator<Item = W>) -> &mut Self {
        let words: Vec<String> = words.into_iter().map(|word| quote(word.as_ref())).collect();
        self.0.push_str(&words.join(" "));
        self.0.push('\n');
        self
    }

    /// Returns the content of the file.
    pub fn text(&self) -> &str {
        &self.0
    }
}

fn quote(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        return word.to_owned();
    }
    let mut quoted = String::from('"');
    for byte in word.bytes() {
        if is_plain(byte) || byte == b' ' {
            quoted.push(byte.into());
        } else {
            let _ = write!(quoted, "\\x{byte:02x}");
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_end_its_word_or_its_line() {
        let mut file = ConfigFile::default();
        file.line(["save", ""]).line(["a", "b c"]).line(["d", "\"\nport 1\\é'"]);
        assert_eq!(file.text(), "save \"\"\na \"b c\"\nd \"\\x22\\x0aport 1\\x5c\\xc3\\xa9\\x27\"\n");
    }

    #[test]
    fn reads_the_version_from_either_banner() {
        assert_eq!(major_version("Redis server v=7.0.15 sha=00000000:0 malloc=jemalloc"), Some(7));
        assert_eq!(major_version("Valkey server v=10.1.0 sha=00000000:0"), Some(10));
        assert_eq!(major_version("command not found"), None);
    }
}
