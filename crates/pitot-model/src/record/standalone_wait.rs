//! A standalone wait, which a client creates through the API and which belongs to no DAG.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumString};

use super::{Attempt, Outcome, Run, RunContext, RunDetail, RunKey, RunKind, RunState};
use super::{TaskContext, TaskInstance, TaskState};
use crate::definition::{Action, AirflowFile, Dag, Sensor, Task, WaitPolicy};
use crate::text::note;
use crate::time::{Interval, Time, Zone};

/// A standalone wait's number, in the order of creation. It is never used twice.
pub type WaitKey = u64;

/// No run has a key this high. The attempt of a standalone wait has this plus the wait's key as its run.
const STANDALONE_RUNS: RunKey = 1 << 62;

impl Attempt {
    /// Returns the attempt by which the triggerer knows a standalone wait. It sorts after those of all tasks.
    pub fn of_standalone_wait(key: WaitKey) -> Self {
        Self { run: STANDALONE_RUNS + key, instance_index: 0, serial: 0 }
    }

    /// Returns the key of the standalone wait that this attempt stands for, or `None` for a task's attempt.
    pub fn standalone_wait(&self) -> Option<WaitKey> {
        self.run.checked_sub(STANDALONE_RUNS)
    }
}

/// What a standalone wait seeks, and for how long. Its texts hold no template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitDefinition {
    /// What is sought.
    pub sensor: Sensor,
    /// How often and for how long it is checked.
    pub policy: WaitPolicy,
    /// This is set for a sensor that a running Airflow has handed over. It is checked as a task of an Airflow file is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub airflow_run: Option<AirflowRunDates>,
}

/// The dates of a run in an outside Airflow, from which its sensors count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AirflowRunDates {
    /// The run's logical date.
    pub logical_date: Time,
    /// The end of its data interval.
    pub interval_end: Time,
    /// The time zone of its DAG.
    pub timezone: Zone,
}

impl WaitDefinition {
    /// Returns the wait as the only task of a run that began at `created_at`, so that the triggerer can check it as it
    /// checks any task's wait. That run is never stored.
    pub fn into_context(self, attempt: Attempt, created_at: Time) -> TaskContext {
        let task = Task { action: Action::Wait(Box::new(self.sensor)), wait_policy: self.policy, ..Task::default() };
        let mut dag = Dag { tasks: vec![task], ..Dag::default() };
        if let Some(dates) = self.airflow_run {
            dag.timezone = dates.timezone;
            dag.airflow = Some(AirflowFile { path: String::new(), source: None, assume_airflow_2: false });
        }
        let dag = Arc::new(dag);
        let run = Run {
            key: attempt.run,
            dag: dag.id.clone(),
            run_id: "".into(),
            version: "".into(),
            kind: RunKind::Manual,
            state: RunState::Running,
            logical_date: self.airflow_run.map_or(created_at, |dates| dates.logical_date),
            interval: Interval::at(self.airflow_run.map_or(created_at, |dates| dates.interval_end)),
            partition: None,
            backfill: None,
            created_at,
            started_at: Some(created_at),
            ended_at: None,
            rests_until: None,
            detail: RunDetail::default(),
        };
        let instance = TaskInstance {
            state: TaskState::Deferred,
            try_number: 1,
            first_started_at: Some(created_at),
            started_at: Some(created_at),
            ..TaskInstance::default()
        };
        let run = RunContext { dag, dag_folder: None, run, events: Default::default(), outputs: Default::default() };
        TaskContext { run: Arc::new(run), instance, item: None, output: None }
    }
}

/// The state of a standalone wait. Every state but `waiting` is final.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WaitState {
    /// It has not ended.
    Waiting,
    /// What it sought is there.
    Success,
    /// A check met an error that waiting cannot mend, or the awaited task reached one of its `failed_states`.
    Failed,
    /// The awaited task reached one of its `skipped_states`.
    Skipped,
    /// Its deadline passed.
    TimedOut,
    /// Somebody cancelled it, or revoked its token.
    Cancelled,
}

/// What is on record of a standalone wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaitRecord {
    /// The id that its creator gave it.
    pub id: String,
    /// The key that says what it seeks, such as `wait_s3`.
    pub kind: String,
    /// The name of the token or the person that created it.
    pub owner: String,
    /// How far it has come.
    pub state: WaitState,
    /// What a task of its kind would output. It is null until the wait succeeds, and in listings.
    pub output: Value,
    /// Why it has ended without success.
    pub note: Option<String>,
    /// When it was created.
    pub created_at: Time,
    /// When it times out.
    pub deadline: Time,
    /// When it ended.
    pub ended_at: Option<Time>,
}

/// How a standalone wait ends.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitEnd {
    /// The wait that ends.
    pub key: WaitKey,
    /// Its final state.
    pub state: WaitState,
    /// Its output, with secrets sealed.
    pub output: Value,
    /// Why it ends without success.
    pub note: Option<String>,
}

impl WaitEnd {
    /// Returns the end that the triggerer's `outcome` means.
    pub fn of(key: WaitKey, outcome: Outcome) -> Self {
        let (state, reason) = match outcome {
            Outcome::Success(success) => {
                return Self { key, state: WaitState::Success, output: success.output, note: None };
            }
            Outcome::Skipped { reason } => (WaitState::Skipped, reason),
            Outcome::Failed { reason } => (WaitState::Failed, reason),
            Outcome::TimedOut { last_seen, .. } => (WaitState::TimedOut, last_seen),
            _ => (WaitState::Failed, "its check has ended as only a task can".to_owned()),
        };
        Self { key, state, output: Value::Null, note: Some(note(&reason).into()) }
    }

    /// Returns the end of a wait that is cancelled for `reason`.
    pub fn cancelled(key: WaitKey, reason: &str) -> Self {
        Self { key, state: WaitState::Cancelled, output: Value::Null, note: Some(note(reason).into()) }
    }
}
