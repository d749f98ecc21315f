//! The queue of `RedisopOperation`s: their order, cancellation, start deadline and history. These rules are the same
//! for every kind of target. What an operation does in its turn is up to the target's planner.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use redisop_api::duration;
use redisop_api::operation::{Phase, RedisopOperation};

use crate::operation::with_phase;

const HISTORY: usize = 20;
/// Labels and annotations of GitOps tools. An operation with one of them is never pruned, since the tool would create
/// it again and it would run again.
const DEPLOYED_MARKS: [&str; 4] = [
    "argocd.argoproj.io/tracking-id",
    "app.kubernetes.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "meta.helm.sh/release-name",
];

/// What the first operation in a queue does next.
#[expect(clippy::large_enum_variant, reason = "one is made for each reconcile, and taken apart at once")]
pub enum Turn<A> {
    /// Nothing happens, except that the operation gets this status.
    Update(RedisopOperation),
    /// The operation takes a step, which stores the operation itself.
    Act(A),
}

/// Gives the first operation its turn, tells the others what they wait for, and ends those that are cancelled or too
/// late. Returns the operations whose status changes, and the step to take.
pub fn advance<'a, A>(
    operations: impl IntoIterator<Item = &'a RedisopOperation>,
    now: Timestamp,
    mut take_turn: impl FnMut(&'a RedisopOperation) -> Turn<A>,
) -> (Vec<RedisopOperation>, Option<A>) {
    let (mut updates, mut step) = (vec![], None);
    let mut first: Option<&RedisopOperation> = None;
    for operation in in_order(operations) {
        let turn = if let Some((phase, message)) = early_end(operation, now) {
            Turn::Update(with_phase(operation, phase, message, now))
        } else if let Some(first) = first {
            Turn::Update(with_phase(operation, operation.phase(), format!("waiting for {}", first.name_any()), now))
        } else {
            first = Some(operation);
            take_turn(operation)
        };
        match turn {
            Turn::Update(update) if update == *operation => {}
            Turn::Update(update) => updates.push(update),
            Turn::Act(next) => step = Some(next),
        }
    }
    (updates, step)
}

/// Returns the operations in the order of their turns: failovers before the rest, a running operation before pending
/// ones, and then the oldest first.
pub fn in_order<'a>(operations: impl IntoIterator<Item = &'a RedisopOperation>) -> Vec<&'a RedisopOperation> {
    let mut queue = Vec::from_iter(operations);
    queue.sort_by_key(|each| {
        let metadata = &each.metadata;
        (each.spec.failover.is_none(), each.phase() != Phase::Running, &metadata.creation_timestamp, &metadata.name)
    });
    queue
}

/// Returns the final phase and message of an operation that gets no further turn.
fn early_end(operation: &RedisopOperation, now: Timestamp) -> Option<(Phase, String)> {
    let (is_restart, is_cancelled) = (operation.spec.restart.is_some(), operation.spec.is_cancelled());
    match operation.phase() {
        Phase::Pending if is_cancelled => Some((Phase::Cancelled, "it was cancelled before it started".into())),
        Phase::Pending if !is_restart => missed_deadline(operation, now).map(|message| (Phase::Failed, message)),
        Phase::Running if is_restart && is_cancelled => {
            Some((Phase::Cancelled, "it was cancelled; the other pods stay as they are".into()))
        }
        // A running failover cannot be called off, and a running backup needs a turn to discard its files.
        _ => None,
    }
}

/// Returns a message if `spec.startWithin` has passed, with what the operation was waiting for.
fn missed_deadline(operation: &RedisopOperation, now: Timestamp) -> Option<String> {
    let limit = match operation.spec.start_within() {
        Ok(limit) => limit,
        Err(error) => return Some(format!("spec.startWithin: {error}")),
    };
    let age = Duration::try_from(now.duration_since(operation.creation_timestamp()?.0)).ok()?;
    let waited = operation.status.as_ref().and_then(|status| status.message.as_deref());
    // Allow one more second, since the creation time is truncated to whole seconds.
    (age > limit.saturating_add(Duration::from_secs(1))).then(|| {
        format!("it did not start within {}: {}", duration::format(limit), waited.unwrap_or("no controller took it up"))
    })
}

