//! Renders a status summary as human-readable text.

use std::time::Duration;

use jiff::Timestamp;
use redisop_api::duration;
use redisop_api::problem::Problem;
use redisop_api::redis::ExternalStatus;
use redisop_protocol::names::Component;
use redisop_protocol::site::SiteRole;

use super::shards::ShardSummary;
use super::summary::{PodSummary, Stored, Summary, Verdict};
use crate::terminal::{Colour, Style, bytes, cell, plain, table};

fn colour(verdict: Verdict) -> Colour {
    match verdict {
        Verdict::Healthy | Verdict::Standby => Colour::Green,
        Verdict::Degraded | Verdict::Stopped | Verdict::Following => Colour::Yellow,
        Verdict::Down => Colour::Red,
    }
}

/// Returns the verdict's name in its colour.
pub fn verdict(verdict: Verdict, style: Style) -> String {
    style.paint(colour(verdict), &format!("{verdict:?}"))
}

/// Renders each problem with its next step. Returns `None` if there are no problems.
pub fn problems(problems: &[Problem], verdict: Verdict, style: Style) -> Option<String> {
    let mark = style.paint(colour(verdict), "!");
    let lines =
        problems.iter().map(|each| format!("  {mark} {}\n    {}\n", plain(&each.message), plain(&each.next_step)));
    (!problems.is_empty()).then(|| format!("Problems\n{}", lines.collect::<String>()))
}

/// Renders the status of a Redis or RedisCluster. `is_wide` adds the details of `-o wide`.
pub fn render(summary: &Summary, is_wide: bool, style: Style, now: Timestamp) -> String {
    let verdict = verdict(summary.verdict, style);
    let is_standby = summary.site.as_ref().is_some_and(|site| site.role == SiteRole::Standby);
    let leader = match (&summary.master, summary.epoch) {
        _ if let Some(cluster) = &summary.cluster => match summary.verdict {
            Verdict::Stopped => "no slot is served".to_owned(),
            Verdict::Down if cluster.unserved_slots.is_empty() => "some slots are not served".to_owned(),
            Verdict::Down => format!("nothing serves {}", cluster.unserved_slots.describe()),
            _ => "every slot is served".to_owned(),
        },
        (Some(master), Some(epoch)) => plain(&format!("{master} is the master in epoch {epoch}")),
        _ if is_standby => "the other site is the primary".to_owned(),
        _ => "there is no master".to_owned(),
    };
    let mut sections = vec![format!("{} {}/{}: {verdict}, {leader}\n", summary.kind, summary.namespace, summary.name)];
    sections.extend(summary.stored.as_ref().map(|stored| stored_notice(stored, now)));
    for shard in summary.cluster.iter().flat_map(|cluster| &cluster.shards) {
        let pods = data_pods(summary, Some(shard.shard), shard.master.as_ref(), is_wide);
        sections.push(shard_heading(shard) + &pods.unwrap_or_default());
    }
    sections.extend(data_pods(summary, None, summary.master.as_ref(), is_wide));
    if !is_standby {
        let components = [Component::Sentinel, Component::Haproxy, Component::Gateway];
        sections.extend(components.into_iter().filter_map(|component| followers(summary, component, is_wide)));
    }
    sections.extend(summary.site.as_ref().map(|site| site.render(now)));
    sections.extend(summary.external.as_ref().and_then(external_addresses));
    sections.extend(problems(&summary.problems, summary.verdict, style));
    sections.extend(summary.notes.iter().map(|note| format!("{}.\n", plain(note))));
    sections.join("\n")
}

/// Renders a table of the addresses for clients outside Kubernetes, once there is one.
fn external_addresses(external: &ExternalStatus) -> Option<String> {
    let services = [("clients", &external.address), ("Sentinels", &external.sentinel)];
    let services = services.into_iter().filter_map(|(what, address)| Some((what, address.as_ref()?)));
    let pods = external.pods.iter().map(|(pod, address)| (pod.as_str(), address));
    let mut rows = vec![vec!["FROM OUTSIDE".to_owned(), "ADDRESS".to_owned()]];
    rows.extend(services.chain(pods).map(|(what, address)| vec![what.to_owned(), address.clone()]));
    (rows.len() > 1).then(|| table(&rows))
}

fn stored_notice(stored: &Stored, now: Timestamp) -> String {
    let age = |time: Timestamp| {
        duration::format(Duration::from_secs(now.duration_since(time).as_secs().max(0).unsigned_abs()))
    };
    let age =
        stored.updated_at.map_or("none was ever written".to_owned(), |time| format!("last changed {} ago", age(time)));
    format!("This is the stored status ({age}). There is no live data: {}.\n", plain(&stored.because))
}

fn headings(usual: &[&str], wide: &[&str], is_wide: bool) -> Vec<String> {
    usual.iter().chain(wide.iter().filter(|_| is_wide)).map(ToString::to_string).collect()
}

