//! How reports reach an agent: soon, but in no order and never all at once.

use std::net::IpAddr;
use std::time::Duration;

use redisop_conduct::lease;
use redisop_topology::report::{Report, Unreachable};

use crate::world::{DATA, SENTINELS, World};

const PATIENCE: Duration = Duration::from_millis(1500);

impl World {
    pub fn look_around(&mut self, pod: usize) {
        if self.now < self.pods[pod].deaf_until {
            return;
        }
        let mut picture = std::mem::take(&mut self.pods[pod].picture);
        let mut wanted = picture.mentioned();
        wanted.extend(self.pods[..SENTINELS.end].iter().filter_map(|listed| listed.ip));
        picture.answers.retain(|ip, _| wanted.contains(ip));
        picture.heard.retain(|ip, _| wanted.contains(ip));
        for ip in wanted {
            let known = picture.answers.entry(ip).or_insert(Err(Unreachable::NotAsked));
            if self.rng.u8(..4) == 0 {
                continue;
            }
            match self.answer(pod, ip) {
                Err(Unreachable::Silent) => {
                    if self.now - *self.pods[pod].unanswered.entry(ip).or_insert(self.now) > PATIENCE {
                        *known = Err(Unreachable::Silent);
                    }
                    continue;
                }
                Err(reason) => *known = Err(reason),
                Ok(report) => {
                    if known.as_ref() != Ok(report) {
                        *known = Ok(report.clone());
                    }
                    picture.heard.insert(ip, self.now);
                    self.renew_lease(pod, ip);
                }
            }
            self.pods[pod].unanswered.remove(&ip);
        }
        self.pods[pod].picture = picture;
    }

    fn renew_lease(&mut self, asker: usize, ip: IpAddr) {
        let epoch = DATA.contains(&asker).then(|| self.agents[asker].state.renewed_epoch()).flatten();
        if let Some((epoch, polled)) = epoch.zip(self.pod_at(ip)) {
            self.pods[polled].lease_timer.note_renewal(lease::renewal(&self.settings, epoch), self.now);
        }
    }

    fn answer(&self, asker: usize, ip: IpAddr) -> Result<&Report, Unreachable> {
        if let Some(error) = self.pod_at(ip).and_then(|pod| self.blocks_agent(Some(asker), pod)) {
            return Err(error);
        }
        match self.responder(asker, ip) {
            Some(pod) => self.pods[pod].report.as_ref().ok_or(Unreachable::Refused),
            None if self.meets_stranger(asker, ip) => Err(Unreachable::Stranger),
            None => Err(Unreachable::Silent),
        }
    }
}
