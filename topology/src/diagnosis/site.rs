//! What is wrong between the two sites of an instance.

use redisop_api::problem::{Problem, Reason};
use redisop_protocol::names::Component;

use crate::pod_set::PodSet;
use crate::site::{Sites, report_of};

/// Returns the problem of a site that cannot reach or follow the other.
pub fn link_problem(sites: &Sites<'_>) -> Option<Problem> {
    let next_step = "Check spec.peerSite, the network and the other site. If that was the primary and is gone for good: \
                     kubectl redisop promote NAME";
    let message = format!("the link to the other site fails: {}", sites.trouble()?);
    Some(Problem::new(Reason::PeerSiteUnreachable, message, next_step))
}

/// Returns the problems during which a standby's pods may hold the last copies of the data.
pub fn standby_problems(sites: &Sites<'_>, pod_set: &PodSet) -> Vec<Problem> {
    if sites.peer().is_some() && sites.peer_master().is_none() {
        let next_step = "See its status. To make this site the primary: kubectl redisop promote NAME";
        return vec![Problem::new(Reason::PeerSiteHasNoMaster, "the other site has no master", next_step)];
    }
    let running = pod_set.of(Component::Redis).filter(|pod| pod.data().is_some_and(|data| data.info().is_some()));
    let problems = running.filter(|pod| !pod.is_stopping()).filter_map(|pod| {
        let (name, site) = (&pod.name, report_of(pod)?);
        if !pod_set.is_in_sync(pod) || site.peer.is_none() {
            let next_step = "Wait for its sync. If it lasts, the pod's log says why";
            return Some(Problem::new(
                Reason::StandbyNotInSync,
                format!("{name} is not in sync with the other site"),
                next_step,
            ));
        }
        let next_step = "Look for a slow link between the sites. A promotion would lose those writes";
        let message = format!("{name} is over ten seconds of writes behind the other site");
        site.lag?.is_large.then(|| Problem::new(Reason::StandbyLagging, message, next_step))
    });
    problems.collect()
}
