//! Writes a backup to the store, and removes expired ones.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use object_store::{ObjectStoreExt, WriteMultipart};
use redisop_protocol::backup::{self, Content, INDEX_FILE, Index};
use tracing::warn;

use super::store::{Bucket, ask};
use super::{Job, snapshot};

/// The smallest part that S3 accepts. One part is filled while the previous one is sent.
const SMALLEST_PART: u64 = 5 << 20;
/// S3 accepts 10,000 parts, and a snapshot is seldom larger than the server's used memory.
const MOST_PARTS: u64 = 8_000;

/// Uploads a snapshot of the pod's server. The store shows the file only once all of it is there.
pub async fn upload(job: &Job, bucket: &Bucket, backup: &str, file: &str) -> Result<Content> {
    ensure!(
        job.until_cancelled(bucket.size(&[backup, INDEX_FILE])).await?.is_none(),
        "that backup is complete already"
    );
    let (mut snapshot, info) = job.until_cancelled(snapshot::take(&job.token)).await?;
    let upload = ask(bucket.objects.put_multipart(&bucket.path(&[backup, file]))).await?;
    let mut parts =
        WriteMultipart::new_with_chunk_size(upload, SMALLEST_PART.max(info.used_memory / MOST_PARTS) as usize);
    let sent = job.until_cancelled(async {
        while let Some(chunk) = snapshot.next().await? {
            ask(parts.wait_for_capacity(2)).await?;
            parts.write(&chunk);
            job.note(|report| report.bytes = snapshot.bytes());
        }
        ask(parts.wait_for_capacity(0)).await
    });
    if let Err(error) = sent.await {
        drop(snapshot);
        let _ = ask(parts.abort()).await;
        return Err(error);
    }
    ask(parts.finish()).await?;
    Ok(snapshot.finish(info))
}

/// Checks that the store has every file, completes the backup by writing its index, and removes expired backups.
pub async fn commit(job: &Job, bucket: &Bucket, index: &Index, keep: u32) -> Result<()> {
    for file in &index.files {
        let size = job.until_cancelled(bucket.size(&[&index.id, &file.name])).await?;
        ensure!(size == Some(file.content.bytes), "the store does not have {} as it was sent", file.name);
    }
    ask(bucket.objects.put(&bucket.path(&[&index.id, INDEX_FILE]), index.text().into())).await?;
    // The backup is complete even if pruning fails. The next backup prunes again.
    if let Err(error) = prune(bucket, index, keep).await.context("older backups were not removed") {
        let cause = job.cause(&error);
        warn!(cause);
        job.note(|report| report.trouble = Some(cause));
    }
    Ok(())
}

async fn prune(bucket: &Bucket, newest: &Index, keep: u32) -> Result<()> {
    let directories = bucket.directories().await?;
    let is_listed = |name: &&String| *name == INDEX_FILE || newest.files.iter().any(|file| file.name == **name);
    for file in directories.get(&newest.id).into_iter().flat_map(BTreeMap::keys).filter(|name| !is_listed(name)) {
        bucket.remove(&newest.id, file).await?;
    }
    let complete = directories
        .iter()
        .map(|(id, files)| (id.clone(), files.contains_key(INDEX_FILE).then(|| files.values().sum())))
        .collect();
    for id in backup::expired(&complete, &newest.id, keep) {
        // Remove the index first, so that a half-removed backup does not look complete.
        bucket.remove(id, INDEX_FILE).await?;
        for file in directories.get(id).into_iter().flat_map(BTreeMap::keys).filter(|file| *file != INDEX_FILE) {
            bucket.remove(id, file).await?;
        }
    }
    Ok(())
}

/// Removes the files of an incomplete backup. Fails for a complete one.
pub async fn discard(bucket: &Bucket, backup: &str) -> Result<()> {
    let files = bucket.directories().await?.remove(backup).unwrap_or_default();
    ensure!(!files.contains_key(INDEX_FILE), "that backup is complete");
    for file in files.into_keys() {
        bucket.remove(backup, &file).await?;
    }
    Ok(())
}
