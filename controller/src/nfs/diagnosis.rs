//! Finds out why an NFS server is not ready, and builds its status and events.

use jiff::Timestamp;
use redisop_api::conditions::Conditions;
use redisop_api::nfs::NfsServerStatus;
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::READY;
use redisop_protocol::nfs::Export;
use redisop_protocol::process::Process;
use redisop_protocol::report::Unreachable;
use redisop_topology::diagnosis::if_dead;

use super::manifests;
use super::observation::{Claim, Observation};
use crate::events::Notice;
use crate::objects::{self, Kind};

/// The `status.state` for each problem reason, worst first. Any other reason gives `Error`, which is worse still.
const STATES: [(&str, &[Reason]); 3] = [
    ("Pending", &[Reason::ClaimMissing, Reason::ClaimUnbound, Reason::Unschedulable]),
    ("Initializing", &[Reason::Starting, Reason::Restarting]),
    ("Running", &[Reason::Reloading]),
];

fn rank(problem: &Problem) -> Option<usize> {
    STATES.iter().position(|(_, reasons)| reasons.contains(&problem.reason))
}

fn kubectl(seen: &Observation, words: &str) -> String {
    format!("kubectl -n {} {words}", seen.name.namespace)
}

/// Returns true if the server is running with outdated settings.
pub fn lags_in_settings(seen: &Observation) -> bool {
    let taken = seen.pod.as_ref().and_then(|pod| pod.answer.as_ref().ok()?.settings.as_ref());
    seen.serving().is_some() && taken.is_some_and(|taken| taken.revision != manifests::settings(seen).revision)
}

/// Returns what keeps the server from being ready. `must_go` is true if its pod is due for replacement, and
/// `is_changing` if objects are being applied.
pub fn problems(seen: &Observation, must_go: bool, is_changing: bool) -> Vec<Problem> {
    if seen.server.is_stopped || !seen.faults.is_empty() {
        return vec![];
    }
    let claims = seen.server.exports.iter().map(|export| export.claim.clone()).chain([seen.recovery_claim()]);
    let mut problems: Vec<Problem> = claims.filter_map(|claim| claim_problem(seen, &claim)).collect();
    let pod = seen.name.nfs_pod();
    match pod_problem(seen) {
        // The faults of a pod that is about to be replaced need no fixing.
        _ if must_go && seen.pod.as_ref().is_some_and(|pod| !pod.is_terminating) => problems.push(Problem::new(
            Reason::Restarting,
            format!("{pod} is to be replaced"),
            "Clients wait, and go on by themselves",
        )),
        Some(_) if seen.pod.is_none() && !problems.is_empty() => {}
        Some(problem) => problems.push(problem),
        None if is_changing || lags_in_settings(seen) => problems.push(Problem::new(
            Reason::Reloading,
            format!("{pod} is taking the new spec"),
            "It takes a few seconds",
        )),
        None => problems.extend(seen.server.exports.iter().filter_map(|export| export_problem(seen, export))),
    }
    problems
}

fn claim_problem(seen: &Observation, claim: &str) -> Option<Problem> {
    let is_ours = seen.server.recovery_claim.is_none() && claim == seen.recovery_claim();
    let describe = kubectl(seen, &format!("describe pvc {claim}"));
    let (reason, what, next_step) = match seen.claims.get(claim) {
        Some(Claim::Usable) => return None,
        None if is_ours => (Reason::Starting, "is being created", "It holds the server's records".to_owned()),
        None => (Reason::ClaimMissing, "does not exist", "Create it, or correct its name in the spec".to_owned()),
        Some(Claim::Unbound) if is_ours => (
            Reason::ClaimUnbound,
            "has no volume",
            format!("Without a default storage class, name a small PVC in spec.recoveryClaimName. See: {describe}"),
        ),
        Some(Claim::Unbound) => (Reason::ClaimUnbound, "has no volume", format!("If it lasts: {describe}")),
        Some(Claim::BeingDeleted) => (
            Reason::ClaimBeingDeleted,
            "is being deleted, and goes when the server's pod does",
            format!(
                "Copy out what you need, and then: {}",
                kubectl(seen, &format!("delete pod {}", seen.name.nfs_pod()))
            ),
        ),
    };
    Some(Problem::new(reason, format!("the PVC {claim} {what}"), next_step))
}

fn pod_problem(seen: &Observation) -> Option<Problem> {
    let name = seen.name.nfs_pod();
    let Some(pod) = &seen.pod else {
        let next_step = format!(
            "Its namespace must allow the privileged Pod Security level. If it lasts: {}",
            kubectl(seen, &format!("describe statefulset {}", seen.name.name))
        );
        return Some(Problem::new(Reason::Starting, format!("{name} has not been created"), next_step));
    };
    let node = pod.node.as_deref().unwrap_or("its node");
    let describe = format!("If it lasts: {}", kubectl(seen, &format!("describe pod {name}")));
    let logs = kubectl(seen, &format!("logs {name}"));
    let server = pod.answer.as_ref().map(|report| report.nfs().map(|nfs| &nfs.server));
    let (reason, what, next_step) = match (server, &pod.trouble) {
        _ if pod.is_terminating => (Reason::Restarting, "is stopping".to_owned(), if_dead(node)),
        (Err(_), Some(trouble)) if pod.node.is_none() => {
            (Reason::Unschedulable, format!("has no node: {trouble}"), describe)
        }
        (Err(_), Some(trouble)) => (Reason::PodFailing, format!("does not start: {trouble}"), describe),
        (Err(Unreachable::NotAsked | Unreachable::Refused) | Ok(Some(Process::Starting)), _) => {
            (Reason::Starting, "is starting".to_owned(), describe)
        }
        (Err(cause), _) => (Reason::PodUnreachable, format!("on {node} cannot be asked: {cause}"), if_dead(node)),
        (Ok(Some(Process::Waiting { reason })), _) => {
            (Reason::ServerFailing, format!("runs no server: {reason}"), logs)
        }
        (Ok(Some(Process::Silent) | None), _) => {
            (Reason::ServerSilent, "has a server that does not answer".to_owned(), logs)
        }
        (Ok(Some(Process::Running(_))), _) => return None,
    };
    Some(Problem::new(reason, format!("{name} {what}"), next_step))
}

