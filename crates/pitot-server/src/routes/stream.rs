//! The feed as server-sent events. Each subscriber goes at its own pace, so a slow one holds nothing up.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures::Stream;
use pitot_bus::Notice;
use pitot_client::api::{Position, StreamEvent};
use pitot_model::record::{FeedItem, Scope};
use pitot_model::{DagId, DatasetName};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{State, sse};
use crate::Server;
use crate::auth::Caller;
use crate::extract::Query;
use crate::openapi::{Operation, Output};
use crate::problem::{Answer, Problem};
use crate::shared_feed::FeedPage;

/// The longest that `await_change` waits. It is short because settings, and what waits see, change without a feed
/// entry.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A batch ends with the event that takes it past this.
const BATCH_BYTES: usize = 64 * 1024;
const KINDS: [&str; 5] = ["dataset", "run", "task", "alert", "dead_letter"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// For clients that cannot send `Last-Event-ID`.
    after: Option<String>,
    kind: Option<String>,
    dag: Option<String>,
    dataset: Option<String>,
}

impl Filter {
    fn passes(&self, item: &FeedItem) -> bool {
        let (dag, dataset) = match item {
            FeedItem::Dataset(event) => (None, Some(&event.body.dataset)),
            FeedItem::Run(run) => (Some(&run.dag), None),
            FeedItem::Task(task) => (Some(&task.dag), None),
            FeedItem::Alert(alert) => (alert.dag.as_ref(), alert.dataset.as_ref()),
            FeedItem::DeadLetter(_) => (None, None),
        };
        let named = [(&self.dag, dag.map(DagId::as_name)), (&self.dataset, dataset.map(DatasetName::as_name))];
        let is_named = named
            .iter()
            .any(|(wanted, own)| wanted.is_some() && wanted.as_deref().map(str::trim) == own.map(|name| name.trim()));
        (is_named || named.iter().all(|(wanted, _)| wanted.is_none()))
            && self.kind.as_ref().is_none_or(|kinds| kinds.split(',').any(|kind| kind == item.topic()[0]))
    }
}

pub async fn follow(
    server: State,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Query(filter): Query<Filter>,
) -> Result<EventStream, Problem> {
    if let Some(unknown) = filter.kind.iter().flat_map(|kinds| kinds.split(',')).find(|kind| !KINDS.contains(kind)) {
        return Err(Problem::invalid(format!("{unknown:?} is no kind of event; there are {}", KINDS.join(", "))));
    }
    let start = start_position(&server, &headers, filter.after.clone()).await?;
    let server = server.0;
    let events = feed_events(server.clone(), caller.clone(), filter, start);
    Ok(EventStream(sse::respond(server, caller, start, events)))
}

fn feed_events(server: Arc<Server>, caller: Caller, filter: Filter, start: u64) -> impl Stream<Item = sse::Batch> {
    async_stream::stream! {
        let mut position = start;
        let turns = &server.shared.turns;
        let mut subscription = server.shared.feed.subscribe(server.store.unlimited(), turns);
        loop {
            let page = subscription.page_after(position).await?;
            let is_wanted = page.after(position).iter().any(|shared| filter.passes(&shared.entry.item));
            if !is_wanted {
                position = page.last;
                continue;
            }
            // DAGs may have come, gone or changed their project since the stream began.
            let current = match server.is_limited() {
                true => Arc::new(turns.run(server.for_caller(&caller, Scope::Read)).await?),
                false => server.clone(),
            };
            while position < page.last {
                let batch = match page.is_long() {
                    true => turns.run(async { next_batch(&current, &filter, &page, &mut position) }).await,
                    false => next_batch(&current, &filter, &page, &mut position),
                };
                if !batch.is_empty() {
                    yield Ok::<_, pitot_store::Error>(batch);
                }
            }
        }
    }
}

/// Returns the next events of `page` that the subscriber wants and may see. Moves `position` past those it has tested.
fn next_batch(server: &Server, filter: &Filter, page: &FeedPage, position: &mut u64) -> String {
    let installation = server.store.installation();
    let mut batch = String::new();
    for shared in page.after(*position) {
        let entry = &shared.entry;
        *position = entry.position;
        if !filter.passes(&entry.item) || !server.sees_feed_item(&entry.item) {
            continue;
        }
        let json = shared.json(installation);
        if server.may_need_masking(json) {
            let mut data = entry.cloud_event(installation);
            server.mask_feed_entry(&mut data);
            sse::add_event(&mut batch, entry.position, &data.to_string());
        } else {
            sse::add_event(&mut batch, entry.position, json);
        }
        if batch.len() >= BATCH_BYTES {
            break;
        }
    }
    batch
}

pub struct EventStream(Response);

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Output for EventStream {
    fn describe(operation: &mut Operation<'_>) {
        operation.returns::<StreamEvent>("200", "text/event-stream", "Server-sent events, each with this as its data");
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct KnownPosition {
    /// The `position` of the answer before. Without it, the answer comes at once.
    after: Option<u64>,
}

/// Answers once something has changed, for a reader that only needs to know when to fetch again.
pub async fn await_change(server: State, Query(KnownPosition { after }): Query<KnownPosition>) -> Answer<Position> {
    let mut notices = server.bus.notices();
    if after == Some(server.store.feed_end().await?) {
        let is_change =
            |notice: &Notice| matches!(notice, Notice::FeedGrew | Notice::CatalogChanged | Notice::SecretsChanged);
        server.stop.run_until_cancelled(tokio::time::timeout(LONGEST_WAIT, notices.until(is_change))).await;
    }
    Ok(Json(Position { position: server.store.feed_end().await? }))
}

/// Returns the feed position after which to send. Fails if events after the subscriber's last one are no longer kept.
async fn start_position(server: &Server, headers: &HeaderMap, after: Option<String>) -> Result<u64, Problem> {
    let end = server.store.feed_end().await?;
    let Some(position) = sse::resumed_position(headers, after, end)? else { return Ok(end) };
    let next = server.store.unlimited().feed_after(position).await?.first().map_or(end + 1, |entry| entry.position);
    match position > 0 && next > position + 1 {
        true => Err(Problem::new(
            StatusCode::GONE,
            format!("events after {position} are no longer kept; 0 gives all that are"),
        )),
        false => Ok(position),
    }
}
