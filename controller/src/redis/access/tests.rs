use std::time::Duration;

use redisop_api::cluster::RedisClusterSpec;
use redisop_api::findings::Findings;
use redisop_certs::issue::certificates;
use redisop_protocol::internal_passwords::{InternalUser, hashed};
use redisop_protocol::names::LAYOUT_ANNOTATION;
use redisop_topology::fixtures::Scene;
use serde_json::{Value, json};

use super::*;
use crate::redis::manifests::LAYOUT;
use crate::redis::plan::tests::{NOW, edit, observed};

const OVERLAP: Duration = Duration::from_secs(600);

/// The Secrets and the pods of an instance. Nothing else lasts from one plan to the next.
struct World {
    seen: Observation,
    secrets: Secrets,
    now: Timestamp,
}

impl World {
    fn new(spec: Value) -> Self {
        let mut world = Self { seen: observed(Scene::healthy()), secrets: Secrets::default(), now: NOW };
        edit(&mut world.seen, spec);
        world.set("cache-auth", "password", "one");
        world.set_internal("old");
        world.settle();
        world
    }

    fn set(&mut self, secret: &str, key: &str, value: &str) {
        let fresh = secrets::empty(&self.seen.name, secret, Lifetime::OfData, "");
        self.secrets
            .0
            .entry(secret.into())
            .or_insert(fresh)
            .data
            .get_or_insert_default()
            .insert(key.into(), ByteString(value.into()));
    }

    fn set_internal(&mut self, password: &str) {
        InternalUser::ALL.into_iter().for_each(|user| self.set("cache-internal", user.key(), password));
    }

    fn text(&self, secret: &str, key: &str) -> String {
        String::from_utf8(self.secrets.value(secret, key).unwrap().into()).unwrap()
    }

    fn access(&self) -> Access {
        self.secrets.access(&self.seen.name).unwrap()
    }

    /// Whether it has written anything.
    fn step(&mut self) -> bool {
        self.now += Duration::from_millis(1);
        let writes = plan(&self.seen, &self.secrets, "cluster.local", self.now).writes;
        let has_written = !writes.is_empty();
        self.secrets.0.extend(writes.into_iter().map(|secret| (secret.name_any(), secret)));
        has_written
    }

    fn spread_to(&mut self, is_reached: impl Fn(&str) -> bool) {
        let Some(Access { revision, .. }) = self.secrets.access(&self.seen.name) else { return };
        for pod in self.seen.pod_set.pods.iter_mut().filter(|pod| is_reached(&pod.name)) {
            let taken = AccessReport { read: revision.clone(), revision: revision.clone(), ..Default::default() };
            pod.answer.as_mut().unwrap().settings.get_or_insert_default().access = Some(taken);
        }
    }

    fn settle_with(&mut self, is_reached: impl Fn(&str) -> bool) {
        for _ in 0..20 {
            self.spread_to(&is_reached);
            if !self.step() {
                return;
            }
        }
        panic!("it never comes to rest");
    }

    fn settle(&mut self) {
        self.settle_with(|_| true);
    }

    fn awaited_restart(&self) -> Option<String> {
        plan(&self.seen, &self.secrets, "cluster.local", self.now).state.awaited_restart
    }

    fn admits(&self, password: &str) -> bool {
        self.access().users[DEFAULT_USER].all_hashes().any(|hash| *hash == hashed(password.as_bytes()))
    }
}

#[test]
fn the_overlap_of_a_password_starts_when_the_last_pod_has_the_new_one() {
    let mut world = World::new(json!({}));
    world.set("cache-auth", "password", "t/wo\n");
    for _ in 0..2 {
        world.settle_with(|pod| pod != "cache-sentinel-2");
        world.now += OVERLAP * 2;
    }
    assert_eq!(world.text("cache-connection", "password"), "one");
    world.settle();
    assert_eq!(world.text("cache-connection", "uri"), "redis://default:t%2Fwo%0A@cache-master.shop.svc:6379");
    assert!(["one", "t/wo", "t/wo\n"].iter().all(|password| world.admits(password)));
    world.now += OVERLAP;
    world.settle();
    assert!(!world.admits("one") && world.admits("t/wo"));
}

#[test]
fn a_password_that_is_emptied_or_deleted_stays_in_effect() {
    let mut world = World::new(json!({}));
    world.set("cache-auth", "password", "");
    assert!(!world.step());
    world.secrets.0.remove("cache-auth");
    assert!(!world.step() && world.admits("one"));
}

