//! `status` and `doctor` over many resources, and `doctor` under a policy.

use std::process::Command;

use anyhow::{Context, Result};
use redisop_tests::shell;
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

use crate::harness::{ControlPlane, name, plugin};

fn json_of(space: &Space, args: &[&str]) -> Result<Value> {
    let output = plugin(space, &[args, &["-o=json"]].concat())?;
    serde_json::from_str(&output.stdout).with_context(|| format!("{output:?}"))
}

#[test]
fn the_worst_come_first_and_fixes_fit_the_policies() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("fleet", |space| {
        // No pod ever runs here, so a resource that wants pods is down.
        for (number, replicas) in (0..25).map(|number| (number, u8::from(number % 12 == 11))) {
            let mut redis = space::redis(&format!("r{number:02}"), json!({"replicas": replicas}));
            redis["metadata"]["labels"] = json!({"half": (number / 13).to_string()});
            assert_eq!(name(&space::send("POST", &space.collection("Redis"), &redis)?.ok()?), name(&redis));
        }
        for (flags, count, worst) in [
            (&["-A"][..], 25, ["r11", "r23"]),
            (&["-A", "--live"], 25, ["r11", "r23"]),
            (&["-l=half=1"], 12, ["r23", "r13"]),
        ] {
            let all = json_of(space, &[&["status"], flags].concat())?;
            assert_eq!(all.as_array().map(Vec::len), Some(count));
            assert_eq!([&all[0]["name"], &all[1]["name"], &all[0]["verdict"]], [worst[0], worst[1], "Down"]);
        }
        let report = json_of(space, &["doctor", "-A", "--live"])?;
        assert_eq!(report["findings"][0]["subject"], format!("Redis {}/r11", space.name), "{report}");

        let fix = |most: u32| {
            let rule = json!({"name": "few", "expression": format!("object.spec.replicas <= {most}")});
            space.enact("sizes", json!({"rules": [rule]}))?;
            let report = json_of(space, &["doctor", "r11"])?;
            let found = report["findings"].as_array().into_iter().flatten().find(|each| each["reason"] == "OnlyCopy");
            anyhow::Ok(found.and_then(|finding| finding["fix"].as_str()).context("there is no such fix")?.to_owned())
        };
        let refused = fix(1)?;
        assert!(refused.starts_with("Ask for an exception") && refused.contains("the rule few of"), "{refused}");
        assert!(fix(3)?.contains(r#""replicas":3"#));
        let command = fix(2)?;
        assert!(command.contains(r#""replicas":2"#), "{command}");
        shell::run(Command::new("sh").args(["-c", &command]), "")?.ok().map(drop)
    })
}
