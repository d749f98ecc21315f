//! The plumbing of our HTTP servers. `axum::serve` would not do, since it sets no timeout for a request's headers.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// The pause after a failed `accept`. The usual cause, a lack of file descriptors, does not end at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// Listens on both IPv6 and IPv4 if the pod has IPv6, and otherwise on IPv4 only.
pub fn listen(port: u16) -> anyhow::Result<std::net::TcpListener> {
    let addresses: [SocketAddr; 2] = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let listener =
        std::net::TcpListener::bind(&addresses[..]).with_context(|| format!("cannot listen on port {port}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Accepts connections in the background. Each is served in a task of its own, so a slow peer holds up no other.
pub fn accept_each<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> JoinHandle<()> {
    tokio::spawn(async move {
        loop {
            match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
                Ok(stream) => drop(tokio::spawn(serve(stream))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
    })
}

/// Answers the requests of one connection, until it closes or has sent no whole header for `idle_limit`.
pub async fn serve_connection(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, idle_limit: Duration) {
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(idle_limit);
    let _ = server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
}
