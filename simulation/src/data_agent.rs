//! The loop of a data pod's agent, as `agent/src/data.rs` runs it. Each wait of the real one ends a tick here.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_failover::ballot::{self, Ballot, NoVotes, Voter};
use redisop_failover::candidate::candidates;
use redisop_failover::data::{DataState, DataStep, MasterLoss, ShutdownStep, fence};
use redisop_failover::voters::voter_id;
use redisop_protocol::process::Process;
use redisop_protocol::report::{Detail, Position};
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{Announcement, Promote};
use redisop_protocol::sentinel::Vote;

use crate::pods::Ending;
use crate::server::{Failover, Server};
use crate::world::{DATA, World};

const BACKOFF: Duration = Duration::from_millis(250);
const FAILOVER_TIMEOUT: Duration = Duration::from_millis(500);
const ABORT_AFTER: Duration = Duration::from_millis(600);
const DEADLINE: Duration = Duration::from_secs(3);
const SUCCESSOR_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct DataAgent {
    pub state: DataState,
    ballot: Ballot,
    has_child: bool,
    may_start_at: Instant,
    task: Option<Task>,
    /// With the time at which its caller gives up.
    pub request: Option<(Promote, Instant)>,
    is_asked_to_hand_over: bool,
}

enum Task {
    Promote { request: Promote, epoch: u64, asked_at: Instant },
    Announce(Announcement),
    Switch(IpAddr),
    AwaitSwitch { to: IpAddr, since: Instant },
}

impl DataAgent {
    pub fn new(ip: IpAddr, stored: Option<Position>, now: Instant) -> Self {
        Self {
            state: DataState::new(ip, stored),
            ballot: Ballot::default(),
            has_child: false,
            may_start_at: now,
            task: None,
            request: None,
            is_asked_to_hand_over: false,
        }
    }

    pub fn target(&self) -> Option<IpAddr> {
        match self.task.as_ref()? {
            Task::Announce(Announcement { to, .. }) | Task::Switch(to) | Task::AwaitSwitch { to, .. } => Some(*to),
            Task::Promote { .. } => None,
        }
    }
}

impl World {
    pub fn request_handover(&mut self, pod: usize) {
        self.agents[pod].is_asked_to_hand_over = true;
    }

    pub fn run_data_agent(&mut self, pod: usize) {
        let (agent, now) = (&mut self.agents[pod], self.now);
        if agent.has_child && self.servers[pod].is_none() {
            (agent.has_child, agent.task, agent.may_start_at) = (false, None, now + BACKOFF);
            agent.state.note_exit(self.disks[pod].position());
        }
        let outcome = match agent.task.take() {
            Some(task) => self.go_on(pod, task),
            None => self.take_up_work(pod),
        };
        self.agents[pod].task = outcome.unwrap_or_else(|refusal| {
            self.note_of(pod, format!("gives up: {refusal}"));
            None
        });
    }

    fn take_up_work(&mut self, pod: usize) -> Result<Option<Task>, Refusal> {
        self.reconcile(pod);
        let (agent, peers, now) = (&mut self.agents[pod], &self.pods[pod].peers, self.now);
        if let Some((request, _)) = agent.request.take().filter(|(_, expiry)| now < *expiry) {
            return self.ask_to_lead(pod, request);
        }
        if let Some(master_loss) = agent.state.master_loss(peers, &self.settings, now) {
            agent.state.note_try(&master_loss, now);
            self.note_of(pod, format!("{master_loss:?}"));
            return self.fill(pod, &master_loss);
        }
        let leaving = agent.state.shutdown_step(peers, now);
        if leaving == Some(ShutdownStep::Exit) {
            self.shut_down(pod);
        } else if leaving == Some(ShutdownStep::HandOver) || std::mem::take(&mut agent.is_asked_to_hand_over) {
            return self.begin_handover(pod);
        }
        Ok(None)
    }

    fn observe(&mut self, pod: usize) {
        let state = &mut self.agents[pod].state;
        if let Some(server) = &self.servers[pod] {
            state.server = Process::Running(server.info(self.settings.persists, self.now));
        }
        state.masters_lease = self.pods[pod].lease_timer.advance(self.now);
        state.update(&self.pods[pod].peers, &self.settings, self.now);
        if let Some((position, _)) = state.to_record() {
            self.disks[pod].record(position, self.servers[pod].as_ref());
        }
    }

