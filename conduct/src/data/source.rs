//! When a data pod follows a master that is not of its instance.

use redisop_topology::picture::Picture;
use redisop_topology::report::Position;

use super::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allegiance {
    Source,
    /// Its files are from a time when the instance had a master. A sync would replace them.
    OwnData,
    /// The instance has a master, or has had one.
    Instance,
}

impl State {
    /// For a pod that has been told of a source. That word can be stale, so what the pods know goes first.
    pub fn allegiance(&self, picture: &Picture) -> Allegiance {
        match self.position {
            _ if self.known_epoch > 0 || picture.leader().is_some() => Allegiance::Instance,
            Some(position) if position.epoch > 0 => Allegiance::OwnData,
            _ => Allegiance::Source,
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
            State::new([10, 0, 0, 1].into(), epoch.map(|epoch| Position { epoch, ..Position::default() }))
        };
        let nobody = Picture::default();
        assert_eq!(state(None).allegiance(&nobody), Allegiance::Source);
        assert_eq!(state(Some(0)).allegiance(&nobody), Allegiance::Source);
        assert_eq!(state(Some(1)).allegiance(&nobody), Allegiance::OwnData);
        let mut exited = state(None);
        exited.note_elected(1, Instant::now());
        exited.note_exit(None);
        assert_eq!(exited.allegiance(&nobody), Allegiance::Instance);
    }
}
