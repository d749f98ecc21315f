//! Derives the Secrets that agents and applications mount from the source Secrets with passwords and certificates. No
//! I/O and no clock.
//!
//! The stage of each rotation is stored in the access Secret, which the agents mount, so any controller can resume it.

mod authority;
mod bus;
mod certificates;
mod connection;
mod internal;
mod outside;
mod passwords;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::Password;
use redisop_client::credential::Credential;
use redisop_client::tls::Trust;
use redisop_protocol::access::{
    ACCESS_FILE, Access, BusStage, DEFAULT_USER, GATEWAY_ACCESS_FILE, PROXY_ACCESS_FILE, rules_field,
};
use redisop_protocol::internal_passwords::InternalPasswords;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::report::AccessReport;
use redisop_protocol::settings::PASSWORD_FILE;
use redisop_protocol::signature::ReportKey;
use redisop_topology::pod_set::PodView;

use super::external::Addresses;
use super::manifests::has_current_layout;
use super::manifests::secrets::{self, Lifetime};
use super::observation::{AccessState, Observation};
use crate::events::Notice;

/// The Secrets of an instance that exist, by name. It has no `Debug`, which keeps it out of logs.
#[derive(Default)]
pub struct Secrets(pub BTreeMap<String, Secret>);

/// The Secrets to write for an instance, and the state that results.
#[derive(Default)]
pub struct AccessPlan {
    pub state: AccessState,
    /// The Secrets to write, in this order. A failed write skips the rest.
    pub writes: Vec<Secret>,
    /// The events to publish once all writes have succeeded.
    pub notices: Vec<Notice>,
}

/// The inputs that decide whether a rotation may move to its next stage.
#[derive(Clone, Copy)]
struct Moment {
    now: Timestamp,
    /// True if every pod has applied the stored access Secret, and the applications' Secret is up to date where needed.
    has_spread: bool,
}

impl Secrets {
    /// Returns the value of a Secret's key. An empty value counts as missing.
    pub fn value(&self, secret: &str, key: &str) -> Option<&[u8]> {
        Some(&*self.0.get(secret)?.data.as_ref()?.get(key)?.0).filter(|value| !value.is_empty())
    }

    fn is_foreign(&self, name: &InstanceName, secret: &str) -> bool {
        self.0.get(secret).is_some_and(|secret| !name.is_labelled_in(secret.labels()))
    }

    fn own_value(&self, name: &InstanceName, secret: &str, key: &str) -> Option<&[u8]> {
        self.value(secret, key).filter(|_| !self.is_foreign(name, secret))
    }

    fn access(&self, name: &InstanceName) -> Option<Access> {
        serde_json::from_slice(self.own_value(name, &name.access_secret(), ACCESS_FILE)?).ok()
    }

    /// Returns the names of the Secrets that the pods' current passwords come from.
    pub fn sources_in_effect(&self, name: &InstanceName) -> BTreeSet<String> {
        match self.access(name) {
            Some(access) => access.users.into_values().map(|login| login.source.0).collect(),
            // Only the internal Secret has the internal passwords then, so no rotation could bring in new ones.
            None => [name.internal_secret()].into(),
        }
    }

    /// Returns the internal passwords that the pods have, or will be given.
    fn internal_passwords(&self, name: &InstanceName) -> Option<InternalPasswords> {
        let first = || Some(InternalPasswords { used: self.internal_source(name)?, rotation: None });
        self.access(name).and_then(|access| access.internal).or_else(first)
    }

    /// Returns the key that signs the reports.
    pub fn report_key(&self, name: &InstanceName) -> Option<ReportKey> {
        Some(ReportKey::new(&self.internal_passwords(name)?.report_key_text()))
    }

    /// Returns the credential for calls to the agents. Returns `None` if there is no internal password yet, or if it
    /// could only be sent in the clear to an instance with TLS.
    pub fn token(&self, seen: &Observation) -> Option<Credential> {
        let name = &seen.name;
        let token = Credential::new(self.internal_passwords(name)?.used.operator);
        let trust = match self.access(name) {
            Some(access) => access.tls.map(|tls| Trust::of(&tls.trusted)),
            None if seen.instance.tls.is_some() && seen.faults.is_empty() => return None,
            None => None,
        };
        Some(token.only_for(trust))
    }

