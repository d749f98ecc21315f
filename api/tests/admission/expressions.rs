use redisop_api::findings::Findings;
use serde_json::{Value, json};

use crate::{assert_refused, object, policies, redis, review};

fn with_rule(expression: &str) -> Value {
    json!({"rules": [{"name": "rule", "kinds": ["Redis"], "expression": expression, "message": "no"}]})
}

fn write_rule(expression: &str) -> Findings {
    review(object("RedisopPolicy", "team", with_rule(expression)), None, &policies(json!({}))).findings
}

/// The message of the refusal, if the rule refuses a new Redis with this spec.
fn refusal(expression: &str, spec: &Value) -> Option<String> {
    assert_eq!(write_rule(expression).faults, [], "{expression}");
    let faults = review(redis(spec.clone()), None, &policies(json!({"team": with_rule(expression)}))).findings.faults;
    assert!(faults.len() <= 1, "{faults:?}");
    faults.into_iter().next().map(|fault| fault.message)
}

#[test]
fn each_expression_has_its_outcome() {
    const BROKEN: &str = "the rule rule of the policy team says: no";
    let cases: Value = serde_saphyr::from_str(include_str!("../expressions.yaml")).unwrap();
    let mut wrong = vec![];
    for (list, expected) in [("areTrue", None), ("areFalse", Some(BROKEN))] {
        for expression in cases[list].as_array().unwrap().iter().map(|each| each.as_str().unwrap()) {
            let found = refusal(expression, &cases["spec"]);
            wrong.extend((found.as_deref() != expected).then(|| format!("{expression}: {found:?}")));
        }
    }
    for (expression, phrase) in cases["fail"].as_object().unwrap() {
        let found = refusal(expression, &cases["spec"]).unwrap_or_default();
        let is_explained = found.contains("cannot be evaluated") && found.contains(phrase.as_str().unwrap());
        wrong.extend((!is_explained).then(|| format!("{expression}: {found}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    for (expression, reason) in [
        ("object.spec.replicas = 3", "at line 1, column 22: this is not valid CEL"),
        ("object.spec.replicas >", "at line 1, column 23: this is not valid CEL"),
        ("true &&\n  objetc.spec.paused", "at line 2, column 3: there is no variable \"objetc\"; did you mean object?"),
        (
            "'größe' == request.name",
            "at line 1, column 12: there is no variable \"request\"; start from object, oldObject or",
        ),
        ("[1].all(n, true) && n > 0", "at line 1, column 21: there is no variable \"n\""),
        ("object.spec.image.beginsWith('a')", "at line 1, column 29: there is no function \"beginsWith\""),
        ("startsWith(object.spec.image, 'a')", "use string.startsWith(string)"),
        ("object.spec.image.matches('(')", "at line 1, column 27: \"(\" is no regular expression"),
        ("matches(object.spec.image, '(a{999}){999}')", "is no regular expression that can be used"),
        ("quantity('1GB').isInteger()", "at line 1, column 10: \"1GB\" is no quantity; write it like '512Mi'"),
        ("duration('3 days') > duration('1h')", "is no duration"),
        ("object.spec.replicas + 1", "neither true nor false"),
        ("Object{a: 1} == object", "there are no message types"),
        (" \n", "this is missing"),
    ] {
        assert_refused(&write_rule(expression), "spec.rules[0].expression", reason);
    }
}

#[test]
fn a_misspelt_field_gets_a_warning() {
    let warnings = write_rule("!has(object.spec.acceptDataLos) && object.spec.config['any'] == 1").warnings;
    assert_eq!(
        warnings,
        ["spec.rules[0].expression: there is no field \"acceptDataLos\"; did you mean acceptDataLoss?"]
    );
}

#[test]
fn a_rule_that_is_too_costly_or_too_deep_is_refused_when_it_is_written() {
    let nested =
        |depth: usize, list: &str| format!("{}true{}", format!("{list}.all(x, ").repeat(depth), ")".repeat(depth));
    for (expression, reason) in [
        (nested(6, "[0,1,2,3,4,5,6,7,8,9]"), "where a rule may take 100000"),
        (nested(4, "object.spec.users"), "use fewer loops"),
        ("lists.range(1000000).all(n, n >= 0)".to_owned(), "at line 1, column 12: this costs about 1000001 steps"),
        (format!("{}true{}", "(".repeat(1000), ")".repeat(1000)), "nested more than 32 levels"),
        (format!("{}1{} == 1", "[".repeat(1000), "]".repeat(1000)), "nested more than 32 levels"),
        (format!("object{} == 1", ".a".repeat(2040)), "nested more than 32 levels"),
        (format!("1{} == 1", "+1".repeat(2040)), "nested more than 32 levels"),
        ("true || ".repeat(1000) + "true", "longer than 4096 bytes"),
    ] {
        assert_refused(&write_rule(&expression), "spec.rules[0].expression", reason);
    }
    assert_eq!(refusal(&nested(3, "object.spec.config"), &json!({"config": {"hz": 20}})), None);
    assert_eq!(refusal(&format!("{}true{}", "dyn(".repeat(30), ")".repeat(30)), &json!({})), None);
    let deep_and_long = format!("{}1{}{} > 0", "int(".repeat(28), "+1".repeat(28), ")".repeat(28));
    assert_eq!(refusal(&deep_and_long, &json!({})), None);
}

#[test]
fn a_rule_is_stopped_when_the_object_makes_it_costly() {
    let mut config: Value = (0..2000).map(|index| (format!("module.{index}"), json!(index))).collect();
    config["module.long"] = "a".repeat(100_000).into();
    let long = "object.spec.config['module.long']";
    for expression in [
        "object.spec.config.all(a, object.spec.config.all(b, a != '' && b != '')) || true".to_owned(),
        "object.spec.config.all(a, object.?spec.?config.hasValue())".to_owned(),
        "object.spec.config.map(a, object.spec).size() > 0".to_owned(),
        format!("{long}.replace('', {long}) != ''"),
        format!("{long}.matches('(a{{1,30}}){{1,20}}b')"),
        format!("['ab']{}.size() > 0", ".map(a, a + a + a + a + a + a + a + a)".repeat(12)),
        "lists.range(object.spec.replicas * 30000).all(n, n >= 0)".to_owned(),
    ] {
        let found = refusal(&expression, &json!({"config": config})).unwrap_or_default();
        assert!(found.contains("since it takes more than 100000 steps"), "{expression}: {found}");
    }
    assert_eq!(refusal("object.spec.config.map(name, name + '!').size() == 2001", &json!({"config": config})), None);
}

#[test]
fn a_failure_quotes_no_value() {
    let spec = json!({"config": {"module.password": "hunter2"}});
    let secret = "object.spec.config['module.password']";
    for expression in
        [format!("int({secret}) == 1"), format!("{secret} - 1 == 1"), format!("{{'a': 1}}[{secret}] == 1")]
    {
        let found = refusal(&expression, &spec).unwrap();
        assert!(found.contains("cannot be evaluated") && !found.contains("hunter2"), "{found}");
    }
}

proptest::proptest! {
    #[test]
    fn no_expression_panics(words in proptest::collection::vec(proptest::sample::select(&[
        "object", ".spec", ".users", ".?config", ".all(x,", ".map(x,", "x", "(", ")", "[", "]", "{", "}", ":", ",", "?", "1", "-", "+",
        "==", "&&", "'ö'", "has(", ".size()", ".substring(", ".matches(", "quantity(", ".sum()", "\n", "null", " in ", "optional.of(",
    ][..]), 1..9)) {
        let policies = policies(json!({"team": with_rule(&words.concat())}));
        review(redis(json!({"users": [{"name": "a", "rules": "+get"}]})), None, &policies);
    }
}