fn shard_heading(shard: &ShardSummary) -> String {
    let facts = [
        Some(if shard.slots.is_empty() { "no slots".to_owned() } else { shard.slots.describe() }),
        shard.keys.map(|keys| format!("{keys} key{}", if keys == 1 { "" } else { "s" })),
        shard.used_memory.map(bytes),
        shard.moving_to.map(|to| format!("moving slots to shard {to}")),
    ];
    format!("Shard {}: {}\n", shard.shard, facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// Renders a table of data pods: the master, its replicas under it, and then the pods that do not replicate from it.
fn data_pods(summary: &Summary, shard: Option<u32>, master: Option<&String>, is_wide: bool) -> Option<String> {
    let pods = || summary.of(Component::Redis).filter(|pod| pod.shard == shard);
    let is_master = |pod: &&PodSummary| Some(&pod.name) == master;
    let follows = |pod: &&PodSummary| pod.points_at.is_some() && pod.points_at.as_ref() == master;
    let last_follower = pods().filter(follows).last().map(|pod| &pod.name);
    let row = |pod: &PodSummary| {
        let branch = match follows(&pod) {
            true if Some(&pod.name) == last_follower => "└─ ",
            true => "├─ ",
            false => "",
        };
        let limit = pod.max_memory.map(|limit| format!(" of {}", bytes(limit))).unwrap_or_default();
        let memory = pod.used_memory.map(|used| bytes(used) + &limit);
        let mut row = vec![
            format!("{branch}{}", pod.name),
            pod.state.to_owned(),
            cell(pod.node.as_ref()),
            cell(pod.zone.as_ref()),
        ];
        row.extend([cell(pod.lag_bytes.map(bytes)), cell(memory)]);
        row.extend([cell(pod.ip), cell(pod.offset), cell(pod.version.as_ref())].into_iter().filter(|_| is_wide));
        row
    };
    let strays = pods().filter(|pod| !is_master(pod) && !follows(pod));
    let mut rows =
        vec![headings(&["POD", "ROLE", "NODE", "ZONE", "LAG", "MEMORY"], &["IP", "OFFSET", "SERVER"], is_wide)];
    rows.extend(pods().filter(is_master).chain(pods().filter(follows)).chain(strays).map(row));
    (rows.len() > 1).then(|| table(&rows))
}

/// Says how many Sentinels, HAProxies or gateways point at the master. Adds a table if some do not, or with `-o wide`.
fn followers(summary: &Summary, component: Component, is_wide: bool) -> Option<String> {
    let pods: Vec<&PodSummary> = summary.of(component).collect();
    let agreeing = pods.iter().filter(|pod| pod.points_at.is_some() && pod.points_at == summary.master).count();
    let (count, master) = (pods.len(), plain(summary.master.as_deref().unwrap_or("a live master")));
    let (mut text, heading) = match component {
        Component::Sentinel => (
            format!("Sentinels: {agreeing} of {count} report {master} as the master (quorum {})\n", summary.quorum),
            "NAMES",
        ),
        Component::Gateway => (format!("Gateways: {agreeing} of {count} route to {master}\n"), "ROUTES TO"),
        _ => (format!("HAProxy: {agreeing} of {count} route to {master}\n"), "ROUTES TO"),
    };
    if is_wide || agreeing < count {
        let row = |pod: &&PodSummary| {
            let usual = [
                pod.name.clone(),
                pod.state.to_owned(),
                cell(pod.node.as_ref()),
                cell(pod.zone.as_ref()),
                cell(pod.points_at.as_ref()),
            ];
            usual.into_iter().chain(is_wide.then(|| cell(pod.ip))).collect()
        };
        let mut rows = vec![headings(&["POD", "STATE", "NODE", "ZONE", heading], &["IP"], is_wide)];
        rows.extend(pods.iter().map(row));
        text += &table(&rows);
    }
    (count > 0).then_some(text)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use redisop_api::problem::Problem;
    use redisop_api::redis::RedisStatus;
    use redisop_api::target::InstanceStatus;
    use redisop_protocol::report::Unreachable;
    use redisop_topology::fixtures::Scene;

    use redisop_api::problem::Reason;

    use super::*;
    use crate::status::summary::Facts;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn facts(scene: Scene) -> Facts {
        let zones = [("node1", "a"), ("node2", "b")].map(|(node, zone)| (node.to_owned(), zone.to_owned())).into();
        Facts { target: scene.target(), pod_set: Ok(scene.pod_set), zones, controller: None }
    }

    fn shown(facts: Facts) -> String {
        render(&Summary::new(facts), false, Style { is_coloured: false }, NOW)
    }

    #[test]
    fn a_healthy_instance() {
        let mut scene = Scene::healthy();
        scene.info(0).offset += 2048;
        insta::assert_snapshot!(shown(facts(scene)));
    }

    #[test]
    fn a_standby_with_outside_addresses() {
        let mut scene = Scene::with_peer_site(SiteRole::Standby);
        scene.change_sites(|site| site.lag.iter_mut().for_each(|lag| lag.bytes = 2048));
        let mut facts = facts(scene);
        let pods = [("cache-redis-0".to_owned(), "redis.example.com:30002".to_owned())].into();
        facts.target.status.external =
            Some(ExternalStatus { address: Some("redis.example.com:30000".into()), sentinel: None, pods });
        insta::assert_snapshot!(shown(facts));
    }

    #[test]
    fn what_is_missing_is_named_and_the_rest_is_shown() {
        let mut scene = Scene::healthy();
        scene.pod("cache-redis-1").answer = Err(Unreachable::Silent);
        scene.pod("cache-sentinel-2").answer = Err(Unreachable::Refused);
        let controller = Some(Problem::new(Reason::ControllerDown, "no controller is running", "Start it"));
        insta::assert_snapshot!(shown(Facts { controller, ..facts(scene) }));
    }

    #[test]
    fn the_stored_status_comes_with_its_age() {
        let mut facts = Facts { pod_set: Err("pods is forbidden".into()), ..facts(Scene::healthy()) };
        let status = RedisStatus { master: Some("cache-redis-2".into()), epoch: Some(3), ..Default::default() };
        facts.target.status = InstanceStatus::Redis(status);
        facts.target.status.problems = vec![Problem::new(Reason::PodStarting, "text from\x1b[2J the cluster", "Wait")];
        facts.target.status.updated_at = Some(Time(NOW - Duration::from_secs(200)));
        insta::assert_snapshot!(shown(facts));
    }
}
