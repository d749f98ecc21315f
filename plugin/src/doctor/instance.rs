//! Checks one Redis or RedisCluster.

use redisop_api::problem::{Problem, Reason};
use redisop_protocol::names::Component;
use redisop_topology::pod_set::{PodSet, PodView};
use serde_json::json;

use super::fix::Changes;
use super::placement;
use super::report::Severity::{Fragile, Wrong};
use super::report::{Report, Section};
use super::subject::Subject;
use crate::terminal::bytes;

const NEARLY_FULL_PERCENT: u64 = 90;
/// The sizes to which a full server may grow. The smaller ones are for where a policy limits memory.
const GROWTH_PERCENTS: [u64; 3] = [200, 150, 125];

/// Adds the instance's findings to the report. `all_zones` is the number of zones in the Kubernetes cluster.
pub fn check(subject: &Subject, all_zones: &Result<usize, String>, report: &mut Report) {
    let section = &mut subject.section(report);
    let has_own_check = |problem: &&Problem| problem.reason == Reason::SentinelDisagrees && subject.pod_set.is_ok();
    for Problem { reason, message, next_step } in subject.problems.iter().filter(|problem| !has_own_check(problem)) {
        section.add(Wrong, reason, message.clone(), consequence(*reason), next_step.clone());
    }
    if subject.holds_only_copy() {
        let why = "A crash or an eviction of that pod discards the data";
        let what = "one pod holds the only copy of the data, and does not save it".to_owned();
        let usual = subject.more_pods(Component::Redis);
        let mut fewest = usual.clone();
        fewest.iter_mut().filter(|(field, _)| field == "replicas").for_each(|(_, count)| *count = json!(2));
        section.add(Fragile, "OnlyCopy", what, why, subject.patch([usual, fewest]));
    }
    let pod_set = match &subject.pod_set {
        Ok(pod_set) => pod_set,
        Err(_) if !subject.was_asked => return,
        Err(error) => return section.skip("pods", error),
    };
    sentinels(subject, pod_set, section);
    subject.check_pdbs(&pod_set.pods.iter().collect::<Vec<_>>(), section);
    for pod in pod_set.of(Component::Redis) {
        files(subject, pod, section);
        memory(subject, pod, section);
    }
    memory_request(subject, pod_set, section);
    for (group, component) in pod_set.groups().flat_map(|group| Component::ALL.map(|each| (group.clone(), each))) {
        placement::check(subject, &group, component, all_zones.as_ref().ok().copied(), section);
    }
    placement::check_masters(subject, pod_set, section);
    if let Some(error) = all_zones.as_ref().err().filter(|_| subject.zones.is_empty()) {
        section.skip("zones", error);
    }
}

fn consequence(reason: Reason) -> &'static str {
    match reason {
        Reason::NoMaster | Reason::WritesRefused | Reason::Restoring | Reason::RestoreRefused => "No write is taken",
        Reason::Following | Reason::Syncing | Reason::SourceUnusable => "Writes still go to the source",
        Reason::CuttingOver | Reason::CutoverFailed => "The source may refuse writes",
        Reason::BackupFailed | Reason::BackupMissed => {
            "A restore would lose all that was written since the last backup"
        }
        Reason::PeerSiteUnreachable | Reason::StandbyNotInSync | Reason::StandbyLagging => {
            "No switchover can start, and a promotion would lose more writes"
        }
        Reason::PeerSiteHasNoMaster => "Neither site takes writes",
        Reason::AddressPending => "Clients outside Kubernetes cannot connect there",
        Reason::SlotsNotServed | Reason::ShardLost => "The keys in those slots can be neither read nor written",
        Reason::ViewsDiffer => "Clients may be sent to the wrong pod, and a failover may lack votes",
        Reason::SlotsOpen => "Commands on several keys of such a slot can fail, and restarts wait",
        Reason::StrayKeys => "No client reaches those keys, and the shard cannot be removed",
        Reason::ScaleInRefused | Reason::MoveFailed => "The slots are not spread as the spec says",
        Reason::SecondMaster => "Its clients read old data until it follows",
        Reason::ProxyMisrouted => "Its clients do not reach the master",
        Reason::SentinelDisagrees | Reason::SentinelUninformed => {
            "That Sentinel may not be able to carry out a failover"
        }
        Reason::DiskFull => "A server that cannot write its files refuses writes, or exits",
        Reason::InvalidSpec
        | Reason::NameTaken
        | Reason::SecretUnusable
        | Reason::RequestFailed
        | Reason::SettingRejected
        | Reason::VolumeGrowing => "The instance is not as its spec says",
        _ => "There is less to spare for the next fault, and restarts wait",
    }
}

