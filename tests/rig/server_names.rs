//! Holds admission's tables of settings and commands against the real servers. `make reference` rewrites them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use expect_test::expect_file;
use redisop_tests::instance::ask;
use redisop_tests::rig::Rig;
use redisop_tests::{Database, REDIS_7, REDIS_8, VALKEY_9, sandbox, shell};
use serde_json::json;

const SERVERS: [(&str, &str); 3] = [
    (REDIS_7, "redis-7.0/bin/redis-server"),
    (REDIS_8, "redis-8.8/bin/redis-server"),
    (VALKEY_9, "valkey-9.1/bin/valkey-server"),
];

/// What a server demands of a setting's value. Each of the last four accepts all that those before it do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Choice(BTreeSet<String>),
    Integer,
    Size,
    SizeOrPercent,
    Any,
}

impl Form {
    /// Reads the form from the server's complaint about a nonsense value. The second line stops a server that has none.
    fn of(program: &Path, setting: &str) -> Result<Self> {
        let complaint_about = |value: &str| {
            let output = shell::run(Command::new(program).arg("-"), &format!("{setting} {value}\nport too many\n"))?;
            anyhow::Ok(output.stderr.lines().last().unwrap_or_default().to_owned())
        };
        let complaint = complaint_about("?")?;
        Ok(match complaint.split_once("must be one of the following: ") {
            // A setting that takes several of its choices has the same complaint about two words.
            Some(_) if complaint_about("? ?")? == complaint => Self::Any,
            Some((_, choices)) => Self::Choice(choices.split(", ").map(str::to_lowercase).collect()),
            None if complaint.ends_with("'yes' or 'no'") => Self::Choice(["yes", "no"].map(str::to_owned).into()),
            None if complaint.ends_with("parsed into an integer") => Self::Integer,
            None if complaint.ends_with("a memory value") => Self::Size,
            None if complaint.ends_with("a memory or percent value") => Self::SizeOrPercent,
            None => Self::Any,
        })
    }

    /// Returns a form that accepts what either does.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Choice(some), Self::Choice(more)) => Self::Choice(&some | &more),
            (Self::Choice(_), _) | (_, Self::Choice(_)) => Self::Any,
            (one, other) => one.max(other),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Choice(choices) => Vec::from_iter(choices.iter().cloned()).join("|"),
            Self::Integer => "integer".into(),
            Self::Size => "size".into(),
            Self::SizeOrPercent => "size-or-percent".into(),
            Self::Any => "any".into(),
        }
    }
}

#[test]
fn the_servers_reference_is_current() -> Result<()> {
    let rig = Rig::new()?;
    let (mut settings, mut commands) = (BTreeMap::<String, Form>::new(), BTreeSet::new());
    for (index, (image, program)) in SERVERS.into_iter().enumerate() {
        let instance = rig.start(&format!("server-{index}"), json!({"image": image, "replicas": 1}))?;
        let mut server = instance.admin(&instance.wait_master()?)?;
        for name in ask::<BTreeMap<String, String>>(&mut server, "CONFIG GET *")?.into_keys() {
            let form = Form::of(&sandbox::tools()?.join(program), &name)?;
            settings.entry(name).and_modify(|known| *known = known.clone().or(form.clone())).or_insert(form);
        }
        commands.extend(ask::<Vec<String>>(&mut server, "ACL CAT")?.iter().map(|category| format!("@{category}\n")));
        let names = ask::<Vec<String>>(&mut server, "COMMAND LIST")?;
        commands.extend(names.iter().filter(|name| !name.contains('|')).map(|name| name.to_lowercase() + "\n"));
    }
    let settings: String = settings.iter().map(|(name, form)| format!("{name} {}\n", form.text())).collect();
    let tables = Path::new(env!("CARGO_MANIFEST_DIR")).join("../api/src/admission/server_names");
    expect_file![tables.join("settings.txt")].assert_eq(&settings);
    expect_file![tables.join("commands.txt")].assert_eq(&String::from_iter(commands));
    Ok(())
}
