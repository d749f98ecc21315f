//! Backups in a local directory. The files travel through `kubectl exec`, so the user needs permission for that.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use redisop_api::problem::Reason;
use redisop_api::redis::{ArrivalPhase, Restore};
use redisop_api::target::Target;
use redisop_protocol::backup::{self, Checksum, Content, Destination, FORMAT, INDEX_FILE, Index, LARGEST_INDEX};
use redisop_protocol::names::{Component, InstanceName};
use redisop_topology::backup_sources::Share;
use redisop_topology::cluster::layout::Layout;
use redisop_topology::pod_set::{PodSet, PodView};

use crate::kubernetes::{self, Kubernetes, Named};
use crate::terminal::{self, bytes, plain};
use crate::{Format, agents};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// A new instance with `restoreFrom: {upload: true}` in its spec
    #[arg(value_parser = kubernetes::target_name)]
    name: Named,
    /// The directory of the backup
    #[arg(long, value_name = "DIRECTORY")]
    from: PathBuf,
    /// How long to wait for the pods, and then for the servers
    #[arg(long, default_value = "10m", value_parser = redisop_api::duration::parse)]
    timeout: Duration,
}

/// Downloads a backup into a new or empty directory. If that fails, deletes the partial files and returns false.
pub async fn save(kubernetes: &Kubernetes, target: &Target, directory: &Path, format: Option<Format>) -> Result<bool> {
    let is_free = fs::read_dir(directory).map_or(!directory.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "--to: {} is not empty; name a new directory", directory.display());
    let pod_set = agents::pod_set(kubernetes, &target.name).await?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(directory)
        .with_context(|| format!("--to: cannot create {}", directory.display()))?;
    match write(kubernetes, target, &pod_set, directory).await {
        Ok(index) => {
            let size = bytes(index.files.iter().map(|file| file.content.bytes).sum());
            let summary = format!("{} holds the backup {} ({size})\n", plain(&directory.to_string_lossy()), index.id);
            terminal::print(&Format::document(format, &index)?.unwrap_or(summary));
            Ok(true)
        }
        Err(error) => {
            fs::read_dir(directory)?.flatten().for_each(|entry| _ = fs::remove_file(entry.path()));
            eprintln!("Failed: {}", plain(&format!("{error:#}")));
            Ok(false)
        }
    }
}

fn shares(target: &Target, pod_set: &PodSet) -> Result<Vec<Share>> {
    let layout = target.instance.sharding.as_ref().map(|_| Layout::new(&target.instance, pod_set));
    redisop_topology::backup_sources::shards(layout.as_ref()).map_err(anyhow::Error::msg)
}

async fn write(kubernetes: &Kubernetes, target: &Target, pod_set: &PodSet, directory: &Path) -> Result<Index> {
    let (before, started_at, mut files) = (shares(target, pod_set)?, Timestamp::now(), vec![]);
    let unfinished = |name: &str| directory.join(format!("{name}.part"));
    for (shard, slots) in before.clone() {
        // Checked before and after the download: a pod that was replaced in between may have sent an empty data set.
        let backup_sources = async || {
            let pod_set = agents::pod_set(kubernetes, &target.name).await?;
            let backup_sources = redisop_topology::backup_sources::backup_sources(&target.instance, &pod_set, shard)
                .map_err(anyhow::Error::msg)?;
            anyhow::Ok(backup_sources.into_iter().cloned().collect::<Vec<PodView>>())
        };
        let (pod, name) = (backup_sources().await?.remove(0), backup::File::name_for(shard, 1));
        let (content, found) = download(kubernetes, &target.name, &pod, &unfinished(&name))?;
        ensure!(
            backup_sources().await?.iter().any(|each| each.uid == pod.uid),
            "{} is no longer a replica in sync",
            pod.name
        );
        let file = backup::File { name, content, slots };
        file.check(found).map_err(anyhow::Error::msg)?;
        files.push(file);
    }
    // Nothing blocks a resharding during the download, so check that no slot has moved.
    let after = shares(target, &agents::pod_set(kubernetes, &target.name).await?)?;
    ensure!(before == after, "slots have moved meanwhile; try again once the resharding is over");
    let InstanceName { namespace, name, kind } = target.name.clone();
    let id = backup::new_id(started_at, target.metadata.uid.as_deref().unwrap_or_default());
    let index = Index { format: FORMAT, id, kind, namespace, name, started_at, files };
    let mut file = File::create(unfinished(INDEX_FILE))?;
    file.write_all(&index.text()).and_then(|()| file.sync_all())?;
    for name in index.files.iter().map(|file| file.name.as_str()).chain([INDEX_FILE]) {
        fs::rename(unfinished(name), directory.join(name))?;
    }
    Ok(index)
}

/// Downloads the pod's data to `path`. Returns the pod's description of what it sent, and the checksum of what arrived.
fn download(kubernetes: &Kubernetes, name: &InstanceName, pod: &PodView, path: &Path) -> Result<(Content, Checksum)> {
    let mut command = kubernetes.agent_command(name, &pod.name, &[]);
    let child = command.arg("send").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.context("cannot run kubectl; put it on the PATH")?;
    let mut file = File::create(path)?;
    let copied = copy(child.stdout.take().context("kubectl has no output")?, &mut file, &pod.name);
    let output = child.wait_with_output()?;
    let found = copied
        .and_then(|found| Ok(file.sync_all().map(|()| found)?))
        .with_context(|| format!("cannot write {}", path.display()))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let content = said.lines().find_map(|line| serde_json::from_str(line).ok()).filter(|_| output.status.success());
    Ok((content.ok_or_else(|| anyhow!("{}: {}", pod.name, said.trim()))?, found))
}

