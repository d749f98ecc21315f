//! The reports of an instance's pods by address, and who leads according to them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Instant;

use crate::report::{Answer, DataReport, Report, SentinelReport, Unreachable};
use crate::sentinel::SentinelView;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PeerReports {
    pub answers: BTreeMap<IpAddr, Answer>,
    /// For each report, a time at or after which it was true. Only agents keep these.
    pub heard: BTreeMap<IpAddr, Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Master {
    pub ip: IpAddr,
    pub epoch: u64,
}

impl PeerReports {
    pub fn report(&self, ip: IpAddr) -> Option<&Report> {
        self.answers.get(&ip)?.as_ref().ok()
    }

    pub fn data(&self, ip: IpAddr) -> Option<&DataReport> {
        self.report(ip)?.data()
    }

    pub fn reports(&self) -> impl Iterator<Item = (IpAddr, &Report)> {
        self.answers.iter().filter_map(|(ip, answer)| Some((*ip, answer.as_ref().ok()?)))
    }

    pub fn data_pods(&self) -> impl Iterator<Item = (IpAddr, &Report, &DataReport)> {
        self.reports().filter_map(|(ip, report)| Some((ip, report, report.data()?)))
    }

    pub fn sentinel_pods(&self) -> impl Iterator<Item = (IpAddr, &Report, &SentinelReport)> {
        self.reports().filter_map(|(ip, report)| Some((ip, report, report.sentinel()?)))
    }

    pub fn running_sentinels(&self) -> impl Iterator<Item = (IpAddr, &SentinelView)> {
        self.sentinel_pods().filter_map(|(ip, _, sentinel)| Some((ip, sentinel.server.running()?)))
    }

    /// Whether something other than a data pod of this instance answers at an address.
    pub fn is_taken(&self, ip: IpAddr) -> bool {
        self.data(ip).is_none() && matches!(self.answers.get(&ip), Some(Ok(_) | Err(Unreachable::Stranger)))
    }

    /// Whether every address has answered or failed to.
    pub fn is_complete(&self) -> bool {
        !self.answers.values().any(|answer| *answer == Err(Unreachable::NotAsked))
    }

    /// Who is named in the highest epoch, by a Sentinel or by a data pod's own claim. It may be dead.
    pub fn named_master(&self) -> Option<Master> {
        let named = self.running_sentinels().map(|(_, view)| Master { ip: view.master, epoch: view.epoch });
        // The last of equals wins, so a pod that says it leads goes before a Sentinel's memory.
        named.chain(self.claims()).max_by_key(|leader| leader.epoch)
    }

    /// The data pods that say they lead.
    pub fn claims(&self) -> impl Iterator<Item = Master> {
        self.data_pods().filter_map(|(ip, _, data)| Some(Master { ip, epoch: data.master_epoch? }))
    }

    /// Whether two pods say that they lead in the highest epoch, so that neither gives way by itself.
    pub fn is_contested(&self) -> bool {
        self.named_master().is_some_and(|leader| self.claims().filter(|claim| claim.epoch == leader.epoch).count() > 1)
    }

    /// The epoch of a later master that has come and gone, while the present one and the Sentinels knew nothing of it.
    /// HAProxies and replicas that knew it do not go back.
    pub fn missed_epoch(&self) -> Option<u64> {
        let followed = self.data_pods().filter_map(|(_, _, data)| Some(data.position.filter(|_| data.synced)?.epoch));
        let routed = self.reports().filter_map(|(_, report)| Some(report.proxy()?.epoch));
        let master = self.master()?;
        followed.chain(routed).max().filter(|epoch| *epoch > master.epoch)
    }

    /// The master that replicas in sync still follow, if all of this many data pods but that one agree.
    pub fn followed(&self, data_pods: u32) -> Option<Master> {
        let mut followed = self
            .data_pods()
            .filter(|(_, _, data)| data.synced)
            .map(|(_, _, data)| Some(Master { ip: data.info()?.upstream.as_ref()?.ip?, epoch: data.position?.epoch }));
        let leader = followed.next()??;
        let others = self.data_pods().filter(|(ip, ..)| *ip != leader.ip).count() as u32;
        let is_latest =
            self.data_pods().all(|(_, _, data)| data.position.is_none_or(|each| each.epoch <= leader.epoch));
        (followed.all(|each| each == Some(leader)) && is_latest && others + 1 >= data_pods).then_some(leader)
    }

    /// The leader, if its own agent confirms that it takes writes.
    pub fn master(&self) -> Option<Master> {
        self.named_master().filter(|leader| self.data(leader.ip).is_some_and(DataReport::serves_as_master))
    }

    /// The target of a handover that its starter has completed, in the moment before the target says so itself.
    pub fn successor(&self) -> Option<Master> {
        let named = self.named_master().map_or(0, |leader| leader.epoch);
        self.data_pods().find_map(|(_, _, starter)| {
            let epoch = starter.last_handover.filter(|end| end.completed && end.epoch >= named)?.epoch;
            let ip = starter.info()?.upstream.as_ref()?.ip?;
            let target = self.data(ip)?;
            (target.synced && target.position?.epoch < epoch).then_some(Master { ip, epoch })
        })
    }

    /// The highest epoch that anyone has used or heard of.
    pub fn highest_epoch(&self) -> u64 {
        let stored = self.data_pods().filter_map(|(_, _, data)| Some(data.position?.epoch));
        let heard = self.sentinel_pods().map(|(_, _, sentinel)| sentinel.current_epoch);
        let routed = self.reports().filter_map(|(_, report)| Some(report.proxy()?.epoch));
        stored.chain(heard).chain(routed).chain(self.named_master().map(|leader| leader.epoch)).max().unwrap_or(0)
    }

    /// The addresses that the servers speak of. They show a new pod before a DNS cache does.
    pub fn mentioned(&self) -> BTreeSet<IpAddr> {
        let mut addresses = BTreeSet::new();
        for (_, view) in self.running_sentinels() {
            addresses.insert(view.master);
            addresses.extend(view.replicas.iter().map(|replica| replica.ip));
            addresses.extend(view.peers.iter().map(|peer| peer.ip));
        }
        for info in self.data_pods().filter(|(_, _, data)| data.source.is_none()).filter_map(|(_, _, data)| data.info())
        {
            addresses.extend(info.replicas.iter().map(|replica| replica.ip));
            addresses.extend(info.upstream.as_ref().and_then(|upstream| upstream.ip));
        }
        for node in self.data_pods().filter_map(|(_, _, data)| data.cluster.as_ref()) {
            addresses.extend(node.view.nodes.values().filter_map(|known| known.ip));
        }
        addresses
    }
}
