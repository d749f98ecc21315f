//! Storage, TLS and outside access are added to a running instance.

use std::sync::Arc;

use redisop_api::problem::Reason;
use redisop_rollout::nodes::Nodes;
use redisop_topology::fixtures::Scene;
use serde_json::json;

use super::tests::{NOW, edit, observed};
use super::*;
use crate::objects::{Kind, Object, ObjectKey};
use crate::redis::external::Addresses;
use crate::redis::manifests::pod_services;
use crate::redis::observation::Pvc;

fn with_external_access() -> Observation {
    let mut seen = observed(Scene::healthy());
    edit(&mut seen, json!({"externalAccess": {"firstNodePort": 30100}}));
    seen.announced_pods = pod_services::announced_pods(&seen.name, &seen.instance, [].iter(), &[]);
    seen.wanted.extend(pod_services::wanted(&seen.name, "uid", &seen.instance, &seen.announced_pods, &[]));
    seen
}

#[test]
fn no_service_is_opened_to_the_outside_before_the_password_is_in_effect() {
    let mut seen = with_external_access();
    let opened = |seen: &Observation| {
        decide(seen, NOW).objects.apply.iter().filter(|(key, _)| key.name.ends_with("-external")).count()
    };
    assert_eq!(opened(&seen), 5);
    seen.access.may_be_open = true;
    assert_eq!(opened(&seen), 0);
}

#[test]
fn the_outside_address_lasts_as_long_as_its_node_stays() {
    let mut seen = with_external_access();
    let store = |(key, object): (&ObjectKey, &Option<Object>)| Some((key.clone(), Arc::new(object.clone()?)));
    seen.stored.extend(seen.wanted.iter().filter_map(store));
    let mut address_with = |numbers: &[u8]| {
        let staying = numbers.iter().map(|each| (format!("spare{each}"), vec![])).collect();
        let addresses = numbers.iter().map(|each| (format!("spare{each}"), format!("192.0.2.{each}"))).collect();
        seen.nodes = Nodes { staying, addresses, ..Nodes::default() }.into();
        seen.status = status::next(&seen, &Decisions::default(), &[], NOW);
        Addresses::of(&seen).instance.unwrap().to_string()
    };
    assert_eq!(address_with(&[2, 3]), "192.0.2.2:30100");
    assert_eq!(address_with(&[1, 2, 3]), "192.0.2.2:30100");
    assert_eq!(address_with(&[3]), "192.0.2.3:30100");
}

#[test]
fn tls_is_accepted_only_once_the_pods_have_certificates() {
    let mut seen = observed(Scene::healthy());
    edit(&mut seen, json!({"tls": {"enabled": true}}));
    for lacks_tls in [true, false] {
        seen.access.lacks_tls = lacks_tls;
        assert_eq!(status::next(&seen, &Decisions::default(), &[], NOW).accepted.as_ref().unwrap().tls, !lacks_tls);
    }
}

#[test]
fn the_pvc_template_is_left_out_while_a_later_pod_must_be_created() {
    let mut seen = observed(Scene::healthy());
    edit(&mut seen, json!({"storage": {"size": "1Gi"}}));
    seen.pods_with_other_storage = ["cache-redis-1".into(), "cache-redis-2".into()].into();
    let wanted = seen.wanted[&ObjectKey::new(Kind::StatefulSet, "cache-redis".to_owned())].clone().unwrap();
    let mut has_template_without = |pod: &str| {
        seen.pod_set.pods.retain(|each| each.name != pod);
        pvc_template::without_stall(&seen, &wanted).pvc_template().is_some()
    };
    assert!(has_template_without("cache-redis-0"));
    assert!(!has_template_without("cache-redis-2"));
}

#[test]
fn an_unbound_pvc_of_a_mistyped_class_is_reported_with_the_way_out() {
    let mut seen = observed(Scene::healthy());
    edit(&mut seen, json!({"storage": {"size": "1Gi", "storageClassName": "fast"}}));
    seen.pvcs.push(Pvc {
        name: "data-cache-redis-0".into(),
        is_wanted: true,
        is_deleted: false,
        requested: "1Gi".parse().unwrap(),
        class: Some("fsat".into()),
        capacity: None,
        user_metadata: None,
    });
    let problem = volumes::plan(&seen).1.remove(0);
    assert_eq!(problem.reason, Reason::ClaimUnbound);
    assert!(problem.next_step.ends_with("delete pvc/data-cache-redis-0 pod/cache-redis-0"), "{problem:?}");
    seen.pvcs[0].capacity = Some(seen.pvcs[0].requested);
    assert_eq!(volumes::plan(&seen).1, []);
}
