//! Which server an image holds, and whose data that server can read.

use std::fmt;

use crate::image::Reference;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Product {
    Redis,
    Valkey,
    Haproxy,
}

/// A product and its version. The patch level is left out, since it never changes the format of the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    server: Product,
    major: u8,
    /// Absent for a tag such as `8`, which follows the latest.
    minor: Option<u8>,
}

/// How a server migrates slots by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicMigration {
    /// `CLUSTER MIGRATION IMPORT`, since Redis 8.4.
    TargetPulls,
    /// `CLUSTER MIGRATESLOTS`, since Valkey 9.
    SourcePushes,
}

impl Version {
    /// Parses a version as agents report it, such as `Valkey 9.1.0`.
    pub fn of_server(text: &str) -> Option<Self> {
        let (name, number) = text.split_once(' ')?;
        Self::read(&name.to_lowercase(), number)
    }

    /// Parses the version from an image's tag. Returns `None` unless the image is named after a known server.
    pub fn of_image(image: &str) -> Option<Self> {
        let reference = Reference::split(image);
        let (name, tag) = (reference.repository.rsplit('/').next()?, reference.tag?);
        Self::read(name, tag.strip_prefix('v').unwrap_or(tag).split(['-', '_']).next()?)
    }

    fn read(name: &str, number: &str) -> Option<Self> {
        let server = match name {
            "redis" | "redis-stack" | "redis-stack-server" => Product::Redis,
            "valkey" | "valkey-bundle" => Product::Valkey,
            "haproxy" => Product::Haproxy,
            _ => return None,
        };
        let mut parts = number.split('.');
        // A number outside this range is someone's own build number, not a version.
        let major = parts.next()?.parse().ok().filter(|major| (2..20).contains(major))?;
        Some(Self { server, major, minor: parts.next().map(str::parse).transpose().ok()? })
    }

    /// Returns the official image of this version.
    pub fn image(self) -> String {
        let name = match self.server {
            Product::Redis => "redis",
            Product::Valkey => "valkey/valkey",
            Product::Haproxy => "haproxy",
        };
        format!("{name}:{}{}", self.major, self.minor.map(|minor| format!(".{minor}")).unwrap_or_default())
    }

    /// Returns how this server migrates slots atomically, if it can.
    pub fn atomic_migration(self) -> Option<AtomicMigration> {
        match self.server {
            Product::Redis if self.number() >= (8, 4) => Some(AtomicMigration::TargetPulls),
            Product::Valkey if self.major >= 9 => Some(AtomicMigration::SourcePushes),
            _ => None,
        }
    }

    fn number(self) -> (u8, u8) {
        (self.major, self.minor.unwrap_or(u8::MAX))
    }

    /// Returns true if this server can load what `writer` has written. Valkey forked from Redis 7.2. Redis changed the
    /// format with 7.4, and Valkey with 9.
    pub fn reads_data_of(self, writer: Self) -> bool {
        match (writer.server, self.server) {
            (Product::Redis, Product::Valkey) => writer.number() <= (7, 2),
            (Product::Valkey, Product::Redis) => writer.major < 9 && self.number() >= (7, 2),
            (written, reading) => written == reading && self.number() >= writer.number(),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.server {
            Product::Redis => "Redis",
            Product::Valkey => "Valkey",
            Product::Haproxy => "HAProxy",
        };
        write!(f, "{name} {}", self.major)?;
        self.minor.map_or(Ok(()), |minor| write!(f, ".{minor}"))
    }
}

/// Fails if the image is known to be older than the agent supports.
pub fn check_supported(image: &str) -> Result<(), String> {
    let Some(version) = Version::of_image(image) else { return Ok(()) };
    let (major, minor) = if version.server == Product::Haproxy { (2, 6) } else { (7, 0) };
    if version.number() < (major, minor) {
        return Err(format!("{version} is too old for the agent; use {major}.{minor} or later"));
    }
    Ok(())
}

/// Returns true if a server such as `Redis 7.0.15` is known not to read what `writer` has written.
pub fn cannot_read(reader: &str, writer: &str) -> bool {
    Version::of_server(reader)
        .zip(Version::of_server(writer))
        .is_some_and(|(reader, writer)| !reader.reads_data_of(writer))
}

/// Returns the version to record as the newest that has been the master, given the current master's (`leading`). The
/// record never goes back to a version that cannot read the recorded one's data, since other pods may hold such data.
pub fn newest_master_version<'a>(recorded: Option<&'a str>, leading: Option<&'a str>) -> Option<&'a str> {
    match (recorded.and_then(Version::of_server), leading.and_then(Version::of_server)) {
        (Some(before), Some(now)) if !now.reads_data_of(before) => recorded,
        (_, Some(_)) => leading,
        (_, None) => recorded,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_servers_that_have_one_migrate_atomically() {
        use AtomicMigration::{SourcePushes, TargetPulls};
        let servers = ["Redis 7.0.15", "Redis 8.2.3", "Redis 8.10.0", "Valkey 8.1.4", "Valkey 9.0.0"];
        let migrations = servers.map(|server| Version::of_server(server).unwrap().atomic_migration());
        assert_eq!(migrations, [None, None, Some(TargetPulls), None, Some(SourcePushes)]);
    }

    #[test]
    fn an_image_reads_the_data_of_its_own_line_and_of_the_common_ancestor() {
        for (led, image, reads) in [
            ("Redis 8.8.1", "redis:8.8.0-alpine", Some(true)),
            ("Redis 8.8.1", "redis:8", Some(true)),
            ("Redis 8.8.1", "mirror.example:5000/library/redis:8.10@sha256:0", Some(true)),
            ("Redis 8.8.1", "redis:8.6", Some(false)),
            ("Redis 8.8.1", "redis:7-alpine", Some(false)),
            ("Redis 7.2.4", "valkey/valkey:9.1", Some(true)),
            ("Redis 7.4.0", "valkey/valkey:9.1", Some(false)),
            ("Valkey 8.1.0", "redis:8.8", Some(true)),
            ("Valkey 8.1.0", "redis:7.0", Some(false)),
            ("Valkey 9.1.0", "redis:8.8", Some(false)),
            ("Redis 8.8.1", "redis:latest", None),
            ("Redis 8.8.1", "redis@sha256:7", None),
            ("Redis 8.8.1", "team/cache:3.1", None),
            ("Redis 8.8.1", "team/redis:2026.1", None),
        ] {
            let led = Version::of_server(led).unwrap();
            assert_eq!(Version::of_image(image).map(|next| next.reads_data_of(led)), reads, "{led} to {image}");
        }
    }

    #[test]
    fn the_record_of_what_has_led_never_goes_back() {
        let (old, new) = (Some("Redis 7.0.15"), Some("Redis 8.8.0"));
        assert_eq!(
            [
                newest_master_version(None, old),
                newest_master_version(old, None),
                newest_master_version(old, Some("Redis ?"))
            ],
            [old; 3]
        );
        assert_eq!([newest_master_version(old, new), newest_master_version(new, old)], [new; 2]);
    }
}
