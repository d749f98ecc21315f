//! Runs backup operations, one at a time. Each shard uploads a file, and then one pod writes the index.

mod record;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use redisop_api::operation::{BackupPart, BackupProgress, Phase, RedisopOperation};
use redisop_api::redis::Backups;
use redisop_protocol::backup::{self, Content, FORMAT, File, Index};
use redisop_protocol::names::Component;
use redisop_protocol::requests::Member;
use redisop_protocol::transfer::{Transfer, TransferReport, Work};
use redisop_rollout::operation::with_phase;
use redisop_rollout::queue::{self, Turn};
use redisop_topology::cluster::layout::Layout;
use redisop_topology::pod_set::PodView;

pub use self::record::{Record, record};
use super::staleness::has_current_access;
use crate::redis::observation::Observation;

/// The label of backup operations that the schedule created.
const SCHEDULED_LABEL: &str = "redisop.dev/scheduled";
const MOST_TRIES: i32 = 3;
/// How long a running backup waits for a pod that can continue it.
const POD_TIMEOUT: Duration = Duration::from_secs(300);

/// The transfers for the agents to start.
type Orders = Vec<(Member, Transfer)>;

/// Returns the backup operations to store, and the orders to send after that. An operation with orders is stored even
/// if it is unchanged, so that no order is based on a stale copy of it.
pub fn plan(seen: &Observation, now: Timestamp) -> (Vec<RedisopOperation>, Orders) {
    let backups = seen.operations.iter().filter(|operation| operation.spec.backup.is_some());
    let (mut updates, step) = queue::advance(backups, now, |operation| {
        let status = operation.status.as_ref().filter(|status| status.phase == Phase::Running);
        match status.and_then(|status| status.backup.clone()) {
            Some(progress) => Run { seen, operation, progress, orders: vec![], now }.resume(),
            None => Turn::Update(start(seen, operation, now)),
        }
    });
    let (operation, orders) = step.unzip();
    updates.extend(operation);
    (updates, orders.unwrap_or_default())
}

fn start(seen: &Observation, operation: &RedisopOperation, now: Timestamp) -> RedisopOperation {
    let stay = |phase: Phase, message: String| with_phase(operation, phase, message, now);
    let backups = match backups(seen) {
        Ok(backups) => backups,
        Err(cause) => return stay(Phase::Failed, cause),
    };
    let new_id =
        if operation.labels().contains_key(SCHEDULED_LABEL) { backup::new_id } else { backup::new_requested_id };
    let url = backups.directory_of(&seen.name).within(&new_id(now, seen.uid())).url();
    let has_url =
        |other: &RedisopOperation| other.status.iter().flat_map(|status| &status.backup).any(|each| each.url == url);
    if seen.finished.iter().any(has_url) {
        return stay(Phase::Pending, "the last backup has this second's name".to_owned());
    }
    match parts(seen, now) {
        Ok(parts) => {
            let mut started = stay(Phase::Running, format!("sending to {url}"));
            started.status.get_or_insert_default().backup = Some(BackupProgress { url, parts });
            started
        }
        Err(wait) => stay(Phase::Pending, wait),
    }
}

fn backups(seen: &Observation) -> Result<&Backups, String> {
    match (&seen.instance.backups, &seen.access.lacks.for_backups) {
        _ if let Some(fault) = seen.fault_in("spec.backup") => Err(fault.to_string()),
        (None, _) => {
            Err(format!("{} names no store; set spec.backup.url, or use --to for a local directory", seen.name.name))
        }
        (_, Some(lack)) => Err(lack.clone()),
        (Some(backups), None) => Ok(backups),
    }
}

