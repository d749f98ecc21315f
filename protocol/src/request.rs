//! What every request to an agent has in common. Each needs the operator's password as a bearer token.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A request that an agent accepts as JSON in a `POST` to [`Self::PATH`].
pub trait Request: Serialize + DeserializeOwned + Send + 'static {
    const PATH: &'static str;
    /// How long the caller waits for the reply.
    const TIMEOUT: Duration;
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

/// The body of a `409 Conflict`: the agent has changed nothing, or has undone it, unless it is `undecided`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// The request may have been carried out earlier, or may still be. Only the reports can tell.
    #[serde(default)]
    pub undecided: bool,
}

impl Refusal {
    /// Returns a refusal after which nothing has changed.
    pub fn new(reason: impl ToString) -> Self {
        Self { message: reason.to_string(), undecided: false }
    }
}
