//! Finds the connection that a `CLIENT TRACKING ... REDIRECT` means. Its id is different on each server.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::Context;

use futures::task::AtomicWaker;
use tokio::sync::watch;

/// A connection whose client has asked for its id.
#[derive(Default)]
pub struct Identity {
    /// The connection's server, and its id there.
    current: watch::Sender<Option<(IpAddr, i64)>>,
    must_flush: AtomicBool,
    session: AtomicWaker,
}

impl Identity {
    /// Notes the connection's server and its id there, or that it has none.
    pub fn set(&self, current: Option<(IpAddr, i64)>) {
        self.current.send_replace(current);
    }

    /// Returns true, once, after [`Redirect::flush`]. The next such call wakes the task.
    pub fn poll_flush(&self, context: &Context<'_>) -> bool {
        self.session.register(context.waker());
        self.must_flush.swap(false, Ordering::Relaxed)
    }
}

/// The target of a redirection. It is gone if that connection has closed, or does not go through this gateway.
#[derive(Clone, Default)]
pub struct Redirect(Weak<Identity>);

impl Redirect {
    /// Returns the target's id on its present server.
    pub fn current_id(&self) -> Option<i64> {
        self.0.upgrade()?.current.borrow().map(|(_, id)| id)
    }

    /// Waits until the target has a connection to this server, and returns its id. Returns `None` if it is gone.
    pub async fn id_on(&self, server: IpAddr) -> Option<i64> {
        let mut current = self.0.upgrade()?.current.subscribe();
        current.wait_for(|current| current.is_some_and(|(ip, _)| ip == server)).await.ok()?.map(|(_, id)| id)
    }

    /// Has the target tell its client to drop all that it has cached.
    pub fn flush(&self) {
        if let Some(target) = self.0.upgrade() {
            target.must_flush.store(true, Ordering::Relaxed);
            target.session.wake();
        }
    }
}

/// The ids that clients have been told.
#[derive(Default)]
pub struct ClientIds(Mutex<HashMap<i64, Weak<Identity>>>);

impl ClientIds {
    /// Notes that a client was told this id. It replaces the same number from an earlier master.
    pub fn note(&self, id: i64, identity: &Arc<Identity>) {
        let mut ids = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if ids.len() == ids.capacity() {
            ids.retain(|_, identity| identity.strong_count() > 0);
            let live = ids.len();
            ids.reserve(live);
        }
        ids.insert(id, Arc::downgrade(identity));
    }

    /// Returns the connection whose client was told this id.
    pub fn find(&self, id: i64) -> Redirect {
        Redirect(self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&id).cloned().unwrap_or_default())
    }
}
