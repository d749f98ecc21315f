//! Records the outcome of backups in the status, which outlasts their operations, and creates scheduled backups.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use redisop_api::duration::DurationText;
use redisop_api::operation::{Backup, OperationStatus, Phase, RedisopOperation, RedisopOperationSpec};
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{BackupFailure, BackupRecord, BackupStatus};

use super::SCHEDULED_LABEL;
use crate::redis::observation::Observation;
use crate::requests::Subject;

/// How long a scheduled backup may wait to start. Long enough to sit out a rollout.
const START_WITHIN_SECONDS: i32 = 1800;

/// An instance's backup status, and the scheduled backup to create if one is due.
#[derive(Debug, Default, PartialEq)]
pub struct Record {
    pub status: Option<BackupStatus>,
    pub problem: Option<Problem>,
    pub due: Option<RedisopOperation>,
    /// The next time at which a backup becomes due or overdue.
    pub wake_at: Option<Timestamp>,
}

/// Updates the backup status from the finished operations, and checks the schedule.
pub fn record(seen: &Observation, subject: &Subject<'_>, now: Timestamp) -> Record {
    let before = seen.status.backup.clone();
    if let Some(fault) = seen.fault_in("spec.backup") {
        let problem = Problem::new(Reason::BackupFailed, format!("none is taken: {fault}"), "Correct the spec");
        return Record { status: Some(before.unwrap_or_default()), problem: Some(problem), ..Record::default() };
    }
    let Some(backups) = &seen.instance.backups else { return Record::default() };
    // Truncate to whole seconds, as the status stores it, so that the value compares equal when it is read back.
    let second = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
    let mut status = before.unwrap_or_default();
    note_outcomes(&mut status, &seen.finished);
    // An instance that is stopped, or is still restoring or migrating, has nothing to back up.
    let is_serving = seen.instance.data.count > 0 && seen.instance.arrival.phase.is_none();
    let schedule = backups.schedule.as_ref().filter(|_| is_serving).map(|schedule| schedule.as_str().to_owned());
    if status.schedule != schedule {
        (status.scheduled_since, status.last_scheduled) = (schedule.as_ref().map(|_| second.clone()), None);
        status.schedule = schedule;
    }

    let mut due = None;
    if let Some(time) = backups.next_due(&status).filter(|time| *time <= now) {
        // One backup makes up for any number of missed times.
        let name = format!("{}-backup-{}", seen.name.name, time.as_second());
        if subject.named(&name).is_some() {
            status.last_scheduled = Some(second);
        } else if seen.operations.iter().all(|operation| operation.spec.backup.is_none()) {
            let spec = RedisopOperationSpec {
                backup: Some(Backup {}),
                start_within: Some(DurationText(IntOrString::Int(START_WITHIN_SECONDS))),
                ..RedisopOperationSpec::for_target(seen.name.kind, &seen.name.name)
            };
            let mut operation = subject.owned(&name, spec);
            operation.labels_mut().insert(SCHEDULED_LABEL.into(), "true".into());
            due = Some(operation);
        }
    }
    let times = [backups.next_due(&status), backups.deadline(&status)].into_iter().flatten();
    Record {
        problem: backups.problem(&seen.name, &status, now),
        wake_at: times.filter(|time| *time > now).min(),
        status: Some(status),
        due,
    }
}

fn note_outcomes(status: &mut BackupStatus, finished: &[RedisopOperation]) {
    let backups = finished.iter().filter(|each| each.spec.backup.is_some()).filter_map(|each| each.status.as_ref());
    let latest = |phase: Phase| backups.clone().filter(|each| each.phase == phase).max_by_key(|each| &each.finished_at);
    let succeeded = latest(Phase::Succeeded);
    let made = succeeded.and_then(|OperationStatus { backup, started_at, .. }| {
        let (progress, time) = backup.clone().zip(started_at.clone())?;
        Some(BackupRecord { url: progress.url, time, bytes: progress.parts.iter().map(|part| part.bytes).sum() })
    });
    let failed = latest(Phase::Failed)
        .and_then(|failed| Some(BackupFailure { time: failed.finished_at.clone()?, message: failed.message.clone()? }));
    status.last = status.last.take().into_iter().chain(made).max_by_key(|last| last.time.0);
    let mended = succeeded.and_then(|each| each.finished_at.as_ref()).max(status.last.as_ref().map(|last| &last.time));
    let failure = status.failure.take().into_iter().chain(failed).max_by_key(|failure| failure.time.0);
    status.failure = failure.filter(|failure| Some(&failure.time) > mended);
}