    /// Returns the Secret with this content and its owner, unless it has both already. One that was restored from a
    /// backup of the namespace has no owner.
    fn rewritten(&self, seen: &Observation, secret: &str, lifetime: Lifetime, data: Data) -> Option<Secret> {
        let data = Some(data.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value))).collect());
        let fresh = secrets::empty(&seen.name, secret, lifetime, seen.uid());
        let stored = self.0.get(secret).unwrap_or(&fresh);
        let mut wanted = Secret { data, ..stored.clone() };
        if wanted.owner_references().is_empty() {
            wanted.metadata.owner_references.clone_from(&fresh.metadata.owner_references);
        }
        (wanted != *stored).then_some(wanted)
    }
}

type Data = BTreeMap<&'static str, Vec<u8>>;

/// Returns the names of all Secrets that [`plan`] reads.
pub fn secrets_read(name: &InstanceName, instance: &redisop_api::redis::Instance) -> BTreeSet<String> {
    let own_ca = instance.tls.as_ref().filter(|tls| tls.secret.is_none()).map(|_| name.tls_secret());
    let own_ca = own_ca.or(bus::is_needed(instance).then(|| name.bus_secret()));
    let needed = secrets::needed(name, instance).into_iter().map(|needed| needed.name);
    let all =
        needed.chain([name.access_secret(), name.connection_secret()]).chain(own_ca).chain(outside::secrets(instance));
    all.filter(|name| redisop_protocol::names::is_object_name(name)).collect()
}

/// Plans the next write of each derived Secret, which moves each rotation on by at most one stage.
pub fn plan(seen: &Observation, secrets: &Secrets, domain: &str, now: Timestamp) -> AccessPlan {
    let (name, instance) = (&seen.name, &seen.instance);
    let stored = secrets.access(name);
    let mut plan = AccessPlan::default();
    match obstacle(seen, secrets, stored.as_ref()) {
        _ if !seen.faults.is_empty() => {}
        Some(problem) => plan.state.problems.push(problem),
        None => plan.advance(seen, secrets, stored.as_ref(), domain, now),
    }
    let is_enough = |access: &Access| {
        access.tls.is_some() == instance.tls.is_some()
            && access.internal.is_some()
            && access.bus.is_some() == bus::is_needed(instance)
            && (instance.password == Password::None || access.users.contains_key(DEFAULT_USER))
    };
    plan.state.holds_pods = !stored.as_ref().is_some_and(is_enough);
    let is_locked = |access: &Access| {
        let is_in_effect = seen.pod_set.pods.iter().all(|pod| has_taken(pod, access, |_| true));
        let has_open_sentinels = access.are_sentinels_open && instance.count(Component::Sentinel) > 0;
        access.users.contains_key(DEFAULT_USER) && !has_open_sentinels && is_in_effect
    };
    plan.state.may_be_open = !stored.as_ref().is_some_and(is_locked);
    plan.state.lacks_tls = stored.as_ref().is_none_or(|access| access.tls.is_none());
    plan.state.is_changing = !plan.writes.is_empty();
    let Some(stored) = stored else { return plan };
    plan.state.awaited_restart = awaited_restart(seen, secrets, &stored);
    plan.state.certificate_end = stored.certificates().and_then(certificates::end);
    plan.state.revision = stored.revision;
    plan
}

fn awaited_restart(seen: &Observation, secrets: &Secrets, stored: &Access) -> Option<String> {
    let pod = &seen.pod_set.pods.iter().find(|pod| !has_current_layout(pod))?.name;
    let internal_passwords = secrets.internal_source(&seen.name).zip(stored.internal.as_ref());
    let change = if stored.bus.as_ref().is_some_and(|bus| bus.stage == BusStage::Plain) {
        "the cluster bus is not authenticated"
    } else if internal_passwords.is_some_and(|(wanted, current)| wanted != current.used) {
        "the internal passwords are not rotated"
    } else {
        return None;
    };
    let name = &seen.name.name;
    Some(format!("{change} while {pod} has the agent of an earlier release; run kubectl redisop restart {name}"))
}