#[test]
fn a_new_authority_is_served_only_when_every_pod_and_client_can_know_it() {
    let mut world = World::new(json!({"tls": {"enabled": true}}));
    let served = |world: &World| world.access().tls.unwrap().certificate;
    let told = |world: &World| certificates(&world.text("cache-connection", "ca.crt")).len();
    let first = served(&world);
    world.secrets.0.remove("cache-tls");
    for _ in 0..2 {
        world.now += OVERLAP * 2;
        world.settle_with(|pod| pod != "cache-redis-1");
    }
    assert_eq!(served(&world), first);
    world.settle();
    assert_eq!((served(&world), told(&world)), (first, 2));

    world.now += OVERLAP;
    world.settle_with(|pod| pod != "cache-redis-1");
    assert_eq!((served(&world), told(&world)), (world.text("cache-tls", "tls.crt"), 2));
    world.settle();
    assert_eq!(world.text("cache-connection", "ca.crt"), world.text("cache-tls", "ca.crt"));
}

#[test]
fn a_certificate_is_renewed_in_time_and_a_broken_one_reaches_no_pod() {
    let mut world = World::new(json!({"tls": {"enabled": true}}));
    let first = world.access().tls.unwrap();
    world.now += Duration::from_hours(250 * 24);
    world.settle();
    let second = world.access().tls.unwrap();
    assert!(second.certificate != first.certificate && second.trusted == first.trusted);

    edit(&mut world.seen, json!({"tls": {"secretName": "mine"}}));
    for (key, value) in [("ca.crt", &first.trusted), ("tls.crt", &first.certificate), ("tls.key", &second.key)] {
        world.set("mine", key, value);
    }
    assert!(!world.step());
    let problems = plan(&world.seen, &world.secrets, "cluster.local", world.now).state.problems;
    assert!(
        problems[0].message.starts_with("in the Secret mine, tls.crt is no X.509 v3 certificate with its plain key")
    );

    // As an editor on Windows saves it.
    for (key, value) in [("ca.crt", &first.trusted), ("tls.crt", &first.certificate), ("tls.key", &first.key)] {
        world.set("mine", key, &format!("\u{feff}{}", value.replace('\n', "\r\n")));
    }
    world.settle();
    assert_eq!(world.access().tls.unwrap().certificate, first.certificate);
}

#[test]
fn a_generated_users_secret_tells_how_to_connect_and_follows_each_change() {
    let users = json!([{"name": "shop", "rules": "+@read"}, {"name": "own", "rules": "+@read", "secretName": "mine"}]);
    let mut world = World::new(json!({"users": users, "tls": {"enabled": true}}));
    world.set("cache-user-shop", "password", "one");
    world.set("cache-user-shop", "team", "tills");
    world.set("mine", "password", "one");
    world.settle();
    let keys = |world: &World, secret: &str| Vec::from_iter(world.secrets.0[secret].data.clone().unwrap().into_keys());
    assert_eq!(
        keys(&world, "cache-user-shop").join(" "),
        "ca.crt host masterName password port sentinelHost sentinelPort team uri username"
    );
    assert_eq!(keys(&world, "mine"), ["password"]);

    world.set("cache-user-shop", "password", "t/wo");
    world.settle_with(|pod| pod != "cache-redis-1");
    assert_eq!(world.text("cache-user-shop", "password"), "t/wo");
    assert_eq!(world.text("cache-user-shop", "uri"), "rediss://shop:one@cache-master.shop.svc:6379");
    world.settle();
    assert_eq!(world.text("cache-user-shop", "uri"), "rediss://shop:t%2Fwo@cache-master.shop.svc:6379");

    world.secrets.0.remove("cache-tls");
    world.settle();
    assert_eq!(certificates(&world.text("cache-user-shop", "ca.crt")).len(), 2);

    edit(&mut world.seen, json!({"users": users, "tls": {"enabled": true}, "replicas": 1}));
    world.settle();
    assert_eq!(keys(&world, "cache-user-shop").join(" "), "ca.crt host password port team uri username");
}

#[test]
fn a_connection_secret_that_is_not_ours_is_left_alone() {
    let mut world = World::new(json!({}));
    world.secrets.0.insert("cache-connection".into(), Secret::default());
    let plan = plan(&world.seen, &world.secrets, "cluster.local", world.now);
    assert_eq!((plan.writes.len(), plan.state.problems), (0, vec![]));
}

#[test]
fn no_authority_changes_while_the_applications_cannot_be_told() {
    let mut world = World::new(json!({"tls": {"enabled": true}}));
    let first = world.access().tls.unwrap().certificate;
    world.secrets.0.retain(|name, _| name != "cache-auth" && name != "cache-tls");
    for _ in 0..3 {
        world.settle();
        world.now += OVERLAP;
    }
    assert_eq!(world.access().tls.unwrap().certificate, first);
}

