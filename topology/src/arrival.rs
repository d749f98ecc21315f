//! The state of an instance that is still getting its data, from a restore or a migration.

use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{ArrivalPhase, Instance, Restore};
use redisop_protocol::names::{Component, InstanceName};

use crate::pod_set::{PodSet, PodView};

/// Returns true while a restore or a migration rules out the usual election of a master.
pub fn is_awaited(instance: &Instance, pod_set: &PodSet) -> bool {
    match instance.arrival.phase {
        Some(ArrivalPhase::Fetching | ArrivalPhase::Following) => true,
        Some(ArrivalPhase::CuttingOver) => pod_set.peer_reports().highest_epoch() == 0,
        Some(ArrivalPhase::Loading | ArrivalPhase::Restored | ArrivalPhase::CutOver) | None => false,
    }
}

/// Describes what the restore or the migration is waiting for. Call it only if [`is_awaited`] is true.
pub fn problem(name: &InstanceName, instance: &Instance, pod_set: &PodSet) -> Problem {
    let command = |verb: &str| format!("kubectl redisop {verb} {} -n {}", name.name, name.namespace);
    let pods = || pod_set.of(Component::Redis);
    let Some(source) = &instance.arrival.source else {
        let trouble = pods().find_map(|pod| pod.data()?.transfer.as_ref()?.trouble.as_ref());
        let next_step = match (&instance.arrival.restore, trouble) {
            (Some(Restore::Upload), _) => format!("Send it: {} --from DIRECTORY", command("restore")),
            (_, Some(_)) => "Remove the cause, or correct spec.restoreFrom. It is tried again".to_owned(),
            _ => "Wait".to_owned(),
        };
        let cause = trouble.map(|trouble| format!(": {trouble}")).unwrap_or_default();
        return Problem::new(
            Reason::Restoring,
            format!("nothing serves until the backup is fetched{cause}"),
            next_step,
        );
    };
    let trouble = |pod: &PodView| Some(format!("{}: {}", pod.name, pod.data()?.source.as_ref()?.trouble.as_ref()?));
    let host = &source.host;
    if let Some(trouble) = pods().find_map(trouble) {
        let next_step = "Remove the cause, or correct spec.replicaOf. It is tried again";
        Problem::new(Reason::SourceUnusable, format!("{host} cannot be followed by {trouble}"), next_step)
    } else if pods().filter(|pod| lag(pod).is_some()).count() < instance.data.count as usize {
        Problem::new(Reason::Syncing, format!("it is copying the data of {host}"), "Wait")
    } else if source.cuts_over {
        Problem::new(Reason::CuttingOver, format!("it is taking the place of {host}"), "Wait")
    } else {
        let next_step = format!("When you are ready: {} --cut-over", command("migrate"));
        Problem::new(Reason::Following, format!("it is in sync with {host}, and takes no writes"), next_step)
    }
}

/// Returns how many bytes the pod is behind the migration's source, or `None` until it is in sync.
pub fn lag(pod: &PodView) -> Option<u64> {
    pod.data()?.source.as_ref()?.lag_bytes
}

/// Returns true for the data pod with ordinal 0, which fetches the backup or cuts over. The pod is fixed because
/// otherwise one pod could withdraw a cutover while another completes it.
pub fn is_first(pod: &PodView) -> bool {
    pod.component == Component::Redis && pod.name.ends_with("-0")
}
