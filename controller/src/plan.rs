//! What one reconcile does, as plain data. The planner of each kind builds a [`Plan`], and one executor carries it out.

mod disruption;
mod write;

use redisop_api::operation::RedisopOperation;
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::requests::Member;
use redisop_protocol::transfer::Transfer;
use serde_json::Value;

pub use self::disruption::{Action, Disruption, Outcome, PodId, Promotion};
pub use self::write::{Write, no_pod_monitors};
use crate::events::Notice;

/// Effects in the order in which they happen, and after them at most one disruption. Scaling a StatefulSet down is an
/// ordinary effect, which the planner holds back until those pods may go.
///
/// A plan can hold Secrets, so only tests can print one.
#[derive(Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct Plan {
    pub effects: Vec<Effect>,
    pub disruption: Option<Disruption>,
}

/// One step of a plan.
#[cfg_attr(test, derive(Debug, PartialEq))]
pub enum Effect {
    /// Writes of which each depends on those before it. One that fails skips the rest of this list, and the
    /// plan goes on.
    Write(Vec<Write>),
    /// Stores the resource's whole status. The plan ends if that fails.
    Status(Value),
    /// Stores an operation's status. The plan ends if that fails, as it does when the operation has changed.
    Operation(Box<RedisopOperation>),
    /// Sends a cluster's agents their orders, all at once. Its promotions are no disruptions: they are for shards that
    /// have no master. The next observation shows the outcome.
    Repair { orders: Vec<(Member, Order)>, promotions: Vec<Promotion> },
    /// Starts the transfers of a backup or a restore, all at once. The next observation shows the outcome.
    Transfer(Vec<(Member, Transfer)>),
}

impl Plan {
    /// Adds writes that do not depend on each other.
    pub fn write_each(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.effects.extend(writes.into_iter().map(|write| Effect::Write(vec![write])));
    }

    /// Adds writes of which each is made only if those before it have succeeded.
    pub fn write_in_order(&mut self, writes: impl IntoIterator<Item = Write>) {
        let writes = Vec::from_iter(writes);
        if !writes.is_empty() {
            self.effects.push(Effect::Write(writes));
        }
    }

    /// Adds events about the resource.
    pub fn publish(&mut self, notices: impl IntoIterator<Item = Notice>) {
        self.write_each(notices.into_iter().map(Write::Event));
    }

    /// Adds the new status of these operations.
    pub fn store_operations(&mut self, operations: impl IntoIterator<Item = RedisopOperation>) {
        self.effects.extend(operations.into_iter().map(|operation| Effect::Operation(Box::new(operation))));
    }
}
