//! A data pod's end of the link to the other site. It runs on a thread of its own, since a sync moves all the data.
//!
//! [`inbound`] answers the other site, and [`outbound`] asks it and carries the server's replication there. The agent's loop
//! decides everything else: it passes a [`View`] in, and gets the [`News`] and the steps of a switchover out.

mod inbound;
mod outbound;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use redisop_client::credential::Credential;
use redisop_client::site::{Link, LinkKeys};
use redisop_failover::data::{Contact, SiteLink};
use redisop_protocol::endpoint::Endpoint;
use redisop_protocol::names::SITE_PORT;
use redisop_protocol::site::{SiteMessage, SiteReply, SiteStatus, SwitchoverStep, TUNNEL};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot, watch};

use crate::background;

/// What the link needs to know of this site.
#[derive(Clone)]
pub struct View {
    pub keys: LinkKeys,
    pub address: Option<Endpoint>,
    pub status: SiteStatus,
    /// The pod that the other site may replicate from, or why there is none.
    pub feeder: Result<IpAddr, &'static str>,
    /// The master, unless it is the feeder.
    pub spared_master: Option<IpAddr>,
}

/// What the link has learned of the other site.
#[derive(Clone, Default)]
pub struct News {
    pub contact: Option<Contact>,
    /// The latest term in any contact. The last contact may be from a pod that has not heard of it yet.
    pub term: u64,
    /// Why the other site has not answered for a while.
    pub unreachable: Option<String>,
    /// Why it did not let the server replicate, the last time that the server tried.
    pub unfed: Option<String>,
}

/// A step of a switchover on its way to the agent's loop.
pub struct StepCall {
    pub step: SwitchoverStep,
    pub reply: oneshot::Sender<SiteReply>,
}

/// What the link's tasks share.
struct Shared {
    /// Absent while the instance has no other site, or no key.
    view: watch::Receiver<Option<View>>,
    news: watch::Sender<News>,
    steps: mpsc::Sender<StepCall>,
    token: Credential,
}

/// Listens for the other site and for the pod's own server, and starts asking for the other site's status.
pub fn start(
    view: watch::Receiver<Option<View>>,
    news: watch::Sender<News>,
    steps: mpsc::Sender<StepCall>,
    token: Credential,
) -> Result<()> {
    let (runtime, shared) = (background::start("site-link")?, Arc::new(Shared { view, news, steps, token }));
    let _entered = runtime.enter();
    let tunnel = std::net::TcpListener::bind(TUNNEL).with_context(|| format!("cannot listen on {TUNNEL}"))?;
    tunnel.set_nonblocking(true)?;
    let (tunnel, site) =
        (TcpListener::from_std(tunnel)?, TcpListener::from_std(redisop_telemetry::http::listen(SITE_PORT)?)?);
    let (for_site, for_tunnel) = (shared.clone(), shared.clone());
    redisop_telemetry::http::accept_each(site, move |stream| inbound::serve(for_site.clone(), stream));
    redisop_telemetry::http::accept_each(tunnel, move |stream| outbound::carry(for_tunnel.clone(), stream));
    runtime.spawn(outbound::keep_asking(shared));
    Ok(())
}

impl Shared {
    fn view(&self) -> Result<View> {
        self.view.borrow().clone().context("it has no other site")
    }

    /// Takes in a status of the other site, unless that is set up as this one is.
    fn note(&self, theirs: SiteStatus) -> Result<()> {
        let starts_as = self.view()?.status.starts_as;
        ensure!(theirs.starts_as != starts_as, "both sites have startsAs: {starts_as:?}");
        let contact = Contact { status: theirs, at: Instant::now(), time: Timestamp::now() };
        self.news.send_modify(|news| (news.term, news.contact) = (news.term.max(contact.status.term), Some(contact)));
        Ok(())
    }
}

impl View {
    async fn connect(&self) -> Result<Link> {
        self.keys.connect(self.address.as_ref().context("spec.peerSite.address is not set")?).await
    }
}

/// The connection of one switchover.
pub struct SwitchoverLink {
    view: Option<View>,
    link: Option<Link>,
}

impl SwitchoverLink {
    /// Returns a link that is not connected yet.
    pub fn new(view: Option<View>) -> Self {
        Self { view, link: None }
    }
}

impl SiteLink for SwitchoverLink {
    async fn connect(&mut self) -> Result<()> {
        self.link = Some(self.view.as_ref().context("it has no key for the other site")?.connect().await?);
        Ok(())
    }

    async fn send(&mut self, message: &SiteMessage) -> Result<SiteStatus> {
        self.link.as_mut().context("it is not connected")?.ask(message).await
    }
}
