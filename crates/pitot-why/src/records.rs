//! What the search reads.

use std::collections::HashMap;
use std::sync::Arc;

use pitot_model::definition::Dag;
use pitot_model::record::{InstanceIndex, PendingInput, Run, RunKey, RunState, TaskInstance, TaskState};
use pitot_model::scheduling::Need;
use pitot_model::text::Template;
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, Name, RunId};

use crate::Catalog;

/// The most runs that one read returns.
pub const RUNS_READ: usize = 30;
/// The most events that one read looks at, except for the pending events of a rollup.
pub const EVENTS_READ: usize = 1_000;

/// Selects runs of one DAG.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Runs {
    /// The runs that were made last, newest first.
    Newest,
    /// The newest runs in this state.
    InState(RunState),
    /// The latest runs whose logical date lies in this inclusive range.
    Between(Time, Time),
    /// The one run with this id.
    Id(RunId),
    /// The one run that was made last for this logical date.
    Date(Time),
    /// The one run that was made last for this canonical partition.
    Partition(String),
    /// The one run with the latest logical date.
    Latest,
    /// The one run with the latest logical date before this one.
    Before(Time),
}

/// An event, and what became of it for one DAG.
#[derive(Clone, Debug, PartialEq)]
pub enum Arrival {
    /// No run of the DAG has claimed the event yet, or the scheduler has not read it.
    Pending,
    /// The run with this id has claimed the event.
    Claimed(RunId),
    /// The event was dropped for this reason.
    Dropped(String),
    /// The DAG was not listening when the event came.
    Unheard,
}

/// The records that the search reads. Whatever they leave out, such as another project's DAGs, is not in its answer.
pub trait Records {
    /// Why a read has failed.
    type Error;

    /// Reads all DAGs and declared datasets. The search calls this once at most.
    fn catalog(&mut self) -> impl Future<Output = Result<Catalog, Self::Error>>;
    /// Reads one version of a DAG.
    fn version(&mut self, version: &Name) -> impl Future<Output = Result<Arc<Dag>, Self::Error>>;
    /// Reads up to [`RUNS_READ`] runs of a DAG.
    fn runs(&mut self, dag: &DagId, which: &Runs) -> impl Future<Output = Result<Vec<Run>, Self::Error>>;
    /// Reads the states of some instances in several runs. An instance in the state `none` may be left out.
    fn states(
        &mut self,
        runs: &[RunKey],
        instances: &[InstanceIndex],
    ) -> impl Future<Output = Result<HashMap<(RunKey, InstanceIndex), TaskState>, Self::Error>>;
    /// Reads the stored instances of one run, in the order of their indexes.
    fn instances(&mut self, run: &Run)
    -> impl Future<Output = Result<Vec<(InstanceIndex, TaskInstance)>, Self::Error>>;
    /// Reads the newest `limit` events that are pending for a DAG, newest first.
    fn pending(&mut self, dag: &DagId, limit: usize) -> impl Future<Output = Result<Vec<PendingInput>, Self::Error>>;
    /// Looks for the newest event that meets `need`, and says what became of it for `dag`.
    fn arrival(&mut self, need: &Need, dag: &DagId) -> impl Future<Output = Result<Option<Arrival>, Self::Error>>;
    /// Says whether the newest event that meets `need` came from anywhere but `run`. It is false without such an event.
    fn is_met_by_another(&mut self, need: &Need, run: &Run) -> impl Future<Output = Result<bool, Self::Error>>;
    /// Says when the dataset last had an event from outside Pitot's tasks, among its newest [`EVENTS_READ`].
    fn last_published(&mut self, dataset: &DatasetName) -> impl Future<Output = Result<Option<Time>, Self::Error>>;
    /// Returns those of `datasets` whose watcher is broken, each with its error.
    fn broken_watchers(&mut self, datasets: &[DatasetName]) -> impl Future<Output = HashMap<DatasetName, String>>;
    /// Renders a template as an instance of a run sees it. Returns `None` if that takes a secret or the task's output.
    fn render(
        &mut self,
        run: RunKey,
        instance: InstanceIndex,
        template: &Template,
    ) -> impl Future<Output = Result<Option<String>, Self::Error>>;
    /// Asks the scheduler what holds an unfinished run or task up. Returns `None` if there is no answer.
    fn describe(&mut self, run: &Run, task: Option<Name>) -> impl Future<Output = Option<String>>;
}
