//! Whether an instance with two sites is the primary or the standby, and what that means for its elections.

use std::time::Duration;

use jiff::Timestamp;
use redisop_api::redis::Instance;
use redisop_protocol::names::Component;
use redisop_protocol::report::Position;
use redisop_protocol::site::{
    Lag, SiteMaster, SiteReport, SiteRole, SiteStatus, TAKE_OVER_WITHIN, first_epoch, term_of,
};

use crate::election::{History, Wait};
use crate::pod_set::{PodSet, PodView};

/// What the data pods and the stored status together say about the sites.
pub struct Sites<'a> {
    pub term: u64,
    starts_as: SiteRole,
    keeps_only_snapshots: bool,
    pod_set: &'a PodSet,
}

/// Returns what the pod says about the sites.
pub fn report_of(pod: &PodView) -> Option<&SiteReport> {
    pod.data()?.site.as_deref()
}

/// Returns true if the instance has another site, and the latest term is that site's.
pub fn is_standby(instance: &Instance, pod_set: &PodSet, recorded_epoch: u64) -> bool {
    Sites::of(instance, pod_set, recorded_epoch).is_some_and(|sites| sites.role() == SiteRole::Standby)
}

impl<'a> Sites<'a> {
    /// Returns `None` for an instance with one site. `recorded_epoch` is the status's.
    pub fn of(instance: &Instance, pod_set: &'a PodSet, recorded_epoch: u64) -> Option<Self> {
        let spec = instance.peer_site.as_ref()?;
        let term =
            pod_set.pods.iter().filter_map(report_of).map(|site| site.term).fold(term_of(recorded_epoch), u64::max);
        Some(Self { term, starts_as: spec.starts_as, keeps_only_snapshots: instance.keeps_only_snapshots(), pod_set })
    }

    fn reports(&self) -> impl Iterator<Item = &'a SiteReport> + use<'a> {
        self.pod_set.pods.iter().filter_map(report_of)
    }

    /// Returns this site's role.
    pub fn role(&self) -> SiteRole {
        self.starts_as.in_term(self.term)
    }

    /// Returns the epoch that this site's next master must exceed.
    pub fn epoch_floor(&self) -> u64 {
        self.starts_as.epoch_floor(self.term)
    }

