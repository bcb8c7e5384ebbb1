//! PostgreSQL's notifications.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};

const PAUSE: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Never ends. Failures go unreported, since the reads that it prompts meet the same ones.
pub(super) fn listen(options: PgConnectOptions, channel: String) -> BoxStream<'static, ()> {
    let prompts = async_stream::stream! {
        loop {
            match subscribe(options.clone(), &channel).await {
                Ok(mut listener) => {
                    // Whatever was sent before now is lost.
                    yield;
                    while let Ok(Some(_)) = listener.try_recv().await {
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

async fn subscribe(options: PgConnectOptions, channel: &str) -> Result<PgListener, sqlx::Error> {
    let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(CONNECT_TIMEOUT).connect_lazy_with(options);
    let mut listener = PgListener::connect_with(&pool).await?;
    listener.eager_reconnect(false);
    listener.listen(channel).await?;
    Ok(listener)
}
