//! Looks at many instances in bounded time. Asking every pod of hundreds would take a minute, so the instances that the
//! controller finds worst are asked first, and the stored status stands in for those that time does not reach.

use std::time::Duration;

use futures::{StreamExt, stream};
use redisop_api::redis::{AVAILABLE, READY};
use redisop_api::target::Target;
use tokio::time::{Instant, timeout_at};

use crate::agents::INSTANCES_AT_ONCE;

/// Up to this many instances are always asked in full.
const FEW: usize = 20;
const TIME_LIMIT: Duration = Duration::from_secs(1);

/// Why an instance has no live data.
pub const NO_TIME: &str = "among this many instances, pods are asked for only a second; name it, or add --live";

#[derive(clap::Args, Clone, Copy)]
pub struct Flags {
    /// Ask the pods of every instance, however long that takes. Otherwise more than 20 instances share one second
    #[arg(long)]
    pub live: bool,
}

/// Runs `ask` for each instance. The result is `None` where the time has run out.
pub async fn ask_each<T>(
    targets: Vec<Target>,
    is_unlimited: bool,
    ask: impl AsyncFn(&Target) -> T,
) -> Vec<(Target, Option<T>)> {
    let deadline = (!is_unlimited && targets.len() > FEW).then(|| Instant::now() + TIME_LIMIT);
    let mut targets: Vec<(usize, Target)> = targets.into_iter().enumerate().collect();
    targets.sort_by_key(|(_, target)| stored_health(target));
    let visit = async |(index, target): (usize, Target)| {
        let answer = match deadline {
            None => Some(ask(&target).await),
            Some(deadline) if Instant::now() >= deadline => None,
            Some(deadline) => timeout_at(deadline, ask(&target)).await.ok(),
        };
        (index, (target, answer))
    };
    let mut answers: Vec<_> = stream::iter(targets).map(visit).buffer_unordered(INSTANCES_AT_ONCE).collect().await;
    answers.sort_by_key(|(index, _)| *index);
    answers.into_iter().map(|(_, answer)| answer).collect()
}

/// Returns a key that sorts the worst first, and stopped instances last.
fn stored_health(Target { instance, status, .. }: &Target) -> (bool, bool, bool) {
    // A standby is ready without being available.
    (instance.data.count == 0, status.is(AVAILABLE) || status.is(READY), status.is(READY))
}
