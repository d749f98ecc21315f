//! The scripts that clients have sent through this gateway. Servers neither replicate nor list them, so the gateway
//! loads them into each new master.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::resp::Batch;

/// The bytes that each [`Origin`] may take.
const SIZE_PER_ORIGIN: usize = 4 << 20;
/// What a script costs besides its text. It also limits their number, and so the time to load them.
const OVERHEAD: usize = 1 << 10;

/// How a script has come. Each origin has its own room, so that generated `EVAL`s cannot push out the loaded scripts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Eval,
    Load,
}

/// The scripts. When an origin's room is full, its oldest are forgotten.
#[derive(Default)]
pub struct Scripts(Mutex<Store>);

#[derive(Default)]
struct Store {
    /// Each script's origin, and its number in the order of arrival.
    known: HashMap<Arc<[u8]>, (Origin, u64)>,
    by_age: BTreeMap<(Origin, u64), Arc<[u8]>>,
    sizes: [usize; 2],
    last_number: u64,
}

impl Scripts {
    fn store(&self) -> MutexGuard<'_, Store> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns true if [`Self::remember`] would change nothing.
    pub fn has(&self, text: &[u8], origin: Origin) -> bool {
        self.store().known.get(text).is_some_and(|(known, _)| *known >= origin)
    }

    /// Remembers a script that a server has accepted.
    pub fn remember(&self, text: Arc<[u8]>, origin: Origin) {
        if self.has(&text, origin) {
            return;
        }
        let store = &mut *self.store();
        if let Some(&earlier) = store.known.get(&text) {
            store.forget(earlier);
        }
        store.last_number += 1;
        store.sizes[origin as usize] += text.len() + OVERHEAD;
        store.known.insert(text.clone(), (origin, store.last_number));
        store.by_age.insert((origin, store.last_number), text);
        while store.sizes[origin as usize] > SIZE_PER_ORIGIN
            && let Some((&oldest, _)) = store.by_age.range((origin, 0)..).next()
        {
            store.forget(oldest);
        }
    }

    /// Forgets all scripts, as after `SCRIPT FLUSH`.
    pub fn flush(&self) {
        let store = &mut *self.store();
        *store = Store { last_number: store.last_number, ..Store::default() };
    }

    /// Returns the requests that load the scripts that came after this number, and the number of the last.
    pub fn since(&self, number: u64) -> (Batch, u64) {
        let (store, mut batch) = (self.store(), Batch::default());
        for (_, text) in store.by_age.iter().filter(|((_, each), _)| *each > number) {
            batch.add(&[b"SCRIPT", b"LOAD".as_slice(), text]);
        }
        (batch, store.last_number)
    }
}

impl Store {
    fn forget(&mut self, key: (Origin, u64)) {
        if let Some(text) = self.by_age.remove(&key) {
            self.sizes[key.0 as usize] -= text.len() + OVERHEAD;
            self.known.remove(&text);
        }
    }
}
