//! What `wait_task` and `wait_airflow` share: which runs and tasks are meant, and what their states amount to.

use std::fmt;

use chrono::TimeDelta;
use pitot_connect::Fault;
use pitot_model::definition::{RunMatch, TaskWait, TriggerDag};
use pitot_model::record::{RunState, StateChange, TaskContext, TaskState};
use pitot_model::time::{self, Interval, Time};
use pitot_model::{DagId, partition};
use pitot_store::RunSelector;
use serde_json::{Value, json};

use super::Rendering;
use crate::permanent;
use crate::poller::Observation;

#[derive(PartialEq, Eq, Hash)]
pub struct Target {
    pub dag: DagId,
    pub runs: Runs,
    /// The tasks that are waited for. With neither tasks nor a group, the run's own state counts.
    pub tasks: Vec<String>,
    pub group: Option<String>,
    allowed: Vec<TaskState>,
    failed: Vec<TaskState>,
    skipped: Vec<TaskState>,
    /// This is set for a task of an Airflow file.
    pub airflow: Option<AirflowRules>,
}

/// Where Airflow's `ExternalTaskSensor` differs from `wait_task`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AirflowRules {
    /// Whether a DAG, task or group that does not exist fails the try. Otherwise it is waited for.
    checks_existence: bool,
    /// Whether a failed state skips the waiting task.
    soft_fail: bool,
    /// Whether a failed or skipped state counts only when all tasks of the group have one.
    judges_whole_group: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Runs {
    One(RunSelector),
    /// Every scheduled run whose logical date lies from its start to just before its end.
    Within(Interval),
}

/// The state of one run, and of the tasks in it that a wait names.
pub struct RunStates {
    pub run_id: String,
    pub logical_date: Option<Time>,
    pub state: TaskState,
    /// The tasks that are waited for.
    pub tasks: Vec<(String, TaskState)>,
}

pub fn as_task_state(state: RunState) -> TaskState {
    match state {
        RunState::Queued => TaskState::Queued,
        RunState::Running => TaskState::Running,
        RunState::Success => TaskState::Success,
        RunState::Failed => TaskState::Failed,
    }
}

impl Target {
    pub fn new(wait: &TaskWait, rendering: &Rendering) -> Result<Self, Fault> {
        let own = &rendering.context.run.run;
        let selector = match &wait.run {
            RunMatch::Interval => None,
            RunMatch::Latest => Some(RunSelector::Latest),
            RunMatch::Delta(micros) => Some(RunSelector::Date(own.logical_date - TimeDelta::microseconds(*micros))),
            RunMatch::Date(date) => Some(RunSelector::Date(
                time::parse(&rendering.text(date)?, rendering.context.run.dag.timezone).map_err(permanent)?,
            )),
            RunMatch::RunId(id) => Some(RunSelector::Id(rendering.name("run_id", id)?.into())),
            RunMatch::Partition(Some(name)) => Some(RunSelector::Partition(rendering.partition(name)?)),
            RunMatch::Partition(None) => {
                let name = own
                    .partition
                    .as_deref()
                    .ok_or_else(|| permanent("this run has no partition to match; give `partition`"))?;
                Some(RunSelector::Partition(partition::canonical(name)))
            }
        };
        Ok(Self {
            dag: rendering.name("dag", &wait.dag)?.into(),
            runs: selector.map_or(Runs::Within(own.interval), Runs::One),
            tasks: wait.tasks.iter().map(|task| rendering.name("task", task)).collect::<Result<_, _>>()?,
            group: wait.group.as_ref().map(|group| rendering.name("group", group)).transpose()?,
            allowed: wait.allowed_states.clone(),
            failed: wait.failed_states.clone(),
            skipped: wait.skipped_states.clone(),
            airflow: rendering.context.is_from_airflow().then_some(AirflowRules {
                checks_existence: wait.checks_existence,
                soft_fail: rendering.context.task().wait_policy.soft_fail,
                judges_whole_group: wait.judges_whole_group,
            }),
        })
    }

    /// Targets the end of the run that a worker has started for this task, and named in the task's output.
    pub fn triggered(trigger: &TriggerDag, context: &TaskContext) -> Result<Self, Fault> {
        let named = |field| context.output.as_ref().and_then(|output| output[field].as_str());
        let (dag, run_id) =
            named("dag").zip(named("run_id")).ok_or_else(|| permanent("the triggered run is not on record"))?;
        let allowed = Vec::from_iter(trigger.allowed_states.iter().copied().map(as_task_state));
        let failed =
            [TaskState::Success, TaskState::Failed].into_iter().filter(|state| !allowed.contains(state)).collect();
        let runs = Runs::One(RunSelector::Id(run_id.into()));
        let rules = AirflowRules { checks_existence: true, soft_fail: false, judges_whole_group: false };
        let airflow = context.is_from_airflow().then_some(rules);
        Ok(Self {
            dag: dag.into(),
            runs,
            tasks: Vec::new(),
            group: None,
            allowed,
            failed,
            skipped: Vec::new(),
            airflow,
        })
    }