/// Returns one part for each shard. Slots do not move while an operation is open, so the parts stay valid to its end.
fn parts(seen: &Observation, now: Timestamp) -> Result<Vec<BackupPart>, String> {
    let layout = seen.instance.sharding.as_ref().map(|_| Layout::new(&seen.instance, &seen.pod_set));
    let part = |(shard, slots): (Option<u32>, Option<_>)| {
        source_pod(seen, shard, None)?;
        let (shard, slots) = (shard.and_then(|shard| shard.try_into().ok()), slots.as_ref().map(ToString::to_string));
        Ok(BackupPart { shard, slots, tries: 0, pod: None, since: Time(now), bytes: 0, sha256: None, server: None })
    };
    redisop_topology::backup_sources::shards(layout.as_ref())?.into_iter().map(part).collect()
}

/// Returns a pod that can upload the shard's file now. The pod that has just failed is the last choice.
fn source_pod<'a>(seen: &'a Observation, shard: Option<u32>, failed: Option<&String>) -> Result<&'a PodView, String> {
    let backup_sources = redisop_topology::backup_sources::backup_sources(&seen.instance, &seen.pod_set, shard)?
        .into_iter()
        .filter(|pod| has_current_access(seen, pod));
    backup_sources
        .min_by_key(|pod| Some(&pod.name) == failed)
        .ok_or("the pods have not heard of the store yet".to_owned())
}

struct Run<'a> {
    seen: &'a Observation,
    operation: &'a RedisopOperation,
    progress: BackupProgress,
    orders: Orders,
    now: Timestamp,
}

impl<'a> Run<'a> {
    fn id(&self) -> String {
        self.progress.url.rsplit('/').next().unwrap_or_default().to_owned()
    }

    fn resume(mut self) -> Turn<(RedisopOperation, Orders)> {
        let (phase, message) = self.advance().unwrap_or_else(|cause| (Phase::Failed, cause));
        // Discard the files only if some are incomplete. Otherwise the index that lists them may be being written.
        if matches!(phase, Phase::Failed | Phase::Cancelled) && self.index().is_none() {
            self.orders.clear();
            let (id, pods) = (self.id(), self.progress.parts.iter().filter_map(|part| part.pod.as_ref()));
            for pod in pods.filter_map(|pod| self.seen.pod_set.named(pod)).collect::<Vec<_>>() {
                self.order(pod, "discard", Work::Discard { backup: id.clone() });
            }
        }
        let mut operation = with_phase(self.operation, phase, message, self.now);
        operation.status.get_or_insert_default().backup = Some(self.progress);
        if self.orders.is_empty() { Turn::Update(operation) } else { Turn::Act((operation, self.orders)) }
    }

    fn advance(&mut self) -> Result<(Phase, String), String> {
        if let Some(report) = self.report_on("index") {
            let trouble = report.trouble.as_ref().map(|trouble| format!("; {trouble}")).unwrap_or_default();
            return Ok(match report.outcome.clone().transpose()? {
                Some(_) => (Phase::Succeeded, format!("{} is complete{trouble}", self.progress.url)),
                None => (Phase::Running, "writing the index".to_owned()),
            });
        }
        if self.operation.spec.is_cancelled() {
            return Ok((Phase::Cancelled, "it was cancelled".to_owned()));
        }
        let backups = backups(self.seen)?;
        if backups.directory_of(&self.seen.name).within(&self.id()).url() != self.progress.url {
            return Err("spec.backup.url was changed meanwhile".to_owned());
        }
        let mut parts = self.progress.parts.clone();
        let outcome =
            parts.iter_mut().filter(|part| part.sha256.is_none()).try_for_each(|part| self.advance_part(part));
        self.progress.parts = parts;
        outcome?;
        let Some(index) = self.index() else {
            return Ok((Phase::Running, format!("sending to {}", self.progress.url)));
        };
        let last_sent = self.progress.parts.iter().map(|part| &part.since).max();
        last_sent.map(|since| self.wait(since, "no pod writes the index")).transpose()?;
        if let Some(pod) =
            self.seen.pod_set.of(Component::Redis).find(|pod| has_current_access(self.seen, pod) && !pod.is_stopping())
        {
            self.order(pod, "index", Work::Commit { index, keep: backups.keep });
        }
        Ok((Phase::Running, "writing the index".to_owned()))
    }

