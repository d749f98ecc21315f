//! One client's connection: which server it uses, and what it does when the route changes.
//!
//! [`Session::step`] looks at the present orders and at the server's connection, and does what is due until either
//! changes. So a session that has missed some orders still does the right thing.

mod relay;

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redisop_client::server::Stream;
use redisop_protocol::gateway::{EndedHandover, Hold, HoldStage};
use redisop_protocol::peer_reports::Master;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Sleep, sleep, timeout};
use tracing::debug;

use crate::conversation::{Conversation, Departure, End, Gate, Handshake};
use crate::link::{Link, LinkError};
use crate::metrics::METRICS;
use crate::roll_call::Seat;
use crate::socket::{self, Socket};
use crate::{NOTICE, Orders, Phase, Shared};

const TLS_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client gets to read its last replies.
const FAREWELL: Duration = Duration::from_secs(5);
/// A connection without a request for this long is not prepared for a handover, and moves after the busy ones.
const IDLE_AFTER: Duration = Duration::from_secs(2);
const IDLE_MOVES_AFTER: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_millis(500);

/// Limits how many idle connections move at a time, so that they do not delay the others.
static IDLE_MOVES: Semaphore = Semaphore::const_new(4);

/// Limits the connections that `maxConnections` does not count: those in a TLS handshake, and those being closed.
static UNCOUNTED: Semaphore = Semaphore::const_new(4096);

/// Serves a client until its connection ends.
pub async fn serve(shared: Arc<Shared>, stream: TcpStream) {
    let Ok(uncounted) = UNCOUNTED.try_acquire() else { return METRICS.note_end(End::TooManyConnections) };
    let tls = shared.config.tls.borrow().clone();
    let Ok(Ok(stream)) = Box::pin(timeout(TLS_TIMEOUT, socket::accept(stream, tls))).await else { return };
    drop(uncounted);
    let limit = shared.config.tuning.borrow().max_connections;
    let Some(seat) = shared.roll_call.join(limit as usize) else {
        METRICS.note_end(End::TooManyConnections);
        return Box::pin(close(stream, b"-ERR max number of clients reached\r\n".to_vec())).await;
    };
    let mut session = Session::new(shared, seat, stream);
    let end = loop {
        if let Err(end) = session.step().await {
            break end;
        }
    };
    METRICS.note_end(end);
    let (stream, last_replies) = session.into_client();
    Box::pin(close(stream, last_replies)).await;
}

