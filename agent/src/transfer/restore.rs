//! Fetches a backup's file, and puts it in place only once it is known to be whole and readable.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use redisop_protocol::backup::{self, Checksum, Destination, INDEX_FILE, Index};
use redisop_protocol::settings::DATA_DIR;
use redisop_protocol::transfer::Fetched;

use super::Job;
use super::store::{Bucket, ask};
use crate::program::Program;
use crate::storage::fetched::{self, UPLOAD_DIR};
use crate::storage::identity;

const UNCHECKED: &str = "redisop-fetching";
const BETWEEN_TRIES: Duration = Duration::from_secs(5);
const UPLOAD_POLL: Duration = Duration::from_millis(200);

/// A failure that no retry would fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(String);

struct Fetch<'a> {
    job: &'a Job,
    directory: &'a Path,
    shard: usize,
    destination: Destination<'a>,
}

/// Gets this pod's file from the store or from an upload, verifies it, and puts it in place. Failures that may pass are
/// retried without a limit.
pub async fn fetch(job: &Job, backup: Option<String>, shards: u32, origin: String) -> Result<()> {
    let (name, server) = (&job.settings.instance, Program::find().await?.version);
    let shard = name.place(&job.pod).map(|(shard, _)| shard);
    let destination = Destination { kind: name.kind, shards, server: &server };
    let fetch = Fetch { job, directory: Path::new(DATA_DIR), shard: shard.unwrap_or(0) as usize, destination };
    let (index, file) = loop {
        let outcome = match &job.outside.restore {
            Some(store) => fetch.download(&Bucket::open(store)?, backup.as_deref()).await,
            None => fetch.receive().await,
        };
        let Err(error) = outcome else { break outcome? };
        let _ = std::fs::remove_file(fetch.directory.join(UNCHECKED));
        if job.outside.restore.is_none() {
            // Discard this upload, and wait for a better one.
            std::fs::remove_dir_all(fetch.directory.join(UPLOAD_DIR))?;
        } else if error.is::<Refused>() {
            return Err(error);
        }
        job.note(|report| report.trouble = Some(job.cause(&error)));
        tokio::time::sleep(if job.outside.restore.is_some() { BETWEEN_TRIES } else { Duration::ZERO }).await;
    };
    job.note(|report| report.trouble = None);
    let fetched = Fetched { backup: index.id.clone(), origin };
    let nodes = shard.map(|shard| identity::of_restored(&index, shard, &fetched));
    fetched::install(fetch.directory, &file, nodes.as_deref(), &fetched).context("cannot put the backup in place")?;
    let _ = std::fs::remove_dir_all(fetch.directory.join(UPLOAD_DIR));
    Ok(())
}

impl Fetch<'_> {
    async fn download(&self, bucket: &Bucket, wanted: Option<&str>) -> Result<(Index, PathBuf)> {
        let (directory, index) = match bucket.index(&[]).await? {
            Some(index) => (None, index),
            None => {
                let directories = bucket.directories().await?.into_iter().rev();
                let mut complete =
                    directories.filter(|(id, files)| backup::series(id).is_some() && files.contains_key(INDEX_FILE));
                let found = complete.find(|(id, _)| wanted.is_none_or(|wanted| wanted == id));
                let (id, _) = found
                    .with_context(|| format!("there is no {INDEX_FILE} at that url, or in a directory under it"))?;
                let index = bucket.index(&[&id]).await?.context("the backup has just been removed")?;
                (Some(id), index)
            }
        };
        let (index, listed) = self.vet(index)?;
        let parts: Vec<&str> = directory.iter().chain([&listed.name]).map(String::as_str).collect();
        bucket
            .size(&parts)
            .await?
            .ok_or_else(|| Refused(format!("the backup is damaged: it lacks {}", listed.name)))?;
        let mut chunks = ask(bucket.objects.get(&bucket.path(&parts))).await?.into_stream();
        let path = self.directory.join(UNCHECKED);
        let (mut file, mut checksum) = (File::create(&path)?, Checksum::default());
        while let Some(chunk) = ask(chunks.try_next()).await?.filter(|_| checksum.bytes <= listed.content.bytes) {
            file.write_all(&chunk).context("cannot write to the data volume")?;
            checksum.add(&chunk);
            self.job.note(|report| report.bytes = checksum.bytes);
        }
        listed.check(checksum).map_err(Refused)?;
        Ok((index, path))
    }

    async fn receive(&self) -> Result<(Index, PathBuf)> {
        let upload = self.directory.join(UPLOAD_DIR);
        while !upload.join(INDEX_FILE).exists() {
            tokio::time::sleep(UPLOAD_POLL).await;
        }
        self.job.note(|report| report.trouble = None);
        let (index, listed) = self.vet(Index::parse(&std::fs::read(upload.join(INDEX_FILE))?))?;
        let path = upload.join(&listed.name);
        let (mut file, mut checksum, mut chunk) = (File::open(&path)?, Checksum::default(), vec![0; 64 << 10]);
        while let count @ 1.. = file.read(&mut chunk)? {
            checksum.add(&chunk[..count]);
        }
        listed.check(checksum).map_err(Refused)?;
        Ok((index, path))
    }

    fn vet(&self, index: Result<Index, String>) -> Result<(Index, backup::File)> {
        let index = index.and_then(|index| index.check_fit(&self.destination).map(|()| index)).map_err(Refused)?;
        let listed = index.files.get(self.shard).cloned().ok_or(anyhow!("the backup has no file for this shard"))?;
        Ok((index, listed))
    }
}
