//! The problems of a server that has reached a limit of memory or connections. A rollout may be what raises the limit,
//! so none of them holds one up.

use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::Instance;
use redisop_protocol::memory::exceeds_memory_limit;
use redisop_protocol::names::Component;

use crate::pod_set::PodView;

/// Returns a problem for each limit that the pod has reached.
pub fn problems(instance: &Instance, pod: &PodView) -> Vec<Problem> {
    let (name, mut problems) = (&pod.name, vec![]);
    let load = pod.data().map(|data| &data.load);
    if load.is_some_and(|load| load.is_out_of_memory) {
        problems.push(Problem::new(
            Reason::OutOfMemory,
            format!("{name} refuses writes: it has used up its maxmemory"),
            "Raise the memory limit or config.maxmemory, delete keys, or set a maxmemory-policy that evicts",
        ));
    }
    if load.is_some_and(|load| load.is_out_of_connections) {
        problems.push(Problem::new(
            Reason::OutOfConnections,
            format!("{name} refuses connections: it has as many as maxclients allows"),
            "Raise config.maxclients, which takes no restart, or find the clients that hold them with CLIENT LIST",
        ));
    }
    let sentinel = pod.report().and_then(|report| report.sentinel());
    if sentinel.is_some_and(|sentinel| sentinel.is_out_of_connections && sentinel.server.running().is_some()) {
        problems.push(Problem::new(
            Reason::OutOfConnections,
            format!("{name} refuses connections: it has as many as a Sentinel allows"),
            "Find the clients that hold them with CLIENT LIST on that Sentinel. Failovers go on meanwhile",
        ));
    }
    if pod.memory.was_oom_killed && !pod.ready && !pod.is_stopping() {
        problems.push(Problem::new(
            Reason::OOMKilled,
            format!("the last container of {name} ran out of memory, and was killed"),
            format!("Raise {}.resources.limits.memory", pod.component.field()),
        ));
    }
    let limit = pod.memory.limit.filter(|_| pod.component == Component::Redis);
    if limit.is_some_and(|limit| exceeds_memory_limit(&instance.config, limit)) {
        problems.push(Problem::new(
            Reason::SettingRejected,
            format!("spec.config.maxmemory is rejected: it is above the memory limit of {name}"),
            "Raise the limit, or remove the setting. Until then, maxmemory is 75% of the limit",
        ));
    }
    problems
}