    /// Returns what it means for the wait that its DAG, task or group does not exist.
    pub fn lacks(&self, cause: impl ToString) -> Observation {
        let waits_for_it = self.airflow.is_some_and(|rules| !rules.checks_existence);
        if waits_for_it { Observation::unmet(cause.to_string()) } else { permanent(cause).into() }
    }

    pub fn is_for_whole_runs(&self) -> bool {
        self.tasks.is_empty() && self.group.is_none()
    }

    pub fn names_task(&self, id: &str) -> bool {
        let in_group = |group: &String| id.strip_prefix(group.as_str()).is_some_and(|rest| rest.starts_with('.'));
        self.tasks.iter().any(|task| task == id) || self.group.as_ref().is_some_and(in_group)
    }

    pub fn is_moved_by<State>(&self, change: &StateChange<State>) -> bool {
        let in_range = |span: &Interval| (span.start..span.end).contains(&change.logical_date);
        // The ids of a group's tasks need not start with the group's.
        change.task.as_ref().is_none_or(|task| self.group.is_some() || self.names_task(task))
            && !matches!(&self.runs, Runs::Within(span) if !in_range(span))
    }

    /// Decides whether the states of `runs` end the wait. `missing` says which of the runs sought do not exist, if any.
    pub fn judge(&self, runs: &[RunStates], missing: Option<String>) -> Observation {
        let states = runs.iter().flat_map(|run| {
            let own = self.is_for_whole_runs().then(|| (format!("run {}", run.run_id), run.state));
            own.into_iter()
                .chain(run.tasks.iter().map(|(task, state)| (format!("task {task} of run {}", run.run_id), *state)))
        });
        let states = Vec::from_iter(states);
        let first = |wanted: &dyn Fn(&TaskState) -> bool| {
            states
                .iter()
                .find(|(_, state)| wanted(state))
                .map(|(what, state)| format!("{what} of {} is {state}", self.dag))
        };
        let needs_all = self.airflow.is_some_and(|rules| rules.judges_whole_group);
        let reached = |ends: &[TaskState]| {
            let counts = !needs_all || states.iter().all(|(_, state)| ends.contains(state));
            first(&|state| counts && ends.contains(state))
        };
        if let Some(cause) = reached(&self.failed) {
            let is_soft = self.airflow.is_some_and(|rules| rules.soft_fail);
            return if is_soft { Observation::Skip(cause) } else { permanent(cause).into() };
        }
        if let Some(cause) = reached(&self.skipped) {
            return Observation::Skip(cause);
        }
        match missing.or_else(|| first(&|state| !self.allowed.contains(state))) {
            Some(seen) => Observation::unmet(seen),
            None if self.airflow.is_some() => Observation::Met(Value::Null),
            None => Observation::met_with(self.output(runs)),
        }
    }

    fn output(&self, runs: &[RunStates]) -> Value {
        let describe = |run: &RunStates| {
            let tasks = Value::from_iter(run.tasks.iter().map(|(task, state)| (task.clone(), json!(state))));
            json!({"dag": self.dag, "run_id": run.run_id, "logical_date": run.logical_date, "state": run.state, "tasks": tasks})
        };
        match (&self.runs, runs) {
            (Runs::One(_), [run]) => describe(run),
            _ => json!({"dag": self.dag, "run_ids": Value::from_iter(runs.iter().map(|run| run.run_id.as_str()))}),
        }
    }
}

impl fmt::Display for Runs {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(RunSelector::Id(id)) => write!(out, "run {id}"),
            Self::One(RunSelector::Date(date)) => write!(out, "run with logical date {}", time::show(*date)),
            Self::One(RunSelector::Partition(name)) => write!(out, "run with partition {name}"),
            Self::One(RunSelector::Latest) => write!(out, "latest run"),
            Self::Within(span) => write!(out, "runs from {} to {}", time::show(span.start), time::show(span.end)),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} of ", Vec::from_iter(self.allowed.iter().map(ToString::to_string)).join(" or "))?;
        match (&self.group, &self.tasks[..]) {
            (Some(group), _) => write!(out, "group {group} in ")?,
            (None, []) => {}
            (None, tasks) => write!(out, "{} in ", tasks.join(", "))?,
        }
        write!(out, "{}'s {}", self.dag, self.runs)
    }
}