fn export_problem(seen: &Observation, export: &Export) -> Option<Problem> {
    let (name, logs) = (&export.name, kubectl(seen, &format!("logs {}", seen.name.nfs_pod())));
    let Some(report) = seen.serving()?.exports.get(&export.claim) else {
        let message = format!("the export {name} waits for a pod that mounts its PVC");
        return seen.can_mount(&export.claim).then(|| Problem::new(Reason::Restarting, message, "The pod is replaced"));
    };
    let fault = report.fault.as_ref()?;
    Some(if report.answers {
        let message = format!("Ganesha has left out a part of the export {name}: {fault}");
        Problem::new(
            Reason::ExportIncomplete,
            message,
            "Correct its allowedClients. Until then that client counts as unlisted",
        )
    } else {
        let next_step = format!("Its volume must have file handles, as ext4, XFS and Btrfs do. See: {logs}");
        Problem::new(Reason::ExportDropped, format!("Ganesha does not serve the export {name}: {fault}"), next_step)
    })
}

fn warnings(seen: &Observation) -> Vec<Problem> {
    let account = seen.server.service_account.iter().filter(|_| seen.lacks_service_account).map(|account| {
        let message = format!("the service account {account} does not exist, so the pod has the default one");
        Problem::new(Reason::ServiceAccountMissing, message, "Create it and restart, or remove spec.serviceAccountName")
    });
    let unstable = seen.serving().into_iter().flat_map(|serving| &serving.exports).filter_map(|(claim, report)| {
        let kind = report.unstable_on.as_ref()?;
        let message = format!("the PVC {claim} is on {kind}, whose handles go stale if it returns as another device");
        Some(Problem::new(
            Reason::HandlesUnstable,
            message,
            "Move its data to ext4 or Btrfs, or keep the pod on one node",
        ))
    });
    account.chain(unstable).collect()
}

/// Builds the status. The worst problem sets its state, reason and message.
pub fn status(seen: &Observation, mut problems: Vec<Problem>, now: Timestamp) -> NfsServerStatus {
    problems.sort_by_key(rank);
    let (state, reason, message) = match problems.first() {
        Some(worst) => {
            (rank(worst).map_or("Error", |rank| STATES[rank].0), worst.reason.to_string(), worst.message.as_str())
        }
        None if seen.server.is_stopped => ("Pending", "Stopped".to_owned(), "spec.replicas is 0"),
        None => ("Running", "Serving".to_owned(), "every export answers"),
    };
    let (before, generation) = (seen.resource.status.clone().unwrap_or_default(), seen.resource.metadata.generation);
    let is_ready = problems.is_empty() && !seen.server.is_stopped;
    let service = seen.stored.get(&manifests::object_key(Kind::Service, &seen.name));
    let service = service.filter(|service| objects::is_ours(&seen.name, &seen.resource.metadata, service.metadata()));
    let answers = |export: &&Export| {
        seen.serving().and_then(|serving| serving.exports.get(&export.claim)).is_some_and(|report| report.answers)
    };
    NfsServerStatus {
        conditions: vec![
            Conditions { before: &before.conditions, generation, now }.make(READY, is_ready, &reason, message),
        ],
        state: Some(state.into()),
        reason: Some(reason),
        message: Some(message.into()),
        observed_generation: generation,
        address: service.and_then(|service| service.cluster_ip().cloned()).or(before.address),
        node: seen.pod.as_ref().and_then(|pod| pod.node.clone()),
        in_grace: seen.serving().map(|serving| serving.in_grace),
        served: seen.server.exports.iter().filter(answers).map(|export| export.name.clone()).collect(),
        volumes: seen.volumes.and_then(|count| count.try_into().ok()),
        warnings: warnings(seen),
        problems,
    }
}

/// Returns the events for a change of status: new problems and warnings, becoming ready, and a new address.
pub fn notices(before: &NfsServerStatus, after: &NfsServerStatus) -> Vec<Notice> {
    let is_new = |problem: &&Problem| !before.problems.contains(problem) && !before.warnings.contains(problem);
    let news =
        after.problems.iter().chain(&after.warnings).filter(is_new).filter(|each| each.reason != Reason::Starting);
    let news = news.map(|each| Notice {
        is_warning: rank(each) <= Some(0),
        ..Notice::normal(each.reason, format!("{}. {}", each.message, each.next_step))
    });
    let ready = (after.is_ready() && !before.is_ready()).then(|| Notice::normal(READY, "every export answers"));
    let moved =
        before.address.as_ref().zip(after.address.as_ref()).filter(|(old, new)| old != new).map(|(old, new)| {
            Notice::warning("AddressChanged", format!("{old} was not free, so clients and volumes must now name {new}"))
        });
    news.chain(ready).chain(moved).collect()
}
