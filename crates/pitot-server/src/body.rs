//! Reads the body of each request before its handler runs, within limits of size and time, and within a budget of
//! memory that all requests share. A request that does not fit in the budget waits for its turn.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::auth;
use crate::connections::{BUFFER_BYTES, SILENCE_TIMEOUT};
use crate::problem::Problem;
use crate::value_count::{self, VALUES_PER_EVENT};

const MIB: usize = 1024 * 1024;
pub const BODY_BYTES: usize = 32 * MIB;
/// The limit for a request without a token. Only those that sign in have a body, which may hold a provider's long code.
const ANONYMOUS_BODY_BYTES: usize = 8 * 1024;
/// A body that arrives more slowly than this, on average, is given up.
const SLOWEST_BYTES_PER_SECOND: u64 = 16 * 1024;

const RECEIVING_BUDGET_BYTES: usize = 3 * BODY_BYTES;
const HANDLING_BUDGET_BYTES: usize = 192 * MIB;
/// How many copies of a body's text its handler may hold at once.
const COPIES_OF_TEXT: usize = 4;
/// What a parsed value takes at worst, which is as the only item of an array or an object.
const BYTES_PER_VALUE: usize = 400;

/// The memory that the bodies of all requests share.
pub struct BodyBudget {
    /// Covers the bytes of bodies that are larger than a connection's own buffer.
    receiving: Budget,
    /// Covers what handlers parse from bodies. It is reserved once a body is whole, so a slow sender holds none of it.
    handling: Budget,
}

impl Default for BodyBudget {
    fn default() -> Self {
        Self { receiving: Budget::of(RECEIVING_BUDGET_BYTES), handling: Budget::of(HANDLING_BUDGET_BYTES) }
    }
}

pub async fn read(State(budget): State<Arc<BodyBudget>>, request: Request, next: Next) -> Result<Response, Problem> {
    if request.body().is_end_stream() {
        return Ok(next.run(request).await);
    }
    let (head, body) = request.into_parts();
    let limit = if auth::is_admitted(&head.extensions) { BODY_BYTES } else { ANONYMOUS_BODY_BYTES };
    let (bytes, receiving) = receive(body, limit, &budget.receiving).await?;
    let values = match head.uri.path() {
        // Events are parsed one at a time, and each has a limit of its own.
        "/events" => bytes.len().min(VALUES_PER_EVENT),
        path if auth::is_for_attempts(path) => value_count::check_outside_strings(&bytes)?,
        _ => value_count::check_body(&bytes)?,
    };
    let handling = budget.handling.reserve(bytes.len() * COPIES_OF_TEXT + values * BYTES_PER_VALUE).await?;
    let is_large = receiving.is_some();
    let answer = async move {
        let response = next.run(Request::from_parts(head, Body::from(bytes))).await;
        drop((receiving, handling));
        response
    };
    if is_large {
        // What a handler has begun may go on after its client hangs up, and must keep its part of the budget.
        return tokio::spawn(answer).await.map_err(Problem::unavailable);
    }
    Ok(answer.await)
}

/// Returns the whole body, and the part of the budget that it holds.
async fn receive(
    body: Body,
    limit: usize,
    budget: &Budget,
) -> Result<(Vec<u8>, Option<OwnedSemaphorePermit>), Problem> {
    let expected_bytes = body.size_hint().upper().unwrap_or(u64::MAX).min(limit as u64) as usize;
    let too_slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving, or arrives too slowly");
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    let mut reservation = None;
    let mut began = Instant::now();
    loop {
        let time_earned = Duration::from_secs(bytes.len() as u64 / SLOWEST_BYTES_PER_SECOND);
        let deadline = Instant::now().min(began + time_earned) + SILENCE_TIMEOUT;
        let Some(chunk) = tokio::time::timeout_at(deadline, chunks.next()).await.map_err(too_slow)? else {
            return Ok((bytes, reservation));
        };
        let chunk = chunk.map_err(|error| Problem::invalid(format!("the body cannot be read: {error}")))?;
        let length = bytes.len() + chunk.len();
        if length > limit {
            let detail = format!("the body is past the limit of {limit} bytes");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        if length > BUFFER_BYTES && reservation.is_none() {
            reservation = Some(budget.reserve(expected_bytes).await?);
            bytes.reserve_exact(expected_bytes.saturating_sub(bytes.len()));
            // The wait for the budget is not the sender's slowness.
            began = Instant::now();
        }
        bytes.extend_from_slice(&chunk);
    }
}

/// A number of bytes of memory, which requests reserve in the order that they ask.
struct Budget {
    total_bytes: usize,
    free_bytes: Arc<Semaphore>,
}

impl Budget {
    fn of(total_bytes: usize) -> Self {
        Self { total_bytes, free_bytes: Arc::new(Semaphore::new(total_bytes)) }
    }

    /// Waits until `bytes` are free. A request for more than the whole budget reserves all of it.
    async fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
        let permits = bytes.min(self.total_bytes) as u32;
        self.free_bytes.clone().acquire_many_owned(permits).await.map_err(Problem::unavailable)
    }
}
