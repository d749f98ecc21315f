//! The I/O that the protocols need. The agent implements these traits with sockets, files and processes, and the
//! simulation with a model.
#![expect(async_fn_in_trait, reason = "each caller knows the concrete type, and so whether its futures are Send")]

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::{Either, select};
use redisop_protocol::cluster::view::NodeReport;
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::Position;
use redisop_protocol::requests::Member;
use redisop_protocol::settings::Settings;

/// How long the pod's own server may take to answer a command.
pub const LOCAL_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection to one server, on which each call has a time limit. A call that fails may still have been executed.
pub trait Connection {
    /// Runs a command whose reply only says that it worked.
    async fn run(&mut self, command: &[&str]) -> Result<()>;

    /// Runs several such commands in one round trip.
    async fn run_all(&mut self, commands: &[Vec<&str>]) -> Result<()>;

    /// Returns the reply to `INFO replication`.
    async fn replication(&mut self) -> Result<Info>;

    /// Changes the time limit of each later call.
    fn set_timeout(&mut self, time_limit: Duration);
}

/// The clock and the access to other pods. Work that runs beside the agent's loop has a clone of it.
pub trait Network: Clone {
    /// A connection to a server.
    type Connection: Connection;

    /// Returns the current time.
    fn now(&self) -> Instant;

    /// Waits for at least this long.
    async fn sleep(&self, time: Duration);

    /// Logs in to the server at this address as the operator, which proves that it belongs to this instance.
    async fn connect(&self, ip: IpAddr, time_limit: Duration) -> Result<Self::Connection>;

    /// Returns the latest reports of the instance's pods.
    fn peers(&self) -> Arc<PeerReports>;

    /// Waits until the reports meet the condition.
    async fn wait_for_peers(&self, condition: impl Fn(&PeerReports) -> bool);

    /// Returns the result of the work, or `None` if the time limit passes first.
    async fn within<T>(&self, time_limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(self.sleep(time_limit))).await {
            Either::Left((result, _)) => Some(result),
            Either::Right(_) => None,
        }
    }
}

/// The pod in which the agent runs: its settings, its server process and its volume.
pub trait Host {
    /// A connection to a server.
    type Connection: Connection;
    /// The clock and the access to other pods.
    type Network: Network<Connection = Self::Connection>;

    /// Returns the clock and the access to other pods.
    fn network(&self) -> &Self::Network;

    /// Returns the name and the address of this pod.
    fn member(&self) -> Member;

    /// Returns the instance's settings, as the pod last read them.
    fn settings(&self) -> &Settings;

    /// Returns the latest reports, and notes that the agent need not be woken for them.
    fn take_peers(&mut self) -> Arc<PeerReports>;

    /// Returns the agent's persistent connection to its own server.
    async fn server(&mut self) -> Result<&mut Self::Connection>;

    /// Changes the time limit of the calls on that connection, for as long as it stays open.
    fn set_server_timeout(&mut self, time_limit: Duration);

    /// Asks the server for its state. `before` is the result of the previous reading.
    async fn read_server(&mut self, before: &Process<Info>) -> Reading;

    /// Gives the running server the users and certificates that the controller has handed out.
    async fn sync_access(&mut self);

    /// Returns true if the server's process exists.
    fn is_running(&self) -> bool;

    /// Returns true if the process has exited, also before the agent's loop has been told.
    fn has_exited(&mut self) -> bool;

    /// Returns true if the server's process is on a CPU or waits for one.
    fn is_computing(&self) -> bool;

    /// Returns true if the server has not answered once in the time that a start may take.
    fn hangs_at_start(&self) -> bool;

    /// Returns why no server can be started at the moment, as after a crash.
    fn start_blocker(&self) -> Option<&str>;

    /// Sends `SIGKILL` to the server.
    fn kill_server(&mut self);

    /// Lets the server wait for its replicas, save and exit. Returns true if it has exited cleanly.
    async fn stop_server(&mut self, last_reading: Option<&Info>) -> bool;

    /// Returns the path of a file that keeps the server from starting.
    fn damaged_file(&self) -> Option<String>;

    /// Records on the volume how far the data reaches. The write happens in the background.
    fn record(&mut self, position: Position, replication_id: &str);

    /// Waits until the last record is on the volume.
    async fn flush_record(&mut self) -> Result<()>;

    /// Keeps a copy of the files of a server that was the master in this epoch.
    fn keep_diverged_copy(&mut self, epoch: u64) -> Result<()>;

    /// Runs one command on the pod's own server.
    async fn run(&mut self, command: &[&str]) -> Result<()> {
        self.server().await?.run(command).await
    }
}

/// The outcome of asking the pod's own server for its state.
pub struct Reading {
    pub server: Process<Info>,
    /// Present if a cluster's node has answered.
    pub node: Option<NodeReport>,
    /// The server has not answered because it is executing a long command or script.
    pub is_busy: bool,
}
