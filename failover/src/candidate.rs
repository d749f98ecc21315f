//! Which replicas may take over from a master that still runs.

use std::net::IpAddr;

use redisop_protocol::info::Info;
use redisop_protocol::names::Component;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::Unreachable;
use redisop_protocol::requests::Member;
use redisop_protocol::settings::Settings;

/// Why one replica cannot take over.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("{0} cannot be reached: {1}")]
    Unreachable(String, Unreachable),
    #[error("{0} is stopping")]
    Stopping(String),
    #[error("the server of {0} does not answer")]
    Silent(String),
    #[error("{0} is not in sync with the master")]
    NotInSync(String),
    #[error("there is no replica")]
    NoReplica,
}

/// Why each replica that was considered cannot become the master.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", Vec::from_iter(.0.iter().map(Unfit::to_string)).join("; "))]
pub struct NoCandidate(pub Vec<Unfit>);

/// Returns the replicas that could take over, or why none can. Pods that a scale-in removes are only a last resort.
pub fn candidates(
    me: IpAddr,
    master: &Info,
    wanted: Option<&Member>,
    among: &[String],
    peers: &PeerReports,
    settings: &Settings,
) -> Result<Vec<Member>, NoCandidate> {
    let others =
        peers.data_pods().filter(|(ip, ..)| *ip != me).map(|(ip, report, _)| Member { pod: report.pod.clone(), ip });
    let others = others.filter(|member| among.is_empty() || among.contains(&member.pod));
    let members: Vec<Member> = wanted.map_or_else(|| others.collect(), |wanted| vec![wanted.clone()]);
    let (mut fit, mut unfit) = (vec![], vec![]);
    for member in members {
        match check(&member, me, master, peers) {
            Ok(()) => fit.push(member),
            Err(reason) => unfit.push(reason),
        }
    }
    if fit.is_empty() {
        return Err(NoCandidate(if unfit.is_empty() { vec![Unfit::NoReplica] } else { unfit }));
    }
    let stays = |member: &Member| {
        settings.instance.ordinal(Component::Redis, &member.pod).is_some_and(|ordinal| ordinal < settings.data_pods)
    };
    if fit.iter().any(stays) {
        fit.retain(stays);
    }
    Ok(fit)
}

fn check(member: &Member, me: IpAddr, master: &Info, peers: &PeerReports) -> Result<(), Unfit> {
    let pod = member.pod.clone();
    let (report, data) = match peers.answers.get(&member.ip).unwrap_or(&Err(Unreachable::NotAsked)) {
        Err(reason) => return Err(Unfit::Unreachable(pod, reason.clone())),
        Ok(report) => match report.data().filter(|_| report.pod == pod) {
            Some(data) => (report, data),
            None => return Err(Unfit::Unreachable(pod, Unreachable::Stranger)),
        },
    };
    let is_online = master.replicas.iter().any(|link| link.ip == member.ip && link.online);
    match &data.server {
        _ if report.stopping => Err(Unfit::Stopping(pod)),
        Process::Silent => Err(Unfit::Silent(pod)),
        Process::Running(info) if data.synced && is_online && info.points_at(me) && !info.loading => Ok(()),
        _ => Err(Unfit::NotInSync(pod)),
    }
}

#[cfg(test)]
mod tests {
    use redisop_topology::fixtures::{Scene, data_ip};

    use super::*;

    fn choose(scene: &mut Scene, wanted: Option<&Member>) -> Result<Vec<String>, Vec<String>> {
        let master = scene.info(0).clone();
        match candidates(data_ip(0), &master, wanted, &[], &scene.peer_reports(), &scene.settings()) {
            Ok(fit) => Ok(fit.into_iter().map(|member| member.pod).collect()),
            Err(NoCandidate(unfit)) => Err(unfit.iter().map(Unfit::to_string).collect()),
        }
    }

    #[test]
    fn never_a_pod_that_is_stopping_or_has_not_synced() {
        let mut scene = Scene::healthy();
        scene.report("cache-redis-1").stopping = true;
        assert_eq!(choose(&mut scene, None), Ok(vec!["cache-redis-2".into()]));
        scene.data(2).synced = false;
        let reasons = ["cache-redis-1 is stopping", "cache-redis-2 is not in sync with the master"];
        assert_eq!(choose(&mut scene, None), Err(reasons.map(String::from).into()));
    }

    #[test]
    fn a_pod_that_stays_goes_before_one_that_is_scaled_away() {
        let mut scene = Scene::healthy();
        scene.instance.data.count = 2;
        assert_eq!(choose(&mut scene, None), Ok(vec!["cache-redis-1".into()]));
    }

    #[test]
    fn a_wanted_pod_must_be_the_one_at_its_address() {
        let wanted = Member { pod: "cache-redis-1".into(), ip: data_ip(2) };
        let reason = "cache-redis-1 cannot be reached: another pod answers at its address";
        assert_eq!(choose(&mut Scene::healthy(), Some(&wanted)), Err(vec![reason.into()]));
    }
}
