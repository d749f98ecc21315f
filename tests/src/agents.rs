//! Calls to agents, which need no API server.

use std::net::IpAddr;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use redisop_client::agent::{AgentClient, CallError};
use redisop_client::credential::Credential;
use redisop_protocol::names::InstanceName;
use redisop_protocol::report::Answer;
use redisop_protocol::request::Request;
use redisop_protocol::signature::Verifier;
use redisop_topology::pod_set::{PodSet, PodView};
use tokio::runtime::{Builder, Runtime};

static AGENTS: LazyLock<AgentClient> = LazyLock::new(AgentClient::default);
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    Ok(RUNTIME.as_ref().map_err(|error| anyhow!("there is no runtime: {error}"))?.block_on(work))
}

/// Returns these pods as their agents report them now.
pub fn ask_agents(name: &InstanceName, pods: &[PodView]) -> Result<PodSet> {
    let ask = async |pod: &PodView| match pod.ip {
        Some(ip) => pod.clone().with_answer(AGENTS.report(ip, &Verifier::by_name(name)).await),
        None => pod.clone(),
    };
    block_on(join_all(pods.iter().map(ask))).map(PodSet::new)
}

/// Asks the agent at an address for its report.
pub fn report(ip: IpAddr, name: &InstanceName) -> Result<Answer> {
    block_on(AGENTS.report(ip, &Verifier::by_name(name)))
}

/// Sends a request as the controller does. The inner error is the agent's refusal, or its silence.
pub fn call<R: Request>(ip: IpAddr, token: &Credential, request: &R) -> Result<Result<R::Reply, CallError>> {
    block_on(AGENTS.call(ip, token, request))
}
