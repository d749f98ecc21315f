//! What the controller, the webhook and the agent tell of themselves: logs, error reports and metrics.

pub mod logs;
pub mod metrics;
