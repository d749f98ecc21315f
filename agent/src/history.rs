//! Runs the [`Recorder`] beside the agent's loop, and puts its records into the pod's report.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use redisop_failover::history::Recorder;
use redisop_protocol::peer_reports::PeerReports;
use tokio::sync::watch;

use crate::publisher::Publisher;

/// How often the recorder runs while a change waits to be published.
const WHILE_UNDECIDED: Duration = Duration::from_millis(200);

/// Records the changes of master until the agent exits.
pub fn start(own_ip: IpAddr, publisher: Publisher, mut peers: watch::Receiver<PeerReports>) {
    tokio::spawn(async move {
        let (mut recorder, mut own) = (Recorder::default(), publisher.subscribe());
        loop {
            // The pod's own report counts before DNS has listed the pod.
            let mut reports = peers.borrow_and_update().clone();
            reports.answers.insert(own_ip, Ok(own.borrow_and_update().report.clone()));
            reports.heard.insert(own_ip, Instant::now());
            recorder.observe(&reports, Instant::now(), Timestamp::now());
            publisher.publish_history(recorder.changes());
            tokio::select! {
                Ok(()) = peers.changed() => {}
                _ = own.changed() => {}
                () = tokio::time::sleep(WHILE_UNDECIDED), if recorder.is_undecided() => {}
            }
        }
    });
}
