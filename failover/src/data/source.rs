//! When a data pod replicates from the external master of a migration.

use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::Position;

use super::DataState;

/// Where a pod gets its data while `spec.replicaOf` is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicationSource {
    Source,
    /// The pod's files are from a time when the instance had a master. A sync would replace them.
    OwnData,
    /// The instance has a master, or has had one.
    Instance,
}

impl DataState {
    /// Decides where a pod that has been told of a source gets its data. The pod's settings can be stale, so any sign
    /// that the instance has had its own master takes precedence.
    pub fn replication_source(&self, peers: &PeerReports) -> ReplicationSource {
        match self.position {
            _ if self.known_epoch > 0 || peers.named_master().is_some() => ReplicationSource::Instance,
            Some(position) if position.epoch > 0 => ReplicationSource::OwnData,
            _ => ReplicationSource::Source,
        }
    }

    /// Records the offset reached from the source. If the source is given up, the pod with most of its data is elected.
    pub fn note_following_source(&mut self) {
        if let Some(info) = self.loaded().filter(|info| info.is_linked()) {
            self.position = Some(Position { epoch: 0, offset: info.offset, as_master: false, exact: true });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn only_a_pod_without_a_history_of_its_own_follows_a_source() {
        let state = |epoch: Option<u64>| {
            DataState::new([10, 0, 0, 1].into(), epoch.map(|epoch| Position { epoch, ..Position::default() }))
        };
        let nobody = PeerReports::default();
        assert_eq!(state(None).replication_source(&nobody), ReplicationSource::Source);
        assert_eq!(state(Some(0)).replication_source(&nobody), ReplicationSource::Source);
        assert_eq!(state(Some(1)).replication_source(&nobody), ReplicationSource::OwnData);
        let mut exited = state(None);
        exited.note_elected(1, Instant::now());
        exited.note_exit(None);
        assert_eq!(exited.replication_source(&nobody), ReplicationSource::Instance);
    }
}
