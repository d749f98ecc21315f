//! `restart --dry-run`: shows the steps that the rollout engine would take for the pods as they are now.

use redisop_api::nfs::NfsServer;
use redisop_api::operation::Restart;
use redisop_api::redis::{full_stop_refusal, replacement_refusal};
use redisop_api::target::Target;
use redisop_protocol::names::{Component, TargetKind};
use redisop_rollout::engine::{self, Driver, RolloutStep};
use redisop_rollout::external::driver::ExternalDriver;
use redisop_rollout::external::set::ExternalSet;
use redisop_rollout::nodes::Nodes;
use redisop_rollout::redis::RedisPods;
use redisop_topology::pod_set::{PodSet, PodView};
use serde::Serialize;

use crate::terminal::plain;

/// The steps that a restart of one resource would take and what it would wait for, or why it would be refused.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    kind: TargetKind,
    namespace: String,
    name: String,
    steps: Vec<String>,
    waits_for: Option<String>,
    pub refusal: Option<String>,
}

impl Preview {
    /// Previews the restart of a Redis or RedisCluster. If no agent can be asked, the status says who the masters are.
    pub fn new(target: &Target, pod_set: &PodSet, nodes: &Nodes, restart: &Restart) -> Self {
        let Target { name, instance, status, .. } = target;
        let covered: Vec<&PodView> =
            pod_set.pods.iter().filter(|pod| restart.covers(&pod.name, pod.component)).collect();
        let covers = |component: Component| covered.iter().any(|pod| pod.component == component);
        let refusal = if covered.is_empty() {
            Some("no pod matches".to_owned())
        } else if restart.is_full() {
            full_stop_refusal(instance)
        } else {
            replacement_refusal(instance).filter(|_| covers(Component::Redis))
        };
        let masters: Vec<&String> =
            status.shards().iter().flat_map(|shard| &shard.master).chain(status.master()).collect();
        let as_a_group = |pod: &PodView| pod.component.is_proxy() && restart.pod.is_none();
        let is_live = pod_set.pods.iter().any(|pod| pod.answer.is_ok());
        let pods = RedisPods { name, instance, pod_set, nodes };
        let member = |pod: &PodView| {
            let mut member = pods.member(pod, covered.contains(&pod) && !as_a_group(pod));
            // A restart waits for stopping pods and for replicas to sync, so show the steps that come after that.
            (member.is_stopping, member.is_in_sync) = (false, pod.component == Component::Redis);
            if !is_live {
                member.is_primary = masters.contains(&&pod.name);
            }
            member
        };
        let mut steps: Vec<String> = if restart.is_full() {
            let steps = ["stop every sentinel pod", "stop writes, save, and stop every redis pod", "start them all"];
            steps.into_iter().skip(usize::from(!covers(Component::Sentinel))).map(str::to_owned).collect()
        } else {
            engine::preview(pod_set.pods.iter().map(member).collect()).into_iter().filter_map(describe).collect()
        };
        if let Some(proxy) = covered.iter().find(|pod| as_a_group(pod)) {
            steps.push(format!("replace the {} pods, each after its successor is ready", proxy.component));
        }
        steps.retain(|_| refusal.is_none());
        let problem = status.problems.iter().find(|problem| problem.reason.blocks_rollout() && !restart.is_full());
        let waits_for =
            instance.paused.then(|| "the instance is paused".to_owned()).or(problem.map(|each| each.message.clone()));
        Self { kind: name.kind, namespace: name.namespace.clone(), name: name.name.clone(), steps, waits_for, refusal }
    }

    /// Previews the restart of an NFS server.
    pub fn of_nfs(server: &NfsServer, restart: &Restart) -> Self {
        let name = server.instance_name();
        let stopped = (server.spec.replicas == Some(0)).then(|| "the server is stopped".to_owned());
        let refusal = restart.misses_nfs_pod(&name.nfs_pod()).or(stopped);
        let steps = describe(RolloutStep::Replace(name.nfs_pod())).into_iter().filter(|_| refusal.is_none()).collect();
        Self { kind: name.kind, namespace: name.namespace, name: name.name, steps, waits_for: None, refusal }
    }

