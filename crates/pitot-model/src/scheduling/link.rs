//! What the link to a running Airflow tells the engine. The copies are also the JSON that the provider's plugin speaks.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::definition::Dag;
use crate::record::{EventSeq, NewEvent, RunKind, RunState};
use crate::time::{Interval, Time};
use crate::{DagId, JsonMap, Name, RunId};

/// One thing that the link has found or done. Each step may be repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkStep {
    /// These DAGs are in Airflow, each paused there or not. The list is empty if Airflow cannot be reached.
    Seen(Vec<(DagId, bool)>),
    /// The tasks of a DAG that only Airflow has a file for.
    Outline(Arc<Dag>),
    /// A run as Airflow has it.
    Copy(Box<RunCopy>),
    /// Airflow no longer has this run.
    Gone {
        /// The DAG of the run.
        dag: DagId,
        /// The run whose copy is to go.
        run_id: RunId,
    },
    /// Airflow will not execute a run that was requested here.
    Refused {
        /// The DAG of the run.
        dag: DagId,
        /// The run that is to fail.
        run_id: RunId,
        /// Airflow's reason.
        reason: String,
    },
    /// Each side has the recent runs of the other.
    Reconciled {
        /// The DAG whose runs were compared.
        dag: DagId,
        /// The runs whose copies in Airflow have been deleted.
        deleted_runs: Vec<RunId>,
    },
    /// Airflow has stopped running a DAG that is being adopted, and all its runs have been copied.
    Adopted {
        /// The DAG that is to run here.
        dag: DagId,
        /// Airflow has accounted for the events up to this one.
        counted_through: EventSeq,
        /// The later events that Airflow has accounted for, since they came from there.
        also_counted: Vec<EventSeq>,
        /// Those of the counted events that no run has consumed, each addressed to the DAG.
        owed: Vec<NewEvent>,
    },
    /// Airflow has all runs and events of a DAG that is being released, and runs it again.
    Released(DagId),
}

/// A run, in the form in which it passes between Pitot and Airflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCopy {
    /// The DAG that is run.
    pub dag_id: DagId,
    /// The run has this id on both sides.
    pub run_id: RunId,
    /// What created the run.
    pub kind: RunKind,
    /// How far the run has come.
    pub state: RunState,
    /// Some runs of Airflow 3 have none.
    pub logical_date: Option<Time>,
    /// Some runs of Airflow 3 have none.
    pub interval: Option<Interval>,
    /// When the run fell due.
    pub run_after: Time,
    /// The partition that the run works on.
    pub partition: Option<Name>,
    /// The values that override the DAG's params.
    pub conf: JsonMap,
    /// When the run was made, or last cleared. Of two versions of a run, the one with the later time is the newer wish.
    pub queued_at: Time,
    /// It is `None` until the run starts.
    pub started_at: Option<Time>,
    /// It is `None` until the run is finished.
    pub ended_at: Option<Time>,
    /// The task instances as Airflow lists them. None stands for a mapped task that has instances.
    pub tasks: Vec<TaskCopy>,
}

/// A task instance of a [`RunCopy`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskCopy {
    /// The task's id.
    pub task_id: Name,
    /// The index of a mapped instance, or -1.
    pub map_index: i64,
    /// Airflow's name for the state. It is `None` until the instance is scheduled.
    pub state: Option<String>,
    /// Tries begun so far.
    pub try_number: u32,
    /// When its latest try began.
    pub started_at: Option<Time>,
    /// When its latest try ended.
    pub ended_at: Option<Time>,
    /// Its small XComs by key, in the form in which Pitot stores them.
    pub xcoms: JsonMap,
}
