//! `GET /metrics`: the agent's report, and what its server says of itself.

mod exporter;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use redis::cmd;
use redisop_client::credential::Credential;
use redisop_client::server::{Server, ServerError};
use redisop_protocol::report::{Detail, Report};
use redisop_telemetry::metrics::Readings;
use tokio::sync::Mutex;

const TIMEOUT: Duration = Duration::from_secs(2);
/// How long a scrape is cached. Anyone may scrape, and must not be able to keep the server busy that way.
const FRESH_FOR: Duration = Duration::from_millis(500);

/// Collects the metrics of one pod.
#[derive(Default)]
pub struct Scraper {
    /// Absent where the server is no Redis or Sentinel.
    server: Option<(SocketAddr, Credential)>,
    last: Mutex<Option<(Instant, String)>>,
}

impl Scraper {
    /// Returns a scraper that also reads the server at this address.
    pub fn of(address: SocketAddr, token: Credential) -> Self {
        Self { server: Some((address, token)), last: Mutex::default() }
    }

    /// Returns the metrics in Prometheus' text format.
    pub async fn scrape(&self, report: &Report) -> String {
        let mut last = self.last.lock().await;
        if let Some((_, text)) = last.as_ref().filter(|(at, _)| at.elapsed() < FRESH_FOR) {
            return text.clone();
        }
        let mut readings = Readings::default();
        read_report(report, &mut readings);
        if let Some((address, token)) = &self.server {
            exporter::read(ask(*address, token).await.ok().as_deref(), &mut readings);
        }
        last.insert((Instant::now(), readings.text())).1.clone()
    }
}

async fn ask(address: SocketAddr, token: &Credential) -> Result<String, ServerError> {
    let mut server = Server::connect(address, token, TIMEOUT).await?;
    let mut text: String = server.query(cmd("INFO").arg("all")).await?;
    if text.contains("\ncluster_enabled:1") {
        text += &server.query::<String>(cmd("CLUSTER").arg("INFO")).await?;
    }
    Ok(text)
}

fn read_report(report: &Report, readings: &mut Readings) {
    let mut flag = |name: &str, help: &str, is_set: bool| readings.flag(name, help, &[], is_set);
    flag("redisop_pod_ready", "Whether the pod is fit to serve", report.ready);
    match &report.detail {
        Detail::Redis(data) => {
            flag("redisop_pod_leads", "Whether the pod is the master", data.serves_as_master());
            flag(
                "redisop_pod_refuses_writes",
                "Whether it is a master that refuses writes because it is cut off",
                data.refuses_writes(),
            );
            flag("redisop_pod_disk_full", "Whether its volume is full", data.disk.is_full);
            if let Some(lag) = data.site.as_ref().and_then(|site| site.lag) {
                let help = "What a standby's pod lacks of the writes that it has heard of";
                readings.gauge("redisop_standby_lag_bytes", help, &[], lag.bytes as f64);
                let help = "For how long it has not had all of the primary's writes";
                let behind = Timestamp::now().duration_since(lag.current_at).as_secs_f64().max(0.0);
                readings.gauge("redisop_standby_lag_seconds", help, &[], behind);
            }
        }
        Detail::Haproxy(proxy) => flag("redisop_haproxy_routes", "Whether HAProxy has a master", proxy.route.is_some()),
        Detail::Gateway(gateway) => {
            flag("redisop_gateway_routes", "Whether the gateway has a master", gateway.proxy.route.is_some());
            readings.gauge("redisop_gateway_connections", "Connections of clients", &[], gateway.connections as f64);
        }
        Detail::Sentinel(_) | Detail::Nfs(_) => {}
    }
}