    fn reconcile(&mut self, pod: usize) {
        self.observe(pod);
        for step in self.agents[pod].state.steps(&self.pods[pod].peers, self.now) {
            self.take(pod, &step);
            self.agents[pod].state.note_outcome(&step, true);
        }
        let state = &self.agents[pod].state;
        self.publish(pod, Detail::Redis(state.report()), state.is_ready(), state.is_stopping());
    }

    fn take(&mut self, pod: usize, step: &DataStep) {
        let (serial, now) = (self.next_serial(), self.now);
        match (step, &mut self.servers[pod]) {
            (DataStep::KeepFenced(_), _) => return,
            (DataStep::StartFollowing(_), _) if now < self.agents[pod].may_start_at => return,
            (DataStep::StartFollowing(master), _) => self.start(pod, Some(*master)),
            (DataStep::Follow(master), Some(server)) => server.follow(*master, now),
            (DataStep::SetPriority(priority), Some(server)) => server.priority = *priority,
            (DataStep::SetFence(height), Some(server)) => server.fence = *height,
            (DataStep::AbortFailover, Some(server)) => server.promote(serial),
            _ => {}
        }
        self.note_of(pod, format!("{step:?}"));
    }

    fn start(&mut self, pod: usize, master: Option<IpAddr>) {
        let fence = fence::at_start(&self.settings, master.is_none());
        self.servers[pod] = Some(Server::new(self.disks[pod].load(), self.next_serial(), master, fence, self.now));
        let agent = &mut self.agents[pod];
        (agent.has_child, agent.state.server) = (true, Process::Starting);
    }

    fn shut_down(&mut self, pod: usize) {
        // The server waits for its replicas.
        for _ in 0..10 {
            for replica in DATA.filter(|replica| *replica != pod && self.is_at_work(*replica)).collect::<Vec<_>>() {
                self.run_server(replica);
            }
        }
        if let Some((position, _)) = self.agents[pod].state.live_position() {
            self.disks[pod].record(position, self.servers[pod].as_ref());
        }
        if let Some(server) = self.servers[pod].take_if(|_| self.settings.persists) {
            self.disks[pod].store(server.data);
        }
        self.note_of(pod, "stops".into());
        self.end(pod, Ending::Deleted);
    }

    fn fill(&mut self, pod: usize, master_loss: &MasterLoss) -> Result<Option<Task>, Refusal> {
        let (master, epoch, candidates) = match master_loss {
            MasterLoss::Exited { epoch, candidates } => (self.pods[pod].address(), epoch, candidates),
            MasterLoss::Expired { epoch, master, candidates } => (*master, epoch, candidates),
            MasterLoss::Unfinished { .. } => return self.ask_to_lead(pod, master_loss.request(None)),
        };
        let read = |ip: &IpAddr| Some((*ip, self.servers[self.responder(pod, *ip)?].as_ref()?.info(false, self.now)));
        let readings: Vec<_> = candidates.iter().filter_map(read).collect();
        let (ip, position) =
            self.agents[pod].state.successor(master, *epoch, &readings).ok_or(Refusal::new("none answers"))?;
        let (request, successor) = (master_loss.request(Some(position)), self.pod_at(ip).unwrap_or(pod));
        if let Some(error) = self.blocks_agent(Some(pod), successor) {
            return Err(Refusal::new(error));
        }
        self.agents[successor].request = Some((request, self.now + SUCCESSOR_TIMEOUT));
        Ok(None)
    }

    fn ask_to_lead(&mut self, pod: usize, request: Promote) -> Result<Option<Task>, Refusal> {
        let peers = &self.pods[pod].peers;
        self.agents[pod].state.check_promotion(&request, peers)?;
        if self.now < self.agents[pod].may_start_at {
            return Err(Refusal::new("its server has just ended"));
        }
        let above = request.above_epoch.max(peers.highest_epoch());
        let epoch = match request.needs_votes {
            true => self.win_votes(pod, request.last_epoch(), above).map_err(Refusal::new)?,
            false => above + 1,
        };
        self.disks[pod]
            .record(Position { epoch, offset: 0, as_master: true, exact: false }, self.servers[pod].as_ref());
        Ok(Some(Task::Promote { request, epoch, asked_at: self.now }))
    }

