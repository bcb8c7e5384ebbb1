//! Subscribing to events.

use std::time::Duration;

use eventsource_stream::Eventsource;
use futures::{Stream, StreamExt};
use reqwest::Response;

use crate::api::StreamEvent;
use crate::{Client, Error, Result};

pub(crate) const RECONNECT_AFTER: Duration = Duration::from_millis(500);

/// Which events of the feed to receive. With both `dag` and `dataset`, an event need match only one of them.
#[derive(Clone, Debug, Default)]
pub struct Subscription {
    /// The id of the last event that was handled. Without one, only new events come.
    pub after: Option<String>,
    /// Any of `dataset`, `run`, `task`, `alert` and `dead_letter`. Empty means all.
    pub kinds: Vec<String>,
    /// Selects the runs, tasks and alerts of this DAG.
    pub dag: Option<String>,
    /// Selects the events and alerts of this dataset.
    pub dataset: Option<String>,
}

impl Client {
    /// Returns the feed's events in order, from the moment that this returns. The stream reconnects by itself and
    /// misses nothing.
    pub async fn subscribe(
        &self,
        mut subscription: Subscription,
    ) -> Result<impl Stream<Item = Result<StreamEvent>> + use<>> {
        let client = self.clone();
        let mut response = self.open(&mut subscription).await?;
        Ok(async_stream::try_stream! {
            loop {
                let mut events = response.bytes_stream().eventsource();
                while let Some(Ok(event)) = events.next().await {
                    subscription.after = Some(event.id);
                    yield serde_json::from_str(&event.data).map_err(|error| Error::Unexpected(error.to_string()))?;
                }
                response = client.reopen(&mut subscription).await?;
            }
        })
    }

    /// Connects, and stores in `subscription` the position from which a reconnection must go on.
    async fn open(&self, subscription: &mut Subscription) -> Result<Response> {
        let Subscription { after, kinds, dag, dataset } = subscription;
        let kinds = (!kinds.is_empty()).then(|| kinds.join(","));
        let call =
            self.get(&["stream"]).query("kind", kinds).query("dag", dag.as_ref()).query("dataset", dataset.as_ref());
        let response = call.query("after", after.as_ref()).response().await?;
        let position = response.headers().get("pitot-position").and_then(|value| value.to_str().ok());
        *after = position.map(str::to_owned).or(after.take());
        Ok(response)
    }

    async fn reopen(&self, subscription: &mut Subscription) -> Result<Response> {
        loop {
            tokio::time::sleep(RECONNECT_AFTER).await;
            match self.open(subscription).await {
                Err(Error::Refused(problem)) if problem.status < 500 => return Err(Error::Refused(problem)),
                Err(_) => {}
                Ok(response) => return Ok(response),
            }
        }
    }
}
