//! Reads the body of a review within limits of size and time, so that no client can hold up or starve the others.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// A review holds the old object and the new, and the API server takes up to 3 MiB of each.
const LARGEST: usize = 7 << 20;
/// A review up to this size is always read, and is quick enough to process without a separate thread.
const LARGEST_USUAL: usize = 64 << 10;
/// The limit on `,`, `:` and `[`, one of which precedes each JSON value. A decoded value takes many times the memory of
/// its text.
const MOST_SEPARATORS: usize = 200_000;
const TIMEOUT: Duration = Duration::from_secs(5);

/// One permit for each byte that all large reviews together may hold in memory.
static ROOM: Semaphore = Semaphore::const_new(4 * LARGEST);
/// Lets only one large review be processed at a time, since parsing it can take many times its size.
static WORKER: Semaphore = Semaphore::const_new(1);

/// The HTTP status and message for a request that gets no verdict.
pub type Refusal = (StatusCode, String);

/// A request's body. A large one holds its share of the memory limit until it is dropped.
pub struct Received {
    bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl Received {
    /// Reads the body. Fails if it is too large or too slow, or if other large reviews hold too much memory.
    pub async fn from(body: Body) -> Result<Self, Refusal> {
        let late = |_| (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {TIMEOUT:?}"));
        timeout(TIMEOUT, Self::read(body)).await.map_err(late)?
    }

    async fn read(mut body: Body) -> Result<Self, Refusal> {
        let mut received = Self { bytes: vec![], room: None };
        let check_size = |size: u64| match size <= LARGEST as u64 {
            true => Ok(()),
            false => Err((StatusCode::PAYLOAD_TOO_LARGE, format!("a review may have {} MiB", LARGEST >> 20))),
        };
        check_size(body.size_hint().lower())?;
        let mut separators = 0;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
            let Some(chunk) = frame.data_ref() else { continue };
            check_size((received.bytes.len() + chunk.len()) as u64)?;
            separators += chunk.iter().filter(|byte| matches!(byte, b',' | b':' | b'[')).count();
            if separators > MOST_SEPARATORS {
                return Err((
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("a review may have {MOST_SEPARATORS} keys and values"),
                ));
            }
            received.bytes.extend_from_slice(chunk);
            if received.is_large() {
                let room = ROOM.try_acquire_many(chunk.len().try_into().unwrap_or(u32::MAX)).map_err(|_| busy())?;
                match &mut received.room {
                    Some(held) => held.merge(room),
                    None => received.room = Some(room),
                }
            }
        }
        Ok(received)
    }

    fn is_large(&self) -> bool {
        self.bytes.len() > LARGEST_USUAL
    }

    /// Runs `work` on the body. A large body is processed on another thread, so that other requests are not held up.
    pub async fn process<T: Send + 'static>(
        self,
        work: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<(Self, T), Refusal> {
        if !self.is_large() {
            let outcome = work(&self.bytes);
            return Ok((self, outcome));
        }
        let turn = timeout(TIMEOUT, WORKER.acquire()).await.map_err(|_| busy())?;
        let task = tokio::task::spawn_blocking(move || {
            let outcome = work(&self.bytes);
            drop(turn);
            (self, outcome)
        });
        task.await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }
}

fn busy() -> Refusal {
    (StatusCode::TOO_MANY_REQUESTS, "too many large reviews at once".to_owned())
}
