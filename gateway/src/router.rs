//! Passes the route on to the sessions, once its master has the scripts, and says when they have carried out a hold.

use std::sync::Arc;
use std::time::Duration;

use redisop_protocol::gateway::{Hold, HoldStage, Route};
use redisop_protocol::peer_reports::Master;
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::warn;

use crate::Shared;
use crate::link::{Link, LinkError};

/// How long requests wait for the scripts to be loaded into a new master.
const LOAD_TIMEOUT: Duration = Duration::from_secs(1);

struct Router {
    shared: Arc<Shared>,
    reached: watch::Sender<Option<Hold>>,
    /// The last master that the sessions were sent to. It gets the scripts from the clients themselves.
    served: Option<Master>,
    /// The master or target that scripts were last loaded into, and the number of the last of them.
    loaded: Option<(Master, u64)>,
}

/// Follows `wanted` until the gateway is dropped.
pub async fn follow(shared: Arc<Shared>, mut wanted: watch::Receiver<Route>, reached: watch::Sender<Option<Hold>>) {
    let mut router = Router { shared, reached, served: None, loaded: None };
    loop {
        let route = *wanted.borrow_and_update();
        let outcome = tokio::select! {
            biased;
            outcome = wanted.changed() => outcome,
            () = router.apply(route) => wanted.changed().await,
        };
        if outcome.is_err() {
            return;
        }
    }
}

impl Router {
    async fn apply(&mut self, route: Route) {
        if let Some(master) = route.master.filter(|master| Some(*master) != self.served) {
            let is_handed_over = route.handover.is_some_and(|handover| handover.epoch == master.epoch);
            if !is_handed_over {
                // The deposed master must get no more writes while the scripts load.
                self.order(Route { master: None, hold: None, ..route });
            }
            self.load_scripts(master).await;
            self.served = Some(master);
        }
        self.order(route);
        let Some(hold) = route.hold else { return };
        let target = Master { ip: hold.to, epoch: hold.epoch };
        if hold.stage == HoldStage::Prepare {
            self.load_scripts(target).await;
        }
        self.shared.roll_call.all_answered().await;
        self.load_scripts(target).await;
        self.reached.send_replace(Some(hold));
    }

    fn order(&self, route: Route) {
        let call = route.hold.map_or(0, |_| self.shared.roll_call.begin());
        self.shared.orders.send_modify(|orders| (orders.route, orders.call) = (route, call));
    }

    /// Loads the scripts that this server has not been given yet. After a failure, clients get `NOSCRIPT`.
    async fn load_scripts(&mut self, server: Master) {
        let known = self.loaded.filter(|(loaded, _)| *loaded == server).map_or(0, |(_, number)| number);
        let (batch, last) = self.shared.knowledge.scripts.since(known);
        if batch.count == 0 {
            return;
        }
        let load = async { Link::log_in(&self.shared.config, server.ip).await?.offer(&batch).await };
        match timeout(LOAD_TIMEOUT, load).await.unwrap_or_else(|late| Err(LinkError::Connection(late.into()))) {
            Ok(()) => self.loaded = Some((server, last)),
            Err(error) => warn!(server = %server.ip, %error, "cannot load the clients' scripts"),
        }
    }
}
