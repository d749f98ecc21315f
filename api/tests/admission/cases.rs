use serde_json::{Map, Value};

use crate::{accepted, object, policies, review};

/// Null stands for a field that must be absent.
fn has(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().all(|(key, part)| has(&whole[key], part)),
        Value::Array(items) => items.iter().enumerate().all(|(index, part)| has(&whole[index], part)),
        _ => whole == part,
    }
}

fn are_exactly(found: &[String], expected: &Value) -> bool {
    let expected = expected.as_object().cloned().unwrap_or_default();
    let is_found = |(field, phrase): (&String, &Value)| {
        found.iter().any(|line| {
            line.starts_with(&format!("{field}: ")) && phrase.as_str().is_some_and(|phrase| line.contains(phrase))
        })
    };
    found.len() == expected.len() && expected.iter().all(is_found)
}

#[test]
fn every_case_gets_its_verdict() {
    let [cases, named]: [Value; 2] =
        serde_saphyr::from_multiple(include_str!("../cases.yaml")).unwrap().try_into().unwrap();
    let mut wrong = vec![];
    for case in cases.as_array().unwrap() {
        let names = case["policies"].as_array().into_iter().flatten().map(|name| name.as_str().unwrap());
        let policies = policies(names.map(|name| (name.to_owned(), named[name].clone())).collect::<Map<_, _>>().into());
        let with = |spec: &Value| {
            object(case["kind"].as_str().unwrap_or("Redis"), case["name"].as_str().unwrap_or("a"), spec.clone())
        };
        let stored = case.get("before").map(|before| accepted(review(with(before), None, &policies)));
        let verdict = review(with(&case["spec"]), stored.as_ref(), &policies);

        let faults: Vec<String> = verdict.findings.faults.iter().map(ToString::to_string).collect();
        let mut warnings = verdict.findings.warnings.clone();
        warnings
            .retain(|warning| !warning.contains("there is no storage") || case["warns"]["spec.storage"].is_string());
        let has_spec = case.get("has").is_none_or(|part| has(&verdict.object["spec"], part));
        if !are_exactly(&faults, &case["refused"]) || !are_exactly(&warnings, &case["warns"]) || !has_spec {
            wrong.push(format!("{case}\n{faults:#?}\n{warnings:#?}\n{}", verdict.object["spec"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
