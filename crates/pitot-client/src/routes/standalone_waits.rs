//! The routes of the waits that belong to no DAG.

use std::time::Duration;

use eventsource_stream::Eventsource;
use futures::{Stream, StreamExt};
use pitot_model::record::WaitState;
use reqwest::Response;

use crate::api::{NewWait, StandaloneWait};
use crate::stream::RECONNECT_AFTER;
use crate::{Client, Error, Result};

/// How many seconds the server is asked to hold one request. Proxies often give up after a minute.
const POLL_SECONDS: u32 = 30;
/// How long a poll may take before its connection counts as lost.
const POLL_TIMEOUT: Duration = Duration::from_secs(60);

impl Client {
    /// Creates a wait, or returns the equal one that has its id. It is safe to repeat.
    pub async fn create_wait(&self, wait: &NewWait) -> Result<StandaloneWait> {
        self.post(&["waits"]).json(wait).send().await
    }

    /// Returns a wait as it is now.
    pub async fn standalone_wait(&self, id: &str) -> Result<StandaloneWait> {
        self.get(&["waits", id]).send().await
    }

    /// Returns a wait once it has ended. This goes on through an outage of the server.
    pub async fn ended_wait(&self, id: &str) -> Result<StandaloneWait> {
        loop {
            let poll = self.get(&["waits", id]).query("wait", Some(POLL_SECONDS)).send::<StandaloneWait>();
            match tokio::time::timeout(POLL_TIMEOUT, poll).await {
                Ok(Ok(wait)) if wait.record.state != WaitState::Waiting => return Ok(wait),
                Ok(Err(Error::Refused(problem))) if problem.status < 500 => return Err(Error::Refused(problem)),
                _ => tokio::time::sleep(RECONNECT_AFTER).await,
            }
        }
    }

    /// Cancels a wait unless it has ended, and returns it.
    pub async fn cancel_wait(&self, id: &str) -> Result<StandaloneWait> {
        self.post(&["waits", id, "cancel"]).send().await
    }

    /// Lists waits without their outputs, newest first.
    pub async fn standalone_waits(&self, state: Option<WaitState>, limit: usize) -> Result<Vec<StandaloneWait>> {
        self.get(&["standalone-waits"]).query("state", state.map(|state| state.to_string())).items(limit).await
    }

    /// Returns each wait that ends after the position `after`, or else after this returns, with its own position. The
    /// stream reconnects by itself and misses nothing.
    pub async fn wait_ends(
        &self,
        after: Option<u64>,
    ) -> Result<impl Stream<Item = Result<(u64, StandaloneWait)>> + use<>> {
        let client = self.clone();
        let mut response = self.open_wait_ends(after).await?;
        let start = response.headers().get("pitot-position").and_then(|value| value.to_str().ok());
        let mut position = read_position(start.unwrap_or_default())?;
        Ok(async_stream::try_stream! {
            loop {
                let mut events = response.bytes_stream().eventsource();
                while let Some(Ok(event)) = events.next().await {
                    position = read_position(&event.id)?;
                    let wait = read_wait(&event.data)?;
                    yield (position, wait);
                }
                response = client.reopen_wait_ends(position).await?;
            }
        })
    }

    async fn open_wait_ends(&self, after: Option<u64>) -> Result<Response> {
        self.get(&["standalone-waits", "stream"]).query("after", after).response().await
    }

    async fn reopen_wait_ends(&self, after: u64) -> Result<Response> {
        loop {
            tokio::time::sleep(RECONNECT_AFTER).await;
            match self.open_wait_ends(Some(after)).await {
                Err(Error::Refused(problem)) if problem.status < 500 => return Err(Error::Refused(problem)),
                Err(_) => {}
                Ok(response) => return Ok(response),
            }
        }
    }
}

fn read_position(text: &str) -> Result<u64> {
    text.parse().map_err(|_| Error::Unexpected(format!("{text:?} is no position")))
}

fn read_wait(json: &str) -> Result<StandaloneWait> {
    serde_json::from_str(json).map_err(|error| Error::Unexpected(error.to_string()))
}
