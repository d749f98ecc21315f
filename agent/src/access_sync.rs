//! Keeps a running server's users and certificates as the controller has handed them out.
//!
//! Of the clients' users, the config file has only the default one. The others are created here, since a rule that the
//! server rejects would keep it from starting.

mod internal;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use redis::cmd;
use redisop_client::server::{LIST_INDEXES, ServerError};
use redisop_protocol::access::{Certificates, DEFAULT_USER, rules_field};
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::report::{AccessReport, Rejection};
use redisop_protocol::site;
use tracing::{info, warn};

use crate::acl::{self, ServerRole};
use crate::bus;
use crate::local::LocalServer;
use crate::pod::Pod;

/// Remembers which users and certificates the running server has, and applies the changes.
pub struct AccessSync {
    role: ServerRole,
    /// The arguments of `ACL SETUSER` that each user was last given.
    users: BTreeMap<String, Vec<String>>,
    certificates: Option<Certificates>,
    /// The password with which a Sentinel logs in.
    sentinel_password: String,
    outdated_since: Option<Instant>,
    revision: Option<String>,
    rejected: Vec<Rejection>,
}

impl AccessSync {
    /// Returns the state for a server that has been given nothing yet.
    pub fn new(role: ServerRole) -> Self {
        Self {
            role,
            users: BTreeMap::new(),
            certificates: None,
            sentinel_password: String::new(),
            outdated_since: None,
            revision: None,
            rejected: vec![],
        }
    }

    /// Resets the state for a new server, whose config file is written from the current content of `pod`.
    pub fn note_start(&mut self, pod: &Pod, role: ServerRole) {
        *self = Self {
            certificates: pod.tls.as_ref().map(|tls| tls.certificates.clone()),
            sentinel_password: pod.password(InternalUser::Sentinel).to_owned(),
            ..Self::new(role)
        };
    }

    /// Notes that the server has loaded the pod's certificates in its switch to TLS.
    pub fn note_tls(&mut self, pod: &Pod) {
        self.certificates = pod.tls.as_ref().map(|tls| tls.certificates.clone());
    }

    /// Returns the names of the users as whom applications log in.
    pub fn clients(&self) -> impl Iterator<Item = &str> {
        [DEFAULT_USER]
            .into_iter()
            .chain(self.users.keys().map(String::as_str).filter(|name| ![DEFAULT_USER, site::USER].contains(name)))
    }

    /// Returns for how long the server has been seen with outdated certificates, or `None` if they are current.
    pub fn old_certificates_for(&mut self, pod: &Pod) -> Option<Duration> {
        self.outdated_since = self.has_old_certificates(pod).then(|| self.outdated_since.unwrap_or_else(Instant::now));
        self.outdated_since.as_ref().map(Instant::elapsed)
    }

    fn has_old_certificates(&self, pod: &Pod) -> bool {
        let is_loaded = |wanted: &Certificates| self.certificates.as_ref().is_some_and(|loaded| loaded.is_same(wanted));
        pod.awaits_tls() || pod.tls.as_ref().is_some_and(|tls| !is_loaded(&tls.certificates))
    }

    /// Returns how far the server has applied the pod's users and certificates.
    pub fn report(&self, pod: &Pod, is_running: bool) -> AccessReport {
        let read = pod.access.revision.clone();
        AccessReport {
            revision: if is_running { self.revision.clone().unwrap_or_default() } else { read.clone() },
            has_old_certificates: is_running && self.has_old_certificates(pod),
            rejected: self.rejected.clone(),
            read,
        }
    }

    /// Applies the pod's current users and certificates to the server. After a failure, the next call tries again.
    pub async fn reconcile(&mut self, pod: &Pod, server: &mut LocalServer) {
        if self.revision.as_ref() == Some(&pod.access.revision) {
            return;
        }
        let outcome = async {
            self.set_internal_passwords(pod, server).await?;
            let rejected = [self.set_users(pod, server).await?, self.reload(pod, server).await?].concat();
            bus::apply(pod, server).await.map(|()| rejected)
        };
        match outcome.await {
            Ok(rejected) => (self.revision, self.rejected) = (Some(pod.access.revision.clone()), rejected),
            Err(error) => warn!("cannot change users or certificates: {error:#}"),
        }
    }

    async fn set_internal_passwords(&mut self, pod: &Pod, server: &mut LocalServer) -> Result<(), ServerError> {
        internal::accept(pod, server).await?;
        if !self.role.is_sentinel() {
            internal::use_for_replication(pod, server).await?;
        } else if self.sentinel_password != pod.password(InternalUser::Sentinel) {
            internal::use_for_monitoring(pod, server).await?;
            pod.password(InternalUser::Sentinel).clone_into(&mut self.sentinel_password);
        }
        Ok(())
    }

    async fn set_users(&mut self, pod: &Pod, server: &mut LocalServer) -> Result<Vec<Rejection>, ServerError> {
        let (wanted, mut rejected) = (acl::clients(&pod.access, self.role), vec![]);
        let gone: Vec<String> = self.users.keys().filter(|name| !wanted.contains_key(*name)).cloned().collect();
        for name in gone {
            info!(name, "removing a user");
            server.run(&["ACL", "DELUSER", &name]).await?;
            self.users.remove(&name);
        }
        // A server rejects a rule for a command that it does not know.
        let has_search = !self.role.is_sentinel() && server.connection().await?.has_command(LIST_INDEXES).await?;
        for (name, mut rules) in wanted {
            if self.users.get(&name) == Some(&rules) {
                continue;
            }
            if let Err(error) = set_user(server, &name, &rules).await {
                let login = pod.access.users.get(&name).filter(|_| name != DEFAULT_USER);
                let Some((reason, login)) = error.refusal().zip(login) else { return Err(error) };
                rejected.push(Rejection { field: rules_field(&name), reason: reason.chars().take(200).collect() });
                rules = acl::named_user(&pod.access, login, &login.proven_rules, self.role);
                // Another release of the server may reject the proven rules too.
                if set_user(server, &name, &rules).await.is_err() {
                    rules = acl::named_user(&pod.access, login, &[], self.role);
                    set_user(server, &name, &rules).await?;
                }
            }
            if has_search {
                set_user(server, &name, &[format!("+{LIST_INDEXES}")]).await?;
            }
            self.users.insert(name, rules);
        }
        Ok(rejected)
    }

    /// Has the server load changed certificates. A Sentinel has no command for that, and is restarted instead.
    async fn reload(&mut self, pod: &Pod, server: &mut LocalServer) -> anyhow::Result<Vec<Rejection>> {
        let Some(tls) = pod.tls.as_ref().filter(|_| !self.role.is_sentinel() && self.has_old_certificates(pod)) else {
            return Ok(vec![]);
        };
        info!("loading new certificates");
        let load = cmd("CONFIG").arg("SET").arg(tls.write_files()?.concat()).clone();
        match server.connection().await?.query::<()>(&load).await {
            Ok(()) => self.certificates = Some(tls.certificates.clone()),
            Err(error) if error.refusal().is_some() => {
                let reason = "the server does not load the certificates; its log says why".into();
                return Ok(vec![Rejection { field: "spec.tls".into(), reason }]);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(vec![])
    }
}

async fn set_user(server: &mut LocalServer, name: &str, rules: &[String]) -> Result<(), ServerError> {
    server.connection().await?.query(cmd("ACL").arg("SETUSER").arg(name).arg(rules)).await
}
