//! What a data pod knows of the two sites, and what follows from that: whether it may be the master, whom it follows, and
//! what it tells the other site.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use redisop_protocol::history::Cause;
use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::report::{DataReport, Position};
use redisop_protocol::settings::Settings;
use redisop_protocol::site::{Lag, SiteMaster, SiteReport, SiteRole, SiteStatus, TUNNEL, first_epoch, term_of};

use super::DataState;
use crate::diverged_copy::DivergedCopy;

/// How long what the other site has said counts as current. It is asked each second.
const HEARD_FOR: Duration = Duration::from_secs(5);
const LARGE_LAG: Duration = Duration::from_secs(10);

/// A status of the other site, and when it arrived.
#[derive(Clone, Debug, PartialEq)]
pub struct Contact {
    pub status: SiteStatus,
    pub at: Instant,
    pub time: Timestamp,
}

/// A pod's knowledge of the sites. It outlasts the server.
pub struct Site {
    pub(super) report: SiteReport,
    /// The oldest contact whose offset the server has not reached yet.
    awaited: Option<Contact>,
    last: Option<Contact>,
    /// When the server last had all that the other site had reported.
    current_at: Option<(Instant, Timestamp)>,
    /// When this pod last told a master that it had caught up for a switchover.
    pub(super) caught_up_at: Option<Instant>,
}

impl Site {
    fn new(starts_as: SiteRole) -> Self {
        let report =
            SiteReport { starts_as, term: 0, peer: None, trouble: None, lag: None, sealed: None, promotion: None };
        Self { report, awaited: None, last: None, current_at: None, caught_up_at: None }
    }

    /// Returns the other site's master, if this site is its standby.
    fn followed_master(&self) -> Option<&SiteMaster> {
        let master = self.report.peer.as_ref()?.master.as_ref()?;
        (self.report.is_standby() && term_of(master.epoch) == self.report.term).then_some(master)
    }
}

impl DataState {
    /// Notes the role that the spec has this site start in, or that there is no other site.
    pub fn set_site(&mut self, starts_as: Option<SiteRole>) {
        if self.site.as_ref().map(|site| site.report.starts_as) != starts_as {
            if self.is_standby() {
                // The floor of a standby's epochs would rule out every master of its new role.
                self.known_epoch = self.position.map_or(0, |position| position.epoch);
            }
            self.site = starts_as.map(|role| Box::new(Site::new(role)));
        }
    }

    /// Notes a term that is known to have begun.
    pub fn note_term(&mut self, term: u64) {
        self.site.iter_mut().for_each(|site| site.report.term = site.report.term.max(term));
    }

    /// Notes the latest status of the other site, and why it cannot be reached or followed.
    pub fn note_contact(&mut self, contact: Option<Contact>, trouble: Option<String>) {
        let Some(site) = &mut self.site else { return };
        site.report.trouble = trouble;
        site.last = [site.last.take(), contact].into_iter().flatten().max_by_key(|contact| contact.at);
    }

    /// Returns true if the latest term is the other site's.
    pub fn is_standby(&self) -> bool {
        self.site.as_ref().is_some_and(|site| site.report.is_standby())
    }

    /// Takes on the latest term that anyone knows. A master of an earlier one is deposed.
    pub(super) fn update_term(&mut self, peers: &PeerReports, now: Instant) {
        let Some(site) = &mut self.site else { return };
        let of_pods = peers.sites().map(|site| site.term);
        let of_data = self.position.map(|position| term_of(position.epoch));
        site.report.term = of_pods.chain(of_data).fold(site.report.term, u64::max);
        site.report.peer = site.last.as_ref().filter(|last| now - last.at < HEARD_FOR).map(|last| last.status.clone());
        if let Some(master) = site.followed_master() {
            self.source = Some((master.epoch, master.replication_id.clone()));
        }

        let floor = site.report.starts_as.epoch_floor(site.report.term);
        self.known_epoch = self.known_epoch.max(floor);
        if let Some(own_epoch) = self.master_epoch.take_if(|epoch| *epoch < floor) {
            (self.outranked, self.diverged_copy, self.close_clients_at) =
                (true, Some(DivergedCopy::Due(own_epoch)), vec![now]);
        }
        // A Sentinel that has not heard of the new term may still have promoted the server.
        self.outranked |= self.is_standby() && self.is_master();
    }

