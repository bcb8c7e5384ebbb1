//! What all streams of server-sent events share: where a subscriber resumes, and when its stream ends.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};

use crate::Server;
use crate::auth::Caller;
use crate::problem::Problem;

/// Returns the position that `Last-Event-ID`, or else `after`, names. The stream has no event past `end`.
pub fn resumed_position(headers: &HeaderMap, after: Option<String>, end: u64) -> Result<Option<u64>, Problem> {
    let last_id = headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
    let Some(last_id) = last_id.or(after).filter(|id| !id.is_empty()) else { return Ok(None) };
    match last_id.trim().parse() {
        Ok(position) if position <= end => Ok(Some(position)),
        _ => Err(Problem::invalid(format!("{last_id:?} is not the id of an event of this stream"))),
    }
}

/// Sends `events`, which follow the position `start`, until the server stops or the caller's rights end.
pub fn respond(
    server: Arc<Server>,
    caller: Caller,
    start: u64,
    events: impl Stream<Item = pitot_store::Result<Event>> + Send + 'static,
) -> Response {
    let stopped = async move { server.stop.run_until_cancelled(server.revoked(caller)).await };
    let stream = Sse::new(events.take_until(stopped)).keep_alive(KeepAlive::default());
    // Without the second header, nginx holds events back until they fill its buffer.
    let headers = [("pitot-position", start.to_string()), ("x-accel-buffering", "no".to_owned())];
    (headers, stream).into_response()
}
