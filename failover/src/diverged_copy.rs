//! Keeping a copy of what a deposed master holds, before a full sync replaces it.

use redisop_protocol::info::Info;

/// The progress of the copy. Each variant has the epoch in which the server was the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DivergedCopy {
    Due(u64),
    Saving(u64),
}

/// One step towards a copy of a deposed master's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyStep {
    TakeSnapshot,
    /// Keep the files as a copy of what the server held as the master of this epoch.
    KeepFiles(u64),
}

impl DivergedCopy {
    /// Returns true if `successor` has all that the server holds, or if the snapshot has failed.
    pub fn is_pointless(self, own: &Info, successor: Option<&Info>) -> bool {
        let has_failed = matches!(self, Self::Saving(_)) && !own.saving && own.save_failing;
        has_failed || successor.is_some_and(|successor| successor.continues(own))
    }

    /// Returns the next step, or `None` while the server is saving.
    pub fn next_step(self, own: &Info) -> Option<CopyStep> {
        match self {
            Self::Due(epoch) if own.appending => Some(CopyStep::KeepFiles(epoch)),
            _ if own.saving => None,
            Self::Due(_) => Some(CopyStep::TakeSnapshot),
            Self::Saving(epoch) => Some(CopyStep::KeepFiles(epoch)),
        }
    }

    /// Returns the state after a step, or `None` once the copy is done. A failed step counts too: a full disk must not
    /// keep the server from following the new master.
    pub fn after(self, step: CopyStep) -> Option<Self> {
        match (self, step) {
            (Self::Due(epoch) | Self::Saving(epoch), CopyStep::TakeSnapshot) => Some(Self::Saving(epoch)),
            (_, CopyStep::KeepFiles(_)) => None,
        }
    }
}
