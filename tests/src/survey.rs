//! What an instance's agents say, asked directly, so that it works without the operator.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use redisop_api::findings::Findings;
use redisop_api::names::{InstanceName, selector_text};
use redisop_api::redis::Instance as Spec;
use redisop_simulation::promises;
use redisop_topology::client::AgentClient;
use redisop_topology::survey::{PodView, Survey};

use crate::instance::Instance;
use crate::{eventually, space};

static AGENTS: LazyLock<AgentClient> = LazyLock::new(AgentClient::default);

/// These pods as their agents report them now. It needs no API server.
pub fn ask_agents(name: &InstanceName, pods: &[PodView]) -> Result<Survey> {
    let ask = async |pod: &PodView| match pod.ip {
        Some(ip) => pod.clone().with_answer(AGENTS.report(ip, name).await),
        None => pod.clone(),
    };
    Ok(Survey::new(space::api()?.0.block_on(join_all(pods.iter().map(ask)))))
}

impl Instance<'_> {
    pub fn full_name(&self) -> InstanceName {
        InstanceName::new(&self.space.name, &self.name).of_kind(self.kind)
    }

    pub fn pod_views(&self) -> Result<Vec<PodView>> {
        let name = self.full_name();
        let pods = self.space.list("v1", &format!("pods?labelSelector={}", selector_text(&name.selector())))?;
        let pods: Vec<Pod> = serde_json::from_value(pods.into())?;
        Ok(pods.iter().filter_map(|pod| PodView::new(&name, pod)).collect())
    }

    pub fn pod_view(&self, pod: &str) -> Result<PodView> {
        PodView::new(&self.full_name(), &serde_json::from_value(self.pod(pod)?)?).context("the pod has ended")
    }

    pub fn survey(&self) -> Result<Survey> {
        ask_agents(&self.full_name(), &self.pod_views()?)
    }

    /// Waits for one master with every replica, Sentinel and HAProxy behind it.
    pub fn wait_whole(&self) -> Result<Survey> {
        let spec = Spec::resolve(&self.resource()?.spec, &mut Findings::default());
        eventually("it is whole", || {
            let survey = self.survey()?;
            promises::it_is_whole(&self.full_name(), &spec, &survey)?;
            Ok(survey)
        })
    }

    /// Waits until another of these pods leads.
    pub fn wait_successor(&self, pods: &[PodView], master: &PodView) -> Result<PodView> {
        let others: Vec<PodView> = pods.iter().filter(|pod| pod.name != master.name).cloned().collect();
        eventually("another pod leads", || {
            ask_agents(&self.full_name(), &others)?.master().cloned().context("none does")
        })
    }

    /// Waits until `kubectl redisop status` gives a problem with each of these phrases.
    pub fn wait_reasons(&self, phrases: &[&str]) -> Result<()> {
        eventually(&format!("the status says {phrases:?}"), || {
            let shown = self.space.kubectl(&["redisop", "status", &self.name])?;
            ensure!(shown.expect(1, phrases).is_ok(), "{}", shown.stdout);
            Ok(())
        })
    }
}
