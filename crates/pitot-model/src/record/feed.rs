//! The feed: the ordered record of changes that subscribers read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::run::is_zero;
use super::{Alert, Event, Run, RunState, TaskInstance, TaskState};
use crate::time::Time;
use crate::{DagId, Name, RunId};

/// One entry of the feed. The feed is the outbox: it is committed with the changes that it tells of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeedItem {
    /// An event was stored.
    Dataset(Box<Event>),
    /// A run changed its state.
    Run(StateChange<RunState>),
    /// A task instance changed its state.
    Task(StateChange<TaskState>),
    /// An alert was raised.
    Alert(Box<Alert>),
    /// Some input could not be used.
    DeadLetter(Box<DeadLetter>),
}

/// Says that a run or a task instance has entered a state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateChange<State> {
    /// The DAG of the run.
    pub dag: DagId,
    /// The run that changed, or whose task did.
    pub run_id: RunId,
    /// The new state.
    pub state: State,
    /// The run's logical date.
    pub logical_date: Time,
    /// The run's partition, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<Name>,
    /// The task's id. It is `None` in a change of the run itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Name>,
    /// Set for an instance of a mapped task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub map_index: Option<u32>,
    /// The task's try, counted from 1.
    #[serde(rename = "try", default, skip_serializing_if = "Option::is_none")]
    pub try_number: Option<u32>,
    /// Why the state was entered, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<Box<str>>,
    /// The run's [`clear_number`](super::RunDetail::clear_number) at the time. Subscribers do not get it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub clear_number: u64,
    /// Set if the state alone would mislead a reader that follows starts and ends. Subscribers do not get it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detour: Option<Detour>,
}

impl<State: Clone + Serialize> StateChange<State> {
    /// Returns the change as subscribers get it.
    fn for_subscribers(&self) -> Value {
        json!(Self { clear_number: 0, detour: None, ..self.clone() })
    }
}

/// How a change departs from the usual course of a run or a try, which is to start once and then come to its own end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detour {
    /// The try had started before, and now goes on with a worker or the triggerer.
    Resumed,
    /// The run or the try has begun and ended in one step, and was never `running`.
    Instant,
    /// The run has been cancelled, or the try has been stopped by a clear, a mark or the stop of its run.
    Interrupted,
    /// The run or the task has ended while nothing of it was under way.
    Untried,
    /// The change has happened in the linked Airflow.
    InAirflow,
}

impl Run {
    /// Returns a change of this run that names no task.
    pub fn state_change<State>(&self, state: State, note: Option<Box<str>>) -> StateChange<State> {
        StateChange {
            dag: self.dag.clone(),
            run_id: self.run_id.clone(),
            state,
            logical_date: self.logical_date,
            partition: self.partition.clone(),
            task: None,
            map_index: None,
            try_number: None,
            note,
            clear_number: self.detail.clear_number,
            detour: self.detail.in_airflow.then_some(Detour::InAirflow),
        }
    }

    /// Returns the change by which an instance of `task` in this run has entered its present state.
    pub fn task_change(&self, task: &Name, instance: &TaskInstance) -> StateChange<TaskState> {
        StateChange {
            task: Some(task.clone()),
            map_index: instance.map_index,
            try_number: Some(instance.try_number),
            ..self.state_change(instance.state, instance.note.clone())
        }
    }
}

/// Input that could not be used, and whose sender could not be told so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    /// When the input was rejected.
    pub time: Time,
    /// The subject, queue or watch that it came from.
    pub origin: String,
    /// Why the input could not be used.
    pub reason: Box<str>,
    /// The start of the input.
    pub excerpt: Box<str>,
    /// The event that a watcher will emit for the item, once the cause is mended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_event: Option<Box<MissingEvent>>,
}

/// Names an event that a watcher could not emit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissingEvent {
    /// The watcher's dataset.
    pub dataset: crate::DatasetName,
    /// The id that the event will have.
    pub id: String,
}

impl DeadLetter {
    /// Keeps only as much of `reason` and `input` as fits in a note.
    pub fn new(time: Time, origin: &str, reason: &str, input: &[u8]) -> Self {
        let start = String::from_utf8_lossy(&input[..input.len().min(2 * crate::limits::NOTE_BYTES)]);
        let excerpt = crate::text::note(&start);
        Self { time, origin: origin.to_owned(), reason: crate::text::note(reason), excerpt, missing_event: None }
    }
}

/// A feed item, with its place in the feed and the time of its commit.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedEntry {
    /// Rises with each entry. A subscriber resumes after the last that it saw.
    pub position: u64,
    /// When the entry was committed.
    pub time: Time,
    /// What happened.
    pub item: FeedItem,
}

impl FeedItem {
    /// The names that make its NATS subject below `events`, unencoded.
    pub fn topic(&self) -> Vec<&str> {
        match self {
            Self::Dataset(event) => vec!["dataset", &event.body.dataset],
            Self::Run(change) => vec!["run", &change.dag, change.state.into()],
            Self::Task(change) => vec!["task", &change.dag, change.task.as_deref().unwrap_or(""), change.state.into()],
            Self::Alert(alert) => vec!["alert", alert.kind.into()],
            Self::DeadLetter(_) => vec!["dead_letter"],
        }
    }
}

impl FeedEntry {
    /// The entry as a structured CloudEvent. `installation` tells one store's ids from another's.
    pub fn cloud_event(&self, installation: &str) -> Value {
        let (kind, subject, mut data) = match &self.item {
            FeedItem::Dataset(event) => ("dataset".to_owned(), event.body.dataset.to_string(), json!(event.view())),
            FeedItem::Run(run) => {
                (format!("run.{}", run.state), format!("{}/{}", run.dag, run.run_id), run.for_subscribers())
            }
            FeedItem::Task(task) => {
                let subject = format!("{}/{}/{}", task.dag, task.run_id, task.task.as_deref().unwrap_or(""));
                (format!("task.{}", task.state), subject, task.for_subscribers())
            }
            FeedItem::Alert(alert) => (format!("alert.{}", alert.kind), alert.title.clone(), json!(alert)),
            FeedItem::DeadLetter(letter) => ("dead_letter".to_owned(), letter.origin.clone(), json!(letter)),
        };
        crate::sealed::edit_texts(&mut data, &mut crate::sealed::hide);
        json!({
            "specversion": "1.0",
            "id": self.position.to_string(),
            "source": format!("urn:pitot:{installation}"),
            "type": format!("pitot.{kind}"),
            "subject": subject,
            "time": self.time,
            "datacontenttype": "application/json",
            "data": data,
        })
    }
}
