//! What servers do with each other: syncs, the stream of writes, and the `FAILOVER` command.

use std::net::IpAddr;

use crate::server::{Failover, Link, Server};
use crate::world::{DATA, TICK, World};

impl World {
    pub fn run_server(&mut self, pod: usize) {
        let Some(mut server) = self.servers[pod].take() else { return };
        if std::mem::take(&mut server.has_late_promotion) {
            self.note_of(pod, "finds a promotion in its socket".into());
            server.promote(self.next_serial());
        }
        self.read_acknowledgements(pod, &mut server);
        self.fail_over(pod, &mut server);
        if let Some((ip, link)) = server.upstream {
            server.upstream = Some((ip, self.replicate(pod, &mut server, ip, link)));
        }
        server.has_served |= server.upstream.is_none_or(|(_, link)| matches!(link, Link::Up { .. }));
        self.servers[pod] = Some(server);
    }

    fn read_acknowledgements(&mut self, pod: usize, server: &mut Server) {
        let link = Some((self.pods[pod].address(), Link::Up { session: server.session }));
        let is_linked = |replica: usize| self.servers[replica].as_ref().is_some_and(|other| other.upstream == link);
        server.replicas.retain(|ip, _| match self.pod_at(*ip) {
            Some(replica) => is_linked(replica) || !self.reaches(replica, pod),
            None => false,
        });
        let mut confirmations = vec![];
        for replica in DATA.filter(|each| is_linked(*each) && self.reaches(*each, pod) && !self.is_frozen(*each)) {
            let Some(other) = &self.servers[replica] else { continue };
            server.replicas.insert(self.pods[replica].address(), (other.offset, self.now));
            confirmations.push(other.data.len());
        }
        if let ([first, second], None) = (&confirmations[..], server.upstream) {
            let own = server.data[..*first.min(second)].iter().rev();
            for index in own {
                let write = &mut self.writes[*index];
                if write.reign != server.history || std::mem::replace(&mut write.is_confirmed, true) {
                    break;
                }
            }
        }
    }

    fn fail_over(&mut self, pod: usize, server: &mut Server) {
        match (server.failover, server.upstream) {
            (Some(Failover::AwaitingOffset { to, until }), _) => {
                if server.replicas.get(&to).is_some_and(|(offset, _)| *offset == server.offset) {
                    server.follow(to, self.now);
                    server.failover = Some(Failover::AwaitingPromotion);
                } else if self.now > until {
                    server.failover = None;
                }
            }
            (Some(Failover::AwaitingPromotion), Some((to, _))) => {
                let Some(target) = self.pod_at(to).filter(|target| self.reaches(pod, *target)) else { return };
                let (serial, is_frozen) = (self.next_serial(), self.is_frozen(target));
                match self.servers[target].as_mut().filter(|other| other.history == server.history) {
                    Some(other) if is_frozen => other.has_late_promotion = true,
                    Some(other) => {
                        other.promote(serial);
                        server.failover = None;
                    }
                    None => server.promote(serial),
                }
            }
            _ => {}
        }
    }

    fn replicate(&mut self, pod: usize, server: &mut Server, ip: IpAddr, link: Link) -> Link {
        let (serial, now) = (self.next_serial(), self.now);
        let down = if let Link::Down { .. } = link { link } else { Link::Down { since: now } };
        // Without an answer a link stays as it is, for longer than any fault lasts. A pod that is gone has closed it.
        let Some(source) = self.responder(pod, ip) else { return if self.pod_at(ip).is_some() { link } else { down } };
        let Some(source) = self.servers[source].as_ref().filter(|_| server.failover.is_none()) else { return down };
        let session = source.session;
        match link {
            Link::Up { session: known } | Link::Syncing { session: known, .. } if known != session => down,
            Link::Up { .. } => {
                if self.rng.u8(..3) > 0 {
                    server.data.extend(&source.data[server.data.len()..]);
                    server.offset = source.offset;
                }
                link
            }
            Link::Syncing { until, .. } if now < until => link,
            Link::Syncing { .. } => {
                server.data.clone_from(&source.data);
                (server.history, server.offset, server.fork) = (source.history, source.offset, None);
                server.drop_replicas(serial);
                Link::Up { session }
            }
            Link::Down { .. } if !source.is_listening => link,
            // A replica serves others only while it has a link itself.
            Link::Down { .. } if source.upstream.is_some_and(|(_, own)| !matches!(own, Link::Up { .. })) => link,
            Link::Down { .. } => {
                let shares = |(history, offset): (u64, u64)| history == server.history && offset >= server.offset;
                if !shares((source.history, source.offset)) && !source.fork.is_some_and(shares) {
                    return Link::Syncing { session, until: now + TICK * self.rng.u32(1..20) };
                }
                if server.history != source.history {
                    (server.fork, server.history) = (Some((server.history, server.offset)), source.history);
                    server.drop_replicas(serial);
                }
                Link::Up { session }
            }
        }
    }
}
