use serde_json::{Value, json};

use crate::external::fixtures::patroni;
use crate::external::health::Holds;

fn successors(change: impl FnOnce(&mut Value)) -> String {
    patroni(change).health().successors().join(" ")
}

fn trouble(change: impl FnOnce(&mut Value)) -> Option<(Holds, String)> {
    patroni(change).health().troubles.into_iter().next().map(|each| (each.holds, each.problem.message))
}

#[test]
fn a_synchronous_standby_takes_over_or_else_the_replica_with_the_least_lag() {
    assert_eq!(successors(|_| {}), "db-1 db-2");
    assert_eq!(successors(|all| all["cluster"]["members"][1]["lag"] = "unknown".into()), "db-2 db-1");
    for role in ["sync_standby", "quorum_standby"] {
        assert_eq!(successors(|all| all["cluster"]["members"][2]["role"] = role.into()), "db-2");
    }
    assert_eq!(successors(|all| all["config"]["synchronous_mode"] = "quorum".into()), "");
    assert_eq!(successors(|all| all["config"]["synchronous_mode"] = "Off".into()), "db-1 db-2");
}

#[test]
fn a_member_that_must_not_lead_is_never_chosen() {
    for tags in [json!({"nofailover": true}), json!({"nofailover": "on"}), json!({"failover_priority": 0})] {
        assert_eq!(successors(|all| all["cluster"]["members"][1]["tags"] = tags.clone()), "db-2");
        assert_eq!(successors(|all| all["own"][1]["tags"] = tags), "db-2");
    }
}

#[test]
fn the_leader_has_the_last_word_on_who_streams() {
    let as_in_patroni_3_0 = |all: &mut Value| {
        all["own"][0]["role"] = "master".into();
        all["cluster"]["members"][1]["state"] = "running".into();
    };
    assert_eq!((trouble(as_in_patroni_3_0), successors(as_in_patroni_3_0)), (None, "db-1 db-2".into()));
    let catching_up = |all: &mut Value| all["own"][0]["replication"][0]["state"] = "catchup".into();
    assert_eq!(
        trouble(catching_up),
        Some((Holds::WorkingPods, "db-1 does not stream; its state is \"catchup\"".into()))
    );
    assert_eq!(successors(|all| all["own"][0]["replication"] = json!([])), "");

    let from_archive = |all: &mut Value| {
        all["own"][0]["replication"].as_array_mut().unwrap().remove(0);
        all["cluster"]["members"][1]["state"] = "in archive recovery".into();
    };
    assert_eq!((trouble(from_archive), successors(from_archive)), (None, "db-2".into()));
}

#[test]
fn each_trouble_holds_back_what_it_must() {
    let cases = [
        ("/own/1/state", json!("creating replica"), Holds::AllPods, "db-1 is being initialised"),
        ("/own/1/state", json!(7), Holds::AllPods, "db-1 cannot be asked: its reply to /patroni is not"),
        ("/own/1/state", json!("crashed"), Holds::WorkingPods, "db-1 does not stream"),
        ("/own/1/role", json!("primary"), Holds::Everything, "db-0 and db-1 are both said to be the leader"),
        ("/cluster/members/2/role", json!("leader"), Holds::Everything, "db-0 and db-2 are both said to be the leader"),
        ("/cluster/members/0/role", json!("replica"), Holds::Everything, "no pod that answers is a running leader"),
        ("/own/0/state", json!("stopping"), Holds::Everything, "no pod that answers is a running leader"),
        ("/cluster/members/2/name", json!("far-0"), Holds::AllPods, "the member far-0 is no pod of this set"),
    ];
    for (place, value, holds, words) in cases {
        let found = trouble(|all| *all.pointer_mut(place).unwrap() = value).unwrap();
        assert!(found.0 == holds && found.1.starts_with(words), "{place}: {found:?}");
    }
    assert_eq!(trouble(|all| all["cluster"]["pause"] = true.into()).unwrap().0, Holds::Everything);
    let stranger = trouble(|all| all["own"][1]["patroni"] = json!({"name": "other-0"})).unwrap();
    assert_eq!(stranger.1, "db-1 cannot be asked: the member other-0 answers at its address");
}

#[test]
fn a_member_whose_restart_has_failed_is_broken() {
    let is_broken =
        |state: &str| patroni(|all| all["own"][1]["state"] = state.into()).health().members["db-1"].is_broken;
    assert_eq!(["restart failed", "restart failed (stopped)", "restarting"].map(is_broken), [true, true, false]);
}
