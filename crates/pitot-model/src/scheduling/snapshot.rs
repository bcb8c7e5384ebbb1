//! What a scheduler reads from the store when it starts.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Cursor, PreviousRun};
use crate::DagId;
use crate::definition::Dag;
use crate::record::{
    DagRecord, DatasetRecord, Event, InstanceIndex, Pool, ProjectStatus, Run, RunKey, TaskInstance, TaskState,
};

/// All the state from which a scheduler resumes.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// How far the previous scheduler had come.
    pub cursor: Cursor,
    /// Every DAG, with its version in force.
    pub dags: Vec<(DagRecord, Arc<Dag>)>,
    /// Every dataset that is or was declared.
    pub datasets: Vec<DatasetRecord>,
    /// The state of each project.
    pub projects: Vec<ProjectStatus>,
    /// The stored pools.
    pub pools: Vec<Pool>,
    /// The unfinished runs that do not rest, by key.
    pub runs: Vec<StoredRun>,
    /// How many runs rest, for each DAG that has any.
    pub resting: Vec<RestingCount>,
    /// In the store's order for each DAG.
    pub pending: Vec<PendingEvent>,
    /// Whether the scheduler's settings link it to an Airflow. The store does not know this.
    pub is_linked: bool,
}

/// The number of a DAG's runs that only wait, and that a scheduler leaves in the store.
#[derive(Debug)]
pub struct RestingCount {
    /// The DAG of the runs.
    pub dag: DagId,
    /// How many they are.
    pub runs: u32,
    /// How many of them the DAG's schedule made.
    pub scheduled: u32,
}

/// Names some of the runs that rest.
#[derive(Clone, Copy, Debug)]
pub enum Resting<'a> {
    /// Those that have one of these keys, which are sorted.
    Among(&'a [RunKey]),
    /// The next ones of a DAG, by key.
    OfDag {
        /// The DAG's id.
        dag: &'a str,
        /// The last key that is left out.
        after: RunKey,
        /// The most runs to return.
        limit: usize,
    },
}

/// An event that no run of one DAG has claimed yet.
#[derive(Debug)]
pub struct PendingEvent {
    /// The DAG for which the event is pending.
    pub dag: DagId,
    /// Its `extra` may be left out.
    pub event: Event,
    /// The size of the event's `extra`, even where that is left out.
    pub extra_bytes: u32,
}

/// A run with its definition and its task instances, as read from the store.
#[derive(Clone, Debug)]
pub struct StoredRun {
    /// The run's record.
    pub run: Run,
    /// The version that the run names.
    pub dag: Arc<Dag>,
    /// The instances, in the order of their indexes. Those that never left `none` may be missing.
    pub tasks: Vec<(InstanceIndex, TaskInstance)>,
}

impl StoredRun {
    /// Returns what a later run that depends on the past must know of this one.
    pub fn into_previous(self) -> PreviousRun {
        let Self { run, dag, tasks } = self;
        // An unfinished run has yet to run the tasks that have no row.
        let instances = match run.state.is_finished() {
            true => tasks.into_iter().map(|(_, instance)| instance).collect(),
            false => Self::instances(&dag, tasks),
        };
        let whole_tasks = instances.into_iter().filter(|instance| instance.map_index.is_none());
        let tasks =
            whole_tasks.map(|instance| (dag.tasks[instance.task as usize].id.clone(), instance.state)).collect();
        PreviousRun { key: run.key, run_id: run.run_id, backfill: run.backfill.map(|backfill| backfill.id), tasks }
    }

    /// Returns a run's task instances as Airflow would list them. It has none that stands for an expanded task.
    pub fn as_in_airflow(dag: &Dag, rows: Vec<(InstanceIndex, TaskInstance)>) -> Vec<TaskInstance> {
        let mut instances = Self::instances(dag, rows);
        instances.retain(|instance| instance.state != TaskState::Removed);
        let expanded = HashSet::<_>::from_iter(instances.iter().filter_map(|one| one.map_index.and(Some(one.task))));
        instances.retain(|instance| instance.map_index.is_some() || !expanded.contains(&instance.task));
        instances
    }

    /// Returns every instance in the order of its index, with a default for each that has no row.
    pub fn instances(dag: &Dag, rows: Vec<(InstanceIndex, TaskInstance)>) -> Vec<TaskInstance> {
        let mut instances =
            Vec::from_iter((0..dag.tasks.len() as u32).map(|task| TaskInstance { task, ..TaskInstance::default() }));
        for (instance_index, instance) in rows {
            match instances.get_mut(instance_index as usize) {
                Some(place) => *place = instance,
                None => instances.push(instance),
            }
        }
        instances
    }
}
