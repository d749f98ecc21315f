//! The backup format: a directory with plain RDB files, and an index that is written last.
//!
//! Users keep backups, so every later release must read this format. `docs/backups.md` describes it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::cluster::slots::{SLOTS, Slots};
use crate::names::{TargetKind, is_plain_word};
use crate::version::cannot_read;

/// The file that holds the [`Index`]. A backup without it is incomplete.
pub const INDEX_FILE: &str = "index.json";
/// The size limit of an index, in bytes.
pub const LARGEST_INDEX: u64 = 1 << 20;
/// The format version that this release writes, which is also the highest that it reads.
pub const FORMAT: u64 = 1;
const TIME_IN_ID: &str = "%Y%m%dT%H%M%SZ";

/// A backup's table of contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    pub format: u64,
    pub id: String,
    pub kind: TargetKind,
    pub namespace: String,
    pub name: String,
    pub started_at: Timestamp,
    pub files: Vec<File>,
}

/// One RDB file of a backup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    #[serde(flatten)]
    pub content: Content,
    /// Present for a shard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots: Option<Slots>,
}

/// The size and the checksum of an RDB file, and the server that wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub bytes: u64,
    pub sha256: String,
    /// Such as `Redis 8.8.0`.
    pub server: String,
}

/// The instance that a backup is to be restored into.
pub struct Destination<'a> {
    pub kind: TargetKind,
    pub shards: u32,
    pub server: &'a str,
}

impl Index {
    /// Parses an index, and checks that its files cover every key exactly once and have safe names.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
        }
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let damaged = |cause: &dyn std::fmt::Display| format!("{INDEX_FILE} is damaged: {cause}");
        let Head { format } = serde_json::from_slice(text).map_err(|error| damaged(&error))?;
        if format > FORMAT {
            return Err(format!(
                "the backup has format {format}, and this release reads up to {FORMAT}; upgrade redisop"
            ));
        }
        let index: Self = serde_json::from_slice(text).map_err(|error| damaged(&error))?;
        let slots = || index.files.iter().filter_map(|file| file.slots.as_ref());
        let is_whole = match index.kind {
            TargetKind::Redis => index.files.len() == 1,
            _ => {
                let counts = [slots().map(Slots::len).sum(), slots().collect::<Slots>().len()];
                counts == [SLOTS; 2] && slots().filter(|slots| !slots.is_empty()).count() == index.files.len()
            }
        };
        let is_name = |name: &String| is_plain_word(name) && !name.starts_with('.');
        if !is_whole {
            Err(damaged(&"its files do not cover every key exactly once"))
        } else if !index.files.iter().map(|file| &file.name).chain([&index.id]).all(is_name) {
            Err(damaged(&"a name in it is not that of a file"))
        } else {
            Ok(index)
        }
    }

    /// Returns the content of [`INDEX_FILE`].
    pub fn text(&self) -> Vec<u8> {
        [serde_json::to_vec_pretty(self).unwrap_or_default(), b"\n".into()].concat()
    }

    /// Fails unless the destination has the backup's kind and number of shards, and a server that can read it.
    pub fn check_fit(&self, destination: &Destination<'_>) -> Result<(), String> {
        let (count, server) = (self.files.len(), destination.server);
        if self.kind != destination.kind {
            return Err(format!("the backup is of a {0}; restore it into a {0}", self.kind));
        }
        if count != destination.shards as usize {
            return Err(format!("the backup has {count} shards; set spec.shards to {count}, and change it afterwards"));
        }
        match self.files.iter().map(|file| &file.content.server).find(|writer| cannot_read(server, writer)) {
            Some(writer) => {
                Err(format!("the backup is from {writer}, too new for {server}; set spec.image to that or later"))
            }
            None => Ok(()),
        }
    }
}

impl File {
    /// Returns the file name for one attempt at an upload. Each attempt has its own, so that an earlier attempt which
    /// still runs somewhere cannot overwrite a later one's file.
    pub fn name_for(shard: Option<u32>, attempt: u32) -> String {
        let stem = shard.map_or("dump".to_owned(), |shard| format!("shard-{shard}"));
        if attempt > 1 { format!("{stem}.{attempt}.rdb") } else { format!("{stem}.rdb") }
    }

