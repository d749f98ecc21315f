//! Validates `spec.auth` and `spec.users`.

use std::time::Duration;

use redisop_protocol::access::reaches_sentinels_channel;
use redisop_protocol::names::{is_dns_label, is_object_name, is_plain_word};
use redisop_protocol::settings::LONGEST_TIMEOUT;

use super::{AuthSpec, UserSpec};
use crate::duration::DurationText;
use crate::findings::Findings;
use crate::spelling::quoted;

/// The key of a password in a Secret, unless the spec names another.
pub const PASSWORD_KEY: &str = "password";
const OVERLAP: Duration = Duration::from_secs(600);
const MOST_USERS: usize = 64;
const LONGEST_RULES: usize = 4096;
const RULE_WORDS: [&str; 6] = ["allkeys", "resetkeys", "allchannels", "resetchannels", "allcommands", "nocommands"];

/// Where a password comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Password {
    None,
    Generated,
    FromSecret { name: String, key: String },
}

/// A validated entry of `spec.users`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub rules: Vec<String>,
    /// Never [`Password::None`].
    pub password: Password,
}

/// Validates `spec.auth`, and returns where the default user's password comes from.
pub fn password(spec: &AuthSpec, findings: &mut Findings) -> Password {
    if spec.enabled.unwrap_or(true) {
        return source("spec.auth", spec.secret_name.as_ref(), spec.key.as_ref(), findings);
    }
    if spec.secret_name.is_some() || spec.key.is_some() {
        findings.refuse("spec.auth.enabled", "it is false, but a Secret is named; remove one or the other");
    }
    Password::None
}

/// Validates `rotationOverlap` in the section `parent`, and returns it or its default.
pub fn overlap(parent: &str, given: Option<&DurationText>, findings: &mut Findings) -> Duration {
    findings.duration(&format!("{parent}.rotationOverlap"), given, Duration::ZERO..=LONGEST_TIMEOUT).unwrap_or(OVERLAP)
}

/// Records a fault if `secretName` in the section `parent` is not a valid object name.
pub fn check_secret_name(parent: &str, name: &str, findings: &mut Findings) {
    if !is_object_name(name) {
        findings.refuse(format!("{parent}.secretName"), "this is no valid name; name a Secret in the same namespace");
    }
}

/// Validates `secretName` and `key` in the section `parent`. Without a Secret, the password is generated.
pub fn source(parent: &str, secret: Option<&String>, key: Option<&String>, findings: &mut Findings) -> Password {
    let key_field = format!("{parent}.key");
    let Some(name) = secret else {
        if key.is_some() {
            findings.refuse(key_field, "there is no secretName for this key; add one, or remove the key");
        }
        return Password::Generated;
    };
    check_secret_name(parent, name, findings);
    let key = key.map_or(PASSWORD_KEY, String::as_str).to_owned();
    if !is_plain_word(&key) {
        findings.refuse(key_field, "this is no valid key; use letters, digits, '-', '_' and '.'");
    }
    Password::FromSecret { name: name.clone(), key }
}

/// Validates `spec.users`, and splits each user's ACL rules into words.
pub fn resolve(given: &[UserSpec], has_sentinels: bool, findings: &mut Findings) -> Vec<User> {
    if given.len() > MOST_USERS {
        findings.refuse("spec.users", format!("there are {} users; list at most {MOST_USERS}", given.len()));
    }
    let mut users: Vec<User> = vec![];
    for (index, spec) in given.iter().take(MOST_USERS).enumerate() {
        let (field, name) = (format!("spec.users[{index}]"), spec.name.clone().unwrap_or_default());
        let fault = match name.as_str() {
            name if !is_dns_label(name) => Some("give it a name of up to 63 lower-case letters, digits and '-'"),
            "default" => Some("this is the user of spec.auth; choose another name"),
            name if name.starts_with("redisop-") => Some("such names are the operator's; choose another"),
            name if users.iter().any(|user| user.name == name) => Some("an earlier user has this name; keep one"),
            _ => None,
        };
        fault.into_iter().for_each(|fault| findings.refuse_once(&format!("{field}.name"), fault));
        let rules_field = format!("{field}.rules");
        let rules = rules(spec.rules.as_deref().unwrap_or_default())
            .inspect_err(|fault| findings.refuse_once(&rules_field, fault))
            .unwrap_or_default();
        let is_narrowed = |rule: &&String| rule.starts_with('&') && *rule != "&*" && reaches_sentinels_channel(rule);
        if let Some(rule) = rules.iter().find(is_narrowed).filter(|_| has_sentinels) {
            let cause = format!("{} covers the Sentinels' channel, and so allows no PUBLISH", quoted(rule));
            findings.warn(&rules_field, format_args!("{cause}; use a narrower pattern, like &shop:*, or &*"));
        }
        let password = source(&field, spec.secret_name.as_ref(), spec.key.as_ref(), findings);
        users.push(User { name, rules, password });
    }
    users
}

fn rules(text: &str) -> Result<Vec<String>, String> {
    if text.len() > LONGEST_RULES {
        return Err(format!("this is longer than {LONGEST_RULES} bytes; use patterns and categories"));
    }
    let check = |word: &str| match word.chars().next() {
        // The message does not quote the word, since it is a password.
        Some('>' | '<' | '#' | '!') => Err("a password does not belong here; use secretName".to_owned()),
        // A selector could get around the ban on admin commands.
        Some('(') => Err("selectors are not supported; make another user instead".to_owned()),
        Some('~' | '%' | '&' | '+' | '-') if !word.contains(char::is_control) => Ok(word.to_owned()),
        _ if RULE_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known)) => Ok(word.to_ascii_lowercase()),
        _ => Err(format!("{} is no rule for keys, channels or commands; remove it", quoted(word))),
    };
    let rules: Vec<String> = text.split_whitespace().map(check).collect::<Result<_, _>>()?;
    if rules.is_empty() {
        return Err("the user could do nothing; give it rules, like ~shop:* &shop:* +@all -@dangerous +info".to_owned());
    }
    Ok(rules)
}
