use std::sync::Arc;
use std::time::Duration;

use redisop_api::operation::{Failover, RedisopOperation, RedisopOperationSpec, Restart, RestartMode};
use redisop_protocol::names::TargetKind;
use redisop_rollout::external::fixtures::{cockroach, patroni, reply};
use redisop_rollout::nodes::Retiring;
use serde_json::Value;

use super::*;
use crate::external::observe::may_have_work;
use crate::plan::Effect;

/// An external StatefulSet over time. `db-N` is on `nodeN`, and `node3` is free.
struct Trial {
    external: ExternalSet,
    retiring: Vec<(&'static str, Retiring)>,
    operation: Option<RedisopOperation>,
    memory: Memory,
    now: Timestamp,
}

impl Trial {
    fn of(external: ExternalSet) -> Self {
        Self { external, retiring: vec![], operation: None, memory: Memory::default(), now: Timestamp::UNIX_EPOCH }
    }

    fn mark(mut self, pod: &str) -> Self {
        self.pod(pod).asks_to_be_recreated = true;
        self
    }

    fn cordon(mut self, nodes: &[&'static str]) -> Self {
        self.retiring = nodes.iter().map(|node| (*node, Retiring::Draining)).collect();
        self
    }

    fn ask(mut self, restart: Option<Restart>, failover: Option<Failover>) -> Self {
        let spec = RedisopOperationSpec {
            restart,
            failover,
            ..RedisopOperationSpec::for_target(TargetKind::StatefulSet, "db")
        };
        self.operation = Some(RedisopOperation::new("asked", spec));
        self
    }

    fn pod(&mut self, name: &str) -> &mut ExternalPod {
        self.external.pods.iter_mut().find(|pod| pod.name == name).unwrap()
    }

    /// What happens a second later, in words.
    fn look(&mut self) -> String {
        self.now += Duration::from_secs(1);
        let retiring = self.retiring.iter().map(|(node, how)| (node.to_string(), *how)).collect();
        let mut nodes =
            Nodes { retiring, staying: (0..4).map(|n| (format!("node{n}"), vec![])).collect(), ..Nodes::default() };
        nodes.staying.retain(|node, _| !nodes.retiring.contains_key(node));
        let mut seen = Observation {
            name: self.external.name.clone(),
            metadata: Default::default(),
            external: Ok(self.external.clone()),
            health: None,
            nodes: Arc::new(nodes),
            operations: self.operation.iter().cloned().collect(),
            finished: vec![],
        };
        seen.health = may_have_work(&seen).then(|| self.external.health());
        let Decisions { changes, notice, .. } = decide(&seen, &mut self.memory, self.now);
        let (acting, action) = changes.disruption.map(|each| (each.operation, each.action)).unzip();
        let updates = changes
            .effects
            .into_iter()
            .filter_map(|each| if let Effect::Operation(it) = each { Some(it) } else { None });
        self.operation = updates.chain(acting.flatten()).map(|operation| *operation).next().or(self.operation.take());
        let status = self.operation.as_ref().and_then(|operation| operation.status.clone());
        match (action, status, notice) {
            (Some(Action::SwitchOver { to, .. }), ..) => format!("hand over to {to}"),
            (Some(Action::Evict(pod)), ..) => format!("Evict({})", pod.name),
            (Some(action), ..) => format!("Delete({})", names(action.removed_pods())),
            (None, Some(status), _) => format!("{:?}: {}", status.phase, status.message.unwrap()),
            (None, None, notice) => notice.map_or("nothing".into(), |notice| notice.note),
        }
    }
}

fn healthy() -> Trial {
    Trial::of(patroni(|_| {}))
}

fn lone() -> Trial {
    let mut external = patroni(|all| all["cluster"]["members"].as_array_mut().unwrap().truncate(1));
    (external.replicas, external.pods) = (1, external.pods.split_off(2));
    Trial::of(external)
}

fn full() -> Option<Restart> {
    Some(Restart { mode: Some(RestartMode::FullCluster), ..Restart::default() })
}

#[test]
fn replicas_go_first_and_the_leader_hands_over() {
    let mut trial = healthy().ask(Some(Restart::default()), None);
    assert_eq!(trial.look(), "Running: restarting 3 pods");
    for pod in ["db-2", "db-1"] {
        assert_eq!(trial.look(), format!("Evict({pod})"));
        trial.pod(pod).uid.push('+');
    }
    assert_eq!(trial.look(), "hand over to db-1");
}

#[test]
fn no_pod_goes_while_a_member_is_initialised_or_cannot_be_asked() {
    let crashed = |all: &mut Value| all["own"][2]["state"] = "crashed".into();
    assert_eq!(Trial::of(patroni(crashed)).mark("db-2").look(), "Delete(db-2)");
    assert_eq!(Trial::of(patroni(crashed)).mark("db-1").look(), "db-2 does not stream; its state is \"crashed\"");
    let initialised = patroni(|all| {
        crashed(all);
        all["own"][1]["state"] = "creating replica".into();
    });
    assert_eq!(Trial::of(initialised).mark("db-2").look(), "db-1 is being initialised");
    let mut trial = Trial::of(patroni(crashed)).mark("db-2");
    trial.pod("db-1").replies.clear();
    assert_eq!(trial.look(), "db-1 cannot be asked: it has no address");
}

#[test]
fn two_leaders_or_a_change_by_kubernetes_stop_everything() {
    let (split, mut rolling) = (patroni(|all| all["own"][1]["role"] = "master".into()), patroni(|_| {}));
    rolling.change = Some("db-3 is missing".into());
    for (external, cause) in [(split, "db-0 and db-1 are both said to be the leader"), (rolling, "db-3 is missing")] {
        assert_eq!(Trial::of(external.clone()).mark("db-2").cordon(&["node0"]).look(), cause);
        assert_eq!(
            Trial::of(external).ask(None, Some(Failover::default())).look(),
            format!("Pending: waiting: {cause}")
        );
    }
}

#[test]
fn a_leader_that_cannot_hand_over_stays_and_tries_ever_more_rarely() {
    let mut trial = healthy().mark("db-0");
    for rest in [5, 10, 20] {
        assert_eq!(trial.look(), "hand over to db-1");
        trial.memory.note_handover_end(Some("refused".into()), trial.now);
        (1..rest).for_each(|_| assert_eq!(trial.look(), "refused"));
    }
    let tagged = patroni(|all| (1..3).for_each(|pod| all["own"][pod]["tags"]["nofailover"] = true.into()));
    let cause = "no replica can take over; db-1 is tagged nofailover; db-2 is tagged nofailover";
    assert_eq!(Trial::of(tagged).mark("db-0").look(), cause);
}

#[test]
fn a_leader_leaves_a_retiring_node_for_one_that_stays() {
    assert_eq!(healthy().cordon(&["node1"]).look(), "nothing");
    assert_eq!(healthy().cordon(&["node0", "node1"]).look(), "hand over to db-2");
    let synchronous = patroni(|all| all["cluster"]["members"][2]["role"] = "sync_standby".into());
    assert_eq!(Trial::of(synchronous).cordon(&["node0", "node2"]).look(), "Evict(db-2)");
    let nowhere = "db-1 stays, since every node that it could use is retiring";
    assert_eq!(healthy().cordon(&["node0", "node1", "node2", "node3"]).look(), nowhere);

    let mut trial = healthy();
    trial.retiring = ["node0", "node1", "node2"].map(|node| (node, Retiring::Unlabelled)).into();
    assert_eq!(trial.look(), "Evict(db-2)");
    trial.pod("db-2").uid.push('+');
    assert_eq!(trial.look(), "db-2 was moved and landed on a retiring node, so no other pod is");
    trial.pod("db-2").node = Some("node3".into());
    assert_eq!(trial.look(), "hand over to db-2");
}

#[test]
fn the_last_copy_goes_only_if_a_claim_has_the_data() {
    assert_eq!(lone().cordon(&["node0"]).look(), "Delete(db-0)");
    let restart = || Some(Restart::default());
    for mut trial in [lone().cordon(&["node0"]), lone().ask(restart(), None), Trial::of(cockroach()).ask(full(), None)]
    {
        trial.pod("db-0").has_pvc = false;
        assert!(trial.look().contains("db-0 has no PVC"));
    }
}

#[test]
fn a_failover_ends_by_who_leads() {
    let to = |pod: &str| Some(Failover { to: Some(pod.into()), ..Failover::default() });
    assert_eq!(healthy().ask(None, to("db-0")).look(), "Succeeded: db-0 is the primary already");
    assert_eq!(healthy().ask(None, to("db-7")).look(), "Failed: db-7 is no pod of this set");
    assert!(healthy().cordon(&["node2"]).ask(None, to("db-2")).look().contains("Failed: db-2 is on a retiring node"));
    let mut trial = healthy().ask(None, to("db-2"));
    assert_eq!([trial.look(), trial.look()], ["hand over to db-2", "Running: handing over from db-0 to db-2"]);
    let running = trial.operation.clone();
    trial.now += Duration::from_secs(60);
    assert_eq!(trial.look(), "Failed: no other pod has taken over from db-0");
    trial.operation = running;
    trial.external = patroni(|all| {
        all["own"].as_array_mut().unwrap().swap(0, 1);
        all["cluster"]["members"][0]["role"] = "replica".into();
        all["cluster"]["members"][1]["role"] = "leader".into();
    });
    assert_eq!(trial.look(), "Failed: db-1 took over from db-0, in place of db-2");
}

#[test]
fn the_settling_time_starts_again_after_trouble_a_gap_or_a_removal() {
    let mut trial = Trial::of(cockroach()).mark("db-0").mark("db-2");
    let settles = |trial: &mut Trial| {
        (0..30).for_each(|_| assert_eq!(trial.look(), "all must stay healthy for 30s"));
        assert_eq!(trial.look(), "Evict(db-2)");
    };
    settles(&mut trial);
    trial.memory.note_removal();
    settles(&mut trial);
    trial.now += Duration::from_secs(20);
    settles(&mut trial);
    let well = trial.pod("db-1").clone();
    trial.pod("db-1").replies.insert("/health?ready=1", reply(503, ""));
    assert!(trial.look().contains("503"));
    *trial.pod("db-1") = well;
    settles(&mut trial);
}

#[test]
fn a_full_restart_needs_no_health_but_pods_that_can_start_together() {
    let mut trial = Trial::of(cockroach()).ask(full(), None);
    trial.pod("db-1").replies.clear();
    assert_eq!([trial.look(), trial.look()], ["Running: restarting 3 pods", "Delete(db-2, db-1, db-0)"]);
    let ordered = ExternalSet { starts_in_order: true, ..cockroach() };
    assert!(Trial::of(ordered).ask(full(), None).look().contains("Failed: the first pod would wait"));
    assert!(healthy().ask(full(), None).look().contains("Failed: the driver patroni has no full restart"));
}
