use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use super::{Event, Run, TaskInstance};
use crate::definition::{Dag, Task};
use crate::time::{Time, later};
use crate::timetable::Timetable;
use crate::{JsonMap, Name};

/// What a run's templates see.
#[derive(Clone, Debug)]
pub struct RunContext {
    pub dag: Arc<Dag>,
    pub run: Run,
    /// The events it claimed, in the store's order.
    pub events: Arc<[Event]>,
    /// Outputs by task id; for a mapped task, the list of its instances' outputs. Empty unless asked for.
    pub outputs: JsonMap,
}

impl RunContext {
    pub fn previous_date(&self) -> Option<Time> {
        self.neighbour(Timetable::before, Time::checked_sub_signed)
    }

    pub fn next_date(&self) -> Option<Time> {
        self.neighbour(Timetable::after, Time::checked_add_signed)
    }

    /// By the schedule, else one interval away. In Airflow's files, a run off the schedule is its own neighbour.
    fn neighbour(
        &self,
        scheduled: fn(&Timetable, Time) -> Option<Time>,
        shifted: fn(Time, TimeDelta) -> Option<Time>,
    ) -> Option<Time> {
        let Run { logical_date, interval, kind, .. } = self.run;
        if self.dag.airflow.is_some() && !kind.is_timed() {
            return Some(logical_date);
        }
        let by_schedule = self.dag.timetable.as_ref().and_then(|timetable| scheduled(timetable, logical_date));
        by_schedule.or(shifted(logical_date, interval.end - interval.start))
    }
}

/// What one task instance's templates see.
#[derive(Clone, Debug)]
pub struct TaskContext {
    pub run: Arc<RunContext>,
    pub instance: TaskInstance,
    /// The item of a mapped instance.
    pub item: Option<Value>,
    /// What the instance itself has left as its output so far.
    pub output: Option<Value>,
}

impl TaskContext {
    pub fn task(&self) -> &Task {
        &self.run.dag.tasks[self.instance.task as usize]
    }

    /// When its first try began, which stays the same across retries and restarts.
    pub fn first_started_at(&self) -> Time {
        self.instance.first_started_at.unwrap_or(self.run.run.created_at)
    }

    pub fn deadline(&self) -> Time {
        later(self.first_started_at(), self.task().wait_policy.timeout)
    }

    /// `load`, or `load[3]` for a mapped instance.
    pub fn label(&self) -> Name {
        task_label(&self.task().id, self.instance.map_index)
    }
}

/// How people name a task instance: `load`, or `load[3]` for a mapped one.
pub fn task_label(id: &Name, map_index: Option<u32>) -> Name {
    map_index.map_or_else(|| id.clone(), |index| format!("{id}[{index}]").into())
}

/// Where templates find variables and connections.
pub trait Lookup: Send + Sync {
    /// An error is one that exists and cannot be read, which no default may stand in for.
    fn variable(&self, key: &str) -> Option<Result<String, String>>;

    /// Airflow's fields: `conn_id`, `conn_type`, `host`, `port`, `login`, `password`, `schema`, `extra_dejson` and `uri`.
    fn connection(&self, id: &str) -> Option<JsonMap>;
}
