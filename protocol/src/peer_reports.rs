//! The reports of an instance's pods by address, and who the master is according to them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Instant;

use crate::report::{Answer, DataReport, Report, SentinelReport, Unreachable};
use crate::sentinel::SentinelView;
use crate::site::{SiteReport, TUNNEL};

/// The latest answer from each address of an instance's pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PeerReports {
    pub answers: BTreeMap<IpAddr, Answer>,
    /// For each report, a time at or after which it was true. Only agents keep these.
    pub heard: BTreeMap<IpAddr, Instant>,
}

/// A master's address, and the epoch in which it was chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Master {
    pub ip: IpAddr,
    pub epoch: u64,
}

impl PeerReports {
    /// Returns the report from this address, if the pod has answered.
    pub fn report(&self, ip: IpAddr) -> Option<&Report> {
        self.answers.get(&ip)?.as_ref().ok()
    }

    /// Returns the report from this address, if a data pod has answered there.
    pub fn data(&self, ip: IpAddr) -> Option<&DataReport> {
        self.report(ip)?.data()
    }

    /// Returns the report of every pod that has answered.
    pub fn reports(&self) -> impl Iterator<Item = (IpAddr, &Report)> {
        self.answers.iter().filter_map(|(ip, answer)| Some((*ip, answer.as_ref().ok()?)))
    }

    /// Returns the data pods that have answered.
    pub fn data_pods(&self) -> impl Iterator<Item = (IpAddr, &Report, &DataReport)> {
        self.reports().filter_map(|(ip, report)| Some((ip, report, report.data()?)))
    }

    /// Returns the Sentinel pods whose agents have answered, whether or not the Sentinel runs.
    pub fn sentinel_pods(&self) -> impl Iterator<Item = (IpAddr, &Report, &SentinelReport)> {
        self.reports().filter_map(|(ip, report)| Some((ip, report, report.sentinel()?)))
    }

    /// Returns the view of each Sentinel that runs.
    pub fn running_sentinels(&self) -> impl Iterator<Item = (IpAddr, &SentinelView)> {
        self.sentinel_pods().filter_map(|(ip, _, sentinel)| Some((ip, sentinel.server.running()?)))
    }

    /// Returns true if something other than a data pod of this instance answers at the address.
    pub fn is_taken(&self, ip: IpAddr) -> bool {
        self.data(ip).is_none() && matches!(self.answers.get(&ip), Some(Ok(_) | Err(Unreachable::Stranger)))
    }

    /// Returns true if every address has been asked, and has answered or failed to.
    pub fn is_complete(&self) -> bool {
        !self.answers.values().any(|answer| *answer == Err(Unreachable::NotAsked))
    }

    /// Returns the master of the highest epoch that a Sentinel names or a data pod claims. That pod may be dead.
    pub fn named_master(&self) -> Option<Master> {
        let named = self.running_sentinels().map(|(_, view)| Master { ip: view.master, epoch: view.epoch });
        // The last of equals wins, so a pod's own claim takes precedence over what a Sentinel remembers.
        named.chain(self.claims()).max_by_key(|master| master.epoch).filter(|master| master.epoch >= self.epoch_floor())
    }

    /// Returns what the data pods say about the sites, if the instance has two.
    pub fn sites(&self) -> impl Iterator<Item = &SiteReport> {
        self.data_pods().filter_map(|(_, _, data)| data.site.as_deref())
    }

    /// Returns true if the latest term that a data pod knows of is the other site's.
    pub fn is_standby(&self) -> bool {
        self.sites().max_by_key(|site| site.term).is_some_and(SiteReport::is_standby)
    }

    /// Returns the epoch below which no pod is the master, since its site has lost that term. It is 0 with one site.
    fn epoch_floor(&self) -> u64 {
        self.sites().map(|site| site.starts_as.epoch_floor(site.term)).max().unwrap_or(0)
    }

    /// Returns the data pods that claim to be the master.
    pub fn claims(&self) -> impl Iterator<Item = Master> {
        self.data_pods().filter_map(|(ip, _, data)| Some(Master { ip, epoch: data.master_epoch? }))
    }

