//! What is wrong with a cluster, each with its next step. Health is judged from every node's view.

use redisop_api::cluster::ACCEPT_LOSS_ANNOTATION;
use redisop_api::problem::{Problem, Reason};
use redisop_protocol::cluster::view::NodeId;
use redisop_protocol::names::InstanceName;

use super::pod::pod_problems;
use crate::cluster::layout::{Layout, Shard};
use crate::cluster::repair::{Recovery, recovery};

/// Returns the problems during which no pod may be disrupted, most urgent first.
pub fn examine(name: &InstanceName, layout: &Layout<'_>) -> Vec<Problem> {
    let mut problems: Vec<Problem> =
        layout.shards.iter().filter_map(|(number, shard)| unserved(name, layout, *number, shard)).collect();
    let unassigned = layout.unassigned();
    if !unassigned.is_empty() {
        let message = format!("no pod that runs knows an owner for {}", unassigned.describe());
        problems.push(Problem::new(Reason::SlotsNotServed, message, "Wait: they are shared out once every pod runs"));
    }
    for number in layout.shards.keys() {
        problems.extend(members(name, layout, *number));
    }
    let logs = |pod: &str| format!("If it lasts: kubectl -n {} logs {pod}", name.namespace);
    for (observer, mistake, about) in layout.shards.keys().filter_map(|number| layout.mistake_about(*number)) {
        let message = format!("{} {mistake} {}", observer.name(), about.name());
        problems.push(Problem::new(Reason::ViewsDiffer, message, logs(observer.name())));
    }
    if let Some(peer) = layout.roster.iter().find(|peer| peer.view().nodes.keys().any(|id| layout.is_gone(id))) {
        let message = format!("{} still lists a node that is gone", peer.name());
        problems.push(Problem::new(Reason::ViewsDiffer, message, "Wait for the controller"));
    }
    let open = layout.open();
    if !open.is_empty() && !layout.roster.is_moving() {
        let next_step = "Wait: their owner moves the rest of the keys once both shards have a master";
        problems.push(Problem::new(
            Reason::SlotsOpen,
            format!("a move was cut short in {}", open.describe()),
            next_step,
        ));
    }
    problems
}

/// Returns the problems that block resharding, but no other work.
pub fn obstacles(name: &InstanceName, layout: &Layout<'_>) -> Vec<Problem> {
    let refusal = layout.scale_in_refusal();
    let mut problems =
        Vec::from_iter(refusal.map(|why| Problem::new(Reason::ScaleInRefused, why, "Correct spec.shards")));
    let has_work = layout.slots_to_move() > 0 || !layout.open().is_empty();
    for peer in layout.roster.iter() {
        if let Some(failure) = peer.node.move_failure.as_ref().filter(|_| has_work) {
            let message = format!("{} could not move slots: {failure}", peer.name());
            problems.push(Problem::new(Reason::MoveFailed, message, "Remove the cause. The move is repeated"));
        }
        if peer.is_master() && peer.node.keys > 0 && peer.slots().is_empty() && !has_work {
            let (pod, InstanceName { name, namespace, .. }) = (peer.name(), name);
            // Deleting the pod would not help, since its replica has the same keys.
            let next_step = format!(
                "If it lasts, copy what you need, and delete them: kubectl redisop cli {name} -n {namespace} --pod {pod} FLUSHALL"
            );
            problems.push(Problem::new(Reason::StrayKeys, format!("{pod} holds keys, and no slot"), next_step));
        }
    }
    problems
}

fn members(name: &InstanceName, layout: &Layout<'_>, number: u32) -> Vec<Problem> {
    let (wanted, present) = (layout.instance.data.count as usize, layout.pods(number).count());
    let mut problems = vec![];
    if present < wanted && (number < layout.wanted || !layout.shards[&number].slots.is_empty()) {
        problems.push(Problem::new(
            Reason::PodMissing,
            format!("{present} of {wanted} pods of shard {number} exist"),
            format!("If it lasts: kubectl -n {} describe statefulset {}", name.namespace, name.shard(number)),
        ));
    }
    problems.extend(pod_problems(name, layout.instance, &layout.pod_set.group(Some(number))));
    let staying = layout.pods(number).filter(|pod| !pod.is_stopping()).count();
    if staying > wanted {
        let message = format!("shard {number} has more than {wanted} pods");
        problems.push(Problem::new(Reason::PodSurplus, message, "Wait: they go once a pod that stays has the data"));
    }
    problems
}

fn unserved(name: &InstanceName, layout: &Layout<'_>, number: u32, shard: &Shard<'_>) -> Option<Problem> {
    let slots = Some(&shard.slots - &shard.served()).filter(|slots| !slots.is_empty())?.describe();
    let problem = |cause: String, next_step: String| {
        Some(Problem::new(Reason::SlotsNotServed, format!("shard {number} does not serve {slots}: {cause}"), next_step))
    };
    let Some(master) = shard.absent_master else {
        let cause = match shard.master {
            Some(shard_master) if !shard_master.is_running() => {
                format!("the server of {} is loading or busy", shard_master.name())
            }
            Some(shard_master) if !shard_master.node.is_serving => {
                format!("{} has just started, or reaches too few masters", shard_master.name())
            }
            _ => "its master does not claim them".to_owned(),
        };
        return problem(cause, "Wait for the repair".into());
    };
    let (pod, namespace, cluster) = (pod_name(name, master), &name.namespace, &name.name);
    let force = format!("kubectl redisop failover {cluster} -n {namespace} --force --to POD");
    match recovery(layout, number, master) {
        Recovery::Await => problem(format!("{pod} is starting or cannot be asked"), "Wait for it".into()),
        Recovery::Promote { replica, .. } => {
            problem(format!("{pod} is out"), format!("Wait: {} is promoted if no repair works", replica.name()))
        }
        Recovery::Undecided => problem(
            format!("{pod} is silent, and too few masters are left to vote"),
            format!("If its node is off for good, delete the Node or taint it out-of-service. Or choose: {force}"),
        ),
        Recovery::NoCopy => problem(
            format!("{pod} is missing, and no replica that runs was in sync with it"),
            format!("Get the shard's pods running. To give up what only {pod} holds: {force}"),
        ),
        Recovery::Lost => Some(Problem::new(
            Reason::ShardLost,
            format!("shard {number} has lost every copy of {slots}"),
            format!(
                "Restore a PVC, or have them served empty: kubectl -n {namespace} annotate --overwrite rediscluster {cluster} {ACCEPT_LOSS_ANNOTATION}={}",
                lost_masters(layout).join(",")
            ),
        )),
    }
}

fn lost_masters<'a>(layout: &Layout<'a>) -> Vec<&'a str> {
    let absent = layout.shards.iter().filter_map(|(number, shard)| Some((*number, shard.absent_master?)));
    absent
        .filter(|(number, id)| matches!(recovery(layout, *number, id), Recovery::Lost))
        .map(|(_, id)| id.as_str())
        .collect()
}

fn pod_name(name: &InstanceName, id: &NodeId) -> String {
    id.place().map_or_else(|| id.to_string(), |place| name.shard_pod(place.shard, place.ordinal))
}
