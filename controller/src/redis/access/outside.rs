//! Collects the addresses and credentials of the outside systems that agents reach: the object stores for backups and
//! restores, the source of a migration, and the other site.

use redisop_api::redis::{Instance, Password, Restore, Source};
use redisop_protocol::access::{Outside, SourceLogin, Store};
use redisop_protocol::backup::Location;
use redisop_protocol::site::{PeerSiteLogin, term_of};

use super::Secrets;
use crate::redis::observation::{Lacks, Observation};

/// Returns the names of the Secrets with credentials for object stores, the migration source and the other site.
pub fn secrets(instance: &Instance) -> impl Iterator<Item = String> {
    let of_source = instance.arrival.source.as_ref().and_then(|source| match &source.password {
        Password::FromSecret { name, .. } => Some(name.clone()),
        Password::None | Password::Generated => None,
    });
    let locations = instance.backups.iter().map(|backups| &backups.location).chain(restored(instance));
    locations
        .filter_map(|location| location.secret.clone())
        .chain(of_source)
        .chain(instance.peer_site.iter().map(|site| site.secret.clone()))
}

/// Returns the stores and the source to give to the agents, and why any of them is left out.
pub fn wanted(seen: &Observation, secrets: &Secrets, before: &Outside) -> (Outside, Lacks) {
    let (name, instance) = (&seen.name, &seen.instance);
    let backups = instance.backups.as_ref().map(|backups| store(backups.directory_of(name), secrets)).transpose();
    let restore = restored(instance).map(|location| store(location.clone(), secrets)).transpose();
    let source = instance.arrival.source.as_ref().map(|source| login(source, secrets)).transpose();
    let keys = instance.peer_site.as_ref().map(|site| site_keys(&site.secret, secrets));
    // The pods must know their site's role even without a key, and keep the keys that they have.
    let peer_site = instance.peer_site.as_ref().map(|site| PeerSiteLogin {
        starts_as: site.starts_as,
        address: site.address.clone(),
        term: term_of(seen.history.recorded_epoch),
        keys: keys
            .clone()
            .and_then(Result::ok)
            .or_else(|| Some(before.peer_site.as_ref()?.keys.clone()))
            .unwrap_or_default(),
    });
    let lacks = Lacks {
        for_peer_site: keys.and_then(Result::err),
        for_backups: backups.as_ref().err().cloned(),
        for_arrival: restore.as_ref().err().or(source.as_ref().err()).cloned(),
    };
    (
        Outside {
            backups: backups.ok().flatten(),
            restore: restore.ok().flatten(),
            source: source.ok().flatten(),
            peer_site,
        },
        lacks,
    )
}

/// Whoever reaches the link can try guesses offline, so a short key is refused.
fn site_keys(secret: &str, secrets: &Secrets) -> Result<Vec<String>, String> {
    const SHORTEST: usize = 32;
    let read = |key: &str| match text(secrets, secret, key)?.trim_start_matches('\u{feff}').trim() {
        value if value.len() >= SHORTEST => Ok(value.to_owned()),
        _ => Err(format!("the key {key} of the Secret {secret} has fewer than {SHORTEST} characters")),
    };
    ["key"].into_iter().chain(secrets.value(secret, "otherKey").map(|_| "otherKey")).map(read).collect()
}

fn restored(instance: &Instance) -> Option<&Location> {
    match instance.arrival.restore.as_ref()? {
        Restore::Store(location) => Some(location),
        Restore::Upload => None,
    }
}

fn store(location: Location, secrets: &Secrets) -> Result<Store, String> {
    let Some(secret) = location.secret.clone() else { return Ok(Store { location, ..Store::default() }) };
    let value =
        |key: &str| text(secrets, &secret, key).map(|text| text.trim_start_matches('\u{feff}').trim().to_owned());
    // These values go into HTTP headers.
    let word = |key: &str| match value(key)? {
        word if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(word),
        _ => Err(format!("the key {key} of the Secret {secret} is not one word of ASCII")),
    };
    Ok(Store {
        key: Some((word("AWS_ACCESS_KEY_ID")?, word("AWS_SECRET_ACCESS_KEY")?)),
        session_token: word("AWS_SESSION_TOKEN").ok(),
        trusted: value("ca.crt").ok(),
        location,
    })
}

fn login(source: &Source, secrets: &Secrets) -> Result<SourceLogin, String> {
    let Source { host, port, master_name, username, tls, .. } = source.clone();
    let mut login = SourceLogin { host, port, master_name, username, tls, ..SourceLogin::default() };
    if let Password::FromSecret { name, key } = &source.password {
        let password =
            |key: &String| text(secrets, name, key).map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
        login.password = Some(password(key)?);
        login.sentinel_password = source.sentinel_key.as_ref().map(password).transpose()?;
    }
    Ok(login)
}

fn text(secrets: &Secrets, secret: &str, key: &str) -> Result<String, String> {
    match secrets.value(secret, key).map(str::from_utf8) {
        Some(Ok(text)) => Ok(text.to_owned()),
        Some(Err(_)) => Err(format!("the key {key} of the Secret {secret} is not UTF-8")),
        None if secrets.0.contains_key(secret) => Err(format!("the Secret {secret} has no value for the key {key}")),
        None => Err(format!("the Secret {secret} does not exist")),
    }
}
