//! An open `MULTI`, and how to open the same on the next server.

use crate::conversation::Reply;
use crate::resp::Batch;

/// The most bytes of requests that are kept. A larger transaction must end before a handover.
pub const LARGEST: usize = 1 << 20;

/// The requests since `MULTI`.
pub struct Transaction {
    /// `MULTI` and all that has followed it. Absent once that has become too large.
    requests: Option<Batch>,
    /// The number of elements that the reply to `EXEC` will have.
    queued: usize,
    /// The elements of that reply that are not plain, by index.
    special: Vec<(usize, Reply)>,
    /// The server has refused to queue a command, so `EXEC` must fail.
    pub is_spoiled: bool,
}

impl Transaction {
    /// Returns the transaction that this request opens.
    pub fn new(multi: &[u8]) -> Self {
        let mut requests = Batch::default();
        requests.add_encoded(multi);
        Self { requests: Some(requests), queued: 0, special: vec![], is_spoiled: false }
    }

    /// Keeps a request, or notes that it was too large to have been kept.
    pub fn record(&mut self, request: Option<&[u8]>) {
        match self.requests.as_mut().zip(request) {
            Some((requests, request)) if requests.bytes.len() + request.len() <= LARGEST => {
                requests.add_encoded(request)
            }
            _ => self.requests = None,
        }
    }

    /// Notes a queued command, whose reply comes with that to `EXEC`.
    pub fn queue(&mut self, reply: Reply) {
        if !matches!(reply, Reply::Plain) {
            self.special.push((self.queued, reply));
        }
        self.queued += 1;
    }

    /// Returns true if it can be opened again on another server.
    pub fn is_portable(&self) -> bool {
        self.requests.is_some()
    }

    /// Returns true if nothing but `MULTI` has been sent.
    pub fn is_empty(&self) -> bool {
        self.requests.as_ref().is_some_and(|requests| requests.count == 1)
    }

    /// Returns what the reply to `EXEC` means.
    pub fn into_reply(self) -> Reply {
        if self.special.is_empty() { Reply::Plain } else { Reply::Exec { count: self.queued, special: self.special } }
    }

    /// Returns the requests that open it again.
    pub fn again(self) -> Option<Batch> {
        let mut requests = self.requests?;
        if self.is_spoiled {
            // The next server may queue what this one has refused, as for a lack of memory.
            requests.add(&["redisop-spoil-transaction"]);
        }
        Some(requests)
    }
}
