//! The ends of standalone waits as server-sent events. One connection serves all the waits that its caller can see.

use std::sync::Arc;

use axum::Extension;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::Stream;
use pitot_bus::Notice;
use pitot_client::api::StandaloneWait;
use pitot_model::record::Scope;
use pitot_model::sealed;
use pitot_store::StoredWait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::standalone_waits::{REREAD_INTERVAL, only_owner};
use super::{State, sse};
use crate::Server;
use crate::auth::Caller;
use crate::extract::Query;
use crate::openapi::{Operation, Output};
use crate::problem::Problem;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    /// For clients that cannot send `Last-Event-ID`.
    after: Option<String>,
}

pub async fn follow(
    server: State,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Query(resume): Query<Resume>,
) -> Result<EndStream, Problem> {
    let start = start_position(&server, &headers, resume.after).await?;
    let owner = only_owner(&caller, Scope::Read).map(str::to_owned);
    let server = server.0;
    let events = end_events(server.clone(), owner, start);
    Ok(EndStream(sse::respond(server, caller, start, events)))
}

fn end_events(server: Arc<Server>, owner: Option<String>, start: u64) -> impl Stream<Item = sse::Batch> {
    async_stream::stream! {
        let mut position = start;
        let mut notices = server.bus.notices();
        loop {
            notices.skip_arrived();
            let ends = server.store.wait_ends_after(position).await?;
            if ends.is_empty() {
                _ = tokio::time::timeout(REREAD_INTERVAL, notices.until(tells_of_an_end)).await;
            }
            for end in ends {
                position = end.end_number;
                if owner.is_none() || owner.as_ref() == Some(&end.record.owner) {
                    yield Ok::<_, pitot_store::Error>(event_of(&server, end));
                }
            }
        }
    }
}

fn tells_of_an_end(notice: &Notice) -> bool {
    matches!(notice, Notice::WaitsEnded(ended) if ended.iter().any(|attempt| attempt.standalone_wait().is_some()))
}

/// The middleware that masks replies does not see into a stream, so each event is masked here.
fn event_of(server: &Server, mut end: StoredWait) -> String {
    sealed::edit_texts(&mut end.record.output, &mut sealed::hide);
    let mut data = serde_json::json!(StandaloneWait::from(end.record));
    server.mask_feed_entry(&mut data);
    let mut event = String::new();
    sse::add_event(&mut event, end.end_number, &data.to_string());
    event
}

/// Returns the number of the end after which to send. Fails if the ends after the caller's last one are not all kept.
async fn start_position(server: &Server, headers: &HeaderMap, after: Option<String>) -> Result<u64, Problem> {
    let store = server.store.unlimited();
    let latest = store.last_wait_end().await?;
    let Some(position) = sse::resumed_position(headers, after, latest)? else { return Ok(latest) };
    let next = store.wait_ends_after(position).await?.first().map_or(latest + 1, |end| end.end_number);
    if position > 0 && next > position + 1 {
        let detail = format!("the ends after {position} are no longer kept; 0 gives all that are");
        return Err(Problem::new(StatusCode::GONE, detail));
    }
    Ok(position)
}

pub struct EndStream(Response);

impl IntoResponse for EndStream {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Output for EndStream {
    fn describe(operation: &mut Operation<'_>) {
        let description = "Server-sent events, each with a wait that has ended as its data";
        operation.returns::<StandaloneWait>("200", "text/event-stream", description);
    }
}
