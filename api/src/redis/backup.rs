//! The validated `spec.backup`, and the status of an instance's backups.

use std::time::Duration;

use jiff::Timestamp;
use redisop_protocol::backup::Location;
use redisop_protocol::names::{InstanceName, is_plain_word};

use super::{BackupSpec, BackupStatus, Schedule, users};
use crate::findings::Findings;
use crate::problem::{Problem, Reason};

const KEEP: u32 = 7;
/// How long after its scheduled time a backup may still be running before it counts as missed.
const GRACE: Duration = Duration::from_secs(3600);
const RETRY_AFTER: Duration = Duration::from_secs(900);
const LONGEST_URL: usize = 700;

/// The validated `spec.backup`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backups {
    pub location: Location,
    pub schedule: Option<Schedule>,
    pub keep: u32,
}

impl Backups {
    pub(super) fn resolve(spec: &BackupSpec, findings: &mut Findings) -> Option<Self> {
        let given = [&spec.url, &spec.endpoint, &spec.region, &spec.secret_name];
        let location = resolve_location("spec.backup", given, findings);
        let schedule = spec.schedule.as_ref().filter(|text| !text.trim().is_empty());
        let schedule = schedule.and_then(|text| findings.check("spec.backup.schedule", text.parse()));
        let keep = findings.count("spec.backup.keep", spec.keep, KEEP, 1..=1000);
        Some(Self { location: location?, schedule, keep })
    }

    /// Returns the directory that holds this instance's backups.
    pub fn directory_of(&self, name: &InstanceName) -> Location {
        self.location.within(&name.namespace).within(&name.name)
    }

    /// Returns when the next scheduled backup is due. After a failure that is the retry, if it comes sooner.
    pub fn next_due(&self, status: &BackupStatus) -> Option<Timestamp> {
        let asked = status.last_scheduled.as_ref().max(status.scheduled_since.as_ref())?.0;
        let retry = status.failure.as_ref().map(|failure| failure.time.0.max(asked) + RETRY_AFTER);
        self.schedule.as_ref()?.next_after(asked).into_iter().chain(retry).min()
    }

    /// Returns when the next scheduled backup counts as missed, unless a backup completes first.
    pub fn deadline(&self, status: &BackupStatus) -> Option<Timestamp> {
        let covered = status.last.as_ref().map(|last| &last.time).max(status.scheduled_since.as_ref())?.0;
        Some(self.schedule.as_ref()?.next_after(covered)? + GRACE)
    }

    /// Returns the problem if a backup has failed or was missed. This compares the deadline with `now`, so it also
    /// shows a missed backup while no controller is running.
    pub fn problem(&self, name: &InstanceName, status: &BackupStatus, now: Timestamp) -> Option<Problem> {
        let last = status
            .last
            .as_ref()
            .map_or("there is none yet".to_owned(), |last| format!("the last is of {}", last.time.0));
        let again = format!("kubectl redisop backup {} -n {}", name.name, name.namespace);
        if let Some(failure) = &status.failure {
            let message = format!("a backup has failed, and {last}: {}", failure.message);
            return Some(Problem::new(Reason::BackupFailed, message, format!("Remove the cause, then: {again}")));
        }
        let due = self.deadline(status).filter(|deadline| *deadline <= now)? - GRACE;
        Some(Problem::new(
            Reason::BackupMissed,
            format!("the backup of {due} was missed, and {last}"),
            format!("Take one: {again}"),
        ))
    }
}

pub(super) fn resolve_location(
    parent: &str,
    [url, endpoint, region, secret]: [&Option<String>; 4],
    findings: &mut Findings,
) -> Option<Location> {
    let given =
        |text: &Option<String>| text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
    let (url, endpoint, region) = (given(url).unwrap_or_default(), given(endpoint), given(region));
    let endpoint = endpoint.and_then(|text| findings.check(&format!("{parent}.endpoint"), checked_endpoint(&text)));
    if region.as_ref().is_some_and(|region| !is_plain_word(region)) {
        findings.refuse(format!("{parent}.region"), "this is no region; write it like eu-west-1");
    }
    secret.iter().for_each(|name| users::check_secret_name(parent, name, findings));
    let (bucket, path) =
        split(&url).inspect_err(|fault| findings.refuse_once(&format!("{parent}.url"), *fault)).ok()?;
    Some(Location { bucket, path, endpoint, region, secret: secret.clone() })
}

/// Splits an `s3://` URL into its bucket and path. No error quotes the URL, which could hold an access key.
fn split(url: &str) -> Result<(String, Vec<String>), &'static str> {
    let rest = url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"));
    let mut parts = rest.map_or("", |(_, rest)| rest).split('/').filter(|part| !part.is_empty()).map(str::to_owned);
    let bucket = parts.next().ok_or("this names no bucket; write it like s3://BUCKET/PATH, and a host as endpoint")?;
    let path: Vec<String> = parts.collect();
    let is_plain = |part: &String| is_plain_word(part) && !part.trim_matches('.').is_empty();
    if url.len() > LONGEST_URL || !path.iter().chain([&bucket]).all(is_plain) {
        return Err("this is no plain path; use at most 700 letters, digits, '-', '_', '.' and '/'");
    }
    Ok((bucket, path))
}

fn checked_endpoint(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<http::Uri>().ok().filter(|uri| uri.query().is_none() && text.len() <= LONGEST_URL);
    match uri.as_ref().and_then(|uri| Some((uri.scheme_str()?.to_lowercase(), uri.authority()?, uri.path()))) {
        Some((_, host, _)) if host.as_str().contains('@') => Err("keys do not belong here; use secretName"),
        Some((scheme, host, path)) if ["http", "https"].contains(&&*scheme) => {
            Ok(format!("{scheme}://{host}{}", path.trim_end_matches('/')))
        }
        _ => Err("this is no address of a store; write it like https://s3.example:9000"),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::redis::{BackupFailure, BackupRecord};

    fn at(time: &str) -> Timestamp {
        format!("2026-03-{time}:00Z").parse().unwrap()
    }

    #[test]
    fn a_backup_is_missed_an_hour_after_its_time_and_a_failed_one_is_repeated() {
        let backups = Backups { location: Location::default(), schedule: "0 3 * * *".parse().ok(), keep: 1 };
        let name = InstanceName::new("shop", "cache");
        let reason = |status: &BackupStatus, now| backups.problem(&name, status, at(now)).map(|problem| problem.reason);
        let mut status = BackupStatus { scheduled_since: Some(Time(at("01T12:00"))), ..BackupStatus::default() };
        assert_eq!(backups.next_due(&status), Some(at("02T03:00")));
        assert_eq!(reason(&status, "02T03:59"), None);
        assert_eq!(reason(&status, "02T04:00"), Some(Reason::BackupMissed));

        status.last_scheduled = Some(Time(at("02T03:00")));
        status.failure = Some(BackupFailure { time: Time(at("02T03:01")), message: "full".into() });
        assert_eq!(reason(&status, "02T03:02"), Some(Reason::BackupFailed));
        assert_eq!(backups.next_due(&status), Some(at("02T03:16")));

        status.failure = None;
        status.last = Some(BackupRecord { url: String::new(), time: Time(at("02T03:16")), bytes: 1 });
        assert_eq!((reason(&status, "03T03:59"), backups.next_due(&status)), (None, Some(at("03T03:00"))));
    }
}