    fn advance_part(&mut self, part: &mut BackupPart) -> Result<(), String> {
        let (shard, asked) =
            (part.shard.map(i32::unsigned_abs), part.pod.as_ref().and_then(|pod| self.seen.pod_set.named(pod)));
        let failure = match self.report_on(&file_name(part)).map(|report| (report.bytes, report.outcome.clone())) {
            Some((bytes, None)) => {
                // Each status write triggers a reconcile, so progress is recorded at most every two seconds.
                if self.now.duration_since(part.since.0).as_secs() >= 2 && part.bytes != bytes as i64 {
                    (part.bytes, part.since) = (bytes as i64, Time(self.now));
                }
                return Ok(());
            }
            Some((_, Some(Ok(Content { bytes, sha256, server })))) => {
                (part.bytes, part.sha256, part.server) = (bytes as i64, Some(sha256), Some(server));
                part.since = Time(self.now);
                return Ok(());
            }
            Some((_, Some(Err(cause)))) => cause,
            // The order has not reached the pod, or its agent has restarted. Either way, no file of this name is being
            // written.
            None if let Some(pod) =
                asked.filter(|pod| self.seen.pod_set.is_in_sync(pod) && has_current_access(self.seen, pod)) =>
            {
                self.wait(&part.since, &format!("{} does not take the order", pod.name))?;
                self.upload(pod, part);
                return Ok(());
            }
            None => "it has gone, or is no longer in sync".to_owned(),
        };
        if part.tries >= MOST_TRIES {
            return Err(format!("{}: {failure}", part.pod.as_deref().unwrap_or_default()));
        }
        match source_pod(self.seen, shard, part.pod.as_ref()) {
            Ok(pod) => {
                (part.tries, part.pod, part.since, part.bytes) =
                    (part.tries + 1, Some(pod.name.clone()), Time(self.now), 0);
                self.upload(pod, part);
                Ok(())
            }
            Err(wait) => self.wait(&part.since, &wait),
        }
    }

    fn wait(&self, since: &Time, cause: &str) -> Result<(), String> {
        if self.now > since.0 + POD_TIMEOUT { Err(cause.to_owned()) } else { Ok(()) }
    }

    fn report_on(&self, task: &str) -> Option<&'a TransferReport> {
        let id = format!("{}/{task}", self.id());
        self.seen.pod_set.pods.iter().filter_map(|pod| pod.data()?.transfer.as_deref()).find(|report| report.id == id)
    }

    fn upload(&mut self, pod: &PodView, part: &BackupPart) {
        self.order(pod, &file_name(part), Work::Upload { backup: self.id(), file: file_name(part) });
    }

    fn order(&mut self, pod: &PodView, task: &str, work: Work) {
        let transfer = Transfer { id: format!("{}/{task}", self.id()), work };
        self.orders
            .extend(pod.ip.filter(|_| pod.answer.is_ok()).map(|ip| (Member { pod: pod.name.clone(), ip }, transfer)));
    }

    /// Returns the backup's index, or `None` until every file is complete.
    fn index(&self) -> Option<Index> {
        let file = |part: &BackupPart| {
            let content = Content {
                bytes: part.bytes.unsigned_abs(),
                sha256: part.sha256.clone()?,
                server: part.server.clone()?,
            };
            Some(File {
                name: file_name(part),
                content,
                slots: part.slots.as_ref().and_then(|slots| slots.parse().ok()),
            })
        };
        let name = self.seen.name.clone();
        Some(Index {
            format: FORMAT,
            id: self.id(),
            kind: name.kind,
            namespace: name.namespace,
            name: name.name,
            started_at: self.operation.status.as_ref()?.started_at.as_ref()?.0,
            files: self.progress.parts.iter().map(file).collect::<Option<_>>()?,
        })
    }
}

fn file_name(part: &BackupPart) -> String {
    File::name_for(part.shard.map(i32::unsigned_abs), part.tries.unsigned_abs())
}