    /// Returns true if a Sentinel is trying to replace the master at this address.
    pub fn is_being_replaced(&self, master: IpAddr) -> bool {
        self.running_sentinels().any(|(_, view)| view.master == master && view.is_replacing_master)
    }

    /// Returns true if two pods claim to be the master in the highest epoch, so that neither steps down by itself.
    pub fn is_contested(&self) -> bool {
        self.named_master().is_some_and(|master| self.claims().filter(|claim| claim.epoch == master.epoch).count() > 1)
    }

    /// Returns the epoch of a later master that has come and gone unnoticed by the present master and the Sentinels.
    /// HAProxies and replicas that knew the later master do not go back to the present one.
    pub fn missed_epoch(&self) -> Option<u64> {
        let followed = self.data_pods().filter_map(|(_, _, data)| Some(data.position.filter(|_| data.synced)?.epoch));
        let routed = self.reports().filter_map(|(_, report)| Some(report.proxy()?.epoch));
        let master = self.master()?;
        followed.chain(routed).max().filter(|epoch| *epoch > master.epoch)
    }

    /// Returns the master that the synced replicas still follow, if they agree and no pod has data of a later epoch.
    /// All of the `data_pods` other than that master must have answered.
    pub fn followed(&self, data_pods: u32) -> Option<Master> {
        let mut followed = self
            .data_pods()
            .filter(|(_, _, data)| data.synced)
            .map(|(_, _, data)| Some(Master { ip: data.info()?.upstream.as_ref()?.ip?, epoch: data.position?.epoch }));
        let master = followed.next()?.filter(|master| master.epoch >= self.epoch_floor())?;
        let others = self.data_pods().filter(|(ip, ..)| *ip != master.ip).count() as u32;
        let is_latest =
            self.data_pods().all(|(_, _, data)| data.position.is_none_or(|each| each.epoch <= master.epoch));
        (followed.all(|each| each == Some(master)) && is_latest && others + 1 >= data_pods).then_some(master)
    }

    /// Returns the [`Self::named_master`], if its own agent confirms that it serves as the master.
    pub fn master(&self) -> Option<Master> {
        self.named_master().filter(|master| self.data(master.ip).is_some_and(DataReport::serves_as_master))
    }

    /// Returns the target of a handover that the old master reports as completed, until the target reports so itself.
    pub fn successor(&self) -> Option<Master> {
        let named = self.named_master().map_or(0, |master| master.epoch);
        self.data_pods().find_map(|(_, _, starter)| {
            let epoch = starter.last_handover.filter(|end| end.completed && end.epoch >= named)?.epoch;
            let ip = starter.info()?.upstream.as_ref()?.ip?;
            let target = self.data(ip)?;
            (target.synced && target.position?.epoch < epoch).then_some(Master { ip, epoch })
        })
    }

    /// Returns the highest epoch that any pod has used or heard of.
    pub fn highest_epoch(&self) -> u64 {
        let stored = self.data_pods().filter_map(|(_, _, data)| Some(data.position?.epoch));
        let heard = self.sentinel_pods().map(|(_, _, sentinel)| sentinel.current_epoch);
        let routed = self.reports().filter_map(|(_, report)| Some(report.proxy()?.epoch));
        let tried = self.data_pods().filter_map(|(_, _, data)| Some(data.last_handover?.epoch));
        stored
            .chain(heard)
            .chain(routed)
            .chain(tried)
            .chain([self.epoch_floor()])
            .chain(self.named_master().map(|master| master.epoch))
            .max()
            .unwrap_or(0)
    }

    /// Returns the addresses that the servers and Sentinels list. A new pod shows there before it does in a DNS cache.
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
            addresses.extend(info.upstream.as_ref().and_then(|upstream| upstream.ip).filter(|ip| *ip != TUNNEL.ip()));
        }
        for node in self.data_pods().filter_map(|(_, _, data)| data.cluster.as_ref()) {
            addresses.extend(node.view.nodes.values().filter_map(|known| known.ip));
        }
        addresses
    }
}
