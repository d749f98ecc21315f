//! Asks the Sentinels for their votes. [`crate::ballot`] has the rules.

use std::net::IpAddr;

use futures::future::join_all;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::sentinel::Vote;

use super::agent::DataAgent;
use super::host::{DataHost, SentinelConnection};
use crate::ballot::{self, NoVotes, Voter};
use crate::io::Network;
use crate::lease;
use crate::voters::voter_id;

impl<H: DataHost> DataAgent<H> {
    /// Wins the votes for an epoch higher than `above`, and returns it. Fails if a Sentinel names a master of a later
    /// epoch than `replaced`.
    pub(super) async fn win_votes(&mut self, peers: &PeerReports, replaced: u64, above: u64) -> Result<u64, NoVotes> {
        let (host, settings, now) = (&self.host, self.host.settings(), self.now());
        let me = &voter_id(settings, &host.member().pod);
        let canvass = async |ip: IpAddr, name: &str, named: IpAddr| {
            let mut sentinel = host.connect_sentinel(ip).await?;
            // Read the vote first, so that an election that starts in between shows in the view.
            let last_vote = sentinel.ask_for_vote(named, 0, me).await?;
            let view = sentinel.view(&settings.sentinel.master_name).await?;
            anyhow::Ok(((ip, sentinel), Voter { id: voter_id(settings, name), last_vote, view }))
        };
        // A Sentinel that has died with the master's node would hold up the election until its call times out.
        let has_expired = peers.sentinel_pods().any(|(_, _, sentinel)| sentinel.expired_lease == Some(replaced));
        let is_alive = |ip: &IpAddr| peers.heard.get(ip).is_some_and(|at| now - *at < lease::duration(settings));
        let calls = peers
            .sentinel_pods()
            .filter(|(ip, ..)| !has_expired || is_alive(ip))
            .filter_map(|(ip, report, sentinel)| Some(canvass(ip, &report.pod, sentinel.server.running()?.master)));
        let (mut sentinels, voters): (Vec<(IpAddr, H::Sentinel)>, Vec<Voter>) =
            join_all(calls).await.into_iter().flatten().unzip();

        let election = async {
            let epoch = self.ballot.next_epoch(&voters, settings, replaced, host.network().now())?.max(above + 1);
            let requests = sentinels
                .iter_mut()
                .zip(&voters)
                .map(|((_, sentinel), voter)| sentinel.ask_for_vote(voter.view.master, epoch, me));
            let votes: Vec<Vote> = join_all(requests).await.into_iter().flatten().collect();
            ballot::count(&votes, &Vote { candidate: Some(me.clone()), epoch }, &voters, settings)
        };
        let outcome = election.await;
        for (ip, sentinel) in sentinels {
            host.keep_sentinel(ip, sentinel).await;
        }
        outcome
    }
}
