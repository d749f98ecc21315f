//! The agent's HTTP server: probes, metrics, the report, and the requests of a data pod.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::extract::{DefaultBodyLimit, FromRequest, Query, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use redisop_client::credential::Credential;
use redisop_failover::data::Gateways;
use redisop_protocol::lease::Renewal;
use redisop_protocol::names::AGENT_PORT;
use redisop_protocol::request::{Refusal, Request};
use redisop_protocol::signature::{
    CHALLENGE_HEADER, PEERS_HEADER, PRESENCE_HEADER, RENEWAL_HEADER, SIGNATURE_HEADER, Verifier,
};
use redisop_telemetry::http::{accept_each, serve_connection};
use redisop_telemetry::metrics;
use rustls::ServerConfig;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::local::LocalServer;
use crate::metrics::Scraper;
use crate::network::any_address;
use crate::peer_hints::PeerHints;
use crate::pod::Pod;
use crate::publisher::{Published, Publisher};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Longer than clients keep an idle connection, so that the client is the one to close it.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// Enough for the index of a backup whose slots are scattered.
const LARGEST_BODY: usize = 256 << 10;

/// A request on its way to the agent's loop.
pub struct Call<R: Request> {
    pub request: R,
    pub reply: oneshot::Sender<Result<R::Reply, Refusal>>,
}

impl<R: Request> Call<R> {
    /// Does the work and replies. The work is skipped if the caller has given up, since it may have acted on the
    /// failure.
    pub async fn answer(self, work: impl AsyncFnOnce(R) -> Result<R::Reply, Refusal>) {
        if !self.reply.is_closed() {
            let _ = self.reply.send(work(self.request).await);
        }
    }
}

/// Returns a refusal whose message is this error with its causes.
pub fn refusal(error: anyhow::Error) -> Refusal {
    Refusal::new(format!("{error:#}"))
}

/// What an agent offers besides its probes and its report.
#[derive(Default)]
pub struct Endpoints {
    pub requests: Router,
    /// Further endpoints that need no password.
    pub open: Router,
    pub scraper: Scraper,
    /// Once it has a certificate, requests are accepted only over TLS. The other endpoints hold no secret, and answer
    /// either way.
    pub tls: Option<watch::Receiver<Option<Arc<ServerConfig>>>>,
    /// Has the key with which the report is signed. It is absent for an NFS server, which has no peers.
    pub verifier: Option<watch::Receiver<Verifier>>,
    /// Gets the renewals of the master's lease.
    pub renewals: Option<mpsc::Sender<Renewal>>,
    /// Gets the polls of the gateways.
    pub gateways: watch::Sender<Gateways>,
    /// Gets the controller's list of the other pods.
    pub peer_hints: PeerHints,
}

impl Endpoints {
    /// Offers only the signed report.
    pub fn report_of(pod: &Pod) -> Self {
        Self { verifier: Some(pod.verifier.subscribe()), peer_hints: pod.peer_hints.clone(), ..Self::default() }
    }

    /// Offers the signed report, the server's metrics and activity, and these requests, with TLS if the pod has it.
    pub fn of(pod: &Pod, server: &LocalServer, requests: Router) -> Self {
        let tls = Some(pod.served.subscribe());
        let scraper = Scraper::of(server.address, server.token().clone());
        let open = crate::activity::route(server.address, server.token().clone());
        Self { requests, open, scraper, tls, ..Self::report_of(pod) }
    }
}

/// Listens on the agent's port, and serves in the background until the agent exits.
pub async fn serve(pod_ip: IpAddr, publisher: &Publisher, endpoints: Endpoints) -> anyhow::Result<()> {
    let Endpoints { requests, open, scraper, tls, verifier, renewals, gateways, peer_hints } = endpoints;
    let reporter = Reporter { pod_ip, reports: publisher.subscribe(), verifier, renewals, gateways, peer_hints };
    let scraper = Arc::new(scraper);
    let scrape = move |State(now): Reports| async move {
        let report = now.borrow().report.clone();
        metrics::response(scraper.scrape(&report).await)
    };
    let open = Router::new()
        .route("/status", get(status).with_state(reporter))
        .route("/metrics", get(scrape))
        .route("/readyz", get(async |State(now): Reports| probe(now.borrow().is_ready())))
        .route("/livez", get(async |State(now): Reports| probe(now.borrow().is_alive())))
        .with_state(publisher.subscribe())
        .merge(open);
    let whole = open.clone().merge(requests).layer(DefaultBodyLimit::max(LARGEST_BODY));
    let any = any_address(pod_ip);
    let listener =
        TcpListener::bind((any, AGENT_PORT)).await.with_context(|| format!("cannot listen on port {AGENT_PORT}"))?;
    accept_each(listener, move |stream| {
        let acceptor = tls.as_ref().and_then(|config| config.borrow().clone()).map(TlsAcceptor::from);
        serve_either_way(stream, acceptor, open.clone(), whole.clone())
    });
    Ok(())
}

