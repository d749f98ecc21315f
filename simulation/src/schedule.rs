//! The faults that a seed stands for, and what each does to the world.

use std::time::Duration;

use fastrand::Rng;

use crate::data_agent::Call;
use crate::firewall::Firewall;
use crate::pods::Ending;
use crate::world::{DATA, PODS, SENTINELS, TICK, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Handovers and deletions, which may lose nothing.
    Planned,
    /// One fault, which the instance must get over without the controller.
    Survivable,
    Anything,
}

#[derive(Clone, Copy, Debug)]
pub enum Victim {
    Master,
    /// The target of the master's last handover, or else the master.
    Target,
    Pod(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    HandOver,
    Delete(Victim),
    KillServer(Victim),
    KillContainer(Victim),
    Freeze(Victim, Duration),
    CutNode(Victim, Duration),
    Block(Victim, Firewall, Duration),
    PowerOff(Victim, Duration),
    /// The pod vanishes without a signal, and another may get its address.
    Vanish(Victim),
    /// Its agent hears no news.
    Deafen(Victim, Duration),
    /// Some calls of its agent fail, to servers, Sentinels, agents and its volume.
    FailCalls(Victim, Duration),
    /// It comes back with the volume as it was before the first fault.
    StaleVolume(Victim),
    ReplaceSentinels,
}

pub struct Schedule {
    pub kind: Kind,
    pub has_storage: bool,
    pub lacks_controller: bool,
    /// Each with the time since the one before.
    pub faults: Vec<(Duration, Fault)>,
}

impl Schedule {
    pub fn draw(rng: &mut Rng) -> Self {
        let kind = match rng.u8(..10) {
            0 => Kind::Planned,
            1..=3 => Kind::Survivable,
            _ => Kind::Anything,
        };
        let mut faults = vec![];
        for _ in 0..if kind == Kind::Survivable { 1 } else { rng.u8(2..=4) } {
            let pause = TICK * if rng.bool() { rng.u32(..8) } else { rng.u32(..100) };
            match kind {
                Kind::Planned => {
                    let work = if rng.bool() { Fault::HandOver } else { Fault::Delete(victim(rng)) };
                    faults.push((pause, work));
                }
                // At any of its steps.
                _ if rng.u8(..4) == 0 => {
                    let party = if rng.bool() { Victim::Master } else { Victim::Target };
                    faults.extend([(pause, Fault::HandOver), (TICK * rng.u32(..8), survivable(party, rng))]);
                }
                Kind::Survivable => faults.push((pause, survivable(victim(rng), rng))),
                Kind::Anything => faults.push((pause, any(victim(rng), rng))),
            }
        }
        Self { kind, has_storage: rng.bool(), lacks_controller: kind == Kind::Survivable || rng.u8(..3) == 0, faults }
    }
}

fn victim(rng: &mut Rng) -> Victim {
    if rng.u8(..5) < 2 { Victim::Master } else { Victim::Pod(rng.usize(..PODS)) }
}

fn survivable(victim: Victim, rng: &mut Rng) -> Fault {
    let time = TICK * rng.u32(4..200);
    match rng.u8(..8) {
        0 => Fault::KillServer(victim),
        1 => Fault::KillContainer(victim),
        2 => Fault::Freeze(victim, time),
        3 => Fault::CutNode(victim, time),
        4 | 5 => Fault::Block(victim, Firewall::draw(rng), time),
        6 => Fault::FailCalls(victim, time),
        _ => Fault::PowerOff(victim, time),
    }
}

fn any(victim: Victim, rng: &mut Rng) -> Fault {
    match rng.u8(..12) {
        0 => Fault::Delete(victim),
        1 | 2 => Fault::Vanish(victim),
        3 => Fault::Deafen(victim, TICK * rng.u32(4..60)),
        4 => Fault::StaleVolume(victim),
        5 => Fault::ReplaceSentinels,
        _ => survivable(victim, rng),
    }
}

impl World {
    pub fn inflict(&mut self, fault: Fault) {
        self.note("fault", format!("{fault:?}"));
        self.outage_watch.note_change(self.now);
        let mut until = |time: Duration| {
            self.faults_end = self.faults_end.max(self.now + time);
            self.now + time
        };
        match fault {
            Fault::HandOver => self.mailboxes[self.pick(Victim::Master)].calls.push_back(Call::HandOver),
            Fault::Delete(victim) => self.delete(self.pick(victim)),
            Fault::KillServer(victim) => self.kill_server(self.pick(victim)),
            Fault::KillContainer(victim) => self.end(self.pick(victim), Ending::Killed),
            Fault::Vanish(victim) => self.end(self.pick(victim), Ending::Vanished),
            Fault::ReplaceSentinels => SENTINELS.for_each(|pod| self.end(pod, Ending::Deleted)),
            Fault::Freeze(victim, time) => {
                let (until, pod) = (until(time), self.pick(victim));
                self.pods[pod].frozen_until = until;
            }
            Fault::Block(victim, firewall, time) => {
                let (until, pod) = (until(time), self.pick(victim));
                self.pods[pod].firewall = Some((firewall, until));
            }
            Fault::FailCalls(victim, time) => {
                let (until, pod) = (until(time), self.pick(victim));
                self.pods[pod].calls_fail_until = until;
            }
            Fault::Deafen(victim, time) => {
                let (until, pod) = (until(time), self.pick(victim));
                self.pods[pod].deaf_until = until;
            }
            Fault::CutNode(victim, time) | Fault::PowerOff(victim, time) => {
                let (until, node) = (until(time), self.pods[self.pick(victim)].node);
                self.cut_until[node] = self.cut_until[node].max(until);
                for pod in 0..PODS {
                    if self.pods[pod].node == node && matches!(fault, Fault::PowerOff(..)) {
                        self.end(pod, Ending::PowerCut { until });
                    }
                }
            }
            Fault::StaleVolume(victim) => {
                let pod = self.pick(victim) % DATA.len();
                self.end(pod, Ending::Killed);
                self.disks[pod].restore_first();
            }
        }
    }

    fn pick(&self, victim: Victim) -> usize {
        let master = || {
            DATA.max_by_key(|pod| self.pods[*pod].report.as_ref().and_then(|report| report.data()?.master_epoch))
                .unwrap_or(0)
        };
        match victim {
            Victim::Pod(pod) => pod,
            Victim::Master => master(),
            Victim::Target => self.mailboxes[master()].target.and_then(|ip| self.pod_at(ip)).unwrap_or_else(master),
        }
    }
}