#[test]
fn tls_is_switched_on_once_every_agent_can_and_off_only_without_pods() {
    let mut world = World::new(json!({}));
    set_layouts(&mut world, "cache-redis-1");
    edit(&mut world.seen, json!({"tls": {"enabled": true}}));
    assert!(!world.step());
    set_layouts(&mut world, "");
    world.settle();
    assert!(world.access().tls.is_some());

    edit(&mut world.seen, json!({}));
    assert!(!world.step());
    world.seen.pod_set.pods.clear();
    world.settle();
    assert!(world.access().tls.is_none());
}

#[test]
fn a_paused_instance_does_not_switch_to_tls() {
    let mut world = World::new(json!({}));
    edit(&mut world.seen, json!({"tls": {"enabled": true}, "paused": true}));
    world.settle();
    assert!(world.access().tls.is_none());
}

#[test]
fn the_servers_count_as_open_until_each_has_the_new_password() {
    let mut world = World::new(json!({"auth": {"enabled": false}}));
    let may_be_open = |world: &World| plan(&world.seen, &world.secrets, "cluster.local", world.now).state.may_be_open;
    edit(&mut world.seen, json!({}));
    assert!(may_be_open(&world));
    world.settle_with(|pod| pod != "cache-redis-2");
    assert!(may_be_open(&world));
    world.settle();
    assert!(!may_be_open(&world));
}

fn set_layouts(world: &mut World, outdated: &str) {
    for pod in &mut world.seen.pod_set.pods {
        pod.annotations.insert(LAYOUT_ANNOTATION.into(), if pod.name == outdated { "2" } else { LAYOUT }.into());
    }
}

#[test]
fn internal_passwords_are_accepted_everywhere_before_they_are_used() {
    let mut world = World::new(json!({}));
    let accepted =
        |world: &World| Vec::from_iter(world.access().internal.unwrap().accepted(InternalUser::Sentinel)).join(" ");
    set_layouts(&mut world, "cache-redis-1");
    assert_eq!(world.awaited_restart(), None);
    world.set_internal("new\n");
    world.settle();
    assert_eq!(accepted(&world), "old", "a pod of an earlier release could not follow");
    assert_eq!(
        world.awaited_restart().unwrap(),
        "the internal passwords are not rotated while cache-redis-1 has the agent of an earlier release; \
         run kubectl redisop restart cache"
    );

    set_layouts(&mut world, "");
    let last = world.seen.pod_set.pods.last().unwrap().name.clone();
    for stage in ["old new", "new old", "new"] {
        world.spread_to(|_| true);
        world.settle_with(|pod| pod != last);
        assert_eq!(accepted(&world), stage);
    }

    world.set("cache-internal", "sentinel", "two words");
    world.settle();
    let problems = plan(&world.seen, &world.secrets, "cluster.local", world.now).state.problems;
    assert_eq!(problems[0].message, "in the Secret cache-internal, sentinel has a space or a character outside ASCII");
    assert_eq!(accepted(&world), "new");
}

#[test]
fn a_running_clusters_bus_switches_only_when_every_pod_can_and_a_new_one_at_once() {
    let mut world = World::new(json!({}));
    world.seen.instance.sharding = RedisClusterSpec::default().resolve(&mut Findings::default()).sharding;
    world.seen.pod_set.pods.retain(|pod| pod.data().is_some());
    let stage = |world: &World| world.access().bus.unwrap().stage;
    set_layouts(&mut world, "cache-redis-1");
    world.settle();
    assert_eq!(stage(&world), BusStage::Plain);
    assert!(world.awaited_restart().unwrap().starts_with("the cluster bus is not authenticated while cache-redis-1"));

    set_layouts(&mut world, "");
    for wanted in [BusStage::Switching, BusStage::Done] {
        world.spread_to(|_| true);
        world.settle_with(|pod| pod != "cache-redis-1");
        assert_eq!(stage(&world), wanted);
    }

    for (image, wanted) in [("redis:8.8", BusStage::Done), ("redis:7.0", BusStage::Switching)] {
        world.secrets.0.remove(&world.seen.name.access_secret());
        world.seen.pod_set.pods.clear();
        world.seen.instance.data.image = image.into();
        world.step();
        assert_eq!(stage(&world), wanted);
    }
}

#[test]
fn no_new_internal_passwords_are_made_while_pods_hold_the_only_copy() {
    let mut world = World::new(json!({}));
    world.secrets.0.retain(|name, _| name != "cache-internal" && name != "cache-redisop");
    world.settle();
    assert!(world.secrets.sources_in_effect(&world.seen.name).contains("cache-internal"));
}
