//! The DAGs and datasets, and what leads to what.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use pitot_model::definition::{Action, Dag, Operator, Sensor, Task};
use pitot_model::record::{DagRecord, DatasetRecord};
use pitot_model::text::Template;
use pitot_model::{DagId, DatasetName};

/// A DAG with its version in force.
#[derive(Clone)]
pub struct KnownDag {
    /// Its state.
    pub record: Arc<DagRecord>,
    /// Its version in force.
    pub definition: Arc<Dag>,
}

impl KnownDag {
    /// Joins a DAG's record and its definition, as the store returns them.
    pub fn of((record, definition): (DagRecord, Arc<Dag>)) -> Self {
        Self { record: Arc::new(record), definition }
    }

    pub(crate) fn id(&self) -> &DagId {
        &self.record.id
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.record.missing_since.is_some() && !self.record.runs_in_airflow()
    }

    /// Whether the DAG has a schedule with no run left. A timetable in Python may always name another.
    pub(crate) fn has_ended_schedule(&self) -> bool {
        let timetable = self.definition.timetable.as_ref().filter(|timetable| timetable.python().is_none());
        timetable.is_some_and(|timetable| self.record.coming_ticks(timetable).next().is_none())
    }

    pub(crate) fn is_active(&self) -> bool {
        !self.is_missing() && !self.record.is_paused_at_home()
    }
}

/// All DAGs and declared datasets.
#[derive(Default)]
pub struct Catalog {
    dags: HashMap<DagId, KnownDag>,
    datasets: HashMap<DatasetName, DatasetRecord>,
    /// The DAGs that have each dataset as an outlet.
    producers: HashMap<DatasetName, BTreeSet<DagId>>,
    /// The DAGs that have a `trigger_dag` task for each DAG.
    starters: HashMap<DagId, BTreeSet<DagId>>,
}

impl Catalog {
    /// Indexes the DAGs and datasets that the store holds.
    pub fn new(dags: Vec<(DagRecord, Arc<Dag>)>, datasets: Vec<DatasetRecord>) -> Self {
        let mut catalog = Self::default();
        for dag in dags.into_iter().map(KnownDag::of) {
            for dataset in dag.definition.outlet_datasets() {
                catalog.producers.entry(dataset.clone()).or_default().insert(dag.id().clone());
            }
            for started in dag.definition.tasks.iter().filter_map(started_dag) {
                catalog.starters.entry(started).or_default().insert(dag.id().clone());
            }
            catalog.dags.insert(dag.id().clone(), dag);
        }
        let declared = datasets.into_iter().filter(|record| record.declared);
        catalog.datasets.extend(declared.map(|record| (record.definition.name.clone(), record)));
        catalog
    }

    pub(crate) fn dag(&self, id: &DagId) -> Option<&KnownDag> {
        self.dags.get(id)
    }

    pub(crate) fn dataset(&self, name: &DatasetName) -> Option<&DatasetRecord> {
        self.datasets.get(name)
    }

    pub(crate) fn is_watched(&self, name: &DatasetName) -> bool {
        self.dataset(name).is_some_and(|record| record.definition.watch.is_some())
    }

    /// Returns the DAGs that make a dataset.
    pub(crate) fn producers(&self, dataset: &DatasetName) -> Vec<KnownDag> {
        self.without_replaced(self.producers.get(dataset), self.is_watched(dataset))
    }

    /// Returns the DAGs that start `dag` with a task.
    pub(crate) fn starters(&self, dag: &KnownDag) -> Vec<KnownDag> {
        let starts_by_itself = dag.definition.timetable.is_some() || dag.definition.triggered_by.is_some();
        self.without_replaced(self.starters.get(dag.id()), starts_by_itself)
    }

    /// A DAG that no file defines any more is left out if something else does its job, as after a renaming.
    fn without_replaced(&self, ids: Option<&BTreeSet<DagId>>, has_other_source: bool) -> Vec<KnownDag> {
        let mut dags = Vec::from_iter(ids.into_iter().flatten().filter_map(|id| self.dags.get(id)).cloned());
        if has_other_source || !dags.iter().all(KnownDag::is_missing) {
            dags.retain(|dag| !dag.is_missing());
        }
        dags
    }
}

fn plain(template: &Template) -> Option<&str> {
    template.is_plain().then(|| template.0.trim())
}

pub(crate) fn sensor_of(task: &Task) -> Option<&Sensor> {
    if let Action::Wait(sensor) = &task.action { Some(sensor) } else { None }
}

/// Returns the DAG that a `trigger_dag` task starts, unless a template names it.
pub(crate) fn started_dag(task: &Task) -> Option<DagId> {
    let Action::Run(operator) = &task.action else { return None };
    if let Operator::TriggerDag(trigger) = &**operator { plain(&trigger.dag).map(DagId::from) } else { None }
}

/// Returns the datasets that a DAG's runs wait for in `requires` and in `wait_dataset` tasks.
pub fn needed_datasets(dag: &Dag) -> BTreeSet<DatasetName> {
    let awaited = dag.tasks.iter().filter_map(sensor_of).filter_map(|sensor| {
        if let Sensor::WaitDataset(wait) = sensor { plain(&wait.dataset).map(DatasetName::from) } else { None }
    });
    awaited.chain(dag.requires.iter().map(|requirement| requirement.dataset.clone())).collect()
}

/// Returns the name of the DAG that a `wait_task` task waits for.
pub fn awaited_dag(task: &Task) -> Option<&Template> {
    if let Sensor::WaitTask(wait) = sensor_of(task)? { Some(&wait.dag) } else { None }
}

/// Returns the other DAGs that a DAG's `wait_task` tasks wait for.
pub fn awaited_dags(dag: &Dag) -> BTreeSet<DagId> {
    let awaited = dag.tasks.iter().filter_map(awaited_dag).filter_map(plain).map(DagId::from);
    awaited.filter(|id| *id != dag.id).collect()
}
