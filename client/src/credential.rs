//! The password with which agents, controller and plugin log in to an instance.

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::tls::Trust;

/// A password that stays out of logs, and off the network in the clear where TLS is on. Clones share their state, so
/// that all of them follow a rotation and a switch to TLS.
#[derive(Clone)]
pub struct Credential {
    /// The password in use, and then the others that are accepted.
    passwords: Arc<RwLock<Vec<String>>>,
    trust: Arc<OnceLock<Trust>>,
}

impl Credential {
    /// Returns a credential with one password, which may be sent without TLS.
    pub fn new(text: impl Into<String>) -> Self {
        Self { passwords: Arc::new(RwLock::new(vec![text.into()])), trust: Arc::default() }
    }

    /// With a `trust`, restricts the password to TLS connections whose peer has a certificate from one of those CAs.
    pub fn only_for(self, trust: Option<Trust>) -> Self {
        Self { trust: Arc::new(trust.map_or_else(OnceLock::new, OnceLock::from)), ..self }
    }

    /// From now on, restricts the password in every clone as [`Self::only_for`] does. That cannot be undone.
    pub fn require_tls(&self, trust: Trust) {
        self.trust.get_or_init(|| trust);
    }

    /// Returns a credential with another password, which needs TLS whenever this one does.
    pub fn with_password(&self, text: impl Into<String>) -> Self {
        Self { trust: self.trust.clone(), ..Self::new(text) }
    }

    /// Returns the CAs that a peer's certificate must come from, or `None` if TLS is off.
    pub fn trust(&self) -> Option<&Trust> {
        self.trust.get()
    }

    /// Replaces the passwords in every clone. The first is the one to use.
    pub fn replace<'a>(&self, accepted: impl Iterator<Item = &'a str>) {
        *self.passwords.write().unwrap_or_else(PoisonError::into_inner) = accepted.map(str::to_owned).collect();
    }

    /// Returns every password that is accepted from others.
    pub fn accepted(&self) -> Vec<String> {
        self.passwords.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns the password to send.
    pub fn expose(&self) -> String {
        self.accepted().into_iter().next().unwrap_or_default()
    }
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Credential(..)")
    }
}
