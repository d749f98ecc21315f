//! The state of the server process that an agent runs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "state")]
pub enum Process<T> {
    /// Not started, for this reason.
    Waiting {
        reason: String,
    },
    /// Started, but it has not answered yet.
    Starting,
    /// It has stopped answering.
    Silent,
    Running(T),
}

impl<T> Process<T> {
    pub fn running(&self) -> Option<&T> {
        match self {
            Self::Running(state) => Some(state),
            _ => None,
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self, Self::Waiting { .. })
    }
}
