//! Publishes, lists and replays dataset events, and lists dead letters.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use pitot_client::api::{Done, LedgerEntry, ListedDeadLetter, Page, Publication, Published, Replay};
use pitot_connect::Vault;
use pitot_connect::notification::{self, NotificationError};
use pitot_model::JsonMap;
use pitot_model::record::{
    AuditAction, AuditEntry, DeadLetter, Event, EventSeq, NewEvent, ObjectNotification, Origin, REPLAY_SOURCE,
    WATCH_SOURCE,
};
use pitot_model::text::suggest;
use pitot_store::{EventFilter, Matches, Piece, read_matching};
use schemars::JsonSchema;
use serde::Deserialize;

use super::State;
use crate::audit::PublishCounts;
use crate::extract::{Body, Paging, Path, Query, Raw};
use crate::ingest::fresh_identity;
use crate::lineage::{Node, arrows};
use crate::problem::{Answer, Problem};
use crate::search::SearchText;
use crate::terms::RequestId;
use crate::{Server, event_format, names};

/// How many of its replays an event names.
const REPLAYS_SHOWN: usize = 100;

/// One event or an array of them, each in Pitot's form or a CloudEvent.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes what `event_format` reads")]
pub enum Message {
    One(Publication),
    Many(Vec<Publication>),
    CloudEvent { specversion: String, id: String, source: String, r#type: String },
    CloudEvents(Vec<JsonMap>),
}

#[derive(Deserialize, JsonSchema)]
pub struct Checks {
    /// Adds a `warning` to the answer if no DAG uses the dataset of an event.
    warn: Option<bool>,
}

/// Says that no DAG uses the dataset of one of `events`, if that is so.
async fn unused_dataset(server: &Server, events: &[NewEvent]) -> Result<Option<String>, Problem> {
    let mut used = std::collections::BTreeSet::new();
    for (record, dag) in server.store.dags("", usize::MAX).await? {
        if record.runs_in_airflow() && record.missing_since.is_some() {
            // Only Airflow knows which assets this DAG uses.
            return Ok(None);
        }
        for node in arrows(&dag).into_iter().flat_map(|(from, to, _)| [from, to]) {
            if let Node::Dataset(name) = node {
                used.insert(name.to_string());
            }
        }
    }
    let unused = events.iter().map(|event| event.dataset.trim()).find(|name| !used.contains(*name));
    Ok(unused.map(|name| format!("no DAG uses the dataset {name:?}{}", suggest(name, used.iter().map(String::as_str)))))
}

pub async fn publish(
    server: State,
    Extension(counts): Extension<Arc<PublishCounts>>,
    headers: HeaderMap,
    RequestId(request): RequestId,
    Query(Checks { warn }): Query<Checks>,
    Raw(body, _): Raw<Message>,
) -> Result<(StatusCode, Json<Published>), Problem> {
    let attributes =
        headers.iter().filter(|(name, _)| name.as_str().starts_with("ce-") || name.as_str() == "content-type");
    let attributes =
        attributes.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    let events = event_format::parse(&body, &Vec::from_iter(attributes), &request.unwrap_or_else(fresh_identity))?;
    let warning = if warn == Some(true) { unused_dataset(&server, &events).await? } else { None };
    let published = server.publish(server.clients.vault().seal_events(events), counts.entry_for(&server)).await?;
    let published = Published { warning, ..published };
    Ok((if published.accepted > 0 { StatusCode::CREATED } else { StatusCode::OK }, Json(published)))
}

pub async fn notify(server: State, Raw(body, _): Raw<JsonMap>) -> Answer<Done> {
    Ok(Json(take_notification(&server, notification::s3::parse(&body))?))
}

/// Passes on the objects of a bucket notification.
pub fn take_notification(
    server: &Server,
    parsed: Result<Vec<ObjectNotification>, NotificationError>,
) -> Result<Done, Problem> {
    // A cloud shows its users no reply, so a refusal must reach the log. So must SNS's link that confirms a subscription.
    let objects =
        parsed.inspect_err(|error| tracing::warn!("bucket notification: {error}")).map_err(Problem::invalid)?;
    server.pass_on(&objects);
    Ok(Done { message: format!("objects to be checked: {}", objects.len()) })
}

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// Part of the dataset, id, source, partition or a value in `extra`, such as a file's name.
    q: Option<SearchText>,
    dataset: Option<String>,
    id: Option<String>,
    partition: Option<String>,
    pending_for: Option<String>,
}

