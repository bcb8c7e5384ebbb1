//! PostgreSQL's notifications.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use pitot_postgres::{Connection, Settings};

use crate::Dialect;

const PAUSE: Duration = Duration::from_secs(2);

/// Never ends. Failures go unreported, since the reads that it prompts meet the same ones.
pub(super) fn listen(settings: Settings, channel: String) -> BoxStream<'static, ()> {
    let prompts = async_stream::stream! {
        loop {
            match subscribe(&settings, &channel).await {
                Ok(mut connection) => {
                    // Whatever was sent before now is lost.
                    yield;
                    while connection.notification().await.is_ok() {
                        yield;
                    }
                }
                Err(error) => tracing::debug!(%error, channel, "cannot listen"),
            }
            tokio::time::sleep(PAUSE).await;
        }
    };
    // One prompt stands for all that came while the reader was busy.
    prompts.ready_chunks(4_096).map(drop).boxed()
}

async fn subscribe(settings: &Settings, channel: &str) -> pitot_postgres::Result<Connection> {
    let mut connection = Connection::open(settings).await?;
    connection.script(&format!("LISTEN {}", Dialect::Postgres.quote(channel))).await?;
    Ok(connection)
}
