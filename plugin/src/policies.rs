//! Reads the policies that `--policy` names.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;
use redisop_api::Kind;
use redisop_api::admission::{self, Context};
use redisop_api::findings::Findings;
use redisop_api::policy::Policy;

use crate::documents::Document;
use crate::terminal;

/// Returns the policies among the documents. Of two with one name, the later counts. Prints their warnings, and
/// fails on one that is invalid.
pub fn among(documents: &[Document]) -> anyhow::Result<Vec<Arc<Policy>>> {
    let mut policies = BTreeMap::new();
    for document in documents {
        let faults = match admission::identify(&document.value) {
            Some(Ok(Kind::Policy)) => {
                let verdict = admission::review_document(Kind::Policy, document.value.clone(), Context::NEW);
                let policy = Policy::resolve(&verdict.object, &mut Findings::default());
                policies.insert(policy.name.clone(), Arc::new(policy));
                for warning in &verdict.findings.warnings {
                    let place = document.place_of(warning.split_once(": ").map_or("", |(field, _)| field));
                    eprintln!("warning: {}", terminal::plain(&format!("{}: {warning}", place.position())));
                }
                verdict.findings.faults
            }
            Some(Err(fault)) => vec![fault],
            _ => continue,
        };
        if let Some(fault) = faults.first() {
            bail!("{}: the cluster would refuse this policy: {fault}", document.place_of(&fault.field).position());
        }
    }
    Ok(policies.into_values().collect())
}
