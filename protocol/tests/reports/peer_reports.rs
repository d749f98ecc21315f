use redisop_protocol::peer_reports::*;
use redisop_topology::fixtures::{Scene, data_ip};

#[test]
fn the_highest_epoch_leads_whoever_names_it() {
    let mut scene = Scene::healthy();
    assert_eq!(scene.peer_reports().master(), Some(Master { ip: data_ip(0), epoch: 5 }));

    let view = scene.view(2);
    (view.master, view.epoch) = (data_ip(1), 6);
    assert_eq!(scene.peer_reports().named_master(), Some(Master { ip: data_ip(1), epoch: 6 }));
    assert_eq!(scene.peer_reports().master(), None, "the deposed master still says that it leads");

    scene.promote(1, 6);
    assert_eq!(scene.peer_reports().master(), Some(Master { ip: data_ip(1), epoch: 6 }));
}

#[test]
fn a_successor_counts_only_until_it_leads_or_restarts() {
    let mut scene = Scene::healthy();
    scene.hand_over(1, 6);
    assert_eq!(scene.peer_reports().successor(), Some(Master { ip: data_ip(1), epoch: 6 }));
    scene.promote(1, 6);
    assert_eq!(scene.peer_reports().successor(), None);
    scene.restart(1, Some(Default::default()));
    assert_eq!(scene.peer_reports().successor(), None);
}

#[test]
fn a_master_that_came_back_empty_is_named_but_not_confirmed() {
    let mut scene = Scene::healthy();
    scene.restart(0, None);
    assert_eq!(scene.peer_reports().named_master().map(|leader| leader.ip), Some(data_ip(0)));
    assert_eq!(scene.peer_reports().master(), None);
}
