//! A password that has changed in its Secret goes on working until every client has had time to learn the new one.

use std::collections::BTreeMap;
use std::time::Duration;

use redisop_api::redis::{Instance, Password};
use redisop_protocol::access::{Access, DEFAULT_USER, Login, Retired};
use redisop_protocol::internal_passwords::hashed;
use redisop_protocol::names::InstanceName;

use super::{AccessPlan, Moment, Secrets};
use crate::redis::manifests::secrets::{self, NeededSecret};

const MOST_RETIRED: usize = 4;

/// Returns the login that each user should have, with the retired passwords carried over from `before`. A user whose
/// Secret cannot be read keeps its password.
pub fn wanted(
    name: &InstanceName,
    instance: &Instance,
    secrets: &Secrets,
    before: &BTreeMap<String, Login>,
) -> BTreeMap<String, Login> {
    let login = |user: &str, rules: &[String], source: Option<NeededSecret>| {
        let (source, earlier) = (source?, before.get(user));
        let Some(password) = read(name, secrets, &source) else {
            return Some((user.to_owned(), Login { rules: rules.to_vec(), ..earlier?.clone() }));
        };
        let source = (source.name, source.keys.concat());
        let retired = earlier.filter(|earlier| earlier.source == source).map(|earlier| earlier.retired.clone());
        let proven_rules = earlier.map(|earlier| earlier.proven_rules.clone()).unwrap_or_default();
        let login = Login {
            rules: rules.to_vec(),
            proven_rules,
            source,
            hashes: spellings(password),
            retired: retired.unwrap_or_default(),
        };
        Some((user.to_owned(), login))
    };
    let named = instance.users.iter().filter_map(|user| login(&user.name, &user.rules, secrets::of_user(name, user)));
    named.chain(login(DEFAULT_USER, &[], secrets::password(name, instance))).collect()
}

/// Returns the password of `spec.auth`, if it is the one that the pods are given.
pub fn in_effect<'a>(
    name: &InstanceName,
    instance: &Instance,
    secrets: &'a Secrets,
    access: &Access,
) -> Option<&'a [u8]> {
    given_to_pods(name, secrets, access, DEFAULT_USER, &secrets::password(name, instance)?)
}

/// Returns the password in `source`, if it is the one that the pods are given for this user.
pub fn given_to_pods<'a>(
    name: &InstanceName,
    secrets: &'a Secrets,
    access: &Access,
    user: &str,
    source: &NeededSecret,
) -> Option<&'a [u8]> {
    let password = read(name, secrets, source)?;
    (access.users.get(user)?.hashes == spellings(password)).then_some(password)
}

/// Returns true if the pods are given the password that `spec.auth` asks for, or none if it asks for none.
pub fn is_current(name: &InstanceName, instance: &Instance, secrets: &Secrets, access: &Access) -> bool {
    match instance.password {
        Password::None => !access.users.contains_key(DEFAULT_USER),
        _ => in_effect(name, instance, secrets, access).is_some(),
    }
}

fn read<'a>(name: &InstanceName, secrets: &'a Secrets, source: &NeededSecret) -> Option<&'a [u8]> {
    secrets
        .value(&source.name, source.keys.first()?)
        .filter(|_| !(source.is_generated && secrets.is_foreign(name, &source.name)))
}

/// Returns the hashes of the password with and without trailing newlines. A password file often ends in a newline by
/// accident, which some clients send and others strip.
fn spellings(password: &[u8]) -> Vec<String> {
    let kept = password.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(password.len(), |last| last + 1);
    let mut hashes = vec![hashed(password), hashed(&password[..kept])];
    hashes.dedup();
    hashes
}

impl AccessPlan {
    pub(super) fn retire_passwords(&mut self, before: &Access, after: &mut Access, overlap: Duration, moment: Moment) {
        for (user, login) in &mut after.users {
            let Some(earlier) = before.users.get(user).filter(|earlier| earlier.source == login.source) else {
                continue;
            };
            if earlier.hashes != login.hashes {
                login.retired.retain(|retired| retired.hashes != login.hashes);
                login.retired.insert(0, Retired { hashes: earlier.hashes.clone(), since: None });
                login.retired.truncate(MOST_RETIRED);
                let overlap = redisop_api::duration::format(overlap);
                self.notify(
                    false,
                    "PasswordChanged",
                    format!("{user} has a new password, and the old one works for {overlap}"),
                );
                continue;
            }
            for retired in login.retired.iter_mut().filter(|_| moment.has_spread) {
                retired.since.get_or_insert(moment.now);
            }
            let is_over =
                |retired: &mut Retired| retired.since.is_some_and(|since| self.has_come(since + overlap, moment.now));
            if login.retired.extract_if(.., is_over).count() > 0 {
                self.notify(false, "PasswordRetired", format!("an old password of {user} no longer works"));
            }
        }
    }
}