/// Serves one connection. If the pod has TLS, a connection without it gets only the `open` endpoints.
async fn serve_either_way(stream: TcpStream, acceptor: Option<TlsAcceptor>, open: Router, whole: Router) {
    const HANDSHAKE: [u8; 1] = [0x16];
    let mut first = [0];
    let Ok(Ok(_)) = timeout(IDLE_LIMIT, stream.peek(&mut first)).await else { return };
    match acceptor {
        None => serve_connection(stream, whole, IDLE_LIMIT).await,
        Some(_) if first != HANDSHAKE => serve_connection(stream, open, IDLE_LIMIT).await,
        Some(acceptor) => {
            if let Ok(Ok(stream)) = timeout(IDLE_LIMIT, Box::pin(acceptor.accept(stream))).await {
                Box::pin(serve_connection(stream, whole, IDLE_LIMIT)).await;
            }
        }
    }
}

/// Returns the route for one type of request. It checks the token, and queues the request as a `C`.
pub fn route<R: Request, C: Send + 'static>(
    token: &Credential,
    queue: &mpsc::Sender<C>,
    wrap: fn(Call<R>) -> C,
) -> Router {
    let (token, queue) = (token.clone(), queue.clone());
    let handler = move |http: axum::extract::Request| async move {
        let given = http.headers().get(AUTHORIZATION).map(|value| value.as_bytes()).unwrap_or_default();
        if !token.accepted().iter().any(|password| given.ct_eq(format!("Bearer {password}").as_bytes()).into()) {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        match Json::<R>::from_request(http, &()).await {
            Ok(Json(request)) => carry_out(request, &queue, wrap).await,
            Err(rejection) => rejection.into_response(),
        }
    };
    Router::new().route(R::PATH, post(handler))
}

async fn carry_out<R: Request, C>(request: R, queue: &mpsc::Sender<C>, wrap: fn(Call<R>) -> C) -> Response {
    let (reply, outcome) = oneshot::channel();
    let outcome = match queue.try_send(wrap(Call { request, reply })) {
        Ok(()) => outcome.await.unwrap_or_else(|_| Err(Refusal::new("the pod is stopping"))),
        Err(_) => Err(Refusal::new("the agent is busy")),
    };
    match outcome {
        Ok(reply) => Json(reply).into_response(),
        Err(refusal) => (StatusCode::CONFLICT, Json(refusal)).into_response(),
    }
}

type Reports = State<watch::Receiver<Published>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LongPoll {
    after: Option<u64>,
    wait_ms: Option<u64>,
}

/// The state of the handler of `GET /status`.
#[derive(Clone)]
struct Reporter {
    pod_ip: IpAddr,
    reports: watch::Receiver<Published>,
    verifier: Option<watch::Receiver<Verifier>>,
    renewals: Option<mpsc::Sender<Renewal>>,
    gateways: watch::Sender<Gateways>,
    peer_hints: PeerHints,
}

async fn status(State(mut reporter): State<Reporter>, Query(poll): Query<LongPoll>, headers: HeaderMap) -> Response {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let key = reporter.verifier.and_then(|verifier| verifier.borrow().key.clone());
    let renewal = key.as_ref().zip(header(RENEWAL_HEADER)).and_then(|(key, text)| key.read_renewal(text));
    if let Some((renewals, renewal)) = reporter.renewals.zip(renewal) {
        let _ = renewals.send(renewal).await;
    }
    if let Some(presence) = key.as_ref().zip(header(PRESENCE_HEADER)).and_then(|(key, text)| key.read_presence(text)) {
        reporter.gateways.send_modify(|gateways| gateways.note(presence, Instant::now()));
    }
    if let Some(peers) = key.as_ref().zip(header(PEERS_HEADER)).and_then(|(key, text)| key.read_peers(text)) {
        reporter.peer_hints.set(peers);
    }

    let wait = Duration::from_millis(poll.wait_ms.unwrap_or(0)).min(LONGEST_WAIT);
    let _ = timeout(wait, reporter.reports.wait_for(|now| Some(now.report.revision) != poll.after)).await;
    let Ok(body) = serde_json::to_vec(&reporter.reports.borrow().report) else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let signature = key
        .zip(header(CHALLENGE_HEADER))
        .map(|(key, challenge)| [(SIGNATURE_HEADER, key.sign_report(challenge, reporter.pod_ip, &body))]);
    (signature, [(CONTENT_TYPE, "application/json")], body).into_response()
}

fn probe(passes: bool) -> StatusCode {
    if passes { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
