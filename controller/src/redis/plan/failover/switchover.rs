//! A failover operation that hands over to the other site. Like any failover, it is asked for in one epoch only.

use jiff::Timestamp;
use redisop_api::operation::{OperationStatus, Phase, RedisopOperation};
use redisop_protocol::history::Cause;
use redisop_protocol::requests::Member;
use redisop_protocol::site::{SiteRole, SwitchOver, first_epoch, term_of};
use redisop_rollout::operation::with_phase;
use redisop_rollout::queue::Turn;
use redisop_rollout::wait::Wait;
use redisop_topology::site::Sites;

use super::{END_WITHIN, age, full};
use crate::plan::{Action, Disruption};
use crate::redis::observation::Observation;
use crate::redis::plan::staleness::has_current_access;

const UNCONFIRMED: &str = "this site has stepped down, and has not heard of a master at the other. \
                           That site takes over once the link is back; kubectl redisop promote goes on without it";

/// Returns true if the operation asks for a switchover.
pub fn is_asked(operation: &RedisopOperation) -> bool {
    operation.spec.failover.as_ref().is_some_and(|failover| failover.to_peer_site == Some(true))
}

/// Returns the next step of the operation.
pub fn take_turn(seen: &Observation, operation: &RedisopOperation, now: Timestamp) -> Turn<Disruption> {
    let stay = |(phase, message): (Phase, String)| Turn::Update(with_phase(operation, phase, message, now));
    let Some(sites) = seen.sites() else {
        return stay((Phase::Failed, format!("{} has no other site; set spec.peerSite", seen.name.name)));
    };
    let running = operation.status.as_ref().filter(|status| status.phase == Phase::Running);
    let verdict = match running {
        Some(status) => outcome(seen, &sites, status, age(status.started_at.as_ref(), now) > END_WITHIN),
        None => obstacle(seen, &sites),
    };
    let master = seen.pod_set.peer_reports().master();
    match (verdict, master) {
        (Some(verdict), _) => stay(verdict),
        (None, None) => stay((operation.phase(), "waiting: there is no master".into())),
        (None, Some(master)) => {
            let pod = seen.pod_set.name_of(master.ip);
            let mut operation =
                with_phase(operation, Phase::Running, format!("{pod} is handing over to the other site"), now);
            let status = operation.status.get_or_insert_default();
            (status.from, status.from_epoch) = (Some(pod.clone()), master.epoch.try_into().ok());
            let action = Action::HandOverSite {
                master: Member { pod, ip: master.ip },
                request: SwitchOver { epoch: master.epoch },
            };
            Turn::Act(action.for_operation(operation))
        }
    }
}

/// Returns why the master is not asked yet, or at all.
fn obstacle(seen: &Observation, sites: &Sites<'_>) -> Option<(Phase, String)> {
    let waiting = |reason: String| Some((Phase::Pending, format!("waiting: {reason}")));
    match sites.role() {
        SiteRole::Standby if sites.peer_master().is_some() => {
            Some((Phase::Succeeded, "the other site is the primary already".into()))
        }
        SiteRole::Standby => waiting("this site is the standby, and has not heard of a master at the other".into()),
        SiteRole::Primary if seen.instance.peer_site.as_ref()?.address.is_none() => {
            Some((Phase::Failed, "this site could not follow the other; set spec.peerSite.address".into()))
        }
        SiteRole::Primary if full::stopping(seen).is_some() => waiting(Wait::FullRestart.to_string()),
        // The address may have been set a moment ago.
        SiteRole::Primary if !has_current_access(seen, seen.pod_set.presumed_master()?) => {
            waiting(Wait::Applying.to_string())
        }
        SiteRole::Primary => None,
    }
}

/// Returns how a running switchover stands, or `None` if the master is to be asked again.
fn outcome(
    seen: &Observation,
    sites: &Sites<'_>,
    status: &OperationStatus,
    is_overdue: bool,
) -> Option<(Phase, String)> {
    let (from, from_epoch) =
        (status.from.as_deref().unwrap_or_default(), status.from_epoch.map_or(0, i64::unsigned_abs));
    let next_term = term_of(from_epoch) + 1;
    let end = seen.pod_set.named(from).and_then(|pod| pod.data()?.last_handover);
    let has_stepped_down = status.to.is_some()
        || end.is_some_and(|end| (end.cause, end.epoch) == (Cause::Switchover, first_epoch(next_term)));
    let (phase, message) = match seen.pod_set.peer_reports().master() {
        _ if has_stepped_down && (status.to.is_some() || sites.peer_master().is_some()) => {
            (Phase::Succeeded, format!("the other site took over from {from}"))
        }
        _ if has_stepped_down => (if is_overdue { Phase::Failed } else { Phase::Running }, UNCONFIRMED.into()),
        _ if sites.term >= next_term => {
            (Phase::Failed, format!("the sites have changed roles, but {from} has not confirmed a switchover"))
        }
        Some(master) if master.epoch != from_epoch => (Phase::Failed, "another change of master came first".into()),
        _ if is_overdue => (Phase::Failed, format!("{from} has not handed over")),
        _ => return None,
    };
    Some((phase, message))
}
