//! Watches the first row of a query that has no cursor. Each change of the row is an event.

use futures::future::BoxFuture;
use pitot_connect::Statement;
use pitot_model::definition::SqlWatch;
use serde_json::json;

use super::source::WatchedSource;
use super::sql::{cell_text, column, prompts};
use super::value::{Sample, compare};
use super::watch_memory::WatchMemory;
use super::watcher::Watcher;

pub struct FirstRowWatch(pub SqlWatch);

impl FirstRowWatch {
    async fn run<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) {
        let sql = &self.0;
        watcher.seeks(format!("a change of the first row from {}: {}", sql.conn, sql.query.trim()));
        let clients = &watcher.services.clients;
        let endpoint = watcher.services.endpoint("sql", sql.conn.clone());
        let round = || async {
            let database = clients.sql(&sql.conn).await?;
            let statement = Statement::plain(&sql.query, database.dialect())?;
            let row = endpoint.request(database.read(&statement, 1)).await?.pop();
            let sample = match row {
                None => Sample::Absent("no rows".to_owned()),
                Some(row) => {
                    let extra = row.to_object();
                    let label = match &sql.partition_column {
                        Some(name) => cell_text(column(&extra, name)?),
                        None => Vec::from_iter(row.values.iter().map(cell_text)).join(" "),
                    };
                    Sample::Present { value: json!(row.values).to_string(), label, extra }
                }
            };
            compare(watcher, &watch_memory, sample).await
        };
        watcher.poll(prompts(watcher, sql), round).await;
    }
}

impl WatchedSource for FirstRowWatch {
    fn watch<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) -> BoxFuture<'a, ()> {
        Box::pin(self.run(watcher, watch_memory))
    }

    fn label_is_partition(&self) -> bool {
        self.0.partition_column.is_some()
    }
}
