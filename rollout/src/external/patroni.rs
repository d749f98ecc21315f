//! Patroni 3 and 4. Each member is asked about itself and about the cluster, since the shared view lags by one run of
//! Patroni's loop.

mod replies;

use std::collections::BTreeSet;
use std::time::Duration;

use redisop_api::problem::Reason;
use serde_json::json;

use self::replies::{Answers, CLUSTER, CONFIG, Listed, OWN};
use crate::external::health::{Health, Holds, Standing};
use crate::external::pod::ExternalPod;
use crate::external::settings::Scheme;
use crate::external::{Database, Handover};

/// The driver `patroni`. Its primary hands over by a switchover.
pub const DATABASE: Database = Database {
    name: "patroni",
    scheme: Scheme::Http,
    port: 8008,
    settling_time: Duration::ZERO,
    has_full_restart: false,
    paths: &[OWN, CLUSTER, CONFIG],
    keeps: |_| true,
    read,
    handover: Some(Handover { path: "/switchover", body: |from, to| json!({"leader": from, "candidate": to}) }),
};

const INITIALISING: [&str; 4] = [
    "creating replica",
    "initializing new cluster",
    "running custom bootstrap script",
    "starting after custom bootstrap",
];
/// Prefixes of a broken member's state. Patroni 3.3 and 4.0 append to them, as in `restart failed (stopped)`.
const BROKEN: [&str; 4] = ["crashed", "start failed", "restart failed", "stop failed"];
const RUNNING: &str = "running";
const STREAMING: &str = "streaming";
const FROM_ARCHIVE: &str = "in archive recovery";
const SEE_PATRONI: &str = "If it lasts, see patronictl list and the pod's log";

fn read(pods: &[ExternalPod]) -> Health {
    let (mut health, mut all) = (Health::default(), vec![]);
    for pod in pods {
        match Answers::of(pod) {
            Ok(answers) => all.push(answers),
            Err(cause) => health.add_unreachable(pod, &cause),
        }
    }
    let leader = find_leader(&all, &mut health);
    let Some(view) = leader.or(all.first()) else { return health };
    if view.cluster.pause {
        let message = "Patroni is paused, and would not start a new pod's server".to_owned();
        health.add(Holds::Everything, Reason::Paused, message, "patronictl resume");
    }
    for stranger in view.cluster.members.iter().filter(|member| pods.iter().all(|pod| pod.name != member.name)) {
        let message = format!("the member {} is no pod of this set", stranger.name);
        health.add(
            Holds::AllPods,
            Reason::UnknownMember,
            message,
            "Each member must be a pod of one set, and have its name",
        );
    }
    for member in &all {
        let listed = view.listed(member.name).cloned().unwrap_or_default();
        let is_primary = leader.is_some_and(|leader| leader.name == member.name);
        let state = state(member, &listed, &all);
        let is_healthy = is_primary || [STREAMING, FROM_ARCHIVE].contains(&state);
        if INITIALISING.contains(&state) {
            let message = format!("{} is being initialised", member.name);
            health.add(Holds::AllPods, Reason::MemberInitialising, message, "It passes once the data has been copied");
        } else if !is_healthy && leader.is_some() {
            let message = format!("{} does not stream; its state is {state:?}", member.name);
            health.add(Holds::WorkingPods, Reason::NotReplicating, message, SEE_PATRONI);
        }
        let standing = Standing {
            role: listed.role.clone(),
            state: state.to_owned(),
            lag: listed.lag.as_u64(),
            is_primary,
            unfit: unfit(member, &listed, state, view),
            is_broken: BROKEN.iter().any(|broken| state.starts_with(broken)),
        };
        health.members.insert(member.name.to_owned(), standing);
    }
    health
}

/// Returns the member that holds the leader lock and runs as the leader. If there is none, or any reply names a second
/// one, records a problem instead.
fn find_leader<'a>(all: &'a [Answers<'a>], health: &mut Health) -> Option<&'a Answers<'a>> {
    let is_acting = |member: &&Answers<'_>| {
        member.own.state == RUNNING && ["master", "primary", "standby_leader"].contains(&member.own.role.as_str())
    };
    let listed = all.iter().flat_map(|member| &member.cluster.members).filter(|listed| listed.is_primary());
    let names: BTreeSet<&str> =
        listed.map(|listed| listed.name.as_str()).chain(all.iter().filter(is_acting).map(|each| each.name)).collect();
    let leader = all.iter().filter(is_acting).find(|member| member.listed(member.name).is_some_and(Listed::is_primary));
    if names.len() > 1 {
        let message = format!("{} are both said to be the leader", Vec::from_iter(names).join(" and "));
        health.add(
            Holds::Everything,
            Reason::TwoLeaders,
            message,
            "If it lasts, stop the one that must not take writes",
        );
        return None;
    }
    // If no pod answers, each is already recorded as unreachable, and whether there is a leader is unknown.
    if leader.is_none() && !all.is_empty() {
        health.add(Holds::Everything, Reason::NoLeader, "no pod that answers is a running leader".into(), SEE_PATRONI);
    }
    leader
}

/// Returns a member's state, for a replica as its upstream reports it. Patroni's own is not enough: before 3.0.4 a
/// replica is `running` whether it streams or not, and since then `streaming` while it still catches up.
fn state<'a>(member: &'a Answers<'a>, listed: &'a Listed, all: &'a [Answers<'a>]) -> &'a str {
    let mut senders = all.iter().flat_map(|each| &each.own.replication);
    match senders.find(|sender| sender.application_name == member.name) {
        _ if member.own.state != RUNNING => &member.own.state,
        _ if listed.name.is_empty() => "not yet a member",
        Some(sender) => &sender.state,
        None if listed.state == FROM_ARCHIVE => FROM_ARCHIVE,
        None => RUNNING,
    }
}

fn unfit(member: &Answers<'_>, listed: &Listed, state: &str, view: &Answers<'_>) -> Option<String> {
    // A standby cluster takes no writes, so it has none to lose.
    let is_standby = view.cluster.members.iter().any(|each| each.role == "standby_leader");
    let must_be_synchronous = view.is_synchronous() && !is_standby;
    let cause = if member.own.tags.forbid_leading() || listed.tags.forbid_leading() {
        "is tagged nofailover"
    } else if state != STREAMING && !(state == FROM_ARCHIVE && is_standby) {
        "does not stream from the leader"
    } else if must_be_synchronous && !listed.is_synchronous() {
        "is no synchronous standby"
    } else {
        return None;
    };
    Some(cause.to_owned())
}

#[cfg(test)]
mod tests;
