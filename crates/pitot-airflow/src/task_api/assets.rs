//! Tells Python about assets and their events, and stores the events of asset watchers.

use std::collections::{HashMap, HashSet};

use pitot_bus::{Notice, Submission};
use pitot_model::definition::{Asset, Grouping};
use pitot_model::record::{DeadLetter, Event, EventSeq, NewEvent, RunContext};
use pitot_model::{DatasetName, JsonMap, limits, time};
use pitot_store::{EventFilter, Namespace};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{TaskApi, TaskRequest, retry_transient};
use crate::Error;

/// How many events are read from the store at once.
const PAGE: usize = 250;
/// What an event is counted as, beside its `extra`, towards the limit on the size of a run's events.
const EVENT_BYTES: usize = 1_024;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum AssetRequest {
    /// Asks for the asset that has this name or URI.
    Find { name: String },
    /// Asks for a page of a dataset's events, newest first.
    Events { dataset: String, before: Option<EventSeq> },
    /// Stores an event of a watcher for each of the datasets. The answer is null once they are committed, or else the
    /// reason why they were refused.
    Publish { id: String, datasets: Vec<DatasetName>, extra: JsonMap },
}

impl TaskApi {
    pub(super) async fn answer_about_assets(&self, request: AssetRequest) -> Result<Value, Error> {
        match request {
            AssetRequest::Find { name } => self.find_asset(&name).await,
            AssetRequest::Events { dataset, before } => {
                let store = self.store()?;
                let filter = EventFilter { dataset: Some(dataset), before, ..EventFilter::default() };
                let mut events = Vec::new();
                for event in retry_transient(|| store.events(&filter, PAGE)).await? {
                    events.push(self.vault.open_event(event)?);
                }
                self.event_views(&events).await
            }
            AssetRequest::Publish { id, datasets, extra } => {
                let mut events = Vec::new();
                for dataset in datasets {
                    let source = "pitot:watch".to_owned();
                    let extra = extra.clone().into();
                    events.push(NewEvent { dataset, source, id: id.clone(), extra, ..NewEvent::default() });
                }
                // The trigger may have taken the message off its queue, so the write must outlast the trigger's job.
                let publishing = tokio::spawn(self.clone().publish(events));
                Ok(publishing.await.map_err(|_| Error::Stopping)??.into())
            }
        }
    }

    /// Returns the events that Airflow would show to the tasks of a run, oldest first.
    pub(crate) async fn events_of_run(&self, context: &RunContext) -> Result<Value, Error> {
        match self.server.as_deref() {
            Some(server) if !context.events.is_empty() => self.forward(server, TaskRequest::EventsOfRun {}).await,
            _ => self.read_events_of_run(context).await,
        }
    }

    /// Does what [`Self::events_of_run`] does, for the run of the calling attempt.
    pub(super) async fn events_of_own_run(&self) -> Result<Value, Error> {
        let store = self.store()?;
        let (attempt, ..) = self.caller.as_ref().ok_or(Error::NotATask)?;
        let context = retry_transient(|| store.run_context(attempt.run)).await?;
        let context = context.ok_or_else(|| Error::invalid("the task's run has been deleted"))?;
        let context = self.vault.open_run_context(&context)?;
        self.read_events_of_run(&context).await
    }

    async fn read_events_of_run(&self, context: &RunContext) -> Result<Value, Error> {
        let mut events = self.missed_events(context).await?;
        events.extend(context.events.iter().cloned());
        events.sort_by_key(|event| event.seq);
        // An event through an alias is stored for the asset and for each alias, and a run may have claimed several.
        let mut seen = HashSet::new();
        events.retain(|Event { stored_at, body, .. }| {
            body.origin.through.is_none() || seen.insert(json!([stored_at, body.origin, body.extra]).to_string())
        });
        self.event_views(&events).await
    }

