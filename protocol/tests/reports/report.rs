use redisop_protocol::names::InstanceName;
use redisop_protocol::report::*;
use redisop_topology::fixtures::Scene;
use serde_json::json;

#[test]
fn only_the_name_of_another_instance_shows_a_stranger() {
    let mut scene = Scene::healthy();
    let mut from_newer_agent = json!(scene.report("cache-redis-0"));
    from_newer_agent["redis"]["server"] = json!({"state": "hibernating"});
    let from_newer_agent = from_newer_agent.to_string();
    for body in ["", "upstream connect error", "{}", &from_newer_agent] {
        assert!(decode(body.as_bytes(), &scene.name).unwrap_err().proves_nothing(), "{body}");
    }
    let other = InstanceName::new("shop", "other");
    assert_eq!(decode(from_newer_agent.as_bytes(), &other), Err(Unreachable::Stranger));
}