/// Returns the problem that keeps the access Secret from being written at all.
fn obstacle(seen: &Observation, secrets: &Secrets, stored: Option<&Access>) -> Option<Problem> {
    if secrets.is_foreign(&seen.name, &seen.name.access_secret()) {
        return Some(secrets::unlabelled(&seen.name, "Secret", &seen.name.access_secret()));
    }
    let (has_tls, wants_tls) = (stored?.tls.is_some(), seen.instance.tls.is_some());
    let mut pods = seen.pod_set.pods.iter();
    let (cause, next_step) = if has_tls && !wants_tls && pods.any(|pod| pod.data().is_some()) {
        // Admission cannot know of pods that an earlier resource has left behind.
        ("the running pods have TLS, and cannot give it up".to_owned(), "Switch it on again".to_owned())
    } else if !has_tls && wants_tls {
        let pod = &pods.find(|pod| !pod.component.is_proxy() && !has_current_layout(pod))?.name;
        let next_step =
            format!("Switch it off, run kubectl redisop restart {}, and switch it on again", seen.name.name);
        (format!("{pod} has the agent of an earlier release, which cannot switch to TLS"), next_step)
    } else {
        return None;
    };
    Some(Problem::new(Reason::InvalidSpec, format!("spec.tls.enabled: {cause}"), next_step))
}

impl AccessPlan {
    fn advance(
        &mut self,
        seen: &Observation,
        secrets: &Secrets,
        stored: Option<&Access>,
        domain: &str,
        now: Timestamp,
    ) {
        let (name, instance) = (&seen.name, &seen.instance);
        let before = stored.cloned().unwrap_or_default();
        let have_all =
            |check: fn(&AccessReport) -> bool| seen.pod_set.pods.iter().all(|pod| has_taken(pod, &before, check));
        let (have_users, have_certificates) = (have_all(|_| true), have_all(|access| !access.has_old_certificates));
        self.tell_users(seen, secrets, &before, have_users);
        let reaches_applications = self.tell_applications(seen, secrets, stored, have_users);

        let mut after = before.clone();
        if !instance.paused || stored.is_none() {
            after.users = passwords::wanted(name, instance, secrets, &before.users);
            after.are_sentinels_open = !instance.sentinels.need_password;
        }
        after.internal = self.next_internal(seen, secrets, &before);
        (after.outside, self.state.lacks) = outside::wanted(seen, secrets, &before.outside);
        if let Some(lack) = &self.state.lacks.for_peer_site {
            let next_step = "Give both sites the same key, such as that of: openssl rand -hex 32";
            self.state.problems.push(Problem::new(Reason::SecretUnusable, lack, next_step));
        }
        if have_users {
            note_proven_rules(&seen.pod_set.pods, &before, &mut after);
        }
        let moment = Moment { now, has_spread: have_users && reaches_applications };
        self.retire_passwords(&before, &mut after, instance.password_overlap, moment);
        // A paused instance would not replace its gateways, which cannot switch to TLS while they run.
        let holds_switch = instance.paused && stored.is_some_and(|stored| stored.tls.is_none());
        after.tls = instance.tls.as_ref().filter(|_| !holds_switch).and_then(|tls| {
            let source = self.certificate_source(seen, secrets, tls, domain, now);
            let moment = Moment { now, has_spread: have_certificates && reaches_applications };
            source
                .map(|source| self.next_certificates(before.tls.as_ref(), &source, tls.overlap, moment))
                .or(before.tls.clone())
        });
        let moment = Moment { now, has_spread: have_users };
        after.bus = match bus::is_needed(instance) {
            true => self.next_bus(seen, secrets, before.bus.as_ref(), moment),
            // The bus keeps its own certificates until there are those of `spec.tls`.
            false => before.bus.clone().filter(|_| after.tls.is_none()),
        };
        after.external = Addresses::of(seen).for_agents(seen);
        let lacks_password = after.internal.is_none()
            || (instance.password != Password::None && !after.users.contains_key(DEFAULT_USER));
        if stored.is_none() && (lacks_password || after.tls.is_some() != instance.tls.is_some()) {
            return;
        }
        if stored.is_none() || differs_for_agents(&before, &after) {
            after.revision = now.as_nanosecond().to_string();
        }
        let secret = name.access_secret();
        // The password stays when auth is switched off: pods that still mount its key would get no further update.
        let password = passwords::in_effect(name, instance, secrets, &after).or(secrets.value(&secret, PASSWORD_FILE));
        let mut data = Data::from([(ACCESS_FILE, serde_json::to_vec(&after).unwrap_or_default())]);
        data.extend(password.map(|password| (PASSWORD_FILE, password.to_vec())));
        // The gateways' part is always there, for the same reason.
        for (key, part) in [(PROXY_ACCESS_FILE, after.for_proxy()), (GATEWAY_ACCESS_FILE, after.for_gateway())] {
            data.extend(part.map(|part| (key, serde_json::to_vec(&part).unwrap_or_default())));
        }
        self.writes.extend(secrets.rewritten(seen, &secret, Lifetime::OfResource, data));
    }

