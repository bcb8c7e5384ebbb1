//! What a scheduler reads from the store when it starts.

use std::collections::HashSet;
use std::sync::Arc;

use super::Cursor;
use crate::DagId;
use crate::definition::Dag;
use crate::record::{
    DagRecord, DatasetRecord, Event, InstanceIndex, Pool, ProjectStatus, Run, TaskInstance, TaskState,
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
    /// The unfinished runs, by key.
    pub runs: Vec<StoredRun>,
    /// In the store's order for each DAG.
    pub pending: Vec<PendingEvent>,
    /// Whether the scheduler's settings link it to an Airflow. The store does not know this.
    pub is_linked: bool,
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
