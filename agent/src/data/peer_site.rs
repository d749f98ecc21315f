//! Connects a data pod's loop to its link to the other site, which is started once the spec has one.

use redisop_client::site::LinkKeys;
use redisop_failover::data::feeder;
use redisop_protocol::info::Info;
use redisop_protocol::site::{SiteReply, SiteStatus};
use tokio::sync::{mpsc, watch};
use tracing::warn;

use super::Agent;
use crate::program::Program;
use crate::site::{self, News, StepCall, SwitchoverLink, View};

/// The loop's ends of the channels to the link.
pub struct PeerSite {
    view: watch::Sender<Option<View>>,
    pub news: watch::Receiver<News>,
    pub steps: mpsc::Receiver<StepCall>,
    /// The link's ends, until it has been started.
    unstarted: Option<(watch::Sender<News>, mpsc::Sender<StepCall>)>,
    keys: Option<(Vec<String>, LinkKeys)>,
    /// The version of the image's server.
    version: String,
}

impl PeerSite {
    /// Returns the channels, with no link behind them yet.
    pub fn new() -> Self {
        let ((news_sender, news), (step_sender, steps)) = (watch::channel(News::default()), mpsc::channel(2));
        let (view, unstarted) = (watch::Sender::default(), Some((news_sender, step_sender)));
        Self { view, news, steps, unstarted, keys: None, version: String::new() }
    }

    /// Gives the pod's state what the link has learned. Call it before each turn.
    pub fn read(&mut self, agent: &mut Agent) {
        let login = agent.host.pod.access.outside.peer_site.as_ref();
        agent.state.set_site(login.map(|login| login.starts_as));
        let News { contact, term, unreachable, unfed } = self.news.borrow_and_update().clone();
        agent.state.note_term(term.max(login.map_or(0, |login| login.term)));
        let is_unlinked = agent.state.is_standby() && !agent.state.server.running().is_some_and(Info::is_linked);
        agent.state.note_contact(contact, unreachable.or(unfed.filter(|_| is_unlinked)));
    }

    /// Gives the link the pod's state. Call it after each turn.
    pub async fn write(&mut self, agent: &mut Agent) {
        let Some(login) = agent.host.pod.access.outside.peer_site.clone() else {
            self.view.send_if_modified(|view| view.take().is_some());
            return;
        };
        if let Some((news, steps)) = self.unstarted.take() {
            self.version = Program::find().await.map(|program| program.version).unwrap_or_default();
            if let Err(error) = site::start(self.view.subscribe(), news, steps, agent.host.pod.token()) {
                warn!("cannot start the link to the other site: {error:#}");
            }
        }
        if self.keys.as_ref().is_none_or(|(keys, _)| *keys != login.keys) {
            self.keys = LinkKeys::new(&login.keys).ok().map(|ends| (login.keys, ends));
        }
        let (peers, settings) = (agent.host.network.peers.borrow().clone(), &agent.host.pod.settings);
        let feeder = feeder(&peers, settings);
        let spared_master = peers.master().map(|master| master.ip).filter(|master| feeder != Ok(*master));
        let view = self.keys.as_ref().zip(self.status(agent));
        self.view.send_replace(view.map(|((_, keys), status)| View {
            keys: keys.clone(),
            address: login.address,
            status,
            feeder,
            spared_master,
        }));
    }

    fn status(&self, agent: &Agent) -> Option<SiteStatus> {
        let pod = &agent.host.pod;
        agent.state.site_status(&pod.name, &self.version, &agent.host.network.peers.borrow(), &pod.settings)
    }

    /// Returns the link for a switchover that this pod starts.
    pub fn link(&self) -> SwitchoverLink {
        SwitchoverLink::new(self.view.borrow().clone())
    }

    /// Carries out a step of the other site's switchover, unless its sender has given up.
    pub async fn answer(&mut self, agent: &mut Agent, StepCall { step, reply }: StepCall) {
        if reply.is_closed() {
            return;
        }
        self.read(agent);
        let outcome = agent.take_switchover_step(&step).await;
        let outcome: SiteReply = match (outcome, self.status(agent)) {
            (Ok(()), Some(status)) => Ok(status),
            (Ok(()), None) => Err("it has no other site".to_owned()),
            (Err(error), _) => Err(format!("{}: {error:#}", agent.host.pod.name)),
        };
        let _ = reply.send(outcome);
    }
}
