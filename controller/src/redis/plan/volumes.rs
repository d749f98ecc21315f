//! Growing the claims.

use redisop_api::quantity::Quantity;
use redisop_api::redis::{Problem, reason};

use crate::redis::observe::{Claim, Observation};

fn size(seen: &Observation) -> Option<Quantity> {
    Some(seen.instance.storage.as_ref().filter(|_| seen.faults.is_empty())?.size)
}

/// Kubernetes lets only those grow.
fn bound(seen: &Observation) -> impl Iterator<Item = &Claim> {
    seen.claims.iter().filter(|claim| claim.capacity.is_some())
}

/// The claims to grow, and those that are awaited.
pub fn plan(seen: &Observation) -> (Vec<String>, Vec<Problem>) {
    let Some(size) = size(seen).filter(|_| !seen.instance.paused) else { return Default::default() };
    let is_awaited = |claim: &&Claim| claim.is_wanted && claim.requested >= size && claim.capacity < Some(size);
    let problem = |claim: &Claim| {
        let (name, namespace) = (&claim.name, &seen.name.namespace);
        let next_step =
            format!("If it lasts: kubectl -n {namespace} describe pvc {name}. Some volumes grow only in a restart");
        Problem::new(reason::VOLUME_GROWING, format!("the claim {name} is growing"), next_step)
    };
    let small = bound(seen).filter(|claim| claim.requested < size);
    (small.map(|claim| claim.name.clone()).collect(), bound(seen).filter(is_awaited).map(problem).collect())
}

/// Whether the size in the spec has been granted. Until then it can be taken back.
pub fn is_granted(seen: &Observation) -> bool {
    size(seen).is_none_or(|size| bound(seen).next().is_none() || bound(seen).any(|claim| claim.requested >= size))
}
