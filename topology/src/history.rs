//! An instance's changes of master, from its stored status and its pods together.

use redisop_protocol::history::{MOST_STORED, MasterChange, merge};

use crate::pod_set::PodSet;

/// Returns the stored changes with those that the pods know, oldest first.
pub fn updated(stored: &[MasterChange], pod_set: &PodSet) -> Vec<MasterChange> {
    let mut changes = stored.to_vec();
    merge(&mut changes, pod_set.pods.iter().filter_map(|pod| pod.report()).flat_map(|each| &each.history), MOST_STORED);
    for (pod, data) in pod_set.pods.iter().filter_map(|pod| Some((pod, pod.data()?))) {
        for change in changes.iter_mut().filter(|change| change.from.as_ref() == Some(&pod.name)) {
            let epochs = change.from_epoch.unwrap_or(change.epoch)..change.epoch;
            let is_from_this_change =
                !change.planned && data.disk.diverged_epoch().is_some_and(|epoch| epochs.contains(&epoch));
            change.diverged_copy = data.disk.diverged_copy.clone().filter(|_| is_from_this_change);
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use redisop_protocol::history::Cause;

    use super::*;
    use crate::fixtures::Scene;

    fn crash(epoch: u64) -> MasterChange {
        MasterChange {
            time: Timestamp::from_second(epoch as i64).unwrap(),
            shard: None,
            epoch,
            from: Some("cache-redis-1".into()),
            from_epoch: Some(epoch - 1),
            to: "cache-redis-0".into(),
            cause: Cause::ServerExited,
            planned: false,
            writes_may_be_lost: true,
            pause_milliseconds: None,
            diverged_copy: None,
        }
    }

    #[test]
    fn a_copy_is_shown_at_its_own_change_for_as_long_as_it_exists() {
        let mut scene = Scene::healthy();
        scene.report("cache-sentinel-0").history = [3, 5, 7].map(crash).into();
        let mut stored = vec![];
        for (copy, expected) in [
            (Some(2), [true, false, false]),
            (Some(4), [false, true, false]),
            (Some(1), [false; 3]),
            (None, [false; 3]),
        ] {
            scene.data(1).disk.diverged_copy = copy.map(|epoch| format!("/data/redisop-diverged/epoch-{epoch}"));
            stored = updated(&stored, &scene.pod_set);
            assert_eq!(Vec::from_iter(stored.iter().map(|change| change.diverged_copy.is_some())), expected);
        }
    }

    #[test]
    fn the_status_keeps_the_latest() {
        let mut scene = Scene::healthy();
        scene.report("cache-redis-0").history = (50..60).map(crash).collect();
        let stored = updated(&Vec::from_iter((1..51).map(crash)), &scene.pod_set);
        assert_eq!(stored, Vec::from_iter((10..60).map(crash)));
    }
}
