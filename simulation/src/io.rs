//! The clock and the connections of [`redisop_failover::io`], on a model.
//!
//! Each agent is a future that is polled once a tick, and dropped when its pod is killed. Any call may last until the next
//! tick, so a fault can come at any await. Under one fault, calls also fail, before or after they have had their effect.

use std::cell::{RefCell, RefMut};
use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use redisop_failover::io::{Connection, LOCAL_TIMEOUT, Network};
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;

/// One call in this many lasts until the next tick, on its way there or back.
const SLOW_ONE_IN: u32 = 32;
/// While a pod's calls fail, one in this many does, on its way there or back.
const FAILING_ONE_IN: u32 = 8;

/// The servers and the network of one kind of instance.
pub trait Model {
    /// Names a pod.
    type Pod: Copy + PartialEq;

    fn now(&self) -> Instant;
    fn rng(&mut self) -> &mut Rng;

    /// Returns the reports that this pod's agent has.
    fn peers(&self, pod: Self::Pod) -> Arc<PeerReports>;

    /// Returns true while some of this pod's calls fail.
    fn has_failing_calls(&self, pod: Self::Pod) -> bool;

    /// Returns what a packet to the server or the Sentinel at this address meets.
    fn route(&self, from: Self::Pod, ip: IpAddr) -> Route<Self::Pod>;

    /// Returns a number that changes with each start of the pod's server, while one runs.
    fn process(&self, pod: Self::Pod) -> Option<u64>;

    /// Returns true if the pod's server accepts new connections from other pods.
    fn is_listening(&self, pod: Self::Pod) -> bool;

    /// Returns what the pod's server answers to `INFO`.
    fn info(&self, pod: Self::Pod) -> Result<Info>;

    /// Has the pod's server execute a command.
    fn execute(&mut self, pod: Self::Pod, command: &[&str]) -> Result<()>;
}

/// Where a packet ends.
pub enum Route<P> {
    To(P),
    Rejected,
    Dropped,
}

/// A future that the simulation polls once a tick.
pub type Task<T = ()> = Pin<Box<dyn Future<Output = T>>>;

/// Lets the task run until it waits, and returns its output if it has ended.
pub fn poll<T>(task: &mut Task<T>) -> Option<T> {
    match task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// One pod's access to the model.
pub struct PodNetwork<M: Model> {
    pub model: Rc<RefCell<M>>,
    pub pod: M::Pod,
}

impl<M: Model> Clone for PodNetwork<M> {
    fn clone(&self) -> Self {
        Self { model: self.model.clone(), pod: self.pod }
    }
}

impl<M: Model> PodNetwork<M> {
    /// Returns the model, which must not be held across an await.
    pub fn model(&self) -> RefMut<'_, M> {
        self.model.borrow_mut()
    }

    /// Waits until the condition holds.
    pub async fn until(&self, mut condition: impl FnMut(&mut M) -> bool) {
        poll_fn(|_| if condition(&mut self.model()) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// Waits for the next tick.
    pub async fn next_tick(&self) {
        self.sleep(Duration::from_nanos(1)).await;
    }

    /// Does the work as a call, which may be slow, and may fail before or after it.
    pub async fn call<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.travel().await?;
        let outcome = work.await;
        self.travel().await?;
        outcome
    }

    /// Returns a connection to the pod's own server.
    pub fn connect_locally(&self, time_limit: Duration) -> Result<Link<M>> {
        let Some(process) = self.model().process(self.pod) else { bail!("connection refused") };
        Ok(Link { network: self.clone(), ip: None, pod: self.pod, process, time_limit })
    }

    /// Returns the agent's standing connection to its own server, which is opened anew if that has restarted.
    pub fn local_server<'a>(&self, standing: &'a mut Option<Link<M>>) -> Result<&'a mut Link<M>> {
        let open = standing.take().filter(|link| self.model().process(self.pod) == Some(link.process));
        Ok(standing.insert(open.map_or_else(|| self.connect_locally(LOCAL_TIMEOUT), Ok)?))
    }

    async fn travel(&self) -> Result<()> {
        if self.model().rng().u32(..SLOW_ONE_IN) == 0 {
            self.next_tick().await;
        }
        let mut model = self.model();
        ensure!(!model.has_failing_calls(self.pod) || model.rng().u32(..FAILING_ONE_IN) > 0, "the call has failed");
        Ok(())
    }

    /// Waits until packets get through to this address, and returns the pod there.
    async fn reach(&self, ip: IpAddr, time_limit: Duration) -> Result<M::Pod> {
        let deadline = self.now() + time_limit;
        self.until(|model| model.now() >= deadline || !matches!(model.route(self.pod, ip), Route::Dropped)).await;
        match self.model().route(self.pod, ip) {
            Route::To(pod) => Ok(pod),
            Route::Rejected => bail!("connection refused"),
            Route::Dropped => bail!("no answer within {time_limit:?}"),
        }
    }
}

impl<M: Model> Network for PodNetwork<M> {
    type Connection = Link<M>;

    fn now(&self) -> Instant {
        self.model().now()
    }

    async fn sleep(&self, time: Duration) {
        let end = self.now() + time;
        self.until(|model| model.now() >= end).await;
    }

    async fn connect(&self, ip: IpAddr, time_limit: Duration) -> Result<Link<M>> {
        let pod = self.call(self.reach(ip, time_limit)).await?;
        let model = self.model();
        let Some(process) = model.process(pod).filter(|_| model.is_listening(pod)) else { bail!("connection refused") };
        Ok(Link { network: self.clone(), ip: Some(ip), pod, process, time_limit })
    }

    fn peers(&self) -> Arc<PeerReports> {
        self.model().peers(self.pod)
    }

    async fn wait_for_peers(&self, condition: impl Fn(&PeerReports) -> bool) {
        self.until(|model| condition(&model.peers(self.pod))).await;
    }
}

/// A connection to one process of a server or a Sentinel.
pub struct Link<M: Model> {
    pub network: PodNetwork<M>,
    pub pod: M::Pod,
    /// Absent within a pod.
    ip: Option<IpAddr>,
    process: u64,
    time_limit: Duration,
}

impl<M: Model> Link<M> {
    /// Has the server at the other end do this, as one round trip.
    pub async fn ask<T>(&self, effect: impl FnOnce(&mut M, M::Pod) -> Result<T>) -> Result<T> {
        let exchange = async {
            if let Some(ip) = self.ip {
                ensure!(self.network.reach(ip, self.time_limit).await? == self.pod, "connection reset");
            }
            let mut model = self.network.model();
            ensure!(model.process(self.pod) == Some(self.process), "connection reset");
            effect(&mut model, self.pod)
        };
        self.network.call(exchange).await
    }
}

impl<M: Model> Connection for Link<M> {
    async fn run(&mut self, command: &[&str]) -> Result<()> {
        self.ask(|model, pod| model.execute(pod, command)).await
    }

    async fn run_all(&mut self, commands: &[Vec<&str>]) -> Result<()> {
        // A server goes on with a pipeline after a command has failed.
        self.ask(|model, pod| {
            Vec::from_iter(commands.iter().map(|each| model.execute(pod, each))).into_iter().collect()
        })
        .await
    }

    async fn replication(&mut self) -> Result<Info> {
        self.ask(|model, pod| model.info(pod)).await
    }

    fn set_timeout(&mut self, time_limit: Duration) {
        self.time_limit = time_limit;
    }
}
