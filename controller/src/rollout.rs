//! The rollout engine: take the next pod that must go, if the gate is open, and hand over first if it leads.
//!
//! It knows no database and keeps no state. A driver answers from one observation, so the same observation always gives
//! the same step, and a controller that dies between two steps loses nothing.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub must_go: bool,
    pub leads: bool,
    pub is_stopping: bool,
    /// It is not ready and not on its way to be, unlike one that loads or syncs.
    pub is_broken: bool,
}

pub trait Driver {
    /// In the order in which they go, leaders aside.
    fn members(&self) -> Vec<Member>;

    /// Why a working member cannot be spared now.
    fn gate(&self) -> Result<(), String>;

    /// Whether this broken member can go though the gate is shut: nothing that it holds or does would be missed.
    fn can_repair(&self, member: &Member) -> bool;

    /// Whether the leader has anyone to hand over to, once the gate is open.
    fn has_successor(&self) -> bool;
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Replace(String),
    HandOver { from: String },
    Wait(Wait),
    Done,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Wait {
    Stopping(String),
    GateShut(String),
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopping(member) => write!(f, "{member} is stopping"),
            Self::GateShut(reason) => f.write_str(reason),
        }
    }
}

pub fn next_step(driver: &impl Driver) -> Step {
    let members = driver.members();
    let going = || members.iter().filter(|member| member.must_go && !member.is_stopping);
    // The gate holds back disruption, never repair.
    if let Some(broken) = going().find(|member| member.is_broken && !member.leads && driver.can_repair(member)) {
        return Step::Replace(broken.name.clone());
    }
    if let Some(stopping) = members.iter().find(|member| member.is_stopping) {
        return Step::Wait(Wait::Stopping(stopping.name.clone()));
    }
    match (driver.gate(), going().min_by_key(|member| member.leads)) {
        // Also after the last member: a rollout is done when all is well again.
        (Err(reason), _) => Step::Wait(Wait::GateShut(reason)),
        (Ok(()), None) => Step::Done,
        (Ok(()), Some(leader)) if leader.leads && driver.has_successor() => {
            Step::HandOver { from: leader.name.clone() }
        }
        (Ok(()), Some(member)) => Step::Replace(member.name.clone()),
    }
}
