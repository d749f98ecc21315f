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
    has_address: bool,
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
        Some(Self { term, starts_as: spec.starts_as, has_address: spec.address.is_some(), pod_set })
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
        if is_taking_over && history.masterless_for < TAKE_OVER_WITHIN + Duration::from_secs(1) {
            Err(Wait::Switchover)
        } else if self.has_address && self.peer().is_none() && !is_running {
            // A site that has been down altogether is the kind whose standby gets promoted.
            Err(Wait::PeerSite)
        } else if (best.is_none() || is_taking_over) && Position::reach(theirs) > Position::reach(best) {
            Err(Wait::PeerSiteHasMore)
        } else {
            Ok(())
        }
    }

    /// Says what a forced election at this site may lose of the other's writes, if anything.
    pub(crate) fn at_stake(&self, chosen: Option<&PodView>) -> Option<String> {
        let lag = chosen.and_then(report_of).and_then(|site| site.lag);
        let second = |time: Timestamp| time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        match (self.role(), lag) {
            (SiteRole::Standby, Some(Lag { current_at, .. })) => Some(format!(
                "the writes that the other site has taken since about {}, and all that it takes until it hears from this one",
                second(current_at)
            )),
            (SiteRole::Standby, None) => Some(
                "the other site's writes since this pod last had a link, and all that it takes until it hears from this one".into(),
            ),
            (SiteRole::Primary, _) if self.peer().is_none() && self.has_address => {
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
    }
}