fn sentinels(subject: &Subject, pod_set: &PodSet, section: &mut Section<'_>) {
    let Some(leader) = pod_set.peer_reports().named_master().map(|leader| leader.ip) else { return };
    let has_master = pod_set.presumed_master().is_some();
    for pod in pod_set.of(Component::Sentinel) {
        let what = match pod.report().and_then(|report| report.sentinel()?.server.running()) {
            Some(view) if view.master != leader => format!("names {} and not", pod_set.name_of(view.master)),
            Some(view) if view.master_down && has_master => "cannot reach".to_owned(),
            _ => continue,
        };
        section.add(
            Wrong,
            Reason::SentinelDisagrees,
            format!("{} {what} {}", pod.name, pod_set.name_of(leader)),
            "Its clients may not find the master, and its vote may start a needless failover",
            format!("If it lasts: {}", subject.kubectl(&format!("delete pod {}", pod.name))),
        );
    }
}

fn files(subject: &Subject, pod: &PodView, section: &mut Section<'_>) {
    let Some(data) = pod.data() else { return };
    if data.info().is_some_and(|info| info.save_failing) {
        section.add(
            Wrong,
            "SaveFailing",
            format!("the last save of {} has failed", pod.name),
            "Its files fall behind its memory, and as a master it may refuse writes",
            format!("Remove the cause that its log gives: {}", subject.kubectl(&format!("logs {}", pod.name))),
        );
    }
    if let Some(copy) = &data.disk.diverged_copy {
        section.note(&format!("{} was replaced as the master without a handover, so writes that only it had may be lost. A copy of its data from then is in {copy}. Look there for such writes, or ignore it: the next such copy replaces it", pod.name));
    }
}

fn memory(subject: &Subject, pod: &PodView, section: &mut Section<'_>) {
    let Some(info) = pod.data().and_then(|data| data.info()) else { return };
    let is_near = |limit: &u64| *limit > 0 && info.used_memory >= limit / 100 * NEARLY_FULL_PERCENT;
    let setting = |name: &str| subject.instance.config.get(name).and_then(|words| words.first());
    // A server that evicts is meant to run at its maxmemory.
    let evicts = setting("maxmemory-policy").is_some_and(|policy| !policy.eq_ignore_ascii_case("noeviction"));
    let container = subject.instance.data.memory_limit();
    let (limit, of, why) = match (container.filter(is_near), Some(info.max_memory).filter(is_near)) {
        (Some(limit), _) => (limit, "memory limit", "At the limit, the kernel kills the server"),
        (None, Some(limit)) if !evicts => (limit, "maxmemory", "At maxmemory, the server refuses writes that add data"),
        _ => return,
    };
    // Unless the spec sets maxmemory, it is derived from the container's memory limit.
    let is_given = container != Some(limit) && (container.is_none() || setting("maxmemory").is_some());
    let grow_to = |percent: u64| {
        let mebibytes = |bytes: u64| (bytes.div_ceil(1 << 20) * percent).div_ceil(100);
        let mut changes = vec![];
        if is_given {
            changes.push(("config.maxmemory".to_owned(), json!(format!("{}mb", mebibytes(limit)))));
        }
        let is_too_small = |container: &u64| !is_given || (mebibytes(limit) << 20) > container / 4 * 3;
        if let Some(container) = container.filter(is_too_small) {
            changes.push(("resources.limits.memory".to_owned(), json!(format!("{}Mi", mebibytes(container)))));
            changes.extend(replicas_for_restart(subject));
        }
        changes
    };
    let fix = subject.patch(GROWTH_PERCENTS.map(grow_to));
    let what = format!("{} uses {} of its {of} of {}", pod.name, bytes(info.used_memory), bytes(limit));
    section.add(Fragile, "MemoryNearLimit", what, why, fix);
}

/// Reports the largest server that uses more than its default memory request. A request or limit in the spec is the
/// user's choice, and is not reported.
fn memory_request(subject: &Subject, pod_set: &PodSet, section: &mut Section<'_>) {
    let spec = &subject.instance.data.resources;
    if [&spec.requests, &spec.limits].into_iter().flatten().any(|amounts| amounts.contains_key("memory")) {
        return;
    }
    let usages = pod_set
        .of(Component::Redis)
        .filter_map(|pod| Some((pod.data()?.info()?.used_memory, pod.memory.request?, &pod.name)));
    let Some((used, request, pod)) = usages.filter(|(used, request, _)| used > request).max() else { return };
    let mut changes = vec![("resources.requests.memory".to_owned(), json!(format!("{}Mi", used.div_ceil(1 << 20))))];
    changes.extend(replicas_for_restart(subject));
    let what = format!("{pod} uses {}, and requests only {}", bytes(used), bytes(request));
    let why = "A node that runs short of memory first evicts the pods that use more than they request";
    section.add(Fragile, "MemoryAboveRequest", what, why, subject.patch([changes]));
}

/// Returns the changes that new `resources` need: they restart the pods, and a restart needs a second copy of the data.
fn replicas_for_restart(subject: &Subject) -> Changes {
    if subject.holds_only_copy() { subject.more_pods(Component::Redis) } else { vec![] }
}

#[cfg(test)]
mod tests {
    use redisop_topology::fixtures::{Scene, data_ip};