pub async fn list(server: State, paging: Paging, Query(filter): Query<Filter>) -> Answer<Page<LedgerEntry>> {
    let Filter { q, dataset, id, partition, pending_for } = filter;
    let id = match id {
        Some(given) => Some(resolve_event_id(&server, dataset.clone(), &given).await?),
        None => None,
    };
    let filter = EventFilter { dataset, id, partition, pending_for, before: None };
    let weigh = |event: &Event| {
        let fits = q.as_ref().is_none_or(|search| mentions(&event.body, search, server.clients.vault()));
        fits.then(|| event.body.extra.bytes())
    };
    let indexed = match &q {
        Some(text) => server.shared.event_index.search(text, &server.store, server.clients.vault()).await?,
        None => None,
    };
    let read_piece = |before: Option<EventSeq>, count: usize| {
        let filter = EventFilter { before, ..filter.clone() };
        let store = &server.store;
        let indexed = indexed.as_ref();
        async move {
            match indexed {
                Some(indexed) => indexed.read_piece(filter, count).await,
                None => store.events(&filter, count).await.map(Piece::Rows),
            }
        }
    };
    let start = paging.numeric_cursor()?;
    let Matches { rows, next } =
        read_matching(paging.page_size(), start, |event: &Event| event.seq, weigh, read_piece).await?;
    Ok(Json(Page { items: server.ledger_view(rows).await?, next: next.map(|seq| seq.to_string()) }))
}

/// Whatever this tests must be among the texts of `Store::event_texts`, or the index would pass over matches.
fn mentions(event: &NewEvent, search: &SearchText, vault: &Vault) -> bool {
    search.is_in(&event.dataset)
        || search.is_in(&event.id)
        || search.is_in(&event.source)
        || event.partition.as_deref().is_some_and(|partition| search.is_shown_in(partition, vault))
        || search.is_shown_in_values(&event.extra, vault)
}

/// Returns the event id that a request means by `given`.
async fn resolve_event_id(server: &Server, dataset: Option<String>, given: &str) -> Result<String, Problem> {
    let exact = EventFilter { dataset, id: Some(given.to_owned()), partition: None, pending_for: None, before: None };
    let is_stored = async { server.store.events(&exact, 1).await.map(|events| !events.is_empty()) };
    Ok(names::resolve(given, is_stored).await?.to_owned())
}

pub async fn show(server: State, Path(seq): Path<EventSeq>) -> Answer<LedgerEntry> {
    let event = event(&server, seq).await?;
    let replays = server.store.replays_of(&event, REPLAYS_SHOWN).await?;
    let replays = Some(replays.iter().map(|replay| replay.seq).collect());
    Ok(Json(LedgerEntry { replays, ..server.ledger_view(vec![event]).await?.remove(0) }))
}

/// A replay is a new event, so the ledger keeps the fate of the first.
pub async fn replay(
    server: State,
    Path(seq): Path<EventSeq>,
    RequestId(request): RequestId,
    Body(Replay { dag }): Body<Replay>,
) -> Answer<Published> {
    let mut original = event(&server, seq).await?.body;
    server.clients.vault().seal_map_again(&mut original.extra);
    if let Some(id) = &dag {
        let (_, definition) = server.dag(id).await?;
        if !definition.triggered_by.as_ref().is_some_and(|condition| condition.datasets().contains(&original.dataset)) {
            return Err(Problem::invalid(format!("DAG {id} is not triggered by {}", original.dataset)));
        }
    }
    let entry = AuditEntry { dag: dag.clone(), ..server.audit_entry(AuditAction::ReplayEvent, "") };
    let entry = entry.with_detail(&format!("a copy of event {seq}"));
    let origin = Origin { ancestor_dags: Vec::new(), only_for: dag, ..original.origin };
    let source = REPLAY_SOURCE.to_owned();
    let id = format!("{seq}@{}", request.unwrap_or_else(fresh_identity));
    server.publish(vec![NewEvent { source, id, origin, ..original }], Some(entry)).await.map(Json)
}

pub(super) async fn event(server: &Server, seq: EventSeq) -> Result<Event, Problem> {
    server.store.event(seq).await?.ok_or_else(|| Problem::not_found(format!("there is no event with seq {seq}")))
}

pub async fn dead_letters(server: State, paging: Paging) -> Answer<Page<ListedDeadLetter>> {
    let letters = server.store.dead_letters(paging.numeric_cursor()?.unwrap_or(u64::MAX), paging.to_read()).await?;
    let Page { items, next } = paging.page(letters, |(id, _)| id.to_string());
    let mut listed = Vec::new();
    for (_, letter) in items {
        listed.push(ListedDeadLetter { resolved_by: resolving_event(&server, &letter).await?, letter });
    }
    Ok(Json(Page { items: listed, next }))
}

/// Returns the event that a watcher has emitted, after all, for the item of a dead letter.
async fn resolving_event(server: &Server, letter: &DeadLetter) -> Result<Option<EventSeq>, Problem> {
    let Some(missing) = &letter.missing_event else { return Ok(None) };
    Ok(server.store.event_named(&missing.dataset, WATCH_SOURCE, &missing.id).await?)
}
