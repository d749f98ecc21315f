//! The rules by which an agent wins the Sentinels' votes for a new epoch, as a Sentinel would before a failover.
//!
//! A Sentinel votes once in an epoch and then starts no failover for a while, so nobody else can promote a replica at
//! the same time.

use std::time::Instant;

use redisop_protocol::sentinel::{SentinelView, Vote, needed_for_failover};
use redisop_protocol::settings::Settings;

use crate::voters::is_voter;

/// Why the agent has not won the Sentinels' votes.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoVotes {
    #[error("{answering} Sentinels answer, and {needed} must agree")]
    TooFew { answering: usize, needed: usize },
    #[error("the Sentinels are failing over themselves")]
    FailingOver,
    #[error("a Sentinel names another master")]
    OtherMaster,
    #[error("a Sentinel that cannot be reached may be failing over")]
    UnseenElection,
    #[error("{won} Sentinels gave their vote, and {needed} must")]
    Outvoted { won: usize, needed: usize },
}

/// A Sentinel that has answered, with its state just before the election.
pub struct Voter {
    pub id: String,
    pub last_vote: Vote,
    pub view: SentinelView,
}

/// What an agent remembers between its attempts to win the votes.
#[derive(Default)]
pub struct Ballot {
    /// The epoch of a vote for a Sentinel that we cannot reach, and when we first saw it.
    unseen: Option<(u64, Instant)>,
}

impl Ballot {
    /// Returns the epoch to ask votes for. Fails if too few Sentinels answer, if one may be failing over, or if one
    /// names a master of a later epoch than `replaced`.
    pub fn next_epoch(
        &mut self,
        voters: &[Voter],
        settings: &Settings,
        replaced: u64,
        now: Instant,
    ) -> Result<u64, NoVotes> {
        let needed = needed(voters, settings);
        if voters.len() < needed {
            return Err(NoVotes::TooFew { answering: voters.len(), needed });
        }
        if voters.iter().any(|voter| voter.view.failing_over) {
            return Err(NoVotes::FailingOver);
        }
        if voters.iter().any(|voter| voter.view.epoch > replaced) {
            return Err(NoVotes::OtherMaster);
        }

        // Any two majorities overlap, so a Sentinel that won an election out of our sight has a vote that we can see.
        let settled = voters.iter().map(|voter| voter.view.epoch).max().unwrap_or(0);
        let is_for_an_unseen_sentinel = |voter: &&Voter| {
            let is_candidate = |id: &String| voter.last_vote.candidate.as_ref() == Some(id);
            voter.view.peers.iter().any(|peer| is_candidate(&peer.id))
                && !voters.iter().any(|seen| is_candidate(&seen.id))
        };
        let open = voters.iter().filter(is_for_an_unseen_sentinel).map(|voter| voter.last_vote.epoch).max();
        if let Some(epoch) = open.filter(|epoch| *epoch > settled) {
            self.unseen.take_if(|(known, _)| *known != epoch);
            // That Sentinel gives up after one timeout each for being elected, sending the promotion and seeing it.
            if now - self.unseen.get_or_insert((epoch, now)).1 < settings.sentinel.failover_timeout * 3 {
                return Err(NoVotes::UnseenElection);
            }
        }
        Ok(voters.iter().map(|voter| voter.last_vote.epoch).fold(settled, u64::max) + 1)
    }
}

/// Returns the epoch of `ours`, if enough of the votes equal it.
pub fn count(votes: &[Vote], ours: &Vote, voters: &[Voter], settings: &Settings) -> Result<u64, NoVotes> {
    let (won, needed) = (votes.iter().filter(|vote| *vote == ours).count(), needed(voters, settings));
    if won < needed { Err(NoVotes::Outvoted { won, needed }) } else { Ok(ours.epoch) }
}

fn needed(voters: &[Voter], settings: &Settings) -> usize {
    let known_to = |voter: &Voter| voter.view.peers.iter().filter(|peer| is_voter(settings, peer)).count() as u32 + 1;
    let sentinels = voters.iter().map(known_to).fold(settings.sentinels, u32::max);
    needed_for_failover(sentinels, settings.sentinel.quorum) as usize
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use redisop_topology::fixtures::{Scene, data_ip};

    use super::*;

    fn voters(count: u8) -> Vec<Voter> {
        let voter = |ordinal: u8| {
            let last_vote = Vote { candidate: None, epoch: 0 };
            Voter { id: format!("id{ordinal}"), last_vote, view: Scene::healthy().view(ordinal).clone() }
        };
        (0..count).map(voter).collect()
    }

    fn decide(ballot: &mut Ballot, voters: &[Voter], now: Instant) -> Result<u64, NoVotes> {
        ballot.next_epoch(voters, &Scene::healthy().settings(), 5, now)
    }

    #[test]
    fn the_epoch_is_above_an_aborted_election() {
        let mut voters = voters(3);
        assert_eq!(decide(&mut Ballot::default(), &voters, Instant::now()), Ok(6));
        voters[1].last_vote = Vote { candidate: Some("id2".into()), epoch: 8 };
        assert_eq!(decide(&mut Ballot::default(), &voters, Instant::now()), Ok(9));
    }

    #[test]
    fn it_stands_down_without_a_majority_or_when_sentinels_act() {
        let decide = |voters: &[Voter]| decide(&mut Ballot::default(), voters, Instant::now());
        assert_eq!(decide(&voters(1)), Err(NoVotes::TooFew { answering: 1, needed: 2 }));
        let mut voters = voters(3);
        (voters[2].view.master, voters[2].view.epoch) = (data_ip(1), 6);
        assert_eq!(decide(&voters), Err(NoVotes::OtherMaster));
        voters[0].view.failing_over = true;
        assert_eq!(decide(&voters), Err(NoVotes::FailingOver));
    }

    #[test]
    fn sentinels_that_were_scaled_away_do_not_raise_the_majority() {
        let (mut voters, mut settings) = (voters(1), Scene::healthy().settings());
        (settings.sentinels, settings.sentinel.quorum) = (1, 1);
        assert_eq!(needed(&voters, &settings), 2);
        voters[0].view.peers.iter_mut().for_each(|peer| peer.reachable = false);
        assert_eq!(needed(&voters, &settings), 1);
    }

    #[test]
    fn it_sits_out_the_election_of_a_sentinel_that_it_cannot_reach() {
        let (mut ballot, mut voters, now) = (Ballot::default(), voters(2), Instant::now());
        voters[1].last_vote = Vote { candidate: Some("id2".into()), epoch: 6 };
        assert_eq!(decide(&mut ballot, &voters, now), Err(NoVotes::UnseenElection));
        assert_eq!(decide(&mut ballot, &voters, now + Duration::from_secs(8)), Err(NoVotes::UnseenElection));
        assert_eq!(decide(&mut ballot, &voters, now + Duration::from_secs(9)), Ok(7));
    }
}
