//! Runs a [`Translator`] in front of the pod's Sentinel or cluster node, and keeps its addresses current.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use redisop_gateway::translator::{AddressBook, ServerKind, Translator};
use redisop_protocol::endpoint::Endpoint;
use redisop_protocol::names::{
    CLUSTER_EXTERNAL_PORT, Component, REDIS_PORT, SENTINEL_EXTERNAL_PORT, SENTINEL_HOSTNAMES_PORT, SENTINEL_PORT,
};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::Unreachable;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tracing::warn;

use crate::background;
use crate::pod::Pod;

/// Whose clients a translator serves, and from where.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Those of the Sentinels' Service, with `announce: Hostname`.
    InternalSentinel,
    ExternalSentinel,
    ExternalCluster,
}

/// One translator, which is started when it is first needed.
pub struct Translation {
    audience: Audience,
    /// The last address of each pod. A server goes on naming a pod that has stopped answering.
    pods: BTreeMap<String, IpAddr>,
    addresses: Option<watch::Sender<Arc<AddressBook>>>,
    has_failed: bool,
}

impl Translation {
    /// Returns a translation that does not listen yet.
    pub fn new(audience: Audience) -> Self {
        Self { audience, pods: BTreeMap::new(), addresses: None, has_failed: false }
    }

    /// Takes in the latest reports and settings. Call it on each turn of the agent's loop.
    pub fn update(&mut self, pod: &Pod, peers: &PeerReports) {
        // The Sentinels' Service may be switched over before this pod has the setting.
        let is_needed = self.audience == Audience::InternalSentinel || !pod.access.external.is_empty();
        if is_needed && self.addresses.is_none() && !self.has_failed {
            self.addresses = self.start(pod).inspect_err(|error| warn!("cannot translate addresses: {error:#}")).ok();
            self.has_failed = self.addresses.is_none();
        }
        let Some(addresses) = &self.addresses else { return };
        self.pods.retain(|name, ip| match peers.answers.get(ip) {
            Some(Ok(report)) => report.pod == *name,
            answer => answer != Some(&Err(Unreachable::Stranger)),
        });
        self.pods.extend(peers.reports().map(|(ip, report)| (report.pod.clone(), ip)));
        self.pods.insert(pod.name.clone(), pod.ip);
        addresses.send_replace(Arc::new(self.address_book(pod)));
    }

    fn address_book(&self, pod: &Pod) -> AddressBook {
        let (instance, mut book) = (&pod.settings.instance, AddressBook::default());
        for (name, ip) in &self.pods {
            let is_sentinel = instance.ordinal(Component::Sentinel, name).is_some();
            // The Sentinels share a Service. To a client, one is as good as another.
            let (service, port) = if is_sentinel {
                (instance.of(Component::Sentinel), SENTINEL_PORT)
            } else {
                (name.clone(), REDIS_PORT)
            };
            let by_name = Endpoint { host: instance.dns_name(&service), port };
            let replacement = match self.audience {
                Audience::InternalSentinel => pod.settings.announces_hostnames.then(|| by_name.clone()),
                Audience::ExternalSentinel | Audience::ExternalCluster => pod.access.external.get(name).cloned(),
            };
            let Some(replacement) = replacement else { continue };
            book.add(Endpoint { host: ip.to_string(), port }, replacement.clone());
            if self.audience == Audience::ExternalCluster {
                book.add(by_name, replacement);
            }
        }
        book
    }

    fn start(&self, pod: &Pod) -> anyhow::Result<watch::Sender<Arc<AddressBook>>> {
        let (port, server_port, kind) = match self.audience {
            Audience::InternalSentinel => (SENTINEL_HOSTNAMES_PORT, SENTINEL_PORT, ServerKind::Sentinel),
            Audience::ExternalSentinel => (SENTINEL_EXTERNAL_PORT, SENTINEL_PORT, ServerKind::Sentinel),
            Audience::ExternalCluster => (CLUSTER_EXTERNAL_PORT, REDIS_PORT, ServerKind::ClusterNode),
        };
        background::raise_file_limit()?;
        // A node's clients move data, and a Sentinel's only ask questions.
        let runtime =
            if kind == ServerKind::ClusterNode { background::start("translator")? } else { Handle::current() };
        let _entered = runtime.enter();
        let listener = TcpListener::from_std(redisop_telemetry::http::listen(port)?)?;
        let (sender, addresses) = watch::channel(Arc::default());
        let server = (Ipv4Addr::LOCALHOST, server_port).into();
        runtime.spawn(
            Translator { server, kind, credential: pod.token(), tls: pod.served.subscribe(), addresses }
                .serve(listener),
        );
        Ok(sender)
    }
}
