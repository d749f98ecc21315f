//! Asks an agent for its report through the API server: by its pod proxy, or else by a port-forward.

use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use redisop_api::names::{AGENT_PORT, InstanceName};
use redisop_topology::client::LARGEST_REPLY;
use redisop_topology::report::{self, Answer, Unreachable};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(2);

/// The user may use neither way.
pub struct Forbidden;

pub async fn report(client: &Client, name: &InstanceName, pod: &str) -> Result<Answer, Forbidden> {
    let by_proxy = match timeout(PATIENCE, by_proxy(client, name, pod)).await {
        Ok(Ok(body)) => return Ok(report::decode(&body, name)),
        Ok(Err(error)) => classify(&error),
        Err(_) => Some(Unreachable::Silent),
    };
    // Some API servers cannot reach pod addresses, and some users may only forward ports.
    let by_forward = match timeout(PATIENCE, by_port_forward(client, name, pod)).await {
        Ok(Ok(body)) => return Ok(report::decode(&body, name)),
        Ok(Err(error)) => classify(&error),
        Err(_) => Some(Unreachable::Silent),
    };
    by_proxy.or(by_forward).map(Err).ok_or(Forbidden)
}

/// `None` if we lack the right, which says nothing about the pod.
fn classify(error: &anyhow::Error) -> Option<Unreachable> {
    use kube::client::UpgradeConnectionError::ProtocolSwitch;
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) if status.is_forbidden() => None,
        Some(kube::Error::UpgradeConnection(ProtocolSwitch(http::StatusCode::FORBIDDEN))) => None,
        Some(kube::Error::Api(status)) if status.message.contains("connection refused") => Some(Unreachable::Refused),
        Some(kube::Error::Api(status)) => Some(Unreachable::Other(status.message.clone())),
        _ => Some(Unreachable::Other(error.root_cause().to_string())),
    }
}

async fn by_proxy(client: &Client, name: &InstanceName, pod: &str) -> anyhow::Result<Bytes> {
    let path = format!("/api/v1/namespaces/{}/pods/{pod}:{AGENT_PORT}/proxy/status", name.namespace);
    Ok(client.request_text(http::Request::get(path).body(vec![])?).await?.into())
}

async fn by_port_forward(client: &Client, name: &InstanceName, pod: &str) -> anyhow::Result<Bytes> {
    let mut forwarder = Api::<Pod>::namespaced(client.clone(), &name.namespace).portforward(pod, &[AGENT_PORT]).await?;
    let stream = forwarder.take_stream(AGENT_PORT).ok_or_else(|| anyhow::anyhow!("the port was not forwarded"))?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response =
        sender.send_request(http::Request::get("/status").header("host", pod).body(Empty::<Bytes>::new())?).await?;
    let body = Limited::new(response.into_body(), LARGEST_REPLY).collect().await.map_err(anyhow::Error::from_boxed)?;
    forwarder.abort();
    Ok(body.to_bytes())
}