fn copy(mut from: impl Read, to: &mut impl Write, what: &str) -> Result<Checksum> {
    let (mut checksum, mut chunk, mut shown) = (Checksum::default(), vec![0; 64 << 10], Instant::now());
    while let count @ 1.. = from.read(&mut chunk)? {
        to.write_all(&chunk[..count])?;
        checksum.add(&chunk[..count]);
        if shown.elapsed() > PROGRESS_INTERVAL {
            eprintln!("  {}: {}", plain(what), bytes(checksum.bytes));
            shown = Instant::now();
        }
    }
    Ok(checksum)
}

/// Runs `restore`: uploads a local backup to a new instance. Returns true once the instance has loaded it.
pub async fn restore(kubernetes: &Kubernetes, args: &RestoreArgs) -> Result<bool> {
    let (path, mut text) = (args.from.join(INDEX_FILE), vec![]);
    let read = File::open(&path).and_then(|file| file.take(LARGEST_INDEX).read_to_end(&mut text));
    read.with_context(|| format!("--from: cannot read {}, so this is no complete backup", path.display()))?;
    let outcome = send(kubernetes, args, kubernetes.database(&args.name).await?, &text).await;
    match &outcome {
        Ok(id) => _ = terminal::print(&format!("Restored the backup {id}\n")),
        Err(error) => eprintln!("Not restored: {}", plain(&format!("{error:#}"))),
    }
    Ok(outcome.is_ok())
}

async fn send(kubernetes: &Kubernetes, args: &RestoreArgs, target: Target, index: &[u8]) -> Result<String> {
    let Target { name, instance, .. } = target;
    let index = Index::parse(index).map_err(anyhow::Error::msg)?;
    let shards = instance.sharding.as_ref().map_or(1, |sharding| sharding.shards);
    // The pods check the backup's version, because only they know which server version they run.
    index.check_fit(&Destination { kind: name.kind, shards, server: "" }).map_err(anyhow::Error::msg)?;
    for file in &index.files {
        let stored = File::open(args.from.join(&file.name))
            .with_context(|| format!("the backup is damaged: it lacks {}", file.name))?;
        file.check(copy(stored, &mut std::io::sink(), &file.name)?).map_err(anyhow::Error::msg)?;
    }
    ensure!(
        instance.arrival.restore == Some(Restore::Upload) && instance.arrival.phase == Some(ArrivalPhase::Fetching),
        "{name} does not expect an uploaded backup; create a new resource with `restoreFrom: {{upload: true}}` in its spec"
    );
    let pod_of =
        |shard: u32| if name.kind.is_redis() { name.pod(Component::Redis, 0) } else { name.shard_pod(shard, 0) };
    let transfer = |pod_set: &PodSet, shard: u32| {
        pod_set.named(&pod_of(shard))?.data()?.transfer.clone().filter(|each| !each.id.is_empty())
    };
    wait(kubernetes, args, |_, pod_set| Ok((0..shards).all(|shard| transfer(pod_set, shard).is_some()))).await?;
    for (shard, file) in (0..).zip(&index.files) {
        upload(kubernetes, &name, &pod_of(shard), &file.name, File::open(args.from.join(&file.name))?)?;
        upload(kubernetes, &name, &pod_of(shard), INDEX_FILE, &index.text()[..])?;
    }
    // A pod keeps reporting on an earlier upload until it notices this one, so give it time.
    tokio::time::sleep(POLL * 3).await;
    let is_done =
        |target: &Target, pod_set: &PodSet| match (0..shards).find_map(|shard| transfer(pod_set, shard)?.trouble) {
            Some(trouble) => bail!(trouble),
            None => Ok(target.instance.arrival.phase.is_none()),
        };
    wait(kubernetes, args, is_done).await.map(|()| index.id)
}

async fn wait(
    kubernetes: &Kubernetes,
    args: &RestoreArgs,
    check: impl Fn(&Target, &PodSet) -> Result<bool>,
) -> Result<()> {
    let started = Instant::now();
    loop {
        let target = kubernetes.database(&args.name).await?;
        if check(&target, &agents::pod_set(kubernetes, &target.name).await?)? {
            return Ok(());
        }
        let problem = target.status.problems.first().cloned();
        match problem {
            Some(problem) if problem.reason == Reason::RestoreRefused => bail!(problem.message),
            _ if started.elapsed() > args.timeout => {
                bail!(
                    "gave up waiting: {}",
                    problem.map_or("no controller answers".to_owned(), |problem| problem.message)
                );
            }
            _ => tokio::time::sleep(POLL).await,
        }
    }
}

fn upload(kubernetes: &Kubernetes, name: &InstanceName, pod: &str, file: &str, content: impl Read) -> Result<()> {
    let mut command = kubernetes.agent_command(name, pod, &["--stdin"]);
    let child = command.args(["receive", "--", file]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.context("cannot run kubectl; put it on the PATH")?;
    let sent = copy(content, &mut child.stdin.take().context("kubectl has no input")?, pod);
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{pod}: {}", String::from_utf8_lossy(&output.stderr).trim());
    sent.map(drop)
}
