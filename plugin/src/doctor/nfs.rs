//! Checks an NFS server: its problems, and the effect of a drain.

use redisop_api::nfs::NfsServer;
use redisop_api::problem::Reason;

use super::report::Report;
use super::report::Severity::{Fragile, Wrong};
use crate::status::nfs::NfsSummary;

/// Returns true if the server's status places its pod on the node.
pub fn is_on(server: &NfsServer, node: &str) -> bool {
    server.status.as_ref().is_some_and(|status| status.node.as_deref() == Some(node))
}

/// Reports the server's problems and warnings. If its node is to be drained, reports only those that affect the drain.
pub fn check(server: &NfsServer, is_drained: bool, report: &mut Report) {
    let name = server.instance_name();
    let mut section = report.about(format!("{} {name}", name.kind));
    for problem in NfsSummary::new(server, None).problems {
        let why = match problem.reason {
            Reason::ClaimBeingDeleted => "Its data is deleted as soon as the pod stops",
            _ if is_drained => continue,
            _ => "Clients may wait, or have other access than the spec gives them",
        };
        section.add(Wrong, problem.reason, problem.message, why, problem.next_step);
    }
    for warning in server.status.iter().flat_map(|status| status.warnings.clone()) {
        let why = match warning.reason {
            Reason::HandlesUnstable => "After a move, clients may get stale handles and have to mount again",
            _ if is_drained => continue,
            _ => "The pod lacks what that account would give it, such as secrets to pull its image",
        };
        section.add(Fragile, warning.reason, warning.message, why, warning.next_step);
    }
    if is_drained {
        section.note(&format!(
            "{} moves, and its clients wait until it has started and its grace period is over",
            name.nfs_pod()
        ));
    }
}
