//! Tests that the manifests, commands and links in the README and `docs/` are valid.

mod reference;

use std::path::{Path, PathBuf};

use clap::Parser;
use redisop_api::admission::{self, Context};
use serde_json::json;

use crate::documents::{self, Source};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([root.join("README.md")]).map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks(language: &str) -> Vec<String> {
    let of_page = |text: &str| {
        Vec::from_iter(text.split("```").filter_map(|block| block.strip_prefix(language)).map(str::to_owned))
    };
    pages().iter().flat_map(|(_, text)| of_page(text)).collect()
}

#[test]
fn every_manifest_is_accepted() {
    let mut count = 0;
    for block in blocks("yaml\n") {
        for document in documents::parse(Source::new("manual".into(), block.clone())).unwrap() {
            let mut value = document.value;
            if value["kind"].is_null() && value["spec"].is_object() {
                value = json!({"apiVersion": redisop_api::API_VERSION, "kind": "Redis", "metadata": {"name": "a"}, "spec": value["spec"]});
            }
            if let Some(kind) = admission::identify(&value) {
                assert_eq!(
                    admission::review_document(kind.unwrap(), value, Context::NEW).findings.faults,
                    [],
                    "{block}"
                );
                count += 1;
            }
        }
    }
    assert!(count >= 9, "{count}");
}

#[test]
fn every_command_is_understood() {
    let scripts = blocks("sh\n").concat();
    let commands: Vec<&str> =
        scripts.split("kubectl redisop ").skip(1).filter_map(|rest| rest.split(['\n', '#', '|', '>']).next()).collect();
    assert!(commands.len() > 20);
    for command in commands {
        let parsed = crate::Cli::try_parse_from(["redisop"].into_iter().chain(command.split_whitespace()));
        assert!(parsed.is_ok(), "{command}: {}", parsed.err().unwrap());
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (page, text) in pages() {
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            // The anchor of a heading that repeats on a page ends in a number.
            let part = part.rsplit_once('-').filter(|(_, count)| count.len() == 1).map_or(part, |(heading, _)| heading);
            let path = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_part = || {
                std::fs::read_to_string(&path)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(path.exists() && (part.is_empty() || has_part()), "{}: {link}", page.display());
        }
    }
}
