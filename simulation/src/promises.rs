//! One checker for each promise that faults put to the test. `docs/promises.md` lists them.

mod erasure;
mod health;
mod waiting;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_protocol::cluster::slots::Slots;

pub use self::erasure::{Request, nothing_is_erased};
pub use self::health::{it_is_whole, the_cluster_is_whole};
pub use self::waiting::{Outage, PodFacts, PodState, waiting_has_a_reason};

/// For how long a deposed master may go on acknowledging, if its agent is late and the server must close the fence.
pub const MOST_OVERLAP: Duration = Duration::from_secs(1);

/// One that was acknowledged.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub sent: Instant,
    pub acknowledged: Instant,
    /// Stands for the replication id of the server that took it, which is new with each promotion.
    pub reign: u64,
    /// Every replica had it, as `WAIT` tells, and one of the servers that had it has lived on.
    pub is_confirmed: bool,
    /// Every server has it in the end.
    pub is_kept: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Breach {
    #[error("planned work lost {0} acknowledged writes")]
    LostInPlannedWork(usize),
    #[error("a master took writes for {0:?} after its successor had begun to")]
    TwoMasters(Duration),
    #[error("{0} writes were lost that every replica had confirmed")]
    ConfirmedLost(usize),
    #[error("no master that clients can reach takes writes to {0}")]
    Unserved(String),
    #[error("two instances have met: {0}")]
    Mixed(String),
    #[error("the operator has erased data, or cut a pod's shutdown short: {0:?}")]
    Erased(Request),
    #[error("one HAProxy sends writes to {0:?} at once")]
    SeveralTargets(BTreeSet<IpAddr>),
    #[error("nothing was wrong, and yet: {0}")]
    Restless(String),
    #[error("it has not recovered: {0}")]
    NotWhole(String),
    #[error("there is no master, and no reason with a next step is given")]
    Unexplained,
    #[error("no master takes writes, and the true cause is not given: {0}")]
    WrongReason(String),
}

fn none(count: usize, breach: fn(usize) -> Breach) -> Result<(), Breach> {
    if count == 0 { Ok(()) } else { Err(breach(count)) }
}

pub fn lost(writes: &[Write]) -> usize {
    writes.iter().filter(|write| !write.is_kept).count()
}

pub fn planned_work_loses_nothing(writes: &[Write]) -> Result<(), Breach> {
    none(lost(writes), Breach::LostInPlannedWork)
}

/// The longest time for which two masters both took writes. One that was frozen or fenced in between took none then.
pub fn overlap(writes: &[Write]) -> Duration {
    let mut writes = writes.to_vec();
    writes.sort_by_key(|write| (write.reign, write.acknowledged));
    let is_unbroken = |a: &Write, b: &Write| a.reign == b.reign && b.acknowledged - a.acknowledged <= MOST_OVERLAP;
    let span = |run: &[Write]| Some((run[0].reign, run[0].acknowledged, run.iter().map(|write| write.sent).max()?));
    let spans: Vec<(u64, Instant, Instant)> = writes.chunk_by(is_unbroken).filter_map(span).collect();
    let longest = |&(reign, from, to): &(u64, Instant, Instant)| {
        let others = spans.iter().filter(|(other, ..)| *other != reign);
        others.map(|(_, begun, ended)| to.min(*ended).saturating_duration_since(from.max(*begun))).max()
    };
    spans.iter().filter_map(longest).max().unwrap_or_default()
}

pub fn one_writable_master(writes: &[Write]) -> Result<(), Breach> {
    Some(overlap(writes)).filter(|time| *time > MOST_OVERLAP).map(Breach::TwoMasters).map_or(Ok(()), Err)
}

/// An empty or stale server that becomes master shows here, and so does anything that erases data.
pub fn confirmed_writes_stay(writes: &[Write]) -> Result<(), Breach> {
    none(writes.iter().filter(|write| write.is_confirmed && !write.is_kept).count(), Breach::ConfirmedLost)
}

/// `open` are the slots that a master takes writes to, some time after one pod's network has failed.
pub fn clients_can_write_every_slot(open: &Slots) -> Result<(), Breach> {
    let closed = &Slots::all() - open;
    if closed.is_empty() { Ok(()) } else { Err(Breach::Unserved(closed.describe())) }
}

/// `targets` are the servers to which one HAProxy pod has open connections for its write port, at one moment.
pub fn haproxy_has_one_target(targets: &BTreeSet<IpAddr>) -> Result<(), Breach> {
    if targets.len() > 1 { Err(Breach::SeveralTargets(targets.clone())) } else { Ok(()) }
}

/// `foreign` is whatever was found of one instance in another.
pub fn instances_stay_apart(foreign: &[String]) -> Result<(), Breach> {
    foreign.first().cloned().map(Breach::Mixed).map_or(Ok(()), Err)
}

/// `changes` is what was done while the instance was whole.
pub fn healthy_means_quiet(changes: &[String]) -> Result<(), Breach> {
    changes.first().cloned().map(Breach::Restless).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_is_the_time_in_which_both_took_writes() {
        let start = Instant::now();
        let write = |reign, sent, acknowledged| {
            let [sent, acknowledged] = [sent, acknowledged].map(|millis| start + Duration::from_millis(millis));
            Write { sent, acknowledged, reign, is_confirmed: false, is_kept: true }
        };
        let mut writes = vec![write(7, 0, 1), write(7, 90, 5000), write(3, 99, 100), write(3, 6000, 6001)];
        assert_eq!(overlap(&writes), Duration::ZERO);
        writes.extend([700, 1300].into_iter().flat_map(|at| [write(7, at, at + 1), write(3, at, at + 1)]));
        assert_eq!(one_writable_master(&writes), Err(Breach::TwoMasters(Duration::from_millis(1200))));

        writes[0].is_kept = false;
        assert_eq!(planned_work_loses_nothing(&writes), Err(Breach::LostInPlannedWork(1)));
        assert_eq!(confirmed_writes_stay(&writes), Ok(()));
        writes[0].is_confirmed = true;
        assert_eq!(confirmed_writes_stay(&writes), Err(Breach::ConfirmedLost(1)));
    }
}
