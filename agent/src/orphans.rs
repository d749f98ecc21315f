//! Reaps the processes that `kubectl exec` leaves behind. They become children of the agent, which is PID 1.

use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getsid};
use tokio::signal::unix::{SignalKind, signal};

/// Starts a task that reaps each orphan when it exits.
pub fn start_reaping() -> std::io::Result<()> {
    let mut exits = signal(SignalKind::child())?;
    tokio::spawn(async move {
        while exits.recv().await.is_some() {
            reap();
        }
    });
    Ok(())
}

/// Reaps only the processes of other sessions. The code that starts a child of the agent waits for its status itself.
fn reap() {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    for pid in pids.filter(|pid| getsid(Some(*pid)) != getsid(None)) {
        // This fails for a process that is not our child.
        let _ = waitpid(pid, Some(WaitPidFlag::WNOHANG));
    }
}
