//! The agent's duty as PID 1.

use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::rig::Rig;
use serde_json::json;

#[test]
fn what_an_exec_leaves_behind_is_reaped() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"replicas": 1}))?;
    let pod = instance.pod("cache-redis-0")?;
    // A container runtime starts each `kubectl exec` in a session of its own.
    let orphan = pod.exec("setsid sh -c 'sleep 1 >/dev/null 2>&1 & echo $!'")?;
    eventually("the orphan is reaped", || {
        let state = pod.exec(&format!("grep State /proc/{}/status || true", orphan.trim()))?;
        ensure!(state.is_empty(), "{state}");
        Ok(())
    })
}
