//! The status of an external StatefulSet. These types are also the JSON and YAML output, so keep their fields stable.

use redisop_api::problem::{Problem, Reason};
use redisop_protocol::names::TargetKind;
use redisop_rollout::external::health::Health;
use redisop_rollout::external::pod::ExternalPod;
use redisop_rollout::external::set::ExternalSet;
use serde::Serialize;

use super::render;
use super::summary::Verdict;
use crate::externals::Visit;
use crate::terminal::{Style, bytes, plain, table_with_headings};

/// What `status` shows for an external StatefulSet.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExternalSummary {
    kind: TargetKind,
    namespace: String,
    name: String,
    driver: Option<&'static str>,
    pub verdict: Verdict,
    leader: Option<String>,
    pods: Vec<PodSummary>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PodSummary {
    name: String,
    node: Option<String>,
    role: Option<String>,
    state: Option<String>,
    lag_bytes: Option<u64>,
    marked: bool,
}

impl ExternalSummary {
    /// Summarizes the pods' replies. `controller` is the controller's problem, if it is down.
    pub fn new(Visit { name, external, switched_off }: Visit, controller: Option<Problem>) -> Self {
        let health = external.as_ref().map(ExternalSet::health).unwrap_or_default();
        let troubles = health.troubles.iter().map(|trouble| trouble.problem.clone());
        let problems: Vec<Problem> = external
            .as_ref()
            .err()
            .cloned()
            .into_iter()
            .chain(troubles)
            .chain(switched_off)
            .chain(controller)
            .collect();
        let verdict = match &external {
            Ok(external) if external.replicas == 0 => Verdict::Stopped,
            _ if problems.is_empty() => Verdict::Healthy,
            _ if problems.iter().any(|problem| problem.reason == Reason::NoLeader) => Verdict::Down,
            _ => Verdict::Degraded,
        };
        let pods = external.iter().flat_map(|external| external.pods.iter().rev());
        Self {
            kind: name.kind,
            namespace: name.namespace,
            name: name.name,
            driver: external.as_ref().ok().map(|external| external.settings.database.name),
            verdict,
            leader: health.leader().map(str::to_owned),
            pods: pods.map(|pod| PodSummary::new(pod, &health)).collect(),
            problems,
        }
    }

    /// Renders a headline, a table of the pods, and the problems.
    pub fn render(&self, style: Style) -> String {
        let facts = [
            self.driver.map(|name| format!(", {name}")),
            self.leader.as_ref().map(|pod| format!(", {pod} is the primary")),
        ];
        let facts = plain(&facts.into_iter().flatten().collect::<String>());
        let head = format!(
            "{} {}/{}: {}{facts}\n",
            self.kind,
            self.namespace,
            self.name,
            render::verdict(self.verdict, style)
        );
        let table =
            table_with_headings(&["POD", "ROLE", "STATE", "NODE", "LAG"], self.pods.iter().map(PodSummary::row));
        let marks =
            self.pods.iter().filter(|pod| pod.marked).map(|pod| plain(&pod.name) + " is marked to be recreated.\n");
        let sections = [
            Some(head),
            (!self.pods.is_empty()).then_some(table),
            render::problems(&self.problems, self.verdict, style),
        ];
        sections.into_iter().flatten().chain(marks).collect::<Vec<_>>().join("\n")
    }
}

impl PodSummary {
    fn new(pod: &ExternalPod, health: &Health) -> Self {
        let standing = health.members.get(&pod.name);
        Self {
            name: pod.name.clone(),
            node: pod.node.clone(),
            role: standing.map(|standing| standing.role.clone()).filter(|role| !role.is_empty()),
            state: standing.map(|standing| standing.state.clone()),
            lag_bytes: standing.and_then(|standing| standing.lag),
            marked: pod.asks_to_be_recreated,
        }
    }

    fn row(&self) -> Vec<String> {
        let Self { name, role, state, node, .. } = self;
        let cells = [Some(name.clone()), role.clone(), state.clone(), node.clone(), self.lag_bytes.map(bytes)];
        cells.map(|cell| cell.unwrap_or_else(|| "-".into())).into()
    }
}

#[cfg(test)]
mod tests {
    use redisop_rollout::external::fixtures::patroni;

    use super::*;

    #[test]
    fn each_member_is_shown_and_its_words_stay_text() {
        let mut external = patroni(|all| all["own"][2]["state"] = "\u{1b}[2J".into());
        external.pods[1].asks_to_be_recreated = true;
        let visit = Visit { name: external.name.clone(), external: Ok(external), switched_off: None };
        insta::assert_snapshot!(ExternalSummary::new(visit, None).render(Style { is_coloured: false }));
    }
}