    fn win_votes(&mut self, pod: usize, replaced: u64, above: u64) -> Result<u64, NoVotes> {
        let canvass = |(ip, _): (IpAddr, _)| {
            let index = self.responder(pod, ip)?;
            let (sentinel, view) = self.sentinels[index].as_ref().zip(self.view(index))?;
            Some((index, Voter { id: sentinel.id.clone(), last_vote: sentinel.vote.clone(), view }))
        };
        let (asked, voters): (Vec<usize>, Vec<Voter>) =
            self.pods[pod].peers.running_sentinels().filter_map(canvass).unzip();
        let epoch = self.agents[pod].ballot.next_epoch(&voters, &self.settings, replaced, self.now)?.max(above + 1);
        let ours = Vote { candidate: Some(voter_id(&self.settings, &self.pods[pod].name)), epoch };
        // A Sentinel can start its own election between the two questions.
        for index in &asked {
            if self.rng.u8(..4) == 0 {
                self.run_sentinel(*index);
            }
        }
        let votes: Vec<Vote> = asked.into_iter().filter_map(|index| self.ask_for_vote(index, &ours)).collect();
        ballot::count(&votes, &ours, &voters, &self.settings)
    }

    fn begin_handover(&mut self, pod: usize) -> Result<Option<Task>, Refusal> {
        let (state, peers, from) = (&self.agents[pod].state, &self.pods[pod].peers, self.pods[pod].address());
        let (led, info) = state.master_epoch.zip(state.server.running()).ok_or(Refusal::new("it does not lead"))?;
        let mut fit = candidates(from, info, None, &[], peers, &self.settings).unwrap_or_default();
        fit.retain(|member| self.responder(pod, member.ip).is_some_and(|target| self.servers[target].is_some()));
        let above = peers.highest_epoch().max(led);
        let to = self.rng.choice(fit).ok_or(Refusal::new("no replica is fit"))?.ip;
        let epoch = self.win_votes(pod, led, above).map_err(Refusal::new)?;
        let handover = Announcement { epoch, from, to, deadline: DEADLINE };
        self.note_of(pod, format!("{handover:?}"));
        self.agents[pod].state.note_outgoing(handover.clone());
        Ok(Some(Task::Announce(handover)))
    }

    fn go_on(&mut self, pod: usize, task: Task) -> Result<Option<Task>, Refusal> {
        let (serial, now) = (self.next_serial(), self.now);
        match (task, &mut self.servers[pod]) {
            (Task::Promote { request, epoch, asked_at }, server) => {
                if request.needs_votes && now - asked_at > self.settings.sentinel.failover_timeout && server.is_some() {
                    return Err(Refusal::new("the votes have expired"));
                }
                match server {
                    Some(server) => server.promote(serial),
                    None => self.start(pod, None),
                }
                self.note_of(pod, format!("leads in epoch {epoch}"));
                self.agents[pod].state.note_granted(&request, epoch, now);
            }
            (Task::Announce(handover), _) => {
                let accepted: Vec<usize> = DATA.filter(|other| self.announce(pod, *other, &handover)).collect();
                if self.pod_at(handover.to).is_some_and(|target| accepted.contains(&target)) {
                    return Ok(Some(Task::Switch(handover.to)));
                }
            }
            (Task::Switch(to), Some(server)) if server.upstream.is_none() && server.replicas.contains_key(&to) => {
                server.failover = Some(Failover::AwaitingOffset { to, until: now + FAILOVER_TIMEOUT });
                return Ok(Some(Task::AwaitSwitch { to, since: now }));
            }
            (task @ Task::AwaitSwitch { since, .. }, Some(server)) if server.failover.is_some() => {
                if now - since <= ABORT_AFTER {
                    return Ok(Some(task));
                }
                server.promote(serial);
            }
            _ => {}
        }
        self.reconcile(pod);
        Ok(None)
    }

    fn announce(&mut self, from: usize, to: usize, handover: &Announcement) -> bool {
        let listens = to != from
            && self.reaches(from, to)
            && self.blocks_agent(Some(from), to).is_none()
            && self.is_at_work(to)
            && self.agents[to].task.is_none();
        let has_accepted = listens && self.agents[to].state.expect(handover.clone(), self.now).is_ok();
        if has_accepted && self.servers[to].is_some() {
            self.reconcile(to);
        }
        has_accepted
    }
}
