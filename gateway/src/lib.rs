//! The gateway: a RESP proxy that keeps its clients' connections through a change of master. `docs/gateway.md` says
//! what clients see.
//!
//! Each client has a [`session`], which owns the sockets and follows the [`Route`]. The bytes pass through its
//! [`conversation`], which does no I/O: it matches replies to requests, and remembers what a new server must be told.
//! The agent decides the route, and passes it to [`Gateway::steer`].

mod blocking;
mod client_ids;
mod client_state;
mod command;
mod conversation;
mod cursor;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod link;
mod logins;
mod metrics;
pub mod resp;
mod roll_call;
mod router;
mod scripts;
mod session;
mod socket;
mod transaction;
pub mod translator;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use redisop_client::credential::Credential;
use redisop_protocol::access::Login;
use redisop_protocol::gateway::{GatewayTuning, Hold, Route};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use self::conversation::Knowledge;
use self::link::MasterProbe;
use self::roll_call::RollCall;
pub use self::socket::keep_alive;

/// The connections that may wait to be accepted. The kernel lowers it to `somaxconn`.
const BACKLOG: u32 = 4096;
/// The time that clients get to leave a gateway that stops. Those that follow `MOVING` reconnect after half of it.
const NOTICE: Duration = Duration::from_secs(6);
/// After the notice, the time for the replies that are still due.
const LAST_REPLIES: Duration = Duration::from_secs(2);

/// What a gateway is given. The receivers and the credential follow later changes.
pub struct Config {
    /// The port on which the servers listen.
    pub server_port: u16,
    /// The gateways' password, with the CAs of the servers if they use TLS.
    pub credential: Credential,
    /// The certificate for clients, if they use TLS.
    pub tls: watch::Receiver<Option<Arc<ServerConfig>>>,
    pub tuning: watch::Receiver<GatewayTuning>,
}

/// What all sessions share.
struct Shared {
    config: Config,
    orders: watch::Sender<Orders>,
    roll_call: RollCall,
    knowledge: Arc<Knowledge>,
    probe: MasterProbe,
}

/// What the sessions are to do now.
#[derive(Clone, Copy, Default)]
struct Orders {
    route: Route,
    /// The number of the [`RollCall`] in which sessions say that they have carried out the route's hold.
    call: u64,
    phase: Phase,
}

/// How far the gateway is from stopping.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Serving,
    /// Clients that have asked for notifications are told to move.
    GivingNotice,
    /// Each connection is closed once its requests have been answered.
    Closing,
}

/// A running gateway.
pub struct Gateway {
    shared: Arc<Shared>,
    route: watch::Sender<Route>,
    reached: watch::Receiver<Option<Hold>>,
    acceptor: JoinHandle<()>,
}

impl Gateway {
    /// Listens on this address, and serves in the background. Requests wait until [`Self::steer`] names a master.
    pub fn start(address: SocketAddr, config: Config) -> std::io::Result<Self> {
        let listener = listen(address)?;
        let (orders, roll_call, knowledge, probe) = Default::default();
        let shared = Arc::new(Shared { config, orders, roll_call, knowledge, probe });
        let (route, wanted) = watch::channel(Route::default());
        let (reaching, reached) = watch::channel(None);
        tokio::spawn(router::follow(shared.clone(), wanted, reaching));
        let for_sessions = shared.clone();
        let acceptor =
            redisop_telemetry::http::accept_each(listener, move |stream| session::serve(for_sessions.clone(), stream));
        Ok(Self { shared, route, reached, acceptor })
    }

    /// Gives the gateway the instance's users. It must have them before it has a route.
    pub fn set_users(&self, users: &BTreeMap<String, Login>) {
        self.shared.knowledge.logins.replace(users);
    }

    /// Changes the route.
    pub fn steer(&self, route: Route) {
        self.route.send_if_modified(|current| std::mem::replace(current, route) != route);
    }

    /// Returns a receiver of the last hold that every session has carried out.
    pub fn reached(&self) -> watch::Receiver<Option<Hold>> {
        self.reached.clone()
    }

    /// Returns the number of client connections.
    pub fn connections(&self) -> usize {
        self.shared.roll_call.sessions()
    }

    /// Returns the number of requests that have been forwarded.
    pub fn requests(&self) -> u64 {
        metrics::METRICS.requests.get()
    }

    /// Accepts no more connections, gives the clients notice, and closes those that stay. The caller must go on
    /// steering meanwhile.
    pub async fn drain(&self) {
        self.acceptor.abort();
        for (phase, time_limit) in [(Phase::GivingNotice, NOTICE), (Phase::Closing, LAST_REPLIES)] {
            self.shared.orders.send_modify(|orders| orders.phase = phase);
            let _ = timeout(time_limit, self.shared.roll_call.all_gone()).await;
        }
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
