//! Publishes, lists and replays dataset events, and lists dead letters.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use pitot_client::api::{Done, LedgerEntry, Page, Publication, Published, Replay};
use pitot_model::JsonMap;
use pitot_model::record::{AuditAction, AuditEntry, DeadLetter, Event, EventSeq, NewEvent, Origin, REPLAY_SOURCE};
use pitot_model::text::suggest;
use pitot_store::{EventFilter, read_bounded};
use schemars::JsonSchema;
use serde::Deserialize;

use super::State;
use crate::audit::PublishCounts;
use crate::extract::{Body, Paging, Path, Query, Raw};
use crate::ingest::fresh_identity;
use crate::lineage::{Node, arrows};
use crate::problem::{Answer, Problem};
use crate::terms::RequestId;
use crate::{Server, event_format, names};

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
    for (_, dag) in server.store.dags("", usize::MAX).await? {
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
    // SNS shows its sender no reply, so the link that confirms a subscription must reach the log.
    let objects = server
        .take_notification(&body)
        .inspect_err(|problem| tracing::warn!("bucket notification: {}", problem.detail))?;
    Ok(Json(Done { message: format!("objects to be checked: {objects}") }))
}

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    dataset: Option<String>,
    id: Option<String>,
    partition: Option<String>,
    pending_for: Option<String>,
}

pub async fn list(server: State, paging: Paging, Query(filter): Query<Filter>) -> Answer<Page<LedgerEntry>> {
    let Filter { dataset, id, partition, pending_for } = filter;
    let id = match id {
        Some(given) => Some(resolve_event_id(&server, dataset.clone(), &given).await?),
        None => None,
    };
    let filter = EventFilter { dataset, id, partition, pending_for, before: paging.numeric_cursor()? };
    let read_piece = |last: Option<&Event>, count| {
        let filter = EventFilter { before: last.map(|last| last.seq).or(filter.before), ..filter.clone() };
        let store = &server.store;
        async move { store.events(&filter, count).await }
    };
    let events = read_bounded(paging.to_read(), |event: &Event| event.body.extra.bytes(), read_piece).await?;
    let Page { items, next } = paging.bounded_page(events, |event| event.seq.to_string());
    Ok(Json(Page { items: server.ledger_view(items).await?, next }))
}

/// Returns the event id that a request means by `given`.
async fn resolve_event_id(server: &Server, dataset: Option<String>, given: &str) -> Result<String, Problem> {
    let exact = EventFilter { dataset, id: Some(given.to_owned()), partition: None, pending_for: None, before: None };
    let is_stored = async { server.store.events(&exact, 1).await.map(|events| !events.is_empty()) };
    Ok(names::resolve(given, is_stored).await?.to_owned())
}

pub async fn show(server: State, Path(seq): Path<EventSeq>) -> Answer<LedgerEntry> {
    Ok(Json(server.ledger_view(vec![event(&server, seq).await?]).await?.remove(0)))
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

async fn event(server: &Server, seq: EventSeq) -> Result<Event, Problem> {
    server.store.event(seq).await?.ok_or_else(|| Problem::not_found(format!("there is no event with seq {seq}")))
}

pub async fn dead_letters(server: State, paging: Paging) -> Answer<Page<DeadLetter>> {
    let letters = server.store.dead_letters(paging.numeric_cursor()?.unwrap_or(u64::MAX), paging.to_read()).await?;
    let Page { items, next } = paging.page(letters, |(id, _)| id.to_string());
    Ok(Json(Page { items: items.into_iter().map(|(_, letter)| letter).collect(), next }))
}
