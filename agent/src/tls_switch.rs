//! Switches a running server to TLS, on the port that it has.
//!
//! Open connections stay, so replication and the cluster bus go on. New ones work only between pods that have both
//! switched or both not, so every pod waits until all have the certificates, and then they switch together. The Sentinels
//! follow one by one, with their failovers suspended. A rolling restart then closes what is still in the clear.

use std::time::{Duration, Instant};

use redis::cmd;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::Rejection;
use tracing::info;

use crate::local::LocalServer;
use crate::pod::Pod;

/// A kubelet hands a changed Secret to its pod within this time, even if nobody prompts it.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// What a cluster with a bus of its own has announced in place of its ports.
const ANNOUNCED_PORTS: [&str; 2] = ["cluster-announce-port", "cluster-announce-tls-port"];

/// The progress of the switch, for one run of the server.
#[derive(Default)]
pub struct TlsSwitch {
    awaited_since: Option<Instant>,
    /// The server has switched while it ran, so some of its connections may be in the clear.
    pub has_switched: bool,
    pub rejection: Option<Rejection>,
}

impl TlsSwitch {
    /// Switches the server and the agent, if that is due.
    pub async fn advance(
        &mut self,
        pod: &mut Pod,
        server: &mut LocalServer,
        peers: &PeerReports,
    ) -> anyhow::Result<()> {
        let is_overdue = self.awaited_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_WAIT;
        let mut reports =
            peers.reports().filter_map(|(_, report)| report.access().filter(|_| report.proxy().is_none()));
        if self.rejection.is_some() || !(is_overdue || reports.all(|access| access.read == pod.access.revision)) {
            return Ok(());
        }
        let Some(tls) = pod.awaited_tls()? else { return Ok(()) };
        info!("switching to TLS");
        let mut switch = cmd("CONFIG");
        switch.arg("SET").arg(tls.only_on(REDIS_PORT)?.concat());
        for setting in ANNOUNCED_PORTS.iter().filter(|_| pod.bus_tls.is_some()) {
            switch.arg(setting).arg(0);
        }
        match server.connection().await?.query::<()>(&switch).await {
            Err(error) if error.is_busy() => {}
            Err(error) if error.refusal().is_some() => {
                let reason = "the server does not switch to TLS; its log says why".into();
                self.rejection = Some(Rejection { field: "spec.tls".into(), reason });
            }
            // A command without a reply is executed once the server gets to it.
            Ok(()) | Err(_) => {
                pod.switch_to_tls(tls);
                self.has_switched = true;
            }
        }
        Ok(())
    }
}
