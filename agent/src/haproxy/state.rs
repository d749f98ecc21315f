//! Where HAProxy should send clients. No I/O and no clock.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_topology::picture::{Leader, Picture};
use redisop_topology::report::Unreachable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    To(IpAddr),
    /// Between masters, new clients wait to be accepted. One reconnect then gets them to the next master.
    Hold,
    Refuse,
}

impl Route {
    pub fn target(self) -> Option<IpAddr> {
        match self {
            Self::To(ip) => Some(ip),
            Self::Hold | Self::Refuse => None,
        }
    }
}

#[derive(Default)]
pub struct State {
    epoch: u64,
    current: Option<Leader>,
    lost_at: Option<Instant>,
}

impl State {
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn route(&mut self, picture: &Picture, hold_for: Duration, now: Instant) -> Route {
        self.epoch = self.epoch.max(picture.leader().map_or(0, |leader| leader.epoch));
        // Silence proves nothing: it is for the Sentinels to depose a master. Any answer but "I lead" does.
        let may_still_lead = |current: &Leader| match picture.answers.get(&current.ip) {
            Some(Ok(report)) => report.data().is_some_and(|data| data.leads.is_some()),
            Some(Err(Unreachable::Silent | Unreachable::Other(_))) => true,
            _ => false,
        };
        let is_latest = |leader: &Leader| leader.epoch >= self.epoch;
        let next = picture.master().filter(is_latest).or(self.current.filter(is_latest).filter(may_still_lead));
        if std::mem::replace(&mut self.current, next).is_some() {
            self.lost_at = Some(now);
        }
        match next {
            Some(master) => Route::To(master.ip),
            None if self.lost_at.is_some_and(|lost| now - lost < hold_for) => Route::Hold,
            None => Route::Refuse,
        }
    }
}

#[cfg(test)]
mod tests {
    use redisop_topology::fixtures::{Scene, data_ip};

    use super::*;

    const HOLD: Duration = Duration::from_secs(5);

    fn routing(now: Instant) -> (Scene, State) {
        let (scene, mut state) = (Scene::healthy(), State::default());
        assert_eq!(state.route(&scene.picture(), HOLD, now), Route::To(data_ip(0)));
        (scene, state)
    }

    #[test]
    fn a_silent_master_keeps_its_clients_until_it_is_deposed() {
        let now = Instant::now();
        let (mut scene, mut state) = routing(now);
        scene.pod("cache-redis-0").answer = Err(Unreachable::Silent);
        assert_eq!(state.route(&scene.picture(), HOLD, now), Route::To(data_ip(0)));
        (scene.view(0).master, scene.view(0).epoch) = (data_ip(1), 6);
        assert_eq!(state.route(&scene.picture(), HOLD, now), Route::Hold);
        scene.promote(1, 6);
        assert_eq!(state.route(&scene.picture(), HOLD, now), Route::To(data_ip(1)));
    }

    #[test]
    fn a_stranger_at_the_masters_address_gets_no_client() {
        let now = Instant::now();
        let (mut scene, mut state) = routing(now);
        scene.pod("cache-redis-0").answer = Err(Unreachable::Stranger);
        assert_eq!(state.route(&scene.picture(), HOLD, now), Route::Hold);
        assert_eq!(state.route(&scene.picture(), HOLD, now + HOLD), Route::Refuse);
    }

    #[test]
    fn it_never_goes_back_to_an_earlier_epoch() {
        let now = Instant::now();
        let (mut scene, mut state) = routing(now);
        scene.promote(1, 6);
        assert_eq!(state.route(&scene.picture(), HOLD, now), Route::To(data_ip(1)));
        scene.pod("cache-redis-1").answer = Err(Unreachable::Refused);
        assert_eq!(scene.picture().master().map(|master| master.ip), Some(data_ip(0)));
        assert_eq!(state.route(&scene.picture(), HOLD, now), Route::Hold);
    }
}
