//! Noting the role of a data pod over time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::timeline::{Mark, Timeline};
use crate::Database;
use crate::agents::ask_agents;
use crate::instance::Instance;

const EVERY: Duration = Duration::from_millis(200);

pub fn record(instance: &Instance<'_>, pod: &str, timeline: &Timeline, is_over: &AtomicBool) {
    let (mut current, mut since) = (Mark::Away, Instant::now());
    while !is_over.load(Ordering::Relaxed) {
        let asked_at = Instant::now();
        let role = role(instance, pod).unwrap_or(Mark::Away);
        if role != current {
            timeline.add(pod, current, since..asked_at, current.class());
            (current, since) = (role, asked_at);
        }
        std::thread::sleep(EVERY);
    }
    timeline.add(pod, current, since..Instant::now(), current.class());
}

fn role(instance: &Instance<'_>, pod: &str) -> Result<Mark> {
    let pod_set = ask_agents(&instance.full_name(), &[instance.pod_view(pod)?])?;
    Ok(match pod_set.pods[0].data() {
        Some(data) if data.serves_as_master() => Mark::Master,
        Some(data) if data.synced && data.info().is_some() => Mark::Replica,
        Some(_) => Mark::Waiting,
        None => Mark::Away,
    })
}
