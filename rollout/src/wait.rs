//! The reasons why planned work waits, and how long it waits before it repeats a handover.

use std::time::Duration;

use redisop_api::duration;
use redisop_api::problem::Problem;

const LONGEST_BACKOFF: Duration = Duration::from_secs(120);

/// Why a rollout, a restart or a failover cannot take its next step. The text is what the status shows.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("{}", .0.message)]
    Problem(Problem),
    #[error("the instance is paused")]
    Paused,
    #[error("changes to its objects are taking effect")]
    Applying,
    #[error("all must stay healthy for {}", duration::format(*.0))]
    Settling(Duration),

    // Other work goes first.
    #[error("a failover goes first")]
    Failover,
    #[error("the restart {0} is running")]
    RunningRestart(String),
    #[error("the restart {0} goes first")]
    QueuedRestart(String),
    #[error("a requested restart goes first")]
    RequestedRestart,
    #[error("a full restart is stopping the pods")]
    FullRestart,
    #[error("the scale-in goes first")]
    ScaleIn,
    #[error("slots are being moved")]
    MovingSlots,
    #[error("other instances are rolling, as many as may at once")]
    NoPermit,

    // A pod is not ready for the step.
    #[error("{0} is stopping")]
    Stopping(String),
    #[error("{0} cannot be asked")]
    Unreachable(String),
    #[error("{0} has not taken the current settings")]
    SettingsLag(String),

    // The step would lose data.
    #[error("{0} may not save its data")]
    MayNotSave(String),
    #[error("the PVC {pvc} has been deleted, and its data goes when {pod} does")]
    DeletedPvc { pvc: String, pod: String },
    #[error("{0} has no PVC yet, and its data goes when it does")]
    NoPvc(String),
    #[error(
        "the data would not fit in the new spec.resources.limits.memory; raise it, or first shrink the data, \
         as by a lower config.maxmemory"
    )]
    TooLittleMemory,

    // Kubernetes would not let the pod be replaced.
    #[error("the PodDisruptionBudget {0} lets no pod go")]
    ExhaustedPdb(String),
    #[error("{pod} stays, since its successor would be refused: {refusal}")]
    RefusedSuccessor { pod: String, refusal: String },
    #[error("a new pod could not start")]
    CannotStart,
}

/// Returns the pause after this many handovers have failed: `first`, and then twice as long each time, up to two
/// minutes. Even a handover that is rolled back pauses the clients.
pub fn handover_backoff(first: Duration, attempts: u32) -> Duration {
    (first * 2u32.pow(attempts.clamp(1, 10) - 1)).min(LONGEST_BACKOFF)
}
