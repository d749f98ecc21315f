//! What a master tells the pods that it polls, so that they know when its lease has run out.

use std::time::Duration;

/// A renewal of the lease. A master sends one with each poll while its server is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renewal {
    /// The epoch in which the sender is the master.
    pub epoch: u64,
    /// How long after this poll the receiver may take the lease to have expired. The master states it, because pods
    /// get a changed `downAfter` at different times.
    pub duration: Duration,
}

/// The lower bound for `downAfter`. A single retransmitted packet already takes 200 ms.
pub const LEAST_DOWN_AFTER: Duration = Duration::from_millis(500);
