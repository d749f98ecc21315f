//! The admission webhook: `/mutate` fills in defaults and `/validate` has the last word.

mod intake;
mod policies;
mod review;
mod server;
mod wire;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use redisop_certs::{Keeper, Resolver};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::policies::PolicyCache;
use crate::review::Lookups;
use crate::server::Server;

/// After SIGTERM, the API server goes on calling this pod until it has left the Service.
const SERVICE_LAG: Duration = Duration::from_secs(5);

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[arg(long, default_value_t = 8443)]
    port: u16,
    /// The Service in front of the webhook, in the pod's namespace.
    #[arg(long, default_value = "redisop-webhook")]
    service: String,
    /// The Secret in which the CA and the certificate are kept.
    #[arg(long, default_value = "redisop-webhook-tls")]
    secret: String,
    /// The name of the mutating and of the validating webhook configuration.
    #[arg(long, default_value = redisop_api::names::WEBHOOK_CONFIGURATION)]
    configuration: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_target(false).with_writer(std::io::stderr).init();
    let cli = Cli::parse();
    let mut terminate = signal(SignalKind::terminate())?;
    let client = kube::Client::try_default().await?;

    let resolver = Arc::new(Resolver::default());
    let dns_name = format!("{}.{}.svc", cli.service, client.default_namespace());
    let (secret, configuration) = (cli.secret, cli.configuration);
    tokio::spawn(Keeper { client: client.clone(), secret, configuration, dns_name, resolver: resolver.clone() }.run());
    let policies = tokio::select! {
        policies = PolicyCache::start(&client) => policies,
        _ = terminate.recv() => return Ok(()),
    };

    // Both families where the pod has IPv6, and else IPv4.
    let addresses: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, cli.port).into(), (Ipv4Addr::UNSPECIFIED, cli.port).into()];
    let listener =
        TcpListener::bind(&addresses[..]).await.with_context(|| format!("cannot listen on port {}", cli.port))?;
    let is_draining = Arc::new(AtomicBool::new(false));
    let (tls, router) = (Arc::new(resolver.server_config()?).into(), review::router(Lookups { client, policies }));
    tokio::spawn(Server { tls, router, is_draining: is_draining.clone() }.serve(listener));
    terminate.recv().await;
    is_draining.store(true, Ordering::Relaxed);
    tokio::time::sleep(SERVICE_LAG).await;
    Ok(())
}
