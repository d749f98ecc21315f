//! When a data pod follows a master that is not of its instance.

use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::Position;

use super::DataState;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicationSource {
    Source,
    /// Its files are from a time when the instance had a master. A sync would replace them.
    OwnData,
    /// The instance has a master, or has had one.
    Instance,
}

impl DataState {
    /// For a pod that has been told of a source. That word can be stale, so what the pods know goes first.
    pub fn replication_source(&self, peers: &PeerReports) -> ReplicationSource {
        match self.position {
            _ if self.known_epoch > 0 || peers.named_master().is_some() => ReplicationSource::Instance,
            Some(position) if position.epoch > 0 => ReplicationSource::OwnData,
            _ => ReplicationSource::Source,
        }
    }

    /// So that, if the source is given up, the pod that has most of its data is elected.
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
