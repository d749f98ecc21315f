//! Counts the sessions, and those that have yet to carry out a hold.

use std::time::Duration;

use tokio::sync::watch;

/// A few times what a new connection costs the gateway and the server.
const BETWEEN_TURNS: Duration = Duration::from_micros(400);
/// After so many, the turns begin again, so that all fit in a stage of a hold.
const TURNS: u32 = 1000;

/// The count.
#[derive(Clone, Default)]
pub struct RollCall(watch::Sender<Roll>);

#[derive(Default)]
struct Roll {
    sessions: usize,
    call: u64,
    missing: usize,
    /// How many sessions have taken a turn in this call.
    turns: u32,
}

/// One session's place in the count. It leaves when this is dropped.
pub struct Seat {
    roll_call: RollCall,
    answered: u64,
}

impl RollCall {
    /// Returns a seat, unless there are `limit` already. It counts as having answered the present call.
    pub fn join(&self, limit: usize) -> Option<Seat> {
        let mut seat = None;
        self.0.send_if_modified(|roll| {
            if roll.sessions < limit {
                roll.sessions += 1;
                seat = Some(Seat { roll_call: self.clone(), answered: roll.call });
            }
            false
        });
        seat
    }

    /// Returns the number of sessions.
    pub fn sessions(&self) -> usize {
        self.0.borrow().sessions
    }

    /// Begins a call that every session must answer, and returns its number.
    pub fn begin(&self) -> u64 {
        self.0.send_modify(|roll| (roll.call, roll.missing, roll.turns) = (roll.call + 1, roll.sessions, 0));
        self.0.borrow().call
    }

    /// Waits until every session has answered the last call, or has left.
    pub async fn all_answered(&self) {
        let _ = self.0.subscribe().wait_for(|roll| roll.missing == 0).await;
    }

    /// Waits until there is no session.
    pub async fn all_gone(&self) {
        let _ = self.0.subscribe().wait_for(|roll| roll.sessions == 0).await;
    }
}

impl Seat {
    /// Returns how long to wait with a new connection. If all sessions opened theirs at once, requests would queue
    /// behind that for longer than the change of master takes.
    pub fn take_turn(&self) -> Duration {
        let mut turn = 0;
        self.roll_call.0.send_if_modified(|roll| {
            (turn, roll.turns) = (roll.turns, (roll.turns + 1) % TURNS);
            false
        });
        BETWEEN_TURNS * turn
    }

    /// Answers this call, if it is still the last.
    pub fn answer(&mut self, call: u64) {
        self.roll_call.0.send_if_modified(|roll| {
            let is_due = roll.call == call && self.answered < call;
            if is_due {
                (self.answered, roll.missing) = (call, roll.missing - 1);
            }
            is_due && roll.missing == 0
        });
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.roll_call.0.send_modify(|roll| {
            roll.sessions -= 1;
            roll.missing -= usize::from(self.answered < roll.call);
        });
    }
}
