//! Checks a client's login against the users' password hashes, before the gateway repeats it with its own password.
//!
//! The server's `+OK` would not do as proof. A client that made the gateway misread one request, or mismatch one reply,
//! could then come back from a handover as any user.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use redisop_protocol::access::{DEFAULT_USER, Login};
use redisop_protocol::internal_passwords::hashed;

/// The instance's users.
#[derive(Default)]
pub struct Logins(RwLock<BTreeMap<String, Login>>);

/// A user's name, and the hash of the password that a client has given for it.
pub struct Claim {
    user: Vec<u8>,
    hash: String,
    /// The password was right when it was given. It may have been retired since.
    was_right: bool,
}

impl Logins {
    /// Replaces the users.
    pub fn replace(&self, users: &BTreeMap<String, Login>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).clone_from(users);
    }

    /// Returns the claim of a client that gives this name and password.
    pub fn claim(&self, user: &[u8], password: &[u8]) -> Claim {
        let claim = Claim { user: user.to_vec(), hash: hashed(password), was_right: false };
        Claim { was_right: self.is_right(&claim), ..claim }
    }

    /// Returns the user's name if the claim is proven. A server can learn a new password before the gateway does, so one
    /// that is right only now counts too.
    pub fn proven<'a>(&self, claim: &'a Claim) -> Option<&'a [u8]> {
        (claim.was_right || self.is_right(claim)).then_some(&claim.user)
    }

    fn is_right(&self, claim: &Claim) -> bool {
        let users = self.0.read().unwrap_or_else(PoisonError::into_inner);
        match str::from_utf8(&claim.user).ok().and_then(|user| users.get(user)) {
            Some(login) => login.all_hashes().any(|hash| *hash == claim.hash),
            None => claim.user == DEFAULT_USER.as_bytes(),
        }
    }
}
