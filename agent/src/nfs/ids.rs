//! The ids of the exports. Each file handle contains one, so a PVC keeps its id for good, and no other PVC ever gets
//! it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Context;
use redisop_protocol::nfs::Export;
use ring::digest::{SHA256, digest};

use crate::storage::files;

const LEDGER_FILE: &str = "export-ids.json";

/// The id of every PVC that has ever been exported.
type Ledger = BTreeMap<String, u16>;

/// Returns the exports by id. New ids are written to the disk before they are returned.
pub fn number<'a>(
    directory: &Path,
    exports: impl Iterator<Item = &'a Export>,
) -> anyhow::Result<BTreeMap<u16, &'a Export>> {
    let path = directory.join(LEDGER_FILE);
    let mut ledger = read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let known = ledger.len();
    let numbered = exports.map(|export| Some((id_of(&mut ledger, &export.claim)?, export))).collect::<Option<_>>();
    if ledger.len() > known {
        files::replace(&path, &serde_json::to_vec(&ledger)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    numbered.context("every export id has been used; move the exports to a new server")
}

/// Returns the PVC's id. A new one is derived from the name if that is free, so ids nearly always survive a lost
/// ledger.
fn id_of(ledger: &mut Ledger, claim: &str) -> Option<u16> {
    if !ledger.contains_key(claim) {
        let first = u16::from_be_bytes(*digest(&SHA256, claim.as_bytes()).as_ref().first_chunk()?);
        // 0 is the root of the exports.
        let taken: BTreeSet<u16> = ledger.values().copied().chain([0]).collect();
        ledger.insert(claim.to_owned(), (first..=u16::MAX).chain(0..first).find(|id| !taken.contains(id))?);
    }
    ledger.get(claim).copied()
}

fn read(path: &Path) -> anyhow::Result<Ledger> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Ledger::new()),
        read => Ok(serde_json::from_slice(&read?)?),
    }
}

#[cfg(test)]
mod tests {
    use redisop_protocol::nfs::Access;

    use super::*;

    #[test]
    fn a_claim_keeps_its_id_and_a_removed_ones_is_not_reused() {
        let access = Access { mode: String::new(), squash: String::new() };
        let export =
            |n| Export { name: String::new(), claim: format!("claim-{n}"), access: access.clone(), groups: vec![] };
        let exports: Vec<Export> = (0..1000).map(export).collect();
        let first_choices: BTreeSet<_> = exports.iter().map(|each| id_of(&mut Ledger::new(), &each.claim)).collect();
        assert!(first_choices.len() < exports.len(), "some want the same id");

        let directory = tempfile::tempdir().unwrap();
        let in_turn = exports.chunks(100).flat_map(|some| number(directory.path(), some.iter()).unwrap());
        let in_turn: BTreeMap<u16, &Export> = in_turn.collect();
        assert_eq!(in_turn.len(), exports.len());
        assert_eq!(number(directory.path(), exports.iter().rev()).unwrap(), in_turn);
    }

    #[test]
    fn a_ledger_in_format_1_keeps_its_ids() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("export-ids.json"), r#"{"data":14959,"removed":14958}"#).unwrap();
        let access = Access { mode: String::new(), squash: String::new() };
        let export = Export { name: String::new(), claim: "data".into(), access, groups: vec![] };
        assert_eq!(number(directory.path(), [&export].into_iter()).unwrap(), BTreeMap::from([(14959, &export)]));
    }

    /// The file handles that clients hold depend on this value.
    #[test]
    fn the_first_choice_is_the_start_of_the_names_digest() {
        assert_eq!(id_of(&mut Ledger::new(), "data"), Some(0x3a6e));
    }
}
