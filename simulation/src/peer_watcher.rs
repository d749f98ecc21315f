//! How reports reach an agent: soon, but in no order and never all at once.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use redisop_failover::lease;
use redisop_protocol::report::{Report, Unreachable};

use crate::world::{SENTINELS, World};

const TIMEOUT: Duration = Duration::from_millis(1500);

impl World {
    pub fn look_around(&mut self, pod: usize) {
        if self.now < self.pods[pod].deaf_until {
            return;
        }
        let mut shared = std::mem::take(&mut self.pods[pod].peers);
        let peers = Arc::make_mut(&mut shared);
        let mut wanted = peers.mentioned();
        wanted.extend(self.pods[..SENTINELS.end].iter().filter_map(|listed| listed.ip));
        peers.answers.retain(|ip, _| wanted.contains(ip));
        peers.heard.retain(|ip, _| wanted.contains(ip));
        for ip in wanted {
            let known = peers.answers.entry(ip).or_insert(Err(Unreachable::NotAsked));
            if self.rng.u8(..4) == 0 {
                continue;
            }
            match self.answer(pod, ip) {
                Err(Unreachable::Silent) => {
                    if self.now - *self.pods[pod].unanswered.entry(ip).or_insert(self.now) > TIMEOUT {
                        *known = Err(Unreachable::Silent);
                    }
                    continue;
                }
                Err(reason) => *known = Err(reason),
                Ok(report) => {
                    if known.as_ref() != Ok(report) {
                        *known = Ok(report.clone());
                    }
                    peers.heard.insert(ip, self.now);
                    self.renew_lease(pod, ip);
                }
            }
            self.pods[pod].unanswered.remove(&ip);
        }
        self.pods[pod].peers = shared;
    }

    fn renew_lease(&mut self, asker: usize, ip: IpAddr) {
        let epoch = self.mailboxes[asker].renewed_epoch;
        if let Some((epoch, polled)) = epoch.zip(self.pod_at(ip)) {
            self.pods[polled].lease_timer.note_renewal(lease::renewal(&self.settings, epoch), self.now);
        }
    }

    pub fn answer(&self, asker: usize, ip: IpAddr) -> Result<&Report, Unreachable> {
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