/// Sends the last bytes, and reads until the client closes. Closing with unread requests would reset the connection,
/// and the client could lose those bytes.
async fn close(mut stream: Box<dyn Stream>, last_bytes: Vec<u8>) {
    let farewell = async {
        stream.write_all(&last_bytes).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let uncounted = UNCOUNTED.try_acquire();
    let _ = timeout(if uncounted.is_ok() { FAREWELL } else { Duration::ZERO }, farewell).await;
}

struct Session {
    shared: Arc<Shared>,
    seat: Seat,
    orders: watch::Receiver<Orders>,
    client: Socket,
    conversation: Conversation,
    server: Option<Socket>,
    /// The epoch of the hold during which the server has closed the connection.
    closed_in_hold: Option<u64>,
    /// The epoch of a hold whose first stage has not brought the connection to rest.
    stalled_in_hold: Option<u64>,
    spare: Option<Box<Spare>>,
    has_had_server: bool,
    /// When the client last began to send requests.
    asked_at: Instant,
    /// Those requests have not all been answered.
    is_timing: bool,
    /// Runs out when the requests that wait for a master have waited too long.
    hold_timer: Option<(Instant, Pin<Box<Sleep>>)>,
}

/// A second connection, to the target of a handover.
struct Spare {
    link: Link,
    target: Master,
    /// The revision of the conversation whose state the link has.
    revision: u64,
}

impl Session {
    fn new(shared: Arc<Shared>, seat: Seat, client: Box<dyn Stream>) -> Self {
        Self {
            orders: shared.orders.subscribe(),
            conversation: Conversation::new(shared.knowledge.clone()),
            shared,
            seat,
            client: Socket::new(client),
            server: None,
            closed_in_hold: None,
            stalled_in_hold: None,
            spare: None,
            has_had_server: false,
            asked_at: Instant::now(),
            is_timing: false,
            hold_timer: None,
        }
    }

    /// Closes the server's connection, and returns the client's with what it has yet to be sent.
    fn into_client(self) -> (Box<dyn Stream>, Vec<u8>) {
        (self.client.stream, self.conversation.to_client)
    }

    /// The rare steps are boxed, since an idle session takes as much memory as its largest step.
    async fn step(&mut self) -> Result<(), End> {
        let orders = *self.orders.borrow_and_update();
        self.conversation.gate = Gate::Shut;
        match orders.phase {
            Phase::Serving => {}
            Phase::GivingNotice => self.conversation.give_notice(NOTICE),
            Phase::Closing => self.conversation.end = self.conversation.end.or(Some(End::Stopping)),
        }
        let Some((present, server)) = self.conversation.master.zip(self.server.as_ref()) else {
            return Box::pin(self.find_server(orders)).await;
        };
        match (orders.route.master, orders.route.hold) {
            (Some(master), _) if master.ip != present.ip => Box::pin(self.follow(orders, present, master)).await,
            _ if server.is_closed => Box::pin(self.explain_closing(orders, present)).await,
            (Some(_), Some(hold)) => Box::pin(self.carry_out(hold, orders.call)).await,
            (Some(master), None) => {
                // The same server can be elected again, in a later epoch.
                (self.conversation.master, self.conversation.gate, self.spare) = (Some(master), Gate::Open, None);
                self.conversation.stop_awaiting_marker();
                self.relay().await
            }
            (None, _) => self.relay().await,
        }
    }

    /// Carries out a stage of a hold, and answers the roll call.
    async fn carry_out(&mut self, hold: Hold, call: u64) -> Result<(), End> {
        let is_first_stage = hold.stage == HoldStage::Prepare;
        if is_first_stage && self.is_busy() {
            self.conversation.gate = Gate::Open;
            let Some(()) = self.relay_during(sleep(self.seat.take_turn())).await? else { return Ok(()) };
        }
        self.conversation.gate = Gate::Draining;
        if self.stalled_in_hold.replace(hold.epoch) == Some(hold.epoch) {
            // It has had a whole stage. From now on, every other client would wait with it.
            self.seat.answer(call);
        }
        if !self.relay_until(Conversation::is_at_rest).await? {
            return Ok(());
        }
        self.stalled_in_hold = None;
        if is_first_stage {
            self.conversation.gate = Gate::Open;
        }
        // A subscriber's requests must wait once its subscriptions are being copied. In the first stage, those of other
        // connections would overtake them.
        let is_due = !(is_first_stage && self.conversation.is_subscribed());
        if is_due && !self.prepare(Master { ip: hold.to, epoch: hold.epoch }).await? {
            return Ok(());
        }
        self.seat.answer(call);
        self.relay().await
    }

    /// Connects to the target, unless the spare has the present state. Returns false if it was interrupted.
    async fn prepare(&mut self, target: Master) -> Result<bool, End> {
        let (is_subscribed, revision) = (self.conversation.is_subscribed(), self.conversation.revision());
        let is_ready = self.spare.as_ref().is_some_and(|old| (old.target, old.revision) == (target, revision));
        if is_ready || !self.is_busy() || !self.conversation.can_have_spare() {
            return Ok(true);
        }
        let Ok(handshake) = self.handshake(true) else { return Ok(true) };
        let shared = self.shared.clone();
        self.conversation.await_marker(target.epoch);
        let Some(outcome) = self.relay_during(Link::restore(&shared.config, target.ip, &handshake)).await? else {
            return Ok(false);
        };
        self.spare = outcome.ok().map(|link| Box::new(Spare { link, target, revision }));
        if is_subscribed { self.relay_until(Conversation::is_at_rest).await } else { Ok(true) }
    }

    fn is_busy(&self) -> bool {
        self.conversation.needs_server() || self.asked_at.elapsed() < IDLE_AFTER
    }

    /// Leaves the present server, as another is the master.
    async fn follow(&mut self, orders: Orders, present: Master, master: Master) -> Result<(), End> {
        if orders.route.handover != Some(EndedHandover { from_epoch: present.epoch, epoch: master.epoch }) {
            return self.leave_server(Departure::Crash, None);
        }
        if self.conversation.needs_last_bytes() && self.server.as_ref().is_some_and(|server| !server.is_closed) {
            // The old master has closed the connection by now, so its end is on the way.
            let time_limit = self.shared.config.tuning.borrow().hold_timeout;
            return match self.relay_during(sleep(time_limit)).await? {
                Some(()) => self.leave_server(Departure::Crash, None),
                None => Ok(()),
            };
        }
        tokio::spawn(close_later(self.server.take()));
        self.leave_server(Departure::Handover, Some(master))
    }

    /// Finds out why the master has closed the connection, and acts on that.
    async fn explain_closing(&mut self, orders: Orders, present: Master) -> Result<(), End> {
        if let Some(end) = self.conversation.end {
            return Err(end);
        }
        if let Some(hold) = orders.route.hold {
            self.closed_in_hold = self.closed_in_hold.or(Some(hold.epoch));
            self.seat.answer(orders.call);
            return self.relay().await;
        }
        let ended = self.closed_in_hold.map(|epoch| EndedHandover { from_epoch: present.epoch, epoch });
        if ended.is_some() {
            let is_rolled_back = orders.route.handover == ended;
            return self.leave_server(if is_rolled_back { Departure::Handover } else { Departure::Crash }, None);
        }
        if orders.route.master != Some(present) {
            return self.leave_server(Departure::Crash, None);
        }
        let shared = self.shared.clone();
        match self.relay_during(shared.probe.is_master(&shared.config, present.ip, Instant::now())).await? {
            Some(true) => Err(End::Closed),
            Some(false) => self.leave_server(Departure::Crash, None),
            None => Ok(()),
        }
    }

    /// Leaves the server, for the spare if that is connected to the master.
    fn leave_server(&mut self, departure: Departure, master: Option<Master>) -> Result<(), End> {
        (self.server, self.closed_in_hold) = (None, None);
        self.conversation.leave_server(departure)?;
        let is_usable = |spare: &Spare| Some(spare.target) == master && spare.revision == self.conversation.revision();
        match self.spare.take().filter(|spare| is_usable(spare)) {
            Some(spare) => self.join_server(spare.target, spare.link, true),
            // The publishers go on at once. A subscriber that misses messages in planned work must be able to tell.
            None if departure == Departure::Handover && self.conversation.is_subscribed() => {
                return Err(End::NotPortable);
            }
            None => {}
        }
        METRICS.note_move(departure);
        Ok(())
    }

    /// Gives a session without a server one, if there is a master.
    async fn find_server(&mut self, orders: Orders) -> Result<(), End> {
        let Some(master) = orders.route.master.filter(|_| orders.route.hold.is_none()) else {
            self.seat.answer(orders.call);
            return self.relay().await;
        };
        let mut _turn = None;
        if self.has_had_server && !self.conversation.needs_server() {
            let turn = async {
                sleep(IDLE_MOVES_AFTER).await;
                IDLE_MOVES.acquire().await
            };
            match self.relay_either(turn, Conversation::needs_server).await? {
                Some(turn) => _turn = turn,
                None => return Ok(()),
            }
        }
        let (shared, handshake) = (self.shared.clone(), self.handshake(false)?);
        if let Some(link) = self.relay_during(Box::pin(connect(&shared, master, &handshake))).await? {
            self.join_server(master, link?, false);
        }
        Ok(())
    }

    fn handshake(&self, is_spare: bool) -> Result<Handshake, End> {
        self.conversation.handshake(&self.shared.config.credential.expose(), is_spare)
    }

    fn join_server(&mut self, master: Master, link: Link, is_spare: bool) {
        self.conversation.join_server(master, link.id, link.received, is_spare);
        (self.server, self.has_had_server) = (Some(Socket::new(link.stream)), true);
    }

    /// Relays until the orders change, or the server closes the connection.
    async fn relay(&mut self) -> Result<(), End> {
        self.relay_during(pending::<()>()).await.map(drop)
    }

    /// As [`Self::relay`], but returns true as soon as the condition holds.
    async fn relay_until(&mut self, condition: fn(&Conversation) -> bool) -> Result<bool, End> {
        Ok(self.relay_either(pending::<()>(), condition).await?.is_some())
    }

    /// As [`Self::relay`], but returns the work's result as soon as there is one.
    async fn relay_during<T>(&mut self, work: impl Future<Output = T>) -> Result<Option<T>, End> {
        Ok(self.relay_either(work, |_| false).await?.flatten())
    }
}

/// Closes a connection to the old master once the held requests are through. It takes as long as relaying a request.
async fn close_later(server: Option<Socket>) {
    sleep(IDLE_MOVES_AFTER).await;
    drop(server);
}

/// Tries until the master accepts the connection or refuses the client.
async fn connect(shared: &Shared, master: Master, handshake: &Handshake) -> Result<Link, End> {
    let mut pause = FIRST_RETRY;
    loop {
        match Link::restore(&shared.config, master.ip, handshake).await {
            Ok(link) => return Ok(link),
            Err(LinkError::Connection(_)) => sleep(pause).await,
            Err(error) => {
                debug!(%error, "cannot carry a connection over to the master");
                return Err(if matches!(error, LinkError::Refused(_)) { End::Refused } else { End::NotPortable });
            }
        }
        pause = LONGEST_RETRY.min(pause * 2);
    }
}
