//! The checker of "nothing erases data by itself".

use super::Breach;

/// Commands that drop a server's keys or its place in a cluster, as `INFO commandstats` spells them.
const ERASING_COMMANDS: [&str; 6] = ["flushall", "flushdb", "swapdb", "cluster|reset", "cluster|flushslots", "sflush"];

/// Something that the operator has asked of a server or of the API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// A command in lower case, with `|` before its subcommand.
    Command(String),
    DeletePvc(String),
    /// A deletion or an eviction. Without `grace_seconds`, the pod's own grace period holds.
    DeletePod {
        name: String,
        grace_seconds: Option<i64>,
    },
}

/// Fails on the first request that flushes a server, deletes a PVC or cuts a pod's grace period short.
pub fn nothing_is_erased(requests: &[Request]) -> Result<(), Breach> {
    let erases = |request: &&Request| match request {
        Request::Command(name) => ERASING_COMMANDS.contains(&name.as_str()),
        Request::DeletePvc(_) => true,
        Request::DeletePod { grace_seconds, .. } => grace_seconds.is_some(),
    };
    match requests.iter().find(erases) {
        Some(request) => Err(Breach::Erased(request.clone())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flush_a_deleted_pvc_and_a_forced_deletion_are_breaches() {
        let delete = |grace_seconds| Request::DeletePod { name: "cache-redis-0".into(), grace_seconds };
        assert_eq!(nothing_is_erased(&[Request::Command("replicaof".into()), delete(None)]), Ok(()));
        for request in [Request::Command("flushall".into()), Request::DeletePvc("data".into()), delete(Some(0))] {
            assert_eq!(nothing_is_erased(&[delete(None), request.clone()]), Err(Breach::Erased(request)));
        }
    }
}