    /// Fails unless the bytes that were read have the size and the checksum that the index lists.
    pub fn check(&self, found: Checksum) -> Result<(), String> {
        let (Content { bytes, sha256, .. }, name) = (found.finish(String::new()), &self.name);
        match self.content.bytes {
            listed if listed != bytes => {
                Err(format!("{name} is damaged: it has {bytes} bytes, and should have {listed}"))
            }
            _ if !sha256.eq_ignore_ascii_case(&self.content.sha256) => {
                Err(format!("{name} is damaged: its checksum differs"))
            }
            _ => Ok(()),
        }
    }
}

/// The running size and SHA-256 of a file that is being streamed.
pub struct Checksum {
    pub bytes: u64,
    digest: Context,
}

impl Default for Checksum {
    fn default() -> Self {
        Self { bytes: 0, digest: Context::new(&SHA256) }
    }
}

impl Checksum {
    /// Adds the next chunk of the file.
    pub fn add(&mut self, chunk: &[u8]) {
        self.bytes += chunk.len() as u64;
        self.digest.update(chunk);
    }

    /// Returns the totals, for a file that `server` has written.
    pub fn finish(self, server: String) -> Content {
        Content { bytes: self.bytes, sha256: hex::encode(self.digest.finish()), server }
    }
}

/// Returns the id for a new backup. Ids sort by time, and end with the start of the resource's uid.
pub fn new_id(time: Timestamp, uid: &str) -> String {
    format!("{}-{}", time.strftime(TIME_IN_ID), uid.get(..8).unwrap_or(uid))
}

/// Returns the id for a backup to the store that someone has asked for. Those form a [`series`] of their own.
pub fn new_requested_id(time: Timestamp, uid: &str) -> String {
    new_id(time, uid).replacen('-', "-requested-", 1)
}

/// Returns what follows the time in a directory's name, or `None` if the name is no backup id. The backups of one
/// series are of one resource, and were all scheduled or all requested. Retention counts each series separately.
pub fn series(id: &str) -> Option<&str> {
    id.split_once('-').filter(|(time, _)| jiff::fmt::strtime::parse(TIME_IN_ID, time).is_ok()).map(|(_, rest)| rest)
}

/// Returns the backups to remove now that `newest` is complete. `directories` has the size of each backup, or `None`
/// for one without an index.
///
/// An instance that has lost its data must not push out the backups that have it. So the backups of an earlier resource
/// of the same name stay, and so does the latest one that is over twice the size of any that is kept.
pub fn expired<'a>(directories: &'a BTreeMap<String, Option<u64>>, newest: &str, keep: u32) -> Vec<&'a str> {
    let own = || directories.iter().rev().filter(|(id, _)| series(id) == series(newest) && id.as_str() <= newest);
    let complete = || own().filter_map(|(id, size)| Some((id.as_str(), (*size)?)));
    let keep = keep.max(1) as usize;
    let largest_kept = complete().take(keep).map(|(_, size)| size).max().unwrap_or(0);
    let spared = complete().skip(keep).find(|(_, size)| size / 2 > largest_kept);
    let surplus = complete().skip(keep).filter(|each| Some(*each) != spared).map(|(id, _)| id);
    surplus.chain(own().filter(|(id, size)| size.is_none() && *id != newest).map(|(id, _)| id.as_str())).collect()
}

/// A directory in a bucket.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Location {
    pub bucket: String,
    pub path: Vec<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub secret: Option<String>,
}

impl Location {
    /// Returns the location of a subdirectory.
    pub fn within(&self, directory: &str) -> Self {
        Self { path: [&self.path[..], &[directory.to_owned()]].concat(), ..self.clone() }
    }

