//! The state of the server process that an agent runs.

use serde::{Deserialize, Serialize};

/// The state of a server process. `T` is what a running one has answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "state")]
pub enum Process<T> {
    /// Not started, for this reason.
    Waiting {
        reason: String,
    },
    /// Started, but the server has not answered yet.
    Starting,
    /// The server has stopped answering.
    Silent,
    Running(T),
}

impl<T> Process<T> {
    /// Returns the server's last answer, if it runs and answers.
    pub fn running(&self) -> Option<&T> {
        match self {
            Self::Running(state) => Some(state),
            _ => None,
        }
    }

    /// Returns true if the server has not been started.
    pub fn is_waiting(&self) -> bool {
        matches!(self, Self::Waiting { .. })
    }
}
