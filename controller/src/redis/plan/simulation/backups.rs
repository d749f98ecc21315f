//! The simulated agents' work on backups, and the object store that they write to.

use redisop_protocol::backup::Content;
use redisop_protocol::transfer::{Transfer, TransferReport, Work};

use super::cluster::{Life, World};

/// What the object store holds.
#[derive(Clone, Default)]
pub struct Store {
    /// Each complete upload, as `backup/file`.
    pub files: Vec<String>,
    /// The backups whose index has been written.
    pub indexes: Vec<String>,
}

impl World {
    /// Gives a pod's agent an order. Like a real one, it ignores the order that it already has.
    pub fn order(&mut self, name: &str, transfer: &Transfer) {
        let pod = self.pods.iter_mut().find(|pod| pod.name == name).unwrap();
        let is_upload = matches!(transfer.work, Work::Upload { .. });
        assert!(!is_upload || Some(pod.number) != self.leader, "the master takes the snapshot: {}", self.describe());
        if pod.transfer.id != transfer.id {
            pod.transfer = TransferReport { id: transfer.id.clone(), ..TransferReport::default() };
            pod.work = Some(transfer.work.clone());
        }
    }

    /// Finishes some of the agents' orders, by the seed.
    pub fn run_transfers(&mut self) {
        for index in 0..self.pods.len() {
            if self.pods[index].life != Life::Serving || self.delay(self.pods[index].number) > 0 {
                continue;
            }
            match self.pods[index].work.take() {
                None => continue,
                Some(Work::Upload { backup, file }) => self.store.files.push(format!("{backup}/{file}")),
                Some(Work::Commit { index, .. }) => {
                    for file in &index.files {
                        let path = format!("{}/{}", index.id, file.name);
                        assert!(self.store.files.contains(&path), "{path} is not complete: {}", self.describe());
                    }
                    self.store.indexes.push(index.id);
                }
                Some(work) => panic!("no scenario calls for {work:?}: {}", self.describe()),
            }
            self.pods[index].transfer.outcome = Some(Ok(Content::default()));
        }
    }
}
