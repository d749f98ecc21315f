//! HTTPS for a router.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use futures::TryFutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncBufReadExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

/// The timeout for the TLS handshake, and again for the headers of the first request once they have begun.
const STALL_LIMIT: Duration = Duration::from_secs(5);
/// Longer than the API server keeps an idle connection, so that it never sends on one that we are closing.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
const LARGEST_HEADERS: usize = 64 << 10;

/// The webhook's HTTPS server.
#[derive(Clone)]
pub struct Server {
    pub tls: TlsAcceptor,
    pub router: Router,
    /// Once set, every response asks its client to close the connection. The API server would otherwise keep using its
    /// connections to a pod that has left the Service, until that pod exits.
    pub is_draining: Arc<AtomicBool>,
}

impl Server {
    /// Does the TLS handshake, and answers the requests of this connection.
    pub async fn serve_connection(self, stream: TcpStream) {
        let Ok(Ok(mut stream)) = timeout(STALL_LIMIT, self.tls.accept(stream)).await else { return };
        let Ok(Ok(_)) = timeout(IDLE_LIMIT, stream.fill_buf()).await else { return };

        let (router, has_asked) = (TowerToHyperService::new(self.router), AtomicBool::new(false));
        let service = service_fn(|request| {
            has_asked.store(true, Ordering::Relaxed);
            router.call(request).map_ok(|mut response| {
                if self.is_draining.load(Ordering::Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let stalled = async {
            sleep(STALL_LIMIT).await;
            if has_asked.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT).max_buf_size(LARGEST_HEADERS);
        tokio::select! {
            _ = server.serve_connection(TokioIo::new(stream), service) => {}
            () = stalled => {}
        }
    }
}
