//! Watches one value: the first row of a query, or something in an HTTP reply. Each change is an event.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use pitot_connect::{Fault, Statement};
use pitot_model::definition::{Existing, HttpRequest, SqlWatch};
use pitot_model::text::{Template, note};
use pitot_model::{JsonMap, digest};
use pitot_template::Scope;
use serde_json::{Value, json};

use super::sql::{cell_text, column as cell, prompts};
use super::watch_memory::{Identity, WatchFindings, WatchMemory};
use super::watcher::{Round, Watcher};
use crate::permanent;
use crate::sensors::http;

/// Holds how many changes there have been, and the digest of the latest value.
const LATEST: &str = "value";
/// A longer value is left out of an event's `extra`.
const VALUE_BYTES: usize = 16 * 1024;

struct Reading {
    /// What is compared.
    value: String,
    label: String,
    extra: JsonMap,
}

/// Runs `round` every interval, and at once when `prompts` yields.
pub async fn poll<F>(watcher: &Watcher, prompts: impl Stream<Item = ()>, round: impl Fn() -> F)
where
    F: Future<Output = Result<Round, Fault>>,
{
    let mut prompts = std::pin::pin!(prompts.ready_chunks(1_024).chain(futures::stream::pending()));
    loop {
        _ = tokio::time::timeout_at(watcher.after_round(round().await), prompts.next()).await;
    }
}

/// While there is no value, `reading` says what there is. That is no change, and the first value after it is one.
async fn compare(
    watcher: &Watcher,
    watch_memory: &WatchMemory<'_>,
    reading: Result<Reading, String>,
) -> Result<Round, Fault> {
    let latest = watch_memory.recall(LATEST).await?;
    let Reading { value, label, extra } = match reading {
        Ok(reading) => reading,
        Err(seen) => {
            watch_memory
                .record(Vec::new(), Vec::from_iter(latest.is_none().then(|| (LATEST.to_owned(), "0:".to_owned()))))
                .await;
            return Ok(Round { seen, trouble: None, requests: 1 });
        }
    };
    let (changes, known) = latest.as_deref().and_then(|latest| latest.split_once(':')).unwrap_or_default();
    let fingerprint = digest([value.as_str()]);
    // The count makes a value that comes back a new event.
    let count = changes.parse().unwrap_or(0u64) + u64::from(known != fingerprint);
    let version = format!("{count}:{fingerprint}");
    let mut compared =
        watch_memory.compare(vec![()], |()| Identity { key: LATEST.to_owned(), version: version.clone() }).await?;
    if let Some(unknown) = compared.unknown.pop() {
        let silent = latest.is_none() && watcher.watch.existing == Existing::Skip;
        let news = WatchFindings { identity: unknown.identity, silent, label, extra: Ok(extra) };
        compared.rejected = watch_memory.record(vec![news], vec![(LATEST.to_owned(), version)]).await;
    }
    let trouble =
        compared.rejected.pop().map(|_| "the value gave no event; `pitot events dead-letters` says why".to_owned());
    let shown: String = watcher.services.clients.vault().mask(&value).chars().take(200).collect();
    Ok(Round { seen: note(&shown).into(), trouble, requests: 1 })
}

pub async fn watch_query(watcher: Arc<Watcher>, sql: SqlWatch) {
    let watch_memory = match WatchMemory::new(&watcher, sql.partition_column.is_some()) {
        Ok(watch_memory) => watch_memory,
        Err(fault) => return watcher.give_up(fault).await,
    };
    watcher.seeks(format!("a change of the first row from {}: {}", sql.conn, sql.query.trim()));
    let clients = &watcher.services.clients;
    let endpoint = watcher.services.endpoint("sql", sql.conn.clone());
    let round = || async {
        let statement = Statement::plain(&sql.query, clients.dialect(&sql.conn)?)?;
        let row = endpoint.request(clients.sql(&sql.conn).await?.read(&statement, 1)).await?.pop();
        let reading = row.map(|row| {
            let extra = row.to_object();
            let cells = Vec::from_iter(row.values.iter().map(cell_text));
            let label = sql.partition_column.as_ref().map(|column| cell(&extra, column).map(cell_text));
            Ok::<_, Fault>(Reading {
                value: json!(row.values).to_string(),
                label: label.transpose()?.unwrap_or(cells.join(" ")),
                extra,
            })
        });
        compare(&watcher, &watch_memory, reading.transpose()?.ok_or("no rows".to_owned())).await
    };
    poll(&watcher, prompts(&watcher, &sql), round).await;
}

pub async fn watch_url(watcher: Arc<Watcher>, request: HttpRequest, value: Option<String>) {
    let watch_memory = match WatchMemory::new(&watcher, false) {
        Ok(watch_memory) => watch_memory,
        Err(fault) => return watcher.give_up(fault).await,
    };
    let services = &watcher.services;
    let round = || async {
        // Rendered each round, since a variable may have changed.
        let scope = Scope::bare(services.vault.clone());
        let target = http::Target::new(&request, &scope)?;
        watcher.seeks(format!("a change of {} at {}", value.as_deref().unwrap_or("the ETag or body"), target.request));
        let reply = services.endpoint("http", target.endpoint(services)).request(target.fetch(services)).await?;
        let names = reply.names();
        let etag = names["headers"].get("etag").cloned();
        let found = match &value {
            _ if !target.accepts(&reply) => Value::Null,
            Some(source) => scope
                .expression(&Template(source.clone()))
                .and_then(|value| value.evaluate(&names))
                .map_err(permanent)?,
            None => etag.clone().unwrap_or(json!(reply.body)),
        };
        let reading = (!found.is_null()).then(|| {
            let label = cell_text(&found);
            let fields = [("status", json!(reply.status)), ("etag", json!(etag)), ("value", found)];
            let fields = fields.into_iter().filter(|(name, _)| *name != "value" || label.len() <= VALUE_BYTES);
            Reading {
                extra: fields.map(|(name, value)| (name.to_owned(), value)).collect(),
                value: label.clone(),
                label,
            }
        });
        compare(
            &watcher,
            &watch_memory,
            reading.ok_or_else(|| format!("no value in {}", http::excerpt(&reply, services))),
        )
        .await
    };
    poll(&watcher, futures::stream::empty(), round).await;
}
