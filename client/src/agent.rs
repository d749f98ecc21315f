//! Calls to agents over the pod network.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::StatusCode;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use redisop_protocol::gateway::Presence;
use redisop_protocol::lease::Renewal;
use redisop_protocol::names::AGENT_PORT;
use redisop_protocol::report::{Answer, Unreachable};
use redisop_protocol::request::{Refusal, Request};
use redisop_protocol::signature::{
    CHALLENGE_HEADER, PEERS_HEADER, PRESENCE_HEADER, RENEWAL_HEADER, SIGNATURE_HEADER, Verifier,
};
use ring::rand::SystemRandom;

use crate::credential::Credential;
use crate::server;

/// How long an agent may take to send a report that it has ready.
const TIMEOUT: Duration = Duration::from_secs(1);
/// The size limit of an agent's reply, in bytes.
pub const LARGEST_REPLY: usize = 256 << 10;

/// Why a request to an agent has failed.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Refused(Refusal),
    /// The request may or may not have been carried out.
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
}

/// What a pod says of itself when it asks for a report.
#[derive(Clone, Copy)]
pub enum PollNote {
    /// A master renews its lease with that agent.
    Renewal(Renewal),
    /// A gateway asks to be waited for in a handover.
    Presence(Presence),
}

impl PollNote {
    fn header(self, verifier: &Verifier) -> Option<(&'static str, String)> {
        let key = verifier.key.as_ref()?;
        Some(match self {
            Self::Renewal(renewal) => (RENEWAL_HEADER, key.sign_renewal(renewal)),
            Self::Presence(presence) => (PRESENCE_HEADER, key.sign_presence(presence)),
        })
    }
}

/// An HTTP client for agents. It pools the connections on which it fetches reports.
#[derive(Clone)]
pub struct AgentClient(Client<HttpConnector, Full<Bytes>>);

impl Default for AgentClient {
    fn default() -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(Duration::from_secs(10));
        Self(builder.build(connector))
    }
}

impl AgentClient {
    /// Fetches the current report of the agent at `ip`, and checks it with `verifier`.
    pub async fn report(&self, ip: IpAddr, verifier: &Verifier) -> Answer {
        self.get_status(ip, verifier, "", Duration::ZERO, None).await
    }

    /// As [`Self::report`], and tells the agent the addresses of its peers.
    pub async fn report_with_peers(&self, ip: IpAddr, verifier: &Verifier, peers: &[IpAddr]) -> Answer {
        let header = verifier.key.as_ref().map(|key| (PEERS_HEADER, key.sign_peers(peers)));
        self.get_status(ip, verifier, "", Duration::ZERO, header).await
    }

    /// As [`Self::report`], with a note.
    pub async fn report_with_note(&self, ip: IpAddr, verifier: &Verifier, note: PollNote) -> Answer {
        self.get_status(ip, verifier, "", Duration::ZERO, note.header(verifier)).await
    }

    /// Long-polls for the report after `last`. The agent answers as soon as it has a new revision, and after `wait` at
    /// the latest.
    pub async fn next_report(
        &self,
        ip: IpAddr,
        verifier: &Verifier,
        last: &Answer,
        wait: Duration,
        note: Option<PollNote>,
    ) -> Answer {
        let (query, wait) = match last {
            Ok(last) => (format!("?after={}&waitMs={}", last.revision, wait.as_millis()), wait),
            Err(_) => (String::new(), Duration::ZERO),
        };
        self.get_status(ip, verifier, &query, wait, note.and_then(|note| note.header(verifier))).await
    }

    async fn get_status(
        &self,
        ip: IpAddr,
        verifier: &Verifier,
        query: &str,
        wait: Duration,
        header: Option<(&str, String)>,
    ) -> Answer {
        let challenge = hex::encode(ring::rand::generate::<[u8; 16]>(&SystemRandom::new()).map_err(other)?.expose());
        let mut request = http::Request::get(format!("http://{}/status{query}", SocketAddr::new(ip, AGENT_PORT)))
            .header(CHALLENGE_HEADER, &challenge);
        if let Some((name, value)) = header {
            request = request.header(name, value);
        }
        let request = request.body(Full::default()).map_err(other)?;
        let exchange = async { self.0.request(request).await.map_err(|error| classify(&error)) };
        let (head, body) = receive(exchange, wait + TIMEOUT).await?;
        if head.status != StatusCode::OK {
            return Err(other(format!("its address answers {}", head.status)));
        }
        let signature = head.headers.get(SIGNATURE_HEADER).and_then(|value| value.to_str().ok());
        verifier.verify(&challenge, ip, &body, signature)
    }

    /// Sends a request to the agent at `ip`, with `token` as the bearer token, and returns the reply.
    pub async fn call<R: Request>(&self, ip: IpAddr, token: &Credential, request: &R) -> Result<R::Reply, CallError> {
        let address = SocketAddr::new(ip, AGENT_PORT);
        let head = http::Request::post(R::PATH)
            .header(HOST, address.to_string())
            .header(AUTHORIZATION, format!("Bearer {}", token.expose()))
            .header(CONTENT_TYPE, "application/json");
        let request = head.body(Full::<Bytes>::from(serde_json::to_vec(request).map_err(other)?)).map_err(other)?;
        // The request gets its own connection, since the pooled ones have no TLS.
        let exchange = async {
            let stream = server::dial(address, token).await.map_err(|error| classify(&error))?;
            let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(other)?;
            tokio::spawn(connection);
            sender.send_request(request).await.map_err(|error| classify(&error))
        };
        let (head, body) = receive(exchange, R::TIMEOUT).await?;
        match head.status {
            StatusCode::OK => Ok(serde_json::from_slice(&body).map_err(other)?),
            StatusCode::CONFLICT => Err(CallError::Refused(serde_json::from_slice(&body).map_err(other)?)),
            StatusCode::UNAUTHORIZED => {
                Err(CallError::Refused(Refusal::new("the agent rejects the internal credential")))
            }
            status => Err(other(format!("the agent answered {status}")).into()),
        }
    }
}

async fn receive(
    exchange: impl Future<Output = Result<http::Response<Incoming>, Unreachable>>,
    time_limit: Duration,
) -> Result<(http::response::Parts, Bytes), Unreachable> {
    let whole = async {
        let (head, body) = exchange.await?.into_parts();
        Ok((head, Limited::new(body, LARGEST_REPLY).collect().await.map_err(other)?.to_bytes()))
    };
    tokio::time::timeout(time_limit, whole).await.map_err(|_| Unreachable::Silent)?
}

fn other(error: impl ToString) -> Unreachable {
    Unreachable::Other(error.to_string())
}

fn classify(error: &(dyn Error + 'static)) -> Unreachable {
    match (error.downcast_ref::<std::io::Error>(), error.source()) {
        (Some(io), _) if io.kind() == std::io::ErrorKind::ConnectionRefused => Unreachable::Refused,
        (_, Some(cause)) => classify(cause),
        (_, None) => other(error),
    }
}
