//! What is wrong with an instance's pods, each with its next step. The controller stores this in the
//! status and the plugin shows it live. No text holds a figure that moves, so a lasting problem is written once.

mod cluster;
mod damage;
mod limits;
mod pod;
mod site;

use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::Instance;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::report::{Rejection, Report};
use redisop_protocol::sentinel::needed_for_failover;
use redisop_protocol::site::SiteRole;

use self::pod::Case;
pub use self::pod::if_dead;
use crate::arrival;
use crate::cluster::layout::Layout;
use crate::election::{self, History};
use crate::pod_set::{PodSet, PodView};
use crate::site::Sites;

/// Returns every problem of the instance. An empty list means that it is healthy.
pub fn diagnose(name: &InstanceName, instance: &Instance, pod_set: &PodSet, history: &History) -> Vec<Problem> {
    let mut problems = examine(&Case::new(name, instance, pod_set), history);
    if let Some(problem) = Sites::of(instance, pod_set, history.recorded_epoch).as_ref().and_then(site::link_problem) {
        // At a standby, it is the cause of the other problems.
        problems.insert(if pod_set.peer_reports().is_standby() { 0 } else { problems.len() }, problem);
    }
    if instance.sharding.is_some() {
        problems.extend(cluster::obstacles(name, &Layout::new(instance, pod_set)));
    }
    for pod in &pod_set.pods {
        problems.extend(limits::problems(instance, pod));
        let of_access = pod.report().and_then(Report::access).into_iter().flat_map(|access| &access.rejected);
        for Rejection { field, reason } in pod.settings().iter().flat_map(|each| &each.rejected).chain(of_access) {
            let next_step = "Correct or remove it. Until then, pods run without the new value";
            let problem = Problem::new(Reason::SettingRejected, format!("{field} is rejected: {reason}"), next_step);
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
    }
    problems
}

/// Returns the problems during which no working pod may be disrupted. It ignores what only needs tidying: a proxy
/// that drains beside its replacement, and Sentinels that take turns to forget an old address while enough others could
/// fail over.
pub fn rollout_blockers(name: &InstanceName, instance: &Instance, pod_set: &PodSet, history: &History) -> Vec<Problem> {
    let pod_set = &PodSet { pods: pod_set.pods.iter().filter(|pod| !pod.is_draining_proxy()).cloned().collect() };
    let mut case = Case { reports_stale_entries: false, ..Case::new(name, instance, pod_set) };
    let informed = pod_set.of(Component::Sentinel).filter(|pod| case.pod_problem(pod).is_none()).count() as u32;
    case.minds_unknown_replicas =
        informed < needed_for_failover(instance.count(Component::Sentinel), instance.sentinels.tuning.quorum);
    examine(&case, history)
}

fn examine(case: &Case<'_>, history: &History) -> Vec<Problem> {
    let Case { name, instance, pod_set, master, .. } = *case;
    if arrival::is_awaited(instance, pod_set) && instance.data.count > 0 {
        // During a restore or a migration, servers and Sentinels are expected to wait. Only unreachable pods count.
        let silent = pod_set.pods.iter().filter(|pod| pod.answer.is_err()).filter_map(|pod| case.pod_problem(pod));
        return [arrival::problem(name, instance, pod_set)].into_iter().chain(silent).collect();
    }
    // A stopped cluster is judged as a stopped Redis is: only pods that are still there count.
    if instance.sharding.is_some() && instance.data.count > 0 {
        return cluster::examine(name, &Layout::new(instance, pod_set));
    }
    let standby =
        Sites::of(instance, pod_set, history.recorded_epoch).filter(|sites| sites.role() == SiteRole::Standby);
    let mut problems = standby.as_ref().map_or(vec![], |sites| site::standby_problems(sites, pod_set));
    let has_missed = election::missed_epoch(&pod_set.peer_reports(), history).is_some();
    if (master.is_none() || has_missed) && instance.data.count > 0 && standby.is_none() {
        problems.push(match election::elect(name, instance, pod_set, history) {
            Ok(elected) => Problem::new(
                Reason::NoMaster,
                format!("there is no master: {} is to be elected", elected.member.pod),
                "Wait for the controller",
            ),
            Err(wait) => wait.problem(),
        });
    }
    for component in Component::ALL {
        let wanted = instance.count(component) as usize;
        let present = pod_set.of(component).count();
        if present < wanted {
            let workload = if component.is_proxy() { "deployment" } else { "statefulset" };
            problems.push(Problem::new(
                Reason::PodMissing,
                format!("{present} of {wanted} {component} pods exist"),
                format!("If it lasts: kubectl -n {} describe {workload} {}", name.namespace, name.of(component)),
            ));
        }
        // A standby's Sentinels have no master to watch.
        let is_idle = |pod: &PodView| {
            standby.is_some() && component == Component::Sentinel && pod.answer.is_ok() && !pod.is_stopping()
        };
        problems.extend(pod_set.of(component).filter(|pod| !is_idle(pod)).filter_map(|pod| case.pod_problem(pod)));
        if pod_set.of(component).filter(|pod| !pod.is_stopping()).count() > wanted {
            let message = format!("there are more than {wanted} {component} pods");
            problems.push(Problem::new(
                Reason::PodSurplus,
                message,
                "Wait: they go once a pod that stays has the data",
            ));
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use redisop_protocol::report::Unreachable;

    use super::*;
    use crate::fixtures::{Scene, data_ip};
    use redisop_protocol::report::{Detail, ProxyReport};

    fn after(change: impl FnOnce(&mut Scene)) -> Vec<String> {
        let mut scene = Scene::healthy();
        change(&mut scene);
        let problems = diagnose(&scene.name, &scene.instance, &scene.pod_set, &History::default());
        problems.into_iter().map(|problem| problem.message).collect()
    }

    #[test]
    fn a_healthy_instance_has_no_problem() {
        assert_eq!(after(|_| {}), [""; 0]);
    }

    #[test]
    fn a_master_that_only_we_cannot_reach_is_not_reported_as_gone() {
        let problems = after(|scene| scene.pod("cache-redis-0").answer = Err(Unreachable::Silent));
        assert_eq!(problems, ["cache-redis-0 on node1 cannot be asked: it does not answer"]);
    }

    #[test]
    fn a_rollout_waits_for_a_majority_of_informed_sentinels_and_for_no_tidying() {
        let mut scene = Scene::healthy();
        let count =
            |scene: &Scene| rollout_blockers(&scene.name, &scene.instance, &scene.pod_set, &History::default()).len();
        scene.view(0).replicas.clear();
        scene.view(1).replicas.push(redisop_protocol::sentinel::KnownReplica { ip: data_ip(7), promotable: false });
        scene
            .report("cache-redis-1")
            .settings
            .get_or_insert_default()
            .rejected
            .push(Rejection::of_setting("hz", "no number"));
        assert_eq!(count(&scene), 0);
        scene.view(2).replicas.clear();
        assert_eq!(count(&scene), 2);
    }

    #[test]
    fn a_server_at_a_limit_is_named_and_holds_up_no_rollout() {
        let mut scene = Scene::healthy();
        (scene.data(0).load.is_out_of_memory, scene.data(0).load.is_out_of_connections) = (true, true);
        scene.instance.config.insert("maxmemory".into(), vec!["4gb".into()]);
        scene.pod("cache-redis-1").memory.limit = Some(256 << 20);
        let problems = diagnose(&scene.name, &scene.instance, &scene.pod_set, &History::default());
        let reasons = Vec::from_iter(problems.iter().map(|problem| problem.reason));
        assert_eq!(reasons, [Reason::OutOfMemory, Reason::OutOfConnections, Reason::SettingRejected]);
        assert!(problems.iter().all(|problem| !problem.reason.blocks_rollout()));
        assert_eq!(rollout_blockers(&scene.name, &scene.instance, &scene.pod_set, &History::default()), []);
    }

    #[test]
    fn an_oom_kill_is_named_until_the_pod_is_ready_again() {
        let killed = |ready| {
            after(|scene| {
                let pod = scene.pod("cache-redis-1");
                (pod.memory.was_oom_killed, pod.ready) = (true, ready);
            })
        };
        assert_eq!(killed(false)[1], "the last container of cache-redis-1 ran out of memory, and was killed");
        assert_eq!(killed(true), [""; 0]);
    }

    #[test]
    fn each_disagreement_is_named() {
        assert_eq!(
            after(|scene| scene.info(1).upstream = None),
            ["cache-redis-1 acts as a master, but cache-redis-0 is the master"]
        );
        assert_eq!(
            after(|scene| (scene.view(1).master, scene.view(1).epoch) = (data_ip(2), 4)),
            ["cache-sentinel-1 names cache-redis-2, but cache-redis-0 is the master"]
        );
        assert_eq!(
            after(|scene| scene.view(1).replicas.truncate(1)),
            ["cache-sentinel-1 is not in touch with cache-redis-2 yet"]
        );
        assert_eq!(
            after(|scene| scene.report("cache-haproxy-1").detail = Detail::Haproxy(ProxyReport::default())),
            ["cache-haproxy-1 does not route to cache-redis-0"]
        );
    }
}
