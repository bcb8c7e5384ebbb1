//! What both kinds of SQL watcher share.

use std::time::Duration;

use futures::Stream;
use pitot_connect::Fault;
use pitot_model::JsonMap;
use pitot_model::definition::SqlWatch;
use serde_json::Value;

use super::watcher::Watcher;
use crate::permanent;

const LISTEN_RETRY: Duration = Duration::from_secs(5);

/// Yields for each NOTIFY on the watch's channel. Polling goes on regardless, and shows what is wrong with the
/// connection.
pub fn prompts<'a>(watcher: &'a Watcher, sql: &'a SqlWatch) -> impl Stream<Item = ()> + Send + 'a {
    async_stream::stream! {
        while let Some(channel) = &sql.listen {
            if let Ok(database) = watcher.services.clients.sql(&sql.conn).await
                && let Ok(notifications) = database.listen(channel)
            {
                for await () in notifications {
                    yield;
                }
            }
            tokio::time::sleep(LISTEN_RETRY).await;
        }
    }
}

pub fn column<'a>(row: &'a JsonMap, name: &str) -> Result<&'a Value, Fault> {
    let folded = || row.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    let known = || Vec::from_iter(row.keys().map(String::as_str)).join(", ");
    row.get(name)
        .or_else(folded)
        .ok_or_else(|| permanent(format!("the query gives no column {name}, only {}", known())))
}

pub fn cell_text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
