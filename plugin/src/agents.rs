//! Fetches the agents' reports through the API server, using the pod proxy or, if that fails, a port-forward.

use std::time::Duration;

use anyhow::ensure;
use futures::future::join_all;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use redisop_client::agent::LARGEST_REPLY;
use redisop_protocol::activity::{self, Activity};
use redisop_protocol::names::{AGENT_PORT, InstanceName};
use redisop_protocol::report::{self, Unreachable};
use redisop_topology::pod_set::{PodSet, PodView};
use tokio::time::timeout;

use crate::kubernetes::Kubernetes;

/// How many instances are queried concurrently.
pub const INSTANCES_AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(2);
/// The timeout of a port-forward when the pod proxy is forbidden. The kubelet and the container runtime set up a
/// port-forward, which takes seconds on a busy node.
const SOLE_FORWARD_TIMEOUT: Duration = Duration::from_secs(8);

/// The user may use neither the pod proxy nor a port-forward.
struct Forbidden;

/// Lists an instance's pods with their agents' reports. Fails if the user has no way to reach the agents.
pub async fn pod_set(kubernetes: &Kubernetes, name: &InstanceName) -> anyhow::Result<PodSet> {
    ask_all(kubernetes, name, &kubernetes.pods(name).await?).await
}

/// As [`pod_set`], for pods that have been listed already.
pub async fn ask_all(kubernetes: &Kubernetes, name: &InstanceName, pods: &[PodView]) -> anyhow::Result<PodSet> {
    let ask = async |pod: PodView| match pod.ip {
        Some(_) => {
            let body = get(&kubernetes.client, name, &pod.name, "/status").await?;
            Ok(pod.with_answer(body.and_then(|body| report::decode(&body, name))))
        }
        None => Ok(pod),
    };
    let pods: Result<Vec<PodView>, Forbidden> = join_all(pods.iter().cloned().map(ask)).await.into_iter().collect();
    let pods = pods.map_err(|_| anyhow::anyhow!("you may use neither pods/proxy nor pods/portforward"))?;
    // If every pod is ready but silent, the fault is more likely in the route to the pods than in the pods.
    let is_out_of_reach = |pod: &PodView| pod.ready && pod.answer.as_ref().is_err_and(Unreachable::is_silence);
    ensure!(pods.len() < 2 || !pods.iter().all(is_out_of_reach), "no pod can be reached through the API server");
    Ok(PodSet::new(pods))
}

/// Returns how busy a pod's server is, or `None` if the pod does not say.
pub async fn activity(kubernetes: &Kubernetes, name: &InstanceName, pod: &str) -> Option<Activity> {
    serde_json::from_slice(&get(&kubernetes.client, name, pod, activity::PATH).await.ok()?.ok()?).ok()
}

async fn get(
    client: &Client,
    name: &InstanceName,
    pod: &str,
    path: &str,
) -> Result<Result<Bytes, Unreachable>, Forbidden> {
    let by_proxy = match timeout(TIMEOUT, by_proxy(client, name, pod, path)).await {
        Ok(Ok(body)) => return Ok(Ok(body)),
        Ok(Err(error)) => classify(&error),
        Err(_) => Some(Unreachable::Silent),
    };
    // Some API servers cannot reach pod addresses, and some users may only forward ports.
    let limit = if by_proxy.is_none() { SOLE_FORWARD_TIMEOUT } else { TIMEOUT };
    let by_forward = match timeout(limit, by_port_forward(client, name, pod, path)).await {
        Ok(Ok(body)) => return Ok(Ok(body)),
        Ok(Err(error)) => classify(&error),
        Err(_) => Some(Unreachable::Silent),
    };
    by_proxy.or(by_forward).map(Err).ok_or(Forbidden)
}

/// Turns a failed request into the reason why the pod is unreachable. Returns `None` if the user lacks permission,
/// which says nothing about the pod.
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

async fn by_proxy(client: &Client, name: &InstanceName, pod: &str, path: &str) -> anyhow::Result<Bytes> {
    let path = format!("/api/v1/namespaces/{}/pods/{pod}:{AGENT_PORT}/proxy{path}", name.namespace);
    Ok(client.request_text(http::Request::get(path).body(vec![])?).await?.into())
}

async fn by_port_forward(client: &Client, name: &InstanceName, pod: &str, path: &str) -> anyhow::Result<Bytes> {
    let mut forwarder = Api::<Pod>::namespaced(client.clone(), &name.namespace).portforward(pod, &[AGENT_PORT]).await?;
    let stream = forwarder.take_stream(AGENT_PORT).ok_or_else(|| anyhow::anyhow!("the port was not forwarded"))?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response =
        sender.send_request(http::Request::get(path).header("host", pod).body(Empty::<Bytes>::new())?).await?;
    let body = Limited::new(response.into_body(), LARGEST_REPLY).collect().await.map_err(anyhow::Error::from_boxed)?;
    forwarder.abort();
    Ok(body.to_bytes())
}
