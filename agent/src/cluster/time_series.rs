//! Tells the time series module of each change of the cluster's masters.
//!
//! Before Redis 8.10, the module does not notice by itself, and answers queries such as `TS.MRANGE` from one shard
//! alone.

use redisop_client::server::ServerError;
use redisop_protocol::cluster::view::{Node, View};
use tracing::warn;

use crate::local::LocalServer;

const REFRESH: &str = "timeseries.REFRESHCLUSTER";

/// Remembers the masters that the running server's module was last told of.
#[derive(Default)]
pub struct TimeSeriesTopology {
    masters: Vec<Node>,
}

impl TimeSeriesTopology {
    /// Has the module read the cluster's state again, if it is loaded and the masters have changed.
    pub async fn refresh(&mut self, view: &View, server: &mut LocalServer) -> Result<(), ServerError> {
        let masters = Vec::from_iter(view.nodes.values().filter(|node| !node.slots.is_empty()).cloned());
        if masters != self.masters {
            let server = server.connection().await?;
            // A module that refuses must not keep the server's settings from being applied.
            if server.has_command(REFRESH).await?
                && let Err(error) = server.run(&[REFRESH]).await
            {
                warn!(%error, "the time series module has not taken the cluster's masters");
            }
            self.masters = masters;
        }
        Ok(())
    }
}
