//! Runs a pod's slot moves beside its agent's loop, one at a time.

use std::pin::pin;

use anyhow::Result;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::future::{Either, select};

use super::host::NodeHost;
use super::slot_move::SlotMove;

type Job<H> = (SlotMove<H>, oneshot::Sender<Result<()>>);

/// The agent's side of its moves.
pub struct Moves<H: NodeHost> {
    jobs: mpsc::UnboundedSender<Job<H>>,
    /// Gets the outcome of the move under way. Dropping it aborts the move.
    running: Option<oneshot::Receiver<Result<()>>>,
    /// How many moves in a row have failed.
    pub(super) failures: u32,
}

/// The other side, which the agent's caller runs as a task of its own.
pub struct MoveRunner<H: NodeHost>(mpsc::UnboundedReceiver<Job<H>>);

impl<H: NodeHost> Moves<H> {
    pub(super) fn new() -> (Self, MoveRunner<H>) {
        let (jobs, received) = mpsc::unbounded();
        (Self { jobs, running: None, failures: 0 }, MoveRunner(received))
    }

    /// Waits for the outcome of the move under way, which goes to `note_move_ended`. It is pending while nothing moves.
    pub async fn ended(&mut self) -> Result<()> {
        let Some(running) = &mut self.running else { return std::future::pending().await };
        let outcome = running.await;
        self.running = None;
        outcome?
    }

    pub(super) fn is_moving(&self) -> bool {
        self.running.is_some()
    }

    pub(super) fn begin(&mut self, slot_move: SlotMove<H>) {
        let (outcome, running) = oneshot::channel();
        // Without a runner, the outcome's sender is dropped here, and the move counts as failed.
        let _ = self.jobs.unbounded_send((slot_move, outcome));
        self.running = Some(running);
    }

    pub(super) fn abort(&mut self) {
        self.running = None;
    }
}

impl<H: NodeHost> MoveRunner<H> {
    /// Runs each move that the agent begins, for as long as the agent exists.
    pub async fn run(mut self) {
        while let Some((slot_move, mut reply)) = self.0.next().await {
            let outcome = match select(reply.cancellation(), pin!(slot_move.run())).await {
                Either::Left(_) => continue,
                Either::Right((outcome, _)) => outcome,
            };
            let _ = reply.send(outcome);
        }
    }
}
