//! Reading a request's body within the size limit, the server's budget and a deadline.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::StatusCode;
use tokio::time::{Instant, timeout_at};

use super::{Response, ServerOptions, response};

/// Bytes per second below which a body runs out of time, so that a trickle cannot hold the budget.
const SLOWEST: u64 = 8 << 10;

/// A request's share of the bytes that a server holds.
pub(super) struct Lease {
    held: Arc<AtomicUsize>,
    bytes: usize,
}

impl Lease {
    pub(super) fn new(held: Arc<AtomicUsize>) -> Self {
        Self { held, bytes: 0 }
    }

    fn grow(&mut self, bytes: usize, limit: usize) -> bool {
        self.bytes += bytes;
        self.held.fetch_add(bytes, Ordering::Relaxed) + bytes <= limit
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.held.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

pub(super) enum Unread {
    TooLarge(usize),
    OverBudget(usize),
    TooSlow,
    Broken,
}

impl From<Unread> for Response {
    fn from(unread: Unread) -> Self {
        match unread {
            Unread::TooLarge(limit) => response::text(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the request body is over the limit of {limit} bytes"),
            ),
            Unread::OverBudget(limit) => response::unavailable(format!(
                "running requests hold the server's limit of {limit} bytes; try again"
            )),
            Unread::TooSlow => response::text(
                StatusCode::REQUEST_TIMEOUT,
                "the request body arrived too slowly",
            ),
            Unread::Broken => {
                response::text(StatusCode::BAD_REQUEST, "the request body is incomplete")
            }
        }
    }
}

/// Bytes are charged as they arrive: announcing a large body reserves nothing.
pub(super) async fn read_body(
    body: impl http_body::Body<Data = Bytes>,
    lease: &mut Lease,
    options: &ServerOptions,
) -> Result<Bytes, Unread> {
    let limit = options.max_body.min(options.max_held_bytes);
    if body.size_hint().lower() > limit as u64 {
        return Err(Unread::TooLarge(limit));
    }
    let mut body = pin!(body);
    let (mut first, mut joined) = (Bytes::new(), Vec::new());
    let mut started = None;
    while !body.is_end_stream() {
        let mut next = poll_fn(|cx| body.as_mut().poll_frame(cx).map_err(|_| Unread::Broken));
        // Most bodies arrive with their headers and need no timer.
        let frame = match (&mut next).now_or_never() {
            Some(frame) => frame,
            None => {
                let now = Instant::now();
                let earned =
                    *started.get_or_insert(now) + Duration::from_secs(lease.bytes as u64 / SLOWEST);
                let deadline = earned.min(now) + options.body_timeout;
                Box::pin(timeout_at(deadline, next))
                    .await
                    .map_err(|_| Unread::TooSlow)?
            }
        };
        let Some(frame) = frame else { break };
        let Ok(chunk) = frame?.into_data() else {
            continue;
        };
        if chunk.len() > limit - lease.bytes {
            return Err(Unread::TooLarge(limit));
        }
        if !lease.grow(chunk.len(), options.max_held_bytes) {
            return Err(Unread::OverBudget(options.max_held_bytes));
        }
        if lease.bytes == chunk.len() {
            first = chunk;
        } else {
            joined.extend_from_slice(&std::mem::take(&mut first));
            joined.extend_from_slice(&chunk);
        }
    }
    Ok(if joined.is_empty() {
        first
    } else {
        joined.into()
    })
}