    /// Previews the restart of an external StatefulSet.
    pub fn of_external(external: &ExternalSet, nodes: &Nodes, restart: &Restart) -> Self {
        let (health, refusal, name) = (external.health(), external.refusal(restart), external.name.clone());
        let going = external.covered_by(restart).into_iter().map(|pod| pod.name.as_str()).collect();
        let retiring = external.pods.iter().filter(|pod| nodes.retiring(pod.node.as_ref()).is_some());
        let retiring = retiring.map(|pod| pod.name.as_str()).collect();
        let mut members = ExternalDriver { external, health: &health, going, retiring, has_settled: true }.members();
        let leader_is_stuck = health.successors().is_empty()
            && members.len() > 1
            && members.iter().any(|each| each.is_primary && each.must_go);
        // Assume that a replica can take over, because a real restart waits until one can.
        members.iter_mut().for_each(|member| member.is_in_sync |= leader_is_stuck);
        let steps = if refusal.is_some() {
            vec![]
        } else if restart.is_full() {
            vec!["replace every pod at once".to_owned()]
        } else {
            engine::preview(members).into_iter().filter_map(describe).collect()
        };
        let trouble = health.troubles.first().map(|trouble| trouble.problem.message.clone());
        let waits_for = if restart.is_full() {
            external.change.clone()
        } else {
            trouble.or(leader_is_stuck.then(|| health.why_no_successor()))
        };
        Self { kind: name.kind, namespace: name.namespace, name: name.name, steps, waits_for, refusal }
    }

    /// Renders a headline and the numbered steps.
    pub fn text(&self) -> String {
        let head = match (&self.refusal, &self.waits_for) {
            (Some(refusal), _) => format!("would be refused: {refusal}"),
            (None, Some(reason)) => format!("would be restarted, after waiting: {reason}"),
            (None, None) => "would be restarted".to_owned(),
        };
        let steps = self.steps.iter().zip(1..).map(|(step, number)| format!("  {number}. {step}"));
        let head = format!("{} {}/{}: {head}", self.kind, self.namespace, self.name);
        [head].into_iter().chain(steps).map(|line| plain(&line) + "\n").collect()
    }
}

fn describe(step: RolloutStep) -> Option<String> {
    match step {
        RolloutStep::Replace(pod) => Some(format!("replace {pod}")),
        RolloutStep::HandOver { from, among } => Some(format!("hand over from {from} to {}", among.join(" or "))),
        RolloutStep::Wait(_) | RolloutStep::Done => None,
    }
}

#[cfg(test)]
mod tests {
    use redisop_rollout::nodes::Retiring;
    use redisop_topology::fixtures::Scene;

    use super::*;

    fn steps(scene: &Scene, target: &Target, nodes: &Nodes) -> Vec<String> {
        let restart = Restart { component: Some(Component::Redis), ..Restart::default() };
        Preview::new(target, &scene.pod_set, nodes, &restart).steps
    }

    #[test]
    fn a_master_on_a_retiring_node_hands_over_first() {
        let mut scene = Scene::healthy();
        scene.pod("cache-redis-0").node = Some("cordoned".into());
        assert_eq!(steps(&scene, &scene.target(), &Nodes::default())[0], "replace cache-redis-1");
        let nodes = Nodes { retiring: [("cordoned".into(), Retiring::Draining)].into(), ..Nodes::default() };
        let steps = steps(&scene, &scene.target(), &nodes);
        assert_eq!(steps[0], "hand over from cache-redis-0 to cache-redis-1 or cache-redis-2");
    }

    #[test]
    fn the_pods_that_a_scale_in_removes_are_not_restarted() {
        let scene = Scene::healthy();
        let mut target = scene.target();
        target.instance.data.count = 2;
        let expected =
            ["replace cache-redis-1", "hand over from cache-redis-0 to cache-redis-1", "replace cache-redis-0"];
        assert_eq!(steps(&scene, &target, &Nodes::default()), expected);
    }
}
