//! Queries the pods of external StatefulSets (those that have opted in) through the API server's pod proxy.

use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use redisop_api::problem::{Problem, Reason};
use redisop_protocol::names::InstanceName;
use redisop_rollout::external::pod::{LARGEST_REPLY, Reply};
use redisop_rollout::external::set::{ExternalSet, name_of, pod_filter};
use redisop_rollout::external::settings::Settings;
use serde_json::Value;
use tokio::time::timeout;

use crate::agents::INSTANCES_AT_ONCE;
use crate::kubernetes::Kubernetes;

const TIMEOUT: Duration = Duration::from_secs(5);

/// The result of querying one external StatefulSet.
pub struct Visit {
    pub name: InstanceName,
    /// The StatefulSet with its pods' replies, or why it could not be read.
    pub external: Result<ExternalSet, Problem>,
    /// Set if the controller's support for external StatefulSets is switched off.
    pub switched_off: Option<Problem>,
}

/// Queries several StatefulSets concurrently. A failure becomes a problem in that StatefulSet's [`Visit`].
pub async fn visit_all(kubernetes: &Kubernetes, sets: &[StatefulSet]) -> Vec<Visit> {
    let switched_off = if sets.is_empty() { None } else { kubernetes.external_problem().await };
    let visit = async |set: &StatefulSet| {
        let external = look_at(kubernetes, set).await;
        let problem = |error: anyhow::Error| Problem::new(Reason::NoLiveData, format!("{error:#}"), "Remove the cause");
        Visit { name: name_of(set), external: external.map_err(problem), switched_off: switched_off.clone() }
    };
    stream::iter(sets).map(visit).buffered(INSTANCES_AT_ONCE).collect().await
}

/// Lists the StatefulSet's pods and asks them for their state.
pub async fn look_at(kubernetes: &Kubernetes, set: &StatefulSet) -> anyhow::Result<ExternalSet> {
    let namespace = name_of(set).namespace;
    let pods =
        kubernetes.ask(Api::<Pod>::namespaced(kubernetes.client.clone(), &namespace).list(&pod_filter(set))).await?;
    let mut external = ExternalSet::new(set, &pods.items).map_err(anyhow::Error::msg)?;
    let Settings { scheme, port, .. } = external.settings;
    let url = |pod: &str, path: &str| format!("/api/v1/namespaces/{namespace}/pods/{scheme}:{pod}:{port}/proxy{path}");
    let ask = async |url: String| {
        let reply = timeout(TIMEOUT, get(&kubernetes.client, url)).await.map_err(|_| "it does not answer")?;
        reply.map_err(|error| error.root_cause().to_string())
    };
    external.ask(|pod, path| ask(url(&pod.name, path))).await;
    Ok(external)
}

async fn get(client: &Client, url: String) -> anyhow::Result<Reply> {
    let (head, body) = client.send(http::Request::get(url).body(vec![].into())?).await?.into_parts();
    let body = Limited::new(body, LARGEST_REPLY).collect().await.map_err(|error| anyhow!(error))?.to_bytes();
    // A `Status` object is an error from the API server, not a reply from the pod.
    if !head.status.is_success()
        && let Ok(status) = serde_json::from_slice::<Value>(&body)
        && status["kind"] == "Status"
    {
        bail!("{}", status["message"].as_str().unwrap_or("the API server cannot reach it"));
    }
    Ok(Reply { status: head.status.as_u16(), body: String::from_utf8_lossy(&body).into_owned() })
}