    /// Returns the most advanced status that a pod has from the other site, if any has heard from it lately.
    pub fn peer(&self) -> Option<&'a SiteStatus> {
        let heard = self.reports().filter_map(|site| site.peer.as_ref());
        heard.max_by_key(|peer| {
            (peer.term, peer.master.as_ref().map(|master| master.epoch), Position::reach(peer.furthest))
        })
    }

    /// Returns the other site's master, if it has one in the latest term.
    pub fn peer_master(&self) -> Option<&'a SiteMaster> {
        self.peer()?.master.as_ref().filter(|master| term_of(master.epoch) == self.term)
    }

    /// Returns why the other site cannot be reached or followed.
    pub fn trouble(&self) -> Option<&'a String> {
        self.reports().find_map(|site| site.trouble.as_ref())
    }

    /// Returns the lag of the pod that is least behind.
    pub fn lag(&self) -> Option<Lag> {
        self.reports().filter_map(|site| site.lag).max_by_key(|lag| lag.current_at)
    }

    /// Refuses an election that the other site may rule out. `best` is how far the chosen pod's data reaches, and
    /// `is_running` says that a synced replica has outlived the master.
    pub(crate) fn check_election(
        &self,
        best: Option<Position>,
        is_running: bool,
        history: &History,
    ) -> Result<(), Wait> {
        if let Some(pod) = self.pod_set.of(Component::Redis).find(|pod| report_of(pod).is_none()) {
            return Err(Wait::Pod(pod.name.clone()));
        }
        let is_taking_over = best.is_some_and(|best| best.epoch < first_epoch(self.term));
        let theirs = self.peer().and_then(|peer| peer.furthest);
        let may_lack_writes =
            is_taking_over || !(is_running || theirs.is_some_and(|theirs| self.has_all_of(theirs.epoch)));
        if is_taking_over && history.masterless_for < TAKE_OVER_WITHIN + Duration::from_secs(1) {
            Err(Wait::Switchover)
        } else if self.peer().is_none() && !is_running {
            // The standby of a site that has been down altogether may have been promoted, or hold the only copy.
            Err(Wait::PeerSite)
        } else if (best.is_none() || may_lack_writes) && Position::reach(theirs) > Position::reach(best) {
            Err(Wait::PeerSiteHasMore)
        } else {
            Ok(())
        }
    }

    /// Returns true if the files of this epoch's master are here, and reach to its last writes. Their recorded offset
    /// does not show that: it lacks the last pings, and after a crash the last seconds.
    fn has_all_of(&self, epoch: u64) -> bool {
        let mut positions = self.pod_set.of(Component::Redis).filter_map(|pod| pod.data()?.position);
        positions.any(|each| each.as_master && each.epoch >= epoch && (each.exact || !self.keeps_only_snapshots))
    }

    /// Says what a forced election at this site may lose of the other's writes, if anything.
    pub(crate) fn at_stake(&self, chosen: Option<&PodView>) -> Option<String> {
        let lag = chosen.and_then(report_of).and_then(|site| site.lag);
        let second = |time: Timestamp| time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let is_empty = chosen.and_then(|pod| pod.data()?.position).is_none();
        match (self.role(), lag) {
            _ if is_empty && self.peer().is_none_or(|peer| peer.furthest.is_some()) => {
                Some("all the data of the other site, since this pod is empty and that site would follow it".into())
            }
            (SiteRole::Standby, Some(Lag { current_at, .. })) => Some(format!(
                "the writes that the other site has taken since about {}, and all that it takes until it hears from this one",
                second(current_at)
            )),
            (SiteRole::Standby, None) => Some(
                "the other site's writes since this pod last had a link, and all that it takes until it hears from this one".into(),
            ),
            (SiteRole::Primary, _) if self.peer().is_none() => {
                Some("all that this site takes from now on, if the other site has been promoted meanwhile".into())
            }
            (SiteRole::Primary, _) => self.peer()?.furthest.map(|_| "whatever only the other site holds".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::Scene;
    use crate::{election, force};

    fn elect(scene: &Scene) -> Result<String, Wait> {
        let history = History { masterless_for: Duration::from_secs(60), ..History::default() };
        election::elect(&scene.name, &scene.instance, &scene.pod_set, &history).map(|elected| elected.member.pod)
    }

    fn restart_all(scene: &mut Scene, has_data: bool) {
        for ordinal in 0..3 {
            let (site, position) = (scene.data(ordinal).site.take(), scene.data(ordinal).position);
            scene.restart(ordinal, position.filter(|_| has_data));
            scene.data(ordinal).site = site;
        }
    }

    #[test]
    fn a_standby_is_promoted_only_by_force_and_only_into_the_next_term() {
        let mut scene = Scene::with_peer_site(SiteRole::Standby);
        scene.instance.accepts_data_loss = true;
        let force = |scene: &Scene| force::elect(&scene.instance, &scene.pod_set, &History::default(), "cache-redis-1");
        assert_eq!(force(&scene), Err(force::PEER_SITE_SERVES.into()));

        scene.change_sites(|site| site.peer = None);
        assert_eq!(elect(&scene), Err(Wait::Standby));
        assert_eq!(term_of(force(&scene).unwrap().request.above_epoch), 1);
        let stakes =
            force::at_stake(&scene.name, &scene.instance, &scene.pod_set, &History::default(), "cache-redis-1");
        assert!(stakes[0].contains("has taken since about 2027-01-15T08:00:00Z"), "{stakes:?}");
    }

    #[test]
    fn a_primary_that_has_been_down_asks_the_other_site_before_it_elects() {
        let mut scene = Scene::with_peer_site(SiteRole::Primary);
        restart_all(&mut scene, true);
        assert!(elect(&scene).is_ok());
        scene.change_sites(|site| site.peer = None);
        assert_eq!(elect(&scene), Err(Wait::PeerSite));
        scene.change_sites(|site| site.term = 1);
        assert_eq!(elect(&scene), Err(Wait::Standby));
    }

    #[test]
    fn an_empty_primary_does_not_replace_the_data_of_its_standby() {
        let mut scene = Scene::with_peer_site(SiteRole::Primary);
        restart_all(&mut scene, false);
        assert_eq!(elect(&scene), Err(Wait::PeerSiteHasMore));

        scene.instance.peer_site.as_mut().unwrap().address = None;
        scene.change_sites(|site| site.peer = None);
        assert_eq!(elect(&scene), Err(Wait::PeerSite));
        let stakes =
            force::at_stake(&scene.name, &scene.instance, &scene.pod_set, &History::default(), "cache-redis-1");
        assert!(stakes.iter().any(|stake| stake.contains("all the data of the other site")), "{stakes:?}");
    }

    #[test]
    fn a_primary_whose_files_are_older_than_its_standby_elects_no_master() {
        let mut scene = Scene::with_peer_site(SiteRole::Primary);
        restart_all(&mut scene, true);
        let advance = |scene: &mut Scene, epochs: u64| {
            scene.change_sites(|site| {
                let theirs = site.peer.as_mut().unwrap().furthest.as_mut().unwrap();
                (theirs.epoch, theirs.offset) = (theirs.epoch + epochs, theirs.offset + 14);
            });
        };
        advance(&mut scene, 0);
        assert!(elect(&scene).is_ok(), "the master has stopped cleanly, so the standby has only a ping more");

        let masters = scene.data(0).position.take();
        assert_eq!(elect(&scene), Err(Wait::PeerSiteHasMore));
        scene.data(0).position = masters;
        advance(&mut scene, 1);
        assert_eq!(elect(&scene), Err(Wait::PeerSiteHasMore));
    }
}
