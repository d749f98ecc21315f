//! Rotates the internal passwords to those in `<name>-internal`, in three stages so that no login fails: accept both,
//! use the new ones, and accept only those.

use redisop_api::problem::{Problem, Reason};
use redisop_protocol::access::Access;
use redisop_protocol::internal_passwords::{InternalPasswords, InternalUser, PasswordSet, Rotation};
use redisop_protocol::names::InstanceName;
use redisop_topology::pod_set::PodView;

use super::{AccessPlan, Secrets};
use crate::redis::manifests::has_current_layout;
use crate::redis::observation::Observation;

impl Secrets {
    /// Returns the passwords in the internal Secret, without the line ends that a file may have left on them.
    pub(super) fn internal_source(&self, name: &InstanceName) -> Option<PasswordSet> {
        PasswordSet::collect(|user| {
            let password = self.own_value(name, &name.internal_secret(), user.key())?;
            Some(String::from_utf8_lossy(password.trim_ascii()).into_owned())
        })
    }
}

impl AccessPlan {
    /// Returns the internal passwords that the agents should get next.
    pub(super) fn next_internal(
        &mut self,
        seen: &Observation,
        secrets: &Secrets,
        before: &Access,
    ) -> Option<InternalPasswords> {
        let source = secrets.internal_source(&seen.name).filter(|source| self.is_usable(&seen.name, source));
        let Some(InternalPasswords { used, rotation }) = before.internal.clone() else {
            return source.map(|used| InternalPasswords { used, rotation: None });
        };
        let has_spread = seen.pod_set.pods.iter().all(|pod| has_taken(pod, before));
        let (used, rotation) = match rotation {
            _ if !has_spread => (used, rotation),
            None => {
                let new = source.filter(|source| *source != used && !seen.instance.paused);
                (used, new.map(Rotation::Adding))
            }
            Some(Rotation::Adding(new)) => (new, Some(Rotation::Retiring(used))),
            Some(Rotation::Retiring(_)) => {
                self.notify(false, "InternalPasswordsRotated", "the old internal passwords no longer work");
                (used, None)
            }
        };
        Some(InternalPasswords { used, rotation })
    }

    /// Returns true if every password is printable ASCII without spaces, and reports a problem if not. The operator's
    /// password goes into an HTTP header.
    fn is_usable(&mut self, name: &InstanceName, source: &PasswordSet) -> bool {
        let is_printable =
            |password: &str| !password.is_empty() && password.chars().all(|each| each.is_ascii_graphic());
        let unusable = InternalUser::ALL.into_iter().find(|user| !is_printable(source.of(*user)));
        self.state.problems.extend(unusable.map(|user| {
            Problem::new(
                Reason::SecretUnusable,
                format!(
                    "in the Secret {}, {} has a space or a character outside ASCII",
                    name.internal_secret(),
                    user.key()
                ),
                "Correct it, or delete the Secret to get new passwords. Until then, pods keep those that they have",
            )
        }));
        unusable.is_none()
    }
}

/// Returns true if the pod has applied `access`, or is out of service. Unlike other rotations, this one also waits for
/// HAProxy pods and stopping pods, and a pod of an earlier release cannot apply it.
fn has_taken(pod: &PodView, access: &Access) -> bool {
    let taken = pod.report().map(|report| report.access().is_some_and(|taken| taken.revision == access.revision));
    has_current_layout(pod) && taken.unwrap_or(!pod.ready)
}
