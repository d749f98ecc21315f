use std::time::Duration;

use redisop_protocol::lease::Renewal;
use redisop_protocol::report::Unreachable;
use redisop_protocol::signature::*;
use redisop_topology::fixtures::{Scene, data_ip};

#[test]
fn a_report_counts_only_with_the_signature_for_this_challenge_address_and_body() {
    let mut scene = Scene::healthy();
    let (key, other_key) = (ReportKey::new("ours"), ReportKey::new("theirs"));
    let body = serde_json::to_vec(scene.report("cache-redis-0")).unwrap();
    let mut verifier = Verifier { instance: scene.name.clone(), key: Some(key.clone()), requires_signature: true };
    let verdict = |verifier: &Verifier, signature: Option<String>| {
        verifier.verify("now", data_ip(0), &body, signature.as_deref()).map(drop)
    };
    assert_eq!(verdict(&verifier, Some(key.sign_report("now", data_ip(0), &body))), Ok(()));
    for forged in [
        None,
        Some(key.sign_report("earlier", data_ip(0), &body)),
        Some(key.sign_report("now", data_ip(1), &body)),
        Some(key.sign_report("now", data_ip(0), b"{}")),
        Some(other_key.sign_report("now", data_ip(0), &body)),
    ] {
        assert_eq!(verdict(&verifier, forged), Err(Unreachable::Unsigned));
    }
    verifier.requires_signature = false;
    assert_eq!(verdict(&verifier, None), Ok(()));
}

#[test]
fn a_list_of_peers_counts_only_as_it_was_signed() {
    let (key, peers) = (ReportKey::new("ours"), vec![data_ip(0), "fd00::7".parse().unwrap()]);
    let header = key.sign_peers(&peers);
    assert_eq!(key.read_peers(&header), Some(peers));
    assert_eq!(key.read_peers(&format!("10.0.0.1,{header}")), None);
    assert_eq!(ReportKey::new("theirs").read_peers(&header), None);
}

#[test]
fn a_renewal_counts_only_as_it_was_signed() {
    let (key, renewal) = (ReportKey::new("ours"), Renewal { epoch: 5, duration: Duration::from_secs(2) });
    let header = key.sign_renewal(renewal);
    assert_eq!(key.read_renewal(&header), Some(renewal));
    assert_eq!(key.read_renewal(&header.replacen('5', "6", 1)), None);
    assert_eq!(ReportKey::new("theirs").read_renewal(&header), None);
}
