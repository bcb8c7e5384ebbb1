//! The routes that `airflow-provider-pitot` adds to an Airflow. Each can be repeated safely.

use pitot_model::record::EventSeq;
use pitot_model::scheduling::RunCopy;
use pitot_model::time::{Interval, Time};
use pitot_model::{DagId, DatasetName, JsonMap, Name, RunId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Airflow, SERVICE};
use crate::Fault;
use crate::http::Request;

/// What has changed in Airflow, or one page of that.
#[derive(Deserialize)]
pub struct Changes {
    /// Airflow's clock, before it began to read.
    pub now: Time,
    /// Every DAG. Only the first page has them.
    pub dags: Vec<ListedDag>,
    /// The name and the URI of every asset, and the name of every alias. Only the first page has them.
    pub assets: Vec<String>,
    /// The runs that have changed, or whose tasks have.
    pub runs: Vec<RunCopy>,
    /// The new events, except those that came from Pitot.
    pub events: Vec<AssetEvent>,
    /// Names the next page.
    pub more: Option<JsonMap>,
}

/// A DAG that Airflow has.
#[derive(Deserialize)]
pub struct ListedDag {
    /// Its id.
    pub dag_id: DagId,
    /// Whether it is paused there.
    pub paused: bool,
    /// Changes with its tasks.
    pub version: Option<String>,
}

/// An event that Airflow has recorded.
#[derive(Deserialize)]
pub struct AssetEvent {
    /// Airflow's number for it.
    pub id: u64,
    /// The asset's name, which on Airflow 2 is its URI.
    pub name: DatasetName,
    /// When Airflow recorded it.
    pub time: Time,
    /// The producer's own data.
    pub extra: JsonMap,
    /// The part of the asset that is new.
    pub partition: Option<String>,
    /// The aliases through which a task emitted it.
    pub aliases: Vec<DatasetName>,
    /// The task that emitted it, if one did.
    pub producer: Option<EventProducer>,
}

/// An event of Pitot's, for Airflow to record.
#[derive(Serialize)]
pub struct OwnEvent {
    /// Pitot's number for it. Airflow records each number once.
    pub seq: EventSeq,
    /// Airflow looks for an asset that has this as its name, or else as its URI.
    pub name: DatasetName,
    /// The same text as `name`.
    pub uri: DatasetName,
    /// The producer's own data.
    pub extra: JsonMap,
    /// The part of the dataset that is new.
    pub partition: Option<String>,
    /// The aliases through which a task emitted it.
    pub aliases: Vec<DatasetName>,
    /// The task that emitted it, if one did.
    pub producer: Option<EventProducer>,
}

/// The task instance that emitted an event.
#[derive(Serialize, Deserialize)]
pub struct EventProducer {
    /// The task's DAG.
    pub dag_id: DagId,
    /// The task's run.
    pub run_id: RunId,
    /// The task's id.
    pub task_id: Name,
    /// The index of a mapped instance, or -1.
    pub map_index: i64,
    /// The logical date of the run, if it has one.
    pub logical_date: Option<Time>,
    /// The data interval of the run, if it has one.
    pub interval: Option<Interval>,
}

/// One page of a DAG's recent runs.
#[derive(Deserialize)]
pub struct History {
    /// The DAG as Airflow has it now.
    pub dag: Outline,
    /// The runs.
    pub runs: Vec<RunCopy>,
    /// Names the next page.
    pub more: Option<JsonMap>,
}

/// The tasks of a DAG.
#[derive(Deserialize)]
pub struct Outline {
    /// They are in no particular order.
    pub tasks: Vec<OutlinedTask>,
}

/// A task, without what it does.
#[derive(Deserialize)]
pub struct OutlinedTask {
    /// Its id.
    pub task_id: Name,
    /// The full id of the innermost group.
    pub group: Option<Name>,
    /// The tasks directly upstream of it.
    pub upstream: Vec<Name>,
    /// Whether it has an instance for each item of a list.
    pub mapped: bool,
}

/// A run of Pitot's, for Airflow to store.
#[derive(Serialize)]
pub struct OwnRun {
    /// The run with its tasks.
    #[serde(flatten)]
    pub run: RunCopy,
    /// The events that the run has claimed.
    pub events: Vec<EventRef>,
    /// Whether Airflow is to execute the run, and not only to show it.
    pub request: bool,
}