    use super::*;
    use crate::doctor::subject::Pdb;
    use crate::terminal::Style;

    fn report(subject: &Subject) -> Report {
        let mut report = Report::new(1, None);
        check(subject, &Ok(3), &mut report);
        report
    }

    fn after(change: impl FnOnce(&mut Scene)) -> Vec<String> {
        let mut scene = Scene::healthy();
        change(&mut scene);
        report(&Subject::of(&scene)).lines()
    }

    #[test]
    fn a_healthy_instance_that_is_spread_has_nothing() {
        assert_eq!(after(|_| {}), [""; 0]);
    }

    #[test]
    fn a_node_or_zone_counts_if_its_loss_leaves_too_few() {
        let on_node1 = |pod: &'static str| move |scene: &mut Scene| scene.pod(pod).node = Some("node1".into());
        assert_eq!(after(on_node1("cache-redis-1")), [""; 0]);
        assert_eq!(after(on_node1("cache-sentinel-1")), ["OneNode: 2 of 3 sentinel pods are on the node node1"]);

        let mut subject = Subject::of(&Scene::healthy());
        subject.zones.values_mut().for_each(|zone| *zone = "a".into());
        assert_eq!(report(&subject).lines()[0], "OneZone: 3 of 3 redis pods are in the zone a");
        let mut in_one_zone = Report::new(1, None);
        check(&subject, &Ok(1), &mut in_one_zone);
        assert!(in_one_zone.fine && in_one_zone.notes[0].ends_with("too few zones to do better"));
        subject.zones.clear();
        assert!(report(&subject).fine);
    }

    #[test]
    fn a_server_that_evicts_may_run_at_its_maxmemory() {
        let fill = |scene: &mut Scene| (scene.info(0).used_memory, scene.info(0).max_memory) = (95 << 20, 100 << 20);
        assert_eq!(after(fill), ["MemoryNearLimit: cache-redis-0 uses 95.0 MiB of its maxmemory of 100.0 MiB"]);
        let with = |spec| {
            after(|scene| {
                fill(scene);
                scene.spec.config = serde_json::from_value(json!({"maxmemory-policy": "allkeys-lru"})).unwrap();
                scene.spec.resources = serde_json::from_value(spec).unwrap();
            })
        };
        assert_eq!(with(json!(null)), [""; 0]);
        assert!(with(json!({"limits": {"memory": "101Mi"}}))[0].ends_with("of its memory limit of 101.0 MiB"));
    }

    #[test]
    fn a_server_that_has_outgrown_the_default_request_is_reported() {
        let with = |used_mib: u64, resources| {
            after(|scene| {
                scene.pod("cache-redis-0").memory.request = Some(64 << 20);
                (scene.info(0).used_memory, scene.info(0).max_memory) = (used_mib << 20, 0);
                scene.spec.resources = serde_json::from_value(resources).unwrap();
            })
        };
        assert_eq!(with(60, json!(null)), [""; 0]);
        assert_eq!(
            with(900, json!(null)),
            ["MemoryAboveRequest: cache-redis-0 uses 900.0 MiB, and requests only 64.0 MiB"]
        );
        assert_eq!(with(900, json!({"requests": {"memory": "64Mi"}})), [""; 0]);
    }

    #[test]
    fn more_memory_comes_with_what_admission_needs_for_it() {
        let mut scene = Scene::healthy();
        (scene.info(0).used_memory, scene.info(0).max_memory) = (95 << 20, 100 << 20);
        let spec = json!({
            "replicas": 1, "sentinel": {"replicas": 0},
            "config": {"maxmemory": "100mb"}, "resources": {"limits": {"memory": "200Mi"}},
        });
        scene.spec = serde_json::from_value(spec).unwrap();
        let patch = json!({"spec": {
            "config": {"maxmemory": "200mb"}, "resources": {"limits": {"memory": "400Mi"}},
            "replicas": 3, "sentinel": {"replicas": null},
        }});
        let found = report(&Subject::of(&scene)).findings.into_iter().find(|each| each.reason == "MemoryNearLimit");
        assert!(String::from(found.unwrap().fix).ends_with(&format!("'{patch}'")));
    }

    #[test]
    fn each_finding_has_its_cause_and_its_command() {
        let mut scene = Scene::healthy();
        scene.view(2).master = data_ip(1);
        scene.view(2).epoch -= 1;
        scene.info(1).save_failing = true;
        (scene.info(2).used_memory, scene.info(2).max_memory) = (95 << 20, 100 << 20);
        scene.pod("cache-haproxy-1").node = Some("node1".into());
        let mut subject = Subject::of(&scene);
        let foreign =
            Pdb { name: "all\x1b[2J".into(), is_ours: false, lets_one_go: true, pods: vec!["cache-redis-0".into()] };
        subject.pdbs.as_mut().unwrap().push(foreign);
        insta::assert_snapshot!(report(&subject).render(Style { is_coloured: false }));
    }
}
