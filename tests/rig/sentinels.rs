//! What the clients of the Sentinels see.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use redisop_protocol::names::SENTINEL_PORT;
use redisop_tests::Database;
use redisop_tests::instance::{ask, connect};
use redisop_tests::rig::{Rig, Stop};
use serde_json::json;

/// kube-proxy syncs its rules at most once a second, and hears of a stopping pod a moment after the kubelet.
const STAYS_IN_SERVICE: Duration = Duration::from_secs(2);

#[test]
fn a_stopping_sentinel_answers_while_its_service_may_still_lead_to_it() -> Result<()> {
    const POD: &str = "cache-sentinel-0";
    let instance = Rig::new()?.start("cache", json!({"replicas": 2}))?;
    let (address, login) = ((instance.ip(POD)?, SENTINEL_PORT).into(), instance.client_login()?);
    let find_master =
        || ask::<Vec<String>>(&mut connect(address, &login)?, "SENTINEL GET-MASTER-ADDR-BY-NAME redismaster");

    let signalled = Instant::now();
    thread::scope(|scope| {
        let stopping = scope.spawn(|| instance.stop_pods(&[POD], Stop::Gracefully));
        // A busy machine can only make a refusal come later.
        while signalled.elapsed() < STAYS_IN_SERVICE {
            let answer = find_master();
            assert!(answer.is_ok() || signalled.elapsed() > STAYS_IN_SERVICE, "{answer:?}");
            thread::sleep(Duration::from_millis(20));
        }
        stopping.join().map_err(|_| anyhow!("stopping the pod has panicked"))?
    })
}
