//! The rollout engine. It picks the next pod to replace, once the gate (the driver's health check) is open. If that pod
//! is the primary, it hands over first.
//!
//! The engine knows no database and keeps no state. A driver answers from one observation, so the same observation
//! always gives the same step, and a controller that dies between two steps loses nothing.

use crate::wait::Wait;

/// One pod, as the engine sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    /// All members of a lower stage, its primary included, are replaced before any of a higher stage.
    pub stage: u8,
    /// Where there are several primaries, each hands over within its group.
    pub group: u32,
    /// True if the pod must be replaced.
    pub must_go: bool,
    pub is_primary: bool,
    pub tenure: Tenure,
    /// True if the pod could take over as primary now.
    pub is_in_sync: bool,
    pub is_stopping: bool,
    /// True if the pod is not ready and is making no progress, unlike one that is loading or syncing.
    pub is_broken: bool,
}

/// Whether a pod will stay where it is, ordered from the best place for a primary to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenure {
    #[default]
    Staying,
    /// The pod's node is retiring.
    Retiring,
    /// A scale-down is removing the pod.
    Leaving,
}

/// Describes one observation of a database to the engine.
pub trait Driver {
    /// Returns the members in the order of replacement. The engine reorders only by stage, and puts primaries last.
    fn members(&self) -> Vec<Member>;

    /// Returns `Ok` if a working member can be taken down now (the gate is open), or else the reason why not.
    fn gate(&self) -> Result<(), Wait>;

    /// Returns true if this broken member may be replaced while the gate is shut, because nothing depends on its data
    /// or its work.
    fn can_repair(&self, member: &Member) -> bool;

    /// Returns true if the primary has a member to hand over to, once the gate is open.
    fn has_successor(&self) -> bool;
}

/// What a rollout should do next. Pods are given by name.
#[derive(Debug, PartialEq)]
pub enum RolloutStep {
    Replace(String),
    /// Hand the primary's role to the member of `among` that has the least lag.
    HandOver {
        from: String,
        among: Vec<String>,
    },
    Wait(Wait),
    Done,
}

/// Returns the next step. Repairs come first, then handovers to a better place, and then replacements in order.
pub fn next_step(driver: &impl Driver) -> RolloutStep {
    let members = driver.members();
    let going = || members.iter().filter(|member| member.must_go && !member.is_stopping);
    // A shut gate blocks taking down a working pod, but not replacing a broken one.
    if let Some(broken) = going().find(|member| member.is_broken && !member.is_primary && driver.can_repair(member)) {
        return RolloutStep::Replace(broken.name.clone());
    }
    // A handover to a better place takes no copy of the data offline, so it does not wait for the gate either.
    let mut primaries = members.iter().filter(|member| member.is_primary && !member.is_stopping);
    if let Some(primary) =
        primaries.find(|primary| successors(primary, &members).any(|each| is_better_placed(each, primary)))
    {
        return hand_over(primary, &members);
    }
    if let Some(stopping) = members.iter().find(|member| member.is_stopping) {
        return RolloutStep::Wait(Wait::Stopping(stopping.name.clone()));
    }
    match (driver.gate(), going().min_by_key(|member| (member.stage, member.is_primary))) {
        // Wait after the last member too: a rollout is done only when everything is healthy again.
        (Err(reason), _) => RolloutStep::Wait(reason),
        (Ok(()), None) => RolloutStep::Done,
        (Ok(()), Some(primary)) if primary.is_primary && driver.has_successor() => hand_over(primary, &members),
        (Ok(()), Some(member)) => RolloutStep::Replace(member.name.clone()),
    }
}

fn successors<'a>(primary: &Member, members: &'a [Member]) -> impl Iterator<Item = &'a Member> {
    let fellows = members.iter().filter(|member| member.group == primary.group);
    fellows.filter(|member| member.is_in_sync && !member.is_primary && !member.is_stopping)
}