/// Names an event that Airflow has.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EventRef {
    /// Airflow's own number.
    Id(u64),
    /// The number of an event that came from Pitot.
    Seq(EventSeq),
}

/// A run that Airflow has not stored.
#[derive(Deserialize)]
pub struct RefusedRun {
    /// The run's DAG.
    pub dag_id: DagId,
    /// The run's id.
    pub run_id: RunId,
    /// Why not, for people to read.
    pub reason: String,
}

/// How far Airflow has come with stopping a DAG.
#[derive(Deserialize)]
pub struct Stop {
    /// Whether the DAG is paused, with no run running.
    pub stopped: bool,
    /// The events that the DAG's next run would have consumed.
    pub owed: Vec<AssetEvent>,
    /// The new events, as of the same moment.
    pub events: Vec<AssetEvent>,
}

impl Airflow {
    /// Reads what has changed from `since` on. `page` is the `more` of the page before.
    pub async fn changes(&self, since: Option<Time>, page: Option<JsonMap>) -> Result<Changes, Fault> {
        let first = json!({"since": since, "after_run": null, "after_event": null});
        self.call_plugin("changes", turned_to(first, page)).await
    }

    /// Reads a DAG's unfinished runs, those that have ended from `since` on, its `latest` newest ones and its newest
    /// scheduled one.
    pub async fn history(
        &self,
        dag: &str,
        since: Time,
        latest: usize,
        page: Option<JsonMap>,
    ) -> Result<History, Fault> {
        let first = json!({"dag_id": dag, "since": since, "latest": latest, "after_run": null});
        self.call_plugin("history", turned_to(first, page)).await
    }

    /// Stores runs in Airflow. `store` tells this Pitot's numbers of events from another's.
    pub async fn put_runs(&self, store: &str, runs: &[OwnRun]) -> Result<Vec<RefusedRun>, Fault> {
        #[derive(Deserialize)]
        struct Stored {
            refused: Vec<RefusedRun>,
        }
        let stored: Stored = self.call_plugin("runs", json!({"store": store, "runs": runs})).await?;
        Ok(stored.refused)
    }

    /// Deletes the copies of runs from Airflow.
    pub async fn delete_runs(&self, store: &str, dag: &str, run_ids: &[RunId]) -> Result<(), Fault> {
        let deletion = |run_id| json!({"dag_id": dag, "run_id": run_id, "request": false, "deleted": true});
        let runs = Vec::from_iter(run_ids.iter().map(deletion));
        self.call_plugin::<Value>("runs", json!({"store": store, "runs": runs})).await.map(drop)
    }

    /// Has Airflow record events, in the order of their numbers.
    pub async fn put_events(&self, store: &str, events: &[OwnEvent]) -> Result<(), Fault> {
        self.call_plugin::<Value>("events", json!({"store": store, "events": events})).await.map(drop)
    }

    /// Lets a DAG start no more runs, and pauses it once none is running. Its move began at `since`.
    pub async fn stop(&self, dag: &str, since: Time, read_since: Time) -> Result<Stop, Fault> {
        self.call_plugin("stop", json!({"dag_id": dag, "since": since, "read_since": read_since})).await
    }

    /// Lets a DAG go on after the runs that Airflow has, with the events that none of them has consumed.
    pub async fn resume(&self, dag: &str, since: Time) -> Result<(), Fault> {
        self.call_plugin::<Value>("resume", json!({"dag_id": dag, "since": since})).await.map(drop)
    }

    async fn call_plugin<T: DeserializeOwned>(&self, route: &str, body: Value) -> Result<T, Fault> {
        let reply = self.0.send_below_base(Request::post_json(format!("pitot/v1/{route}"), &body)).await?;
        // Only this route can always be answered, so a 404 from another is about its DAG.
        if route == "changes" && matches!(reply.status, 404 | 405) {
            return Err(Fault::permanent(format!(
                "the Airflow at {} lacks Pitot's plugin; install airflow-provider-pitot there, and restart its web \
                 server",
                self.0.origin()
            )));
        }
        reply.parse(SERVICE)
    }
}

fn turned_to(mut first: Value, page: Option<JsonMap>) -> Value {
    for (key, value) in page.unwrap_or_default() {
        first[key] = value;
    }
    first
}
