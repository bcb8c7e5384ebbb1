//! What all streams of server-sent events share: where a subscriber resumes, how events reach it, and when they end.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use tokio::sync::mpsc;

use crate::Server;
use crate::auth::Caller;
use crate::problem::Problem;

/// After this long without an event, a comment keeps proxies from closing the connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

/// Some whole events as they are sent, or the failure that ends the stream.
pub type Batch = pitot_store::Result<String>;

/// Adds an event to a batch. `json` must be on one line. A batch goes out in one write, however many events it has,
/// which is why the streams do not use axum's `Sse`.
pub fn add_event(batch: &mut String, id: u64, json: &str) {
    batch.extend(["id: ", id.to_string().as_str(), "\ndata: ", json, "\n\n"]);
}

/// Returns the position that `Last-Event-ID`, or else `after`, names. The stream has no event past `end`.
pub fn resumed_position(headers: &HeaderMap, after: Option<String>, end: u64) -> Result<Option<u64>, Problem> {
    let last_id = headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
    let Some(last_id) = last_id.or(after).filter(|id| !id.is_empty()) else { return Ok(None) };
    match last_id.trim().parse() {
        Ok(position) if position <= end => Ok(Some(position)),
        _ => Err(Problem::invalid(format!("{last_id:?} is not the id of an event of this stream"))),
    }
}

/// Sends `batches`, which follow the position `start`, until the server stops or the caller's rights end.
pub fn respond(
    server: Arc<Server>,
    caller: Caller,
    start: u64,
    batches: impl Stream<Item = Batch> + Send + 'static,
) -> Response {
    let (sender, mut receiver) = mpsc::channel::<Batch>(1);
    // Nothing polls the body of a subscriber who has stalled. A read that stopped halfway there would keep its lock or
    // its connection for good, so a task of its own does the reading.
    tokio::spawn(async move {
        tokio::select! {
            biased;
            () = server.stop.cancelled() => {}
            () = server.revoked(caller) => {}
            () = sender.closed() => {}
            () = forward(batches, &sender) => {}
        }
    });
    let connected = futures::stream::iter([Ok(": connected\n\n".to_owned())]);
    let body = connected.chain(futures::stream::poll_fn(move |context| receiver.poll_recv(context)));
    let headers = [
        ("content-type", "text/event-stream".to_owned()),
        ("cache-control", "no-cache".to_owned()),
        ("pitot-position", start.to_string()),
        // Without this header, nginx holds events back until they fill its buffer.
        ("x-accel-buffering", "no".to_owned()),
    ];
    (headers, Body::from_stream(body)).into_response()
}

/// Waits for the subscriber only between two batches, when `batches` holds nothing that others need.
async fn forward(batches: impl Stream<Item = Batch>, sender: &mpsc::Sender<Batch>) {
    let mut batches = pin!(batches);
    while !sender.is_closed() {
        match tokio::time::timeout(LONGEST_SILENCE, batches.next()).await {
            Ok(Some(batch)) => _ = sender.send(batch).await,
            Ok(None) => return,
            Err(_) => _ = sender.try_send(Ok(":\n\n".to_owned())),
        }
    }
}