    /// Returns the location as `s3://bucket/path`.
    pub fn url(&self) -> String {
        self.path.iter().fold(format!("s3://{}", self.bucket), |url, part| format!("{url}/{part}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FORMAT_1: &str = r#"{"format": 1, "id": "20260301T030000Z-0a1b2c3d", "kind": "RedisCluster", "namespace": "shop",
      "name": "cache", "startedAt": "2026-03-01T03:00:00Z", "files": [
        {"name": "shard-0.rdb", "bytes": 3, "server": "Redis 8.8.0", "slots": "0-99,200-16383",
         "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
        {"name": "shard-1.rdb", "bytes": 0, "server": "Redis 8.8.0", "slots": "100-199", "sha256": ""}]}"#;

    #[test]
    fn the_first_format_is_read_and_its_files_are_checked() {
        let index = Index::parse(format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n")).as_bytes()).unwrap();
        assert_eq!(Index::parse(&index.text()).unwrap(), index);
        let check = |bytes: &[u8]| {
            let mut checksum = Checksum::default();
            checksum.add(bytes);
            index.files[0].check(checksum)
        };
        assert_eq!(check(b"abc"), Ok(()));
        assert!(check(b"abd").unwrap_err().contains("checksum differs"));
        assert!(check(b"ab").unwrap_err().contains("has 2 bytes"));
    }

    #[test]
    fn what_would_restore_wrongly_is_refused() {
        for (from, to, reason) in [
            (r#""format": 1"#, r#""format": 2"#, "upgrade redisop"),
            ("100-199", "100-198", "every key exactly once"),
            ("100-199", "100-200", "every key exactly once"),
            ("shard-1.rdb", "../other", "not that of a file"),
            ("]}", "", "damaged"),
        ] {
            assert!(Index::parse(FORMAT_1.replace(from, to).as_bytes()).unwrap_err().contains(reason), "{to}");
        }
        let index = Index::parse(FORMAT_1.as_bytes()).unwrap();
        let fit = |kind, shards, server| index.check_fit(&Destination { kind, shards, server });
        assert_eq!(fit(TargetKind::RedisCluster, 2, "Redis 8.8.1"), Ok(()));
        assert!(fit(TargetKind::RedisCluster, 2, "Redis 7.0.15").unwrap_err().contains("too new"));
        assert!(fit(TargetKind::RedisCluster, 3, "Redis 8.8.0").unwrap_err().contains("spec.shards to 2"));
        assert!(fit(TargetKind::Redis, 1, "Redis 8.8.0").unwrap_err().contains("into a RedisCluster"));
    }

    #[test]
    fn retention_counts_requested_and_scheduled_backups_apart() {
        let day = |day: u8| format!("2026-03-0{day}T03:00:00Z").parse().unwrap();
        let (scheduled, requested) =
            (|number| new_id(day(number), "own"), |number| new_requested_id(day(number), "own"));
        let ids = [scheduled(1), scheduled(2), requested(3), requested(4), requested(5), scheduled(6)];
        let directories = ids.map(|id| (id, Some(90))).into();
        assert_eq!(expired(&directories, &requested(5), 2), [requested(3)]);
        assert_eq!(expired(&directories, &scheduled(6), 2), [scheduled(1)]);
    }

    #[test]
    fn retention_counts_only_complete_backups_and_spares_those_of_others() {
        let id = |day: u8, uid: &str| new_id(format!("2026-03-0{day}T03:00:00Z").parse().unwrap(), uid);
        let directories = json!({
            id(1, "earlier"): 90, id(2, "own"): 90, id(3, "own"): 90, id(4, "own"): null, id(5, "own"): 90, "by-hand": 90,
        });
        let mut directories: BTreeMap<String, Option<u64>> = serde_json::from_value(directories).unwrap();
        assert_eq!(expired(&directories, &id(5, "own"), 2), [id(2, "own"), id(4, "own")]);
        assert_eq!(expired(&directories, &id(5, "own"), 1), [id(3, "own"), id(2, "own"), id(4, "own")]);

        // The instance has lost its data.
        directories.insert(id(5, "own"), Some(10));
        assert_eq!(expired(&directories, &id(5, "own"), 1), [id(2, "own"), id(4, "own")]);
    }
}