    /// Works out how far a standby's server is behind.
    pub(super) fn update_lag(&mut self, now: Instant) {
        let position = self.position.filter(|_| self.synced);
        let Some(site) = &mut self.site else { return };
        site.report.sealed.take_if(|sealed| position.is_some_and(|own| own.epoch > sealed.epoch));
        let Some(own) = position.filter(|_| site.report.is_standby()) else {
            (site.report.lag, site.current_at, site.awaited) = (None, None, None);
            return;
        };
        let behind = |contact: &Contact| {
            let master = contact.status.master.as_ref()?;
            (own.epoch >= master.epoch).then(|| master.offset.saturating_sub(own.offset))
        };
        // Under steady writes, a server on a slow link never has the latest offset, but reaches each in its turn.
        for contact in [site.awaited.take(), site.last.clone()].into_iter().flatten() {
            match behind(&contact) {
                Some(0) => site.current_at = Some((contact.at, contact.time)),
                Some(_) => site.awaited = site.awaited.take().or(Some(contact)),
                None => {}
            }
        }
        let bytes = site.last.as_ref().and_then(behind).unwrap_or(0);
        site.report.lag =
            site.current_at.map(|(at, current_at)| Lag { bytes, current_at, is_large: now - at > LARGE_LAG });
    }

    /// Returns the other site's master as the server sees it, at the end of the tunnel.
    pub(super) fn site_master(&self) -> Option<Master> {
        Some(Master { ip: TUNNEL.ip(), epoch: self.site.as_ref()?.followed_master()?.epoch })
    }

    /// Notes that this pod has become the master. Call it before its position changes.
    pub(super) fn note_term_of_election(&mut self, epoch: u64, is_forced: bool) {
        let Some(site) = &mut self.site else { return };
        let is_first = self.position.is_some_and(|position| position.epoch < first_epoch(term_of(epoch)));
        let cause = if is_forced { Cause::SitePromoted } else { Cause::Switchover };
        site.report.promotion = is_first.then_some((epoch, cause));
        site.report.term = site.report.term.max(term_of(epoch));
    }

    /// Returns what this pod tells the other site. `version` is its server's.
    pub fn site_status(
        &self,
        pod: &str,
        version: &str,
        peers: &PeerReports,
        settings: &Settings,
    ) -> Option<SiteStatus> {
        let (site, own) = (&self.site.as_ref()?.report, self.report());
        let others = peers.data_pods().filter(|(ip, ..)| *ip != self.me).map(|(_, _, data)| data);
        let pods: Vec<&DataReport> = others.chain([&own]).collect();
        let is_withheld = site.is_standby() && !have_stepped_down(&pods, site.term, settings);
        let master = pods.iter().filter(|data| data.serves_as_master()).filter_map(|data| {
            let (epoch, info) = (data.master_epoch?, data.info()?);
            Some(SiteMaster { epoch, replication_id: info.replication_id.clone(), offset: info.offset })
        });
        let sealed = pods.iter().find_map(|data| data.site.as_ref()?.sealed);
        let furthest =
            pods.iter().filter_map(|data| data.position).max_by_key(|position| Position::reach(Some(*position)));
        Some(SiteStatus {
            pod: pod.to_owned(),
            starts_as: site.starts_as,
            term: site.term.saturating_sub(is_withheld.into()),
            master: master.filter(|master| term_of(master.epoch) == site.term).max_by_key(|master| master.epoch),
            furthest: sealed
                .filter(|sealed| furthest.is_none_or(|furthest| furthest.epoch <= sealed.epoch))
                .or(furthest),
            version: version.to_owned(),
        })
    }
}

/// Returns true if these are all data pods, and each knows that the term is the other site's. A pod that does not could
/// be made the master in the term before.
pub(super) fn have_stepped_down(pods: &[&DataReport], term: u64, settings: &Settings) -> bool {
    let knows =
        |data: &&DataReport| data.master_epoch.is_none() && data.site.as_ref().is_some_and(|site| site.term >= term);
    pods.len() >= settings.data_pods as usize && pods.iter().all(knows)
}

/// Returns the pod that the other site replicates from, or why there is none.
///
/// It is a replica, unless the spec has none. On the master, the other site's servers would count towards `WAIT` and the
/// fence, though no failover can promote them. Every pod chooses the same one, since a sync can take two connections.
pub fn feeder(peers: &PeerReports, settings: &Settings) -> Result<IpAddr, &'static str> {
    let master = peers.master().ok_or("it has no master")?.ip;
    if settings.data_pods == 1 {
        return Ok(master);
    }
    let is_fit = |data: &DataReport| {
        data.synced && !data.refuses_connections && data.info().is_some_and(|info| info.is_linked_to(master))
    };
    let mut fit = peers.data_pods().filter(|(_, report, data)| !report.stopping && is_fit(data));
    fit.next().map(|(ip, ..)| ip).ok_or("none of its replicas is in sync")
}