    /// Plans the write of the connection Secret. Returns false if its content cannot be built yet. Someone else's
    /// Secret of that name is left alone, and does not hold up a rotation.
    fn tell_applications(
        &mut self,
        seen: &Observation,
        secrets: &Secrets,
        stored: Option<&Access>,
        have_pods: bool,
    ) -> bool {
        let secret = seen.name.connection_secret();
        if secrets.is_foreign(&seen.name, &secret) {
            return true;
        }
        let Some(data) = stored.and_then(|access| connection::content(seen, secrets, access)) else { return false };
        let is_known = |key: &&str| secrets.value(&secret, key) == data.get(key).map(Vec::as_slice);
        if have_pods || !secrets.0.contains_key(&secret) || ["password", "ca.crt"].iter().all(is_known) {
            self.writes.extend(secrets.rewritten(seen, &secret, Lifetime::OfResource, data));
        }
        true
    }

    /// Writes the users' generated Secrets. A new password or CA goes into them only once every pod has it.
    fn tell_users(&mut self, seen: &Observation, secrets: &Secrets, stored: &Access, have_pods: bool) {
        let users = seen.instance.users.iter().filter(|user| stored.users.contains_key(&user.name));
        let changed = users.filter_map(|user| connection::of_user(seen, secrets, stored, user));
        let is_first = |secret: &Secret| secrets.value(&secret.name_any(), connection::URI_KEY).is_none();
        self.writes.extend(changed.filter(|secret| have_pods || is_first(secret)));
    }

    fn notify(&mut self, is_warning: bool, reason: &str, note: impl Into<String>) {
        self.notices.push(Notice { is_warning, reason: reason.into(), note: note.into(), pod: None });
    }

    /// Returns true if `time` has passed. If not, schedules a reconcile for then.
    fn has_come(&mut self, time: Timestamp, now: Timestamp) -> bool {
        if time > now {
            self.state.next_stage = self.state.next_stage.into_iter().chain([time]).min();
        }
        time <= now
    }
}

/// Marks each user's ACL rules as proven if no ready data pod has rejected them. All pods must have applied `before`.
fn note_proven_rules(pods: &[PodView], before: &Access, after: &mut Access) {
    let servers = pods.iter().filter(|pod| pod.ready && pod.component == Component::Redis);
    let reports: Vec<&AccessReport> = servers.filter_map(|pod| pod.report()?.access()).collect();
    for (user, login) in &mut after.users {
        let takes =
            |report: &&AccessReport| report.rejected.iter().all(|rejection| rejection.field != rules_field(user));
        if let Some(earlier) = before.users.get(user).filter(|_| !reports.is_empty() && reports.iter().all(takes)) {
            login.proven_rules.clone_from(&earlier.rules);
        }
    }
}

/// Returns true if the pod has applied `access` and passes `check`, or need not be waited for. A pod that is out of
/// service applies the stored Secret when it is back.
fn has_taken(pod: &PodView, access: &Access, check: fn(&AccessReport) -> bool) -> bool {
    match pod.report() {
        _ if pod.component == Component::Haproxy || pod.is_stopping() => true,
        Some(report) => report.access().is_some_and(|taken| taken.revision == access.revision && check(taken)),
        None => !pod.ready,
    }
}

fn differs_for_agents(before: &Access, after: &Access) -> bool {
    let logins = |access: &Access| -> Vec<(String, Vec<String>, Vec<String>)> {
        let users = access.users.iter();
        users.map(|(name, login)| (name.clone(), login.rules.clone(), login.all_hashes().cloned().collect())).collect()
    };
    let has_same_tls = match (before.certificates(), after.certificates()) {
        (Some(before), Some(after)) => before.is_same(after),
        (before, after) => before.is_some() == after.is_some(),
    };
    logins(before) != logins(after)
        || before.are_sentinels_open != after.are_sentinels_open
        || before.internal != after.internal
        || !has_same_tls
        || before.bus.as_ref().map(|bus| bus.stage) != after.bus.as_ref().map(|bus| bus.stage)
        || before.outside != after.outside
        || before.external != after.external
}
