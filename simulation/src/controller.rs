//! The controller's part in a recovery: it elects when the Sentinels cannot, on a survey that is stale by then.

use std::time::{Duration, Instant};

use futures::channel::oneshot;
use redisop_protocol::report::Unreachable;
use redisop_protocol::request::{Refusal, Request};
use redisop_protocol::requests::Promote;
use redisop_topology::diagnosis::diagnose;
use redisop_topology::election::{self, Elected, History};
use redisop_topology::pod_set::{PodSet, PodView};

use crate::data_agent::Call;
use crate::promises::{self, Breach};
use crate::world::{DATA, PODS, TICK, World};

#[derive(Default)]
pub struct Controller {
    pub is_down: bool,
    masterless_since: Option<Instant>,
    recorded_epoch: u64,
    /// A request on its way, and when it arrives.
    sent: Option<(Elected, Instant)>,
    /// The reply to a request that has arrived, and when the controller gives up on it.
    awaited: Option<(oneshot::Receiver<Result<u64, Refusal>>, Instant)>,
}

impl World {
    pub fn pod_set(&self) -> PodSet {
        let view = |index: usize| {
            let pod = &self.pods[index];
            let answer = match &pod.report {
                _ if self.is_cut(index) || self.is_frozen(index) => Err(Unreachable::Silent),
                _ if let Some(error) = self.blocks_agent(None, index) => Err(error),
                report => report.clone().ok_or(Unreachable::Refused),
            };
            PodView {
                shard: None,
                name: pod.name.clone(),
                uid: pod.name.clone(),
                component: pod.component,
                ip: pod.ip,
                node: None,
                role_label: None,
                annotations: Default::default(),
                has_run: true,
                memory: Default::default(),
                ready: pod.report.as_ref().is_some_and(|report| report.ready),
                terminating: false,
                trouble: None,
                answer,
            }
        };
        PodSet::new((0..PODS).map(view).collect())
    }

    pub fn run_controller(&mut self) -> Result<(), Breach> {
        if let Some((Elected { member, request }, _)) = self.controller.sent.take_if(|(_, at)| *at <= self.now)
            && let Some(pod) = self.pod_at(member.ip).filter(|pod| DATA.contains(pod) && !self.is_cut(*pod))
            && self.blocks_agent(None, pod).is_none()
        {
            let (reply, answer) = oneshot::channel();
            self.mailboxes[pod].calls.push_back(Call::Promote(request, reply));
            self.controller.awaited = Some((answer, self.now + Promote::TIMEOUT));
        }
        self.controller.awaited.take_if(|(answer, deadline)| *deadline <= self.now || answer.try_recv() != Ok(None));
        let is_busy = self.controller.sent.is_some() || self.controller.awaited.is_some();
        if self.controller.is_down || is_busy || self.rng.u8(..10) > 0 {
            return Ok(());
        }
        let (pod_set, controller) = (self.pod_set(), &mut self.controller);
        let is_masterless = election::is_due(&self.instance, &pod_set);
        controller.masterless_since = controller.masterless_since.or(Some(self.now)).filter(|_| is_masterless);
        let epoch = pod_set.peer_reports().master().map_or(0, |master| master.epoch);
        controller.recorded_epoch = controller.recorded_epoch.max(epoch);
        let history = History {
            masterless_for: controller.masterless_since.map_or(Duration::ZERO, |since| self.now - since),
            recorded_epoch: controller.recorded_epoch,
            pvcs: 0,
        };
        if is_masterless && let Ok(elected) = election::elect(&self.name, &self.instance, &pod_set, &history) {
            self.note("controller", format!("{elected:?}"));
            self.controller.sent = Some((elected, self.now + TICK * self.rng.u32(..12)));
        }
        let problems = diagnose(&self.name, &self.instance, &pod_set, &history);
        promises::waiting_has_a_reason(&pod_set, &problems, self.outage().as_ref())
    }
}
