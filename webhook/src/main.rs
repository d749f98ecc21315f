//! The admission webhook: `/mutate` fills in defaults and `/validate` has the last word.

mod review;
mod server;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use redisop_certs::{Keeper, Resolver};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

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
    #[arg(long, default_value = "redisop")]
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
    tokio::spawn(
        Keeper { client, secret: cli.secret, configuration: cli.configuration, dns_name, resolver: resolver.clone() }
            .run(),
    );

    // Both families where the pod has IPv6, and else IPv4.
    let addresses: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, cli.port).into(), (Ipv4Addr::UNSPECIFIED, cli.port).into()];
    let listener =
        TcpListener::bind(&addresses[..]).await.with_context(|| format!("cannot listen on port {}", cli.port))?;
    tokio::spawn(server::serve(listener, Arc::new(resolver.server_config()?).into(), review::router()));
    terminate.recv().await;
    tokio::time::sleep(SERVICE_LAG).await;
    Ok(())
}
