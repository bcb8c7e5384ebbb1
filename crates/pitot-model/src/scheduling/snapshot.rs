//! What a scheduler reads from the store when it starts.

use std::sync::Arc;

use super::Cursor;
use crate::DagId;
use crate::definition::Dag;
use crate::record::{DagRecord, DatasetRecord, Event, InstanceIndex, Pool, Run, TaskInstance};

#[derive(Debug, Default)]
pub struct Snapshot {
    pub cursor: Cursor,
    pub dags: Vec<(DagRecord, Arc<Dag>)>,
    pub datasets: Vec<DatasetRecord>,
    pub pools: Vec<Pool>,
    /// The unfinished runs, by key.
    pub runs: Vec<StoredRun>,
    /// In the store's order for each DAG.
    pub pending: Vec<PendingEvent>,
}

#[derive(Debug)]
pub struct PendingEvent {
    pub dag: DagId,
    /// Its `extra` may be left out.
    pub event: Event,
    pub extra_bytes: u32,
}

#[derive(Clone, Debug)]
pub struct StoredRun {
    pub run: Run,
    /// The version that the run names.
    pub dag: Arc<Dag>,
    /// By slot. Instances that never left `none` may be missing.
    pub tasks: Vec<(InstanceIndex, TaskInstance)>,
}

impl StoredRun {
    /// Every instance by slot, those without a row included.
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