fn is_better_placed(member: &Member, primary: &Member) -> bool {
    // Such a member is a former primary that had to hand over to a worse place. If it got the role back, it would never
    // be replaced.
    let is_about_to_go = member.must_go && !primary.must_go && primary.tenure != Tenure::Leaving;
    member.tenure < primary.tenure && !is_about_to_go
}

fn hand_over(primary: &Member, members: &[Member]) -> RolloutStep {
    // A successor that is leaving or must be replaced would mean another handover later.
    let drawbacks = |member: &Member| (member.tenure, member.must_go);
    let fewest = successors(primary, members).map(drawbacks).min();
    let among = successors(primary, members).filter(|member| Some(drawbacks(member)) == fewest);
    RolloutStep::HandOver { from: primary.name.clone(), among: among.map(|member| member.name.clone()).collect() }
}

/// Returns the steps that [`next_step`] gives for these members if each step succeeds, up to the first wait.
pub fn preview(members: Vec<Member>) -> Vec<RolloutStep> {
    let (mut smooth, mut steps) = (Smooth(members), vec![]);
    loop {
        // A scale-in removes its pods once none of them is a primary.
        smooth.0.retain(|member| member.is_primary || member.tenure != Tenure::Leaving);
        let step = next_step(&smooth);
        for member in &mut smooth.0 {
            match &step {
                RolloutStep::Replace(name) if *name == member.name => {
                    (member.must_go, member.is_broken) = (false, false)
                }
                RolloutStep::Replace(_) => {}
                RolloutStep::HandOver { from, .. } if *from == member.name => member.is_primary = false,
                RolloutStep::HandOver { among, .. } => member.is_primary |= among.first() == Some(&member.name),
                RolloutStep::Wait(_) | RolloutStep::Done => return steps,
            }
        }
        if step == RolloutStep::Done {
            return steps;
        }
        steps.push(step);
    }
}

/// The driver for [`preview`], whose gate is always open.
struct Smooth(Vec<Member>);

impl Driver for Smooth {
    fn members(&self) -> Vec<Member> {
        self.0.clone()
    }

    fn gate(&self) -> Result<(), Wait> {
        Ok(())
    }

    fn can_repair(&self, _: &Member) -> bool {
        true
    }

    fn has_successor(&self) -> bool {
        self.0.iter().filter(|member| member.is_primary).all(|primary| successors(primary, &self.0).next().is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn three(change: impl FnOnce(&mut [Member])) -> Vec<RolloutStep> {
        let member =
            |name: &str| Member { name: name.into(), is_primary: name == "a", is_in_sync: true, ..Member::default() };
        let mut members = ["a", "b", "c"].map(member);
        change(&mut members);
        preview(members.into())
    }

    fn to(among: &[&str]) -> RolloutStep {
        RolloutStep::HandOver { from: "a".into(), among: among.iter().map(|name| name.to_string()).collect() }
    }

    #[test]
    fn the_leader_goes_last_and_hands_over_to_a_member_that_stays() {
        let steps = three(|members| {
            members.iter_mut().for_each(|member| member.must_go = true);
            members[1].tenure = Tenure::Retiring;
        });
        let replace = |name: &str| RolloutStep::Replace(name.into());
        assert_eq!(steps, [replace("b"), replace("c"), to(&["c"]), replace("a")]);
    }

    #[test]
    fn a_leader_that_has_only_retiring_successors_gets_the_role_back_after_it_has_gone() {
        let steps = three(|members| {
            members[0].must_go = true;
            members[1..].iter_mut().for_each(|member| member.tenure = Tenure::Retiring);
        });
        let back = RolloutStep::HandOver { from: "b".into(), among: vec!["a".into()] };
        assert_eq!(steps, [to(&["b", "c"]), RolloutStep::Replace("a".into()), back]);
    }

    #[test]
    fn a_leader_leaves_a_retiring_node_only_for_one_that_stays() {
        assert_eq!(three(|members| members[0].tenure = Tenure::Retiring), [to(&["b", "c"])]);
        assert_eq!(three(|members| members.iter_mut().for_each(|member| member.tenure = Tenure::Retiring)), []);
    }
}
