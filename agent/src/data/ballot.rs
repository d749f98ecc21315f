//! Asking the Sentinels for their votes.

use std::net::IpAddr;
use std::time::Instant;

use futures::future::join_all;
use redisop_client::server::{Server, ServerError};
use redisop_failover::ballot::{self, NoVotes, Voter};
use redisop_failover::lease;
use redisop_failover::voters::voter_id;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::sentinel::Vote;

use super::Agent;

impl Agent {
    /// Returns an epoch that is higher than `above`. No Sentinel may name a master of a later epoch than `replaced`.
    pub(super) async fn win_votes(&mut self, peers: &PeerReports, replaced: u64, above: u64) -> Result<u64, NoVotes> {
        let (settings, connections) = (&self.pod.settings, &self.sentinels);
        let me = &voter_id(settings, &self.pod.name);
        let canvass = async |ip: IpAddr, name: &str, named: IpAddr| {
            let mut sentinel = connections.connect(ip).await?;
            // In this order: an election that starts in between shows in the view.
            let last_vote = sentinel.ask_for_vote(named, 0, me).await?;
            let view = sentinel.sentinel_view(&settings.sentinel.master_name).await?;
            Ok::<_, ServerError>(((ip, sentinel), Voter { id: voter_id(settings, name), last_vote, view }))
        };
        // A Sentinel that has died with the master's node would hold up the election until its call times out.
        let has_expired = peers.sentinel_pods().any(|(_, _, sentinel)| sentinel.expired_lease == Some(replaced));
        let is_alive = |ip: &IpAddr| peers.heard.get(ip).is_some_and(|at| at.elapsed() < lease::duration(settings));
        let calls = peers
            .sentinel_pods()
            .filter(|(ip, ..)| !has_expired || is_alive(ip))
            .filter_map(|(ip, report, sentinel)| Some(canvass(ip, &report.pod, sentinel.server.running()?.master)));
        let (mut sentinels, voters): (Vec<(IpAddr, Server)>, Vec<Voter>) =
            join_all(calls).await.into_iter().flatten().unzip();

        let election = async {
            let epoch = self.ballot.next_epoch(&voters, settings, replaced, Instant::now())?.max(above + 1);
            let requests = sentinels
                .iter_mut()
                .zip(&voters)
                .map(|((_, sentinel), voter)| sentinel.ask_for_vote(voter.view.master, epoch, me));
            let votes: Vec<Vote> = join_all(requests).await.into_iter().flatten().collect();
            ballot::count(&votes, &Vote { candidate: Some(me.clone()), epoch }, &voters, settings)
        };
        let outcome = election.await;
        for (ip, sentinel) in sentinels {
            connections.keep(ip, sentinel).await;
        }
        outcome
    }
}
