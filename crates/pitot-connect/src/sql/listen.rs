//! Listens to a PostgreSQL channel, and reconnects when the session is lost.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use pitot_postgres::{Connection, Settings};

use crate::Dialect;

const RECONNECT_PAUSE: Duration = Duration::from_secs(2);

/// Returns an endless stream that yields whenever the caller should run its query again. Failures are not reported,
/// since that query will meet the same ones.
pub(super) fn listen(settings: Settings, channel: String) -> BoxStream<'static, ()> {
    let wakeups = async_stream::stream! {
        loop {
            match subscribe(&settings, &channel).await {
                Ok(mut connection) => {
                    // Notifications from before this subscription were missed, so the caller must check now.
                    yield;
                    while connection.notification().await.is_ok() {
                        yield;
                    }
                }
                Err(error) => tracing::debug!(%error, channel, "cannot listen"),
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    };
    // All the notifications that came while the caller was busy become one item.
    wakeups.ready_chunks(4_096).map(drop).boxed()
}

async fn subscribe(settings: &Settings, channel: &str) -> pitot_postgres::Result<Connection> {
    let mut connection = Connection::open(settings).await?;
    connection.script(&format!("LISTEN {}", Dialect::Postgres.quote(channel))).await?;
    Ok(connection)
}