    /// Returns the events that came while the run's DAG was paused. In Airflow they start no run, but the next run
    /// lists them. A run for a replay gets none, since the replay may be of one of them.
    async fn missed_events(&self, context: &RunContext) -> Result<Vec<Event>, Error> {
        let mut missed = Vec::new();
        let Some(last) = context.events.last() else { return Ok(missed) };
        let Some((store, _)) = &self.records else { return Ok(missed) };
        if context.dag.grouping != Grouping::LikeAirflow || last.body.is_replay() {
            return Ok(missed);
        }
        let mut bytes = 0;
        for dataset in context.dag.inputs() {
            let mut next = Some(0);
            while let Some(after) = next {
                let read = || store.events_missed_while_paused(&context.run, &dataset, (after, last.seq), PAGE);
                let page = retry_transient(read).await?;
                next = page.get(PAGE - 1).map(|event| event.seq);
                for event in page {
                    bytes += EVENT_BYTES + event.body.extra.bytes();
                    missed.push(self.vault.open_event(event)?);
                }
                if bytes as u64 > limits::RUN_EXTRA_BYTES {
                    let limit = limits::RUN_EXTRA_BYTES;
                    let cause = format!("the events that came while the DAG was paused hold more than {limit} bytes");
                    return Err(Error::Invalid(cause));
                }
            }
        }
        Ok(missed)
    }

    /// Returns the events as the API shows them, each with its `asset` and its `source_aliases` too.
    async fn event_views(&self, events: &[Event]) -> Result<Value, Error> {
        let mut assets = HashMap::<&DatasetName, Value>::new();
        let mut views = Vec::new();
        for event in events {
            let route = event.body.origin.through.as_deref();
            let name = route.map_or(&event.body.dataset, |route| &route.dataset);
            let asset = match assets.get(name) {
                Some(asset) => asset.clone(),
                None => self.find_asset(name).await?,
            };
            let mut view = json!(event.view());
            view["asset"] = asset.clone();
            view["source_aliases"] = route.map_or_else(|| json!([]), |route| json!(route.aliases));
            views.push(view);
            assets.insert(name, asset);
        }
        Ok(views.into())
    }

    /// Any text names an asset, since the datasets of YAML files and of publishers need no declaration.
    async fn find_asset(&self, name: &str) -> Result<Value, Error> {
        let mut found = None;
        if let Some((store, _)) = &self.records {
            let record = retry_transient(|| store.declared_dataset(name)).await?;
            found = record.and_then(|record| Some(view_of(&record.definition.name, record.definition.asset.as_ref()?)));
            if found.is_none() {
                // A task that adds an asset to an alias describes it here, since no file need define that asset.
                let namespace = Namespace { run: 0, task: name, map_index: None, name: "alias" };
                found = retry_transient(|| store.task_state(namespace, "description")).await?;
            }
        }
        let mut asset = found.unwrap_or_else(|| view_of(name, &Asset::plain(name)));
        self.vault.open(&mut asset)?;
        Ok(asset)
    }

    /// Stores events that differ only in their dataset. If they are past the limits, it records a dead letter instead,
    /// and returns the reason.
    async fn publish(self, events: Vec<NewEvent>) -> Result<Option<String>, Error> {
        let (store, bus) = self.records()?;
        if let Some(event) = events.first()
            && let Err(cause) = event.check()
        {
            let origin = format!("the watcher of {}", event.dataset);
            let reason = self.vault.mask(&cause.to_string()).into_owned();
            let letter = DeadLetter::new(time::now(), &origin, &reason, self.vault.mask(event.extra.text()).as_bytes());
            bus.submit(vec![Submission::DeadLetter(letter)]).await;
            return Ok(Some(reason));
        }
        let events = self.vault.seal_events(events);
        retry_transient(|| store.publish(&events)).await?;
        bus.notify(Notice::EventsStored);
        Ok(None)
    }
}

fn view_of(name: &str, asset: &Asset) -> Value {
    json!({"name": name, "uri": asset.uri, "group": asset.group, "extra": asset.extra})
}
