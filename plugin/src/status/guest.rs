//! What `status` has to say about a StatefulSet that has opted in. This is also its JSON and YAML, so fields stay as
//! they are.

use redisop_api::operation::TargetKind;
use redisop_api::redis::Problem;
use redisop_guests::health::Health;
use redisop_guests::pod::GuestPod;
use redisop_guests::set::Guest;
use serde::Serialize;

use super::render;
use super::summary::Verdict;
use crate::guests::Visit;
use crate::terminal::{Style, bytes, plain, table};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GuestSummary {
    kind: TargetKind,
    namespace: String,
    name: String,
    driver: Option<&'static str>,
    verdict: Verdict,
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

impl GuestSummary {
    pub fn new(Visit { name, guest, switched_off }: Visit, controller: Option<Problem>) -> Self {
        let health = guest.as_ref().map(Guest::health).unwrap_or_default();
        let troubles = health.troubles.iter().map(|trouble| trouble.problem.clone());
        let problems: Vec<Problem> =
            guest.as_ref().err().cloned().into_iter().chain(troubles).chain(switched_off).chain(controller).collect();
        let verdict = match &guest {
            Ok(guest) if guest.replicas == 0 => Verdict::Stopped,
            _ if problems.is_empty() => Verdict::Healthy,
            _ if problems.iter().any(|problem| problem.reason == "NoLeader") => Verdict::Down,
            _ => Verdict::Degraded,
        };
        let pods = guest.iter().flat_map(|guest| guest.pods.iter().rev());
        Self {
            kind: name.kind,
            namespace: name.namespace,
            name: name.name,
            driver: guest.as_ref().ok().map(|guest| guest.settings.database.name),
            verdict,
            leader: health.leader().map(str::to_owned),
            pods: pods.map(|pod| PodSummary::new(pod, &health)).collect(),
            problems,
        }
    }

    pub fn render(&self, style: Style) -> String {
        let facts =
            [self.driver.map(|name| format!(", {name}")), self.leader.as_ref().map(|pod| format!(", {pod} leads"))];
        let facts = plain(&facts.into_iter().flatten().collect::<String>());
        let head = format!(
            "{} {}/{}: {}{facts}\n",
            self.kind,
            self.namespace,
            self.name,
            render::verdict(self.verdict, style)
        );
        let headings: Vec<String> = ["POD", "ROLE", "STATE", "NODE", "LAG"].map(String::from).into();
        let rows: Vec<Vec<String>> = [headings].into_iter().chain(self.pods.iter().map(PodSummary::row)).collect();
        let marks =
            self.pods.iter().filter(|pod| pod.marked).map(|pod| plain(&pod.name) + " is marked to be recreated.\n");
        let sections =
            [Some(head), (rows.len() > 1).then(|| table(&rows)), render::problems(&self.problems, self.verdict, style)];
        sections.into_iter().flatten().chain(marks).collect::<Vec<_>>().join("\n")
    }
}

impl PodSummary {
    fn new(pod: &GuestPod, health: &Health) -> Self {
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
    use redisop_guests::fixtures::patroni;

    use super::*;

    #[test]
    fn each_member_is_shown_and_its_words_stay_text() {
        let mut guest = patroni(|all| all["own"][2]["state"] = "\u{1b}[2J".into());
        guest.pods[1].asks_to_be_recreated = true;
        let visit = Visit { name: guest.name.clone(), guest: Ok(guest), switched_off: None };
        insta::assert_snapshot!(GuestSummary::new(visit, None).render(Style { is_coloured: false }));
    }
}
