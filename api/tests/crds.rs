use serde_json::{Value, json};

#[test]
fn the_committed_definitions_are_current() {
    let committed: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../deploy/crds.yaml")).unwrap();
    assert!(json!(committed) == json!(redisop_api::crds()), "run `make crds`");
}

/// A default in the schema would be filled in before admission could choose one.
#[test]
fn every_spec_field_is_explained_and_has_no_default() {
    fn check(path: &str, schema: &Value) {
        assert!(schema["description"].is_string(), "{path} has no description");
        assert!(schema.get("default").is_none(), "{path} has a default");
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            check(&format!("{path}.{name}"), field);
        }
    }
    for crd in redisop_api::crds() {
        check("spec", &json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
    }
}
