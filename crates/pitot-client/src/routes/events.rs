//! The routes of events, datasets and lineage.

use pitot_model::JsonMap;
use pitot_model::record::EventSeq;
use reqwest::Method;

use crate::api::{
    Chain, Dataset, Done, EventGridAnswer, LedgerEntry, Lineage, ListedDeadLetter, PartitionCalendar, Position,
    Publication, Published, Replay,
};
use crate::filter::{DatasetFilter, EventFilter, LineageFilter};
use crate::{Client, Result};

/// Corrects the answer for events whose ids were made from this call's own key. Such an event is a duplicate only of
/// the call's first try, whose reply was lost.
fn as_new(mut published: Published) -> Published {
    published.events.iter_mut().for_each(|receipt| receipt.duplicate = false);
    Published { accepted: published.events.len(), duplicates: 0, ..published }
}

impl Client {
    /// Publishes all of the events or none, and returns once they are in the store.
    pub async fn publish(&self, events: &[Publication]) -> Result<Published> {
        self.post(&["events"]).json(&events).send().await
    }

    /// Publishes one event. Unlike a refusal of [`Self::publish`], a refusal of this names no index.
    pub async fn publish_one(&self, event: &Publication) -> Result<Published> {
        self.post(&["events"]).json(event).send().await
    }

    /// Publishes one event that a person has typed. It takes longer, since the answer warns if no DAG uses the dataset.
    pub async fn publish_and_warn(&self, event: &Publication) -> Result<Published> {
        let published: Published = self.post(&["events"]).query("warn", Some(true)).json(event).act().await?;
        Ok(if event.id.is_none() { as_new(published) } else { published })
    }

    /// Lists events with what became of them, newest first.
    pub async fn events(&self, filter: &EventFilter, limit: usize) -> Result<Vec<LedgerEntry>> {
        self.get(&["events"]).filter(filter).items(limit).await
    }

    /// Returns one event with what became of it.
    pub async fn event(&self, seq: EventSeq) -> Result<LedgerEntry> {
        self.get(&["events", &seq.to_string()]).send().await
    }

    /// Returns the events and runs that led to an event, and those that came of it.
    pub async fn event_chain(&self, seq: EventSeq) -> Result<Chain> {
        self.get(&["events", &seq.to_string(), "chain"]).send().await
    }

    /// Returns the events and runs that led to a run, and those that came of it.
    pub async fn run_chain(&self, dag: &str, run_id: &str) -> Result<Chain> {
        self.get(&["dags", dag, "runs", run_id, "chain"]).send().await
    }

    /// Publishes a copy of a stored event.
    pub async fn replay(&self, seq: EventSeq, replay: &Replay) -> Result<Published> {
        self.post(&["events", &seq.to_string(), "replay"]).json(replay).act().await.map(as_new)
    }

    /// Passes on a bucket notification, which prompts checks of the objects that it names.
    pub async fn notify_s3(&self, notification: &JsonMap) -> Result<Done> {
        self.post(&["notifications", "s3"]).json(notification).send().await
    }

    /// Does the same for a message that Pub/Sub has pushed about Google Cloud Storage.
    pub async fn notify_gcs(&self, message: &JsonMap) -> Result<Done> {
        self.post(&["notifications", "gcs"]).json(message).send().await
    }

    /// Does the same for events that Event Grid has delivered about Azure Blob Storage.
    pub async fn notify_azure(&self, events: &[JsonMap]) -> Result<EventGridAnswer> {
        self.post(&["notifications", "azure"]).json(&events).send().await
    }

    /// Asks whether `origin` may deliver CloudEvents, as Event Grid does before it begins.
    pub async fn validate_azure_webhook(&self, origin: &str) -> Result<Done> {
        self.call(Method::OPTIONS, &["notifications", "azure"]).header("webhook-request-origin", origin).send().await
    }

    /// Lists input that could not be used and alerts that could not be sent, newest first.
    pub async fn dead_letters(&self, limit: usize) -> Result<Vec<ListedDeadLetter>> {
        self.get(&["dead-letters"]).items(limit).await
    }

    /// Returns the feed's position once it differs from `after`, a setting changes, or 5 s have passed. Without
    /// `after`, it returns at once.
    pub async fn await_change(&self, after: Option<u64>) -> Result<Position> {
        self.get(&["changes"]).query("after", after).send().await
    }

    /// Lists datasets by name, with their freshness and their watchers.
    pub async fn datasets(&self, filter: &DatasetFilter, limit: usize) -> Result<Vec<Dataset>> {
        self.get(&["datasets"]).filter(filter).items(limit).await
    }

    /// Returns the days and hours of a month for which a dataset has events. Without `month`, it is that of the newest.
    pub async fn partitions(
        &self,
        dataset: &str,
        month: Option<&str>,
        timezone: Option<&str>,
    ) -> Result<PartitionCalendar> {
        let call = self.get(&["partitions"]).query("dataset", Some(dataset));
        call.query("month", month).query("timezone", timezone).send().await
    }

    /// Returns the graph of datasets and DAGs, cut to what one picture can hold.
    pub async fn lineage(&self, filter: &LineageFilter) -> Result<Lineage> {
        self.get(&["lineage"]).filter(filter).send().await
    }
}
