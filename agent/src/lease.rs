//! Times the master's lease in the background, so that nothing the agent's loop waits for can make it look expired.

use std::time::{Duration, Instant};

use redisop_failover::lease::{LeaseState, LeaseTimer};
use redisop_protocol::lease::Renewal;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

/// Returns where the HTTP server is to send the renewals, and the state that follows from them.
pub fn start_timer() -> (mpsc::Sender<Renewal>, watch::Receiver<LeaseState>) {
    let (renewals, mut received) = mpsc::channel(16);
    let (state, current) = watch::channel(LeaseState::default());
    tokio::spawn(async move {
        let mut timer = LeaseTimer::default();
        loop {
            match timeout(timer.next_check().unwrap_or(Duration::MAX), received.recv()).await {
                Ok(Some(renewal)) => timer.note_renewal(renewal, Instant::now()),
                Ok(None) => return,
                Err(_) => {}
            }
            let now = timer.advance(Instant::now());
            state.send_if_modified(|state| std::mem::replace(state, now) != now);
        }
    });
    (renewals, current)
}
