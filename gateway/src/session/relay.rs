//! Moves a session's bytes. This is the path of every request, so it polls the sockets by hand.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::time::sleep;

use super::Session;
use crate::conversation::{Conversation, End, Gate};
use crate::metrics::METRICS;

impl Session {
    /// Relays until the work has a result, the condition holds (`Some(None)`), or else the orders change or the server
    /// closes the connection (`None`).
    pub(super) async fn relay_either<T>(
        &mut self,
        work: impl Future<Output = T>,
        condition: fn(&Conversation) -> bool,
    ) -> Result<Option<Option<T>>, End> {
        let (mut orders, was_open) = (self.orders.clone(), self.has_open_server());
        let (mut changed, mut work) = (pin!(orders.changed()), pin!(work));
        poll_fn(|context| {
            if changed.as_mut().poll(context).is_ready() {
                return Poll::Ready(Ok(None));
            }
            self.move_bytes(context)?;
            if was_open && !self.has_open_server() {
                return Poll::Ready(Ok(None));
            }
            if condition(&self.conversation) {
                return Poll::Ready(Ok(Some(None)));
            }
            work.as_mut().poll(context).map(|result| Ok(Some(Some(result))))
        })
        .await
    }

    fn has_open_server(&self) -> bool {
        self.server.as_ref().is_some_and(|server| !server.is_closed)
    }

    /// Receives and sends until both sockets would block, or the buffers are full.
    fn move_bytes(&mut self, context: &mut Context<'_>) -> Result<(), End> {
        if self.conversation.identity.as_ref().is_some_and(|identity| identity.poll_flush(context)) {
            self.conversation.flush_cache();
        }
        loop {
            let had_room = [self.conversation.wants_requests(), self.conversation.wants_replies()];
            let has_received = self.receive(context);
            self.conversation.advance()?;
            let has_refused = self.time_the_hold(context)?;
            let conversation = &mut self.conversation;
            self.client.send(context, &mut conversation.to_client);
            self.server.iter_mut().for_each(|server| server.send(context, &mut conversation.to_server));
            // Each socket that there is room for must have been polled to no avail, or it would not wake the task.
            let has_room = [conversation.wants_requests(), conversation.wants_replies()];
            if !has_received && !has_refused && has_room == had_room {
                break;
            }
        }
        self.count();
        self.conversation.shrink();
        self.check_end()
    }

    fn receive(&mut self, context: &mut Context<'_>) -> bool {
        let conversation = &mut self.conversation;
        let mut has_received = false;
        // The server comes first, so that no request is sent to one that is known to be gone.
        if let Some(server) = self.server.as_mut().filter(|_| conversation.wants_replies()) {
            has_received = server.receive(context, &mut conversation.from_server);
            if server.is_closed {
                conversation.gate = Gate::Shut;
            }
        }
        if conversation.wants_requests() && self.client.receive(context, &mut conversation.from_client) {
            (has_received, conversation.has_client_closed) = (true, self.client.is_closed);
            if !self.is_timing && !self.client.is_closed {
                (self.asked_at, self.is_timing) = (Instant::now(), true);
            }
        }
        has_received
    }

    /// Refuses the requests that have waited too long for a master. Returns true if it has.
    fn time_the_hold(&mut self, context: &mut Context<'_>) -> Result<bool, End> {
        let conversation = &mut self.conversation;
        let is_held = matches!(conversation.gate, Gate::Shut | Gate::Draining);
        let is_abandoned = || !conversation.is_answered() && self.orders.borrow().route.master.is_none();
        if !is_held || !(conversation.is_waiting() || is_abandoned()) {
            if let Some((since, _)) = self.hold_timer.take().filter(|_| self.has_had_server) {
                METRICS.held.observe(since.elapsed().as_secs_f64());
            }
            return Ok(false);
        }
        let limit = self.shared.config.tuning.borrow().hold_timeout;
        let (_, timer) = self.hold_timer.get_or_insert_with(|| (Instant::now(), Box::pin(sleep(limit))));
        if timer.as_mut().poll(context).is_pending() {
            return Ok(false);
        }
        self.hold_timer = None;
        if is_abandoned() {
            return Err(End::Unanswered);
        }
        if conversation.is_answered() {
            METRICS.hold_timeouts.inc();
            conversation.refuse_waiting(limit);
        }
        Ok(true)
    }

    fn count(&mut self) {
        let conversation = &mut self.conversation;
        if conversation.forwarded > 0 {
            METRICS.requests.inc_by(std::mem::take(&mut conversation.forwarded));
        }
        if self.is_timing && conversation.is_answered() && !conversation.is_waiting() {
            METRICS.latency.observe(self.asked_at.elapsed().as_secs_f64());
            self.is_timing = false;
        }
        self.is_timing &= !conversation.may_block();
    }

    fn check_end(&self) -> Result<(), End> {
        let conversation = &self.conversation;
        match conversation.end {
            _ if self.client.is_broken => Err(End::Closed),
            Some(end) if conversation.is_answered() || conversation.is_blocked() => Err(end),
            // A client that has only stopped sending gets its replies. One that blocks must not take an element along.
            _ if self.client.is_closed && !conversation.can_still_answer() => Err(End::Closed),
            _ => Ok(()),
        }
    }
}
