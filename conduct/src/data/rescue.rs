//! Keeping a copy of what a deposed master holds, before a full sync replaces it.

use redisop_topology::info::Info;

use super::Step;

/// Each with the epoch in which the server led.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rescue {
    Due(u64),
    Saving(u64),
}

impl Rescue {
    /// What comes before the server may follow `successor`. Empty while it has to wait, and `None` once it may.
    pub fn steps(self, own: &Info, successor: &Info) -> Option<Vec<Step>> {
        Some(match self {
            _ if successor.continues(own) => return None,
            Self::Due(epoch) if own.appending => vec![Step::KeepFiles(epoch)],
            _ if own.saving => vec![],
            Self::Due(_) => vec![Step::TakeSnapshot],
            Self::Saving(_) if own.save_failing => return None,
            Self::Saving(epoch) => vec![Step::KeepFiles(epoch)],
        })
    }

    /// A step that has failed counts too: a full disk must not keep the server from following.
    pub fn after(self, step: &Step) -> Option<Self> {
        match (self, step) {
            (Self::Due(epoch), Step::TakeSnapshot) => Some(Self::Saving(epoch)),
            (_, Step::KeepFiles(_)) => None,
            _ => Some(self),
        }
    }
}