/// Returns the names of the finished operations to delete: all but the newest [`HISTORY`], the one named `spared`, and
/// those that a GitOps tool manages.
pub fn surplus(finished: &[RedisopOperation], spared: Option<&str>) -> Vec<String> {
    let is_needed = |operation: &RedisopOperation| {
        let has = |mark: &&str| operation.annotations().contains_key(*mark) || operation.labels().contains_key(*mark);
        DEPLOYED_MARKS.iter().any(has) || spared == operation.metadata.name.as_deref()
    };
    let mut history: Vec<&RedisopOperation> = finished.iter().filter(|each| !is_needed(each)).collect();
    history.sort_by_key(|each| (each.status.as_ref().map(|status| &status.finished_at), &each.metadata.name));
    history.iter().rev().skip(HISTORY).map(|operation| operation.name_any()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const CREATED: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn operation(name: &str, work: &str, phase: &str, extra: Value) -> RedisopOperation {
        let mut spec = json!({"target": {"kind": "Redis", "name": "cache"}, work: {}});
        spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let metadata = json!({"name": name, "creationTimestamp": CREATED});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}})).unwrap()
    }

    /// Returns who has the turn after this many seconds, and the new status of the others.
    fn after(seconds: u64, operations: &[RedisopOperation]) -> (Option<String>, Vec<String>) {
        let now = CREATED + Duration::from_secs(seconds);
        let (updates, turn) = advance(operations, now, |first| Turn::Act(first.name_any()));
        let show = |each: RedisopOperation| {
            format!("{} {:?}: {}", each.name_any(), each.phase(), each.status.unwrap().message.unwrap())
        };
        (turn, updates.into_iter().map(show).collect())
    }

    #[test]
    fn a_failover_goes_before_a_running_restart_and_that_before_a_pending_one() {
        let queue = [("a", "restart", "Pending"), ("b", "restart", "Running"), ("c", "failover", "Pending")]
            .map(|(name, work, phase)| operation(name, work, phase, json!({})));
        let (turn, others) = after(1, &queue);
        assert_eq!(turn.unwrap(), "c");
        assert_eq!(others, ["b Running: waiting for c", "a Pending: waiting for c"]);
        assert_eq!(after(1, &queue[..2]).0.unwrap(), "b");
    }

    #[test]
    fn a_cancellation_ends_all_but_a_running_failover_or_backup() {
        for (work, phase, has_turn) in [
            ("restart", "Pending", false),
            ("failover", "Pending", false),
            ("backup", "Pending", false),
            ("restart", "Running", false),
            ("failover", "Running", true),
            ("backup", "Running", true),
        ] {
            let (turn, others) = after(1, &[operation("a", work, phase, json!({"cancel": true}))]);
            let is_cancelled = others.iter().any(|other| other.starts_with("a Cancelled"));
            assert_eq!((turn.is_some(), is_cancelled), (has_turn, !has_turn), "{phase} {work}");
        }
    }

    #[test]
    fn a_failover_or_a_backup_that_is_late_fails_even_behind_another() {
        for work in ["failover", "backup"] {
            let queue = [("a", "Running"), ("b", "Pending")]
                .map(|(name, phase)| operation(name, work, phase, json!({"startWithin": "10s"})));
            assert_eq!(after(11, &queue).1, ["b Pending: waiting for a"]);
            assert_eq!(after(12, &queue).1, ["b Failed: it did not start within 10s: no controller took it up"]);
        }
        assert_eq!(after(900, &[operation("a", "restart", "Pending", json!({}))]).0.unwrap(), "a");
    }
}
