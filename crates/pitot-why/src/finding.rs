//! One thing that the search has found to be wrong, before it is ranked and put into words.

use std::sync::Arc;

use pitot_model::record::{Run, Trouble};
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, Name};

use crate::Subject;

/// How much a place bears on the subject. The variants go from most to least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Bearing {
    /// The subject waits for something from there.
    #[default]
    Direct,
    /// The place lies behind an input that has arrived for the newest partition. Only its runs can explain others.
    Arrived,
    /// Nothing waits for the place yet. A future run of the subject may wait for something from there.
    Future,
}

/// The way from the subject to a place upstream.
#[derive(Clone, Default)]
pub struct Route {
    /// The DAGs that wait for the place, beginning with the subject.
    pub dags: Vec<DagId>,
    /// Those of them in which an existing run waits for it.
    pub waiting_dags: Vec<DagId>,
    /// The datasets whose events wait for the place.
    pub datasets: Vec<DatasetName>,
    pub bearing: Bearing,
}

impl Route {
    /// Returns the route to a place that `dag` waits for.
    pub fn through(&self, dag: &DagId, bearing: Bearing) -> Self {
        let mut route = self.clone();
        route.dags.push(dag.clone());
        route.bearing = route.bearing.max(bearing);
        route
    }

    /// Returns the route to a place that `run` waits for.
    pub fn through_run(&self, run: &Run) -> Self {
        let mut route = self.through(&run.dag, Bearing::Direct);
        route.waiting_dags.push(run.dag.clone());
        route
    }

    /// Returns the route to a producer of `dataset`.
    pub fn through_dataset(&self, dataset: &DatasetName) -> Self {
        let mut route = self.clone();
        route.datasets.push(dataset.clone());
        route
    }
}

pub struct Finding {
    pub trouble: Trouble,
    pub route: Route,
    /// It is `None` for the trouble of a dataset.
    pub dag: Option<DagId>,
    pub run: Option<Arc<Run>>,
    /// The labels of the run's instances that have the trouble.
    pub tasks: Vec<Name>,
    /// The task that should have made `dataset`.
    pub outlet_task: Option<Name>,
    /// The dataset that is late or broken, or whose event is missing.
    pub dataset: Option<DatasetName>,
    pub partition: Option<String>,
    /// The predicate of the finding's sentence, where the trouble alone does not give it.
    pub predicate: Option<String>,
    pub detail: Option<String>,
    /// When a failure or skip happened, or when any other trouble began. It is `None` if nobody knows.
    pub since: Option<Time>,
    /// Whether this only waits, or waited, for something else in Pitot, which the search has followed.
    pub follows: bool,
    /// Whether there is a sign that the trouble does no harm, such as a second producer.
    pub is_doubtful: bool,
    /// Whether what is missing is for a date that the DAG's schedule has left behind.
    pub is_passed_over: bool,
    /// Whether `run` is the newest run of its DAG.
    pub is_latest_run: bool,
}

impl Finding {
    pub fn new(trouble: Trouble, route: &Route) -> Self {
        Self {
            trouble,
            route: route.clone(),
            dag: None,
            run: None,
            tasks: Vec::new(),
            outlet_task: None,
            dataset: None,
            partition: None,
            predicate: None,
            detail: None,
            since: None,
            follows: false,
            is_doubtful: false,
            is_passed_over: false,
            is_latest_run: false,
        }
    }

    pub fn of_dag(trouble: Trouble, dag: &DagId, route: &Route) -> Self {
        Self { dag: Some(dag.clone()), ..Self::new(trouble, route) }
    }

    /// Whether the trouble lies in the DAG or run that is asked about.
    pub fn is_in(&self, subject: &Subject) -> bool {
        let is_other_run = self.run.as_ref().zip(subject.run.as_ref()).is_some_and(|(own, asked)| own.key != asked.key);
        // The subject's own reasons do not tell of a dropped event, so that counts as upstream.
        self.dag.as_ref() == Some(subject.dag.id()) && !is_other_run && self.trouble != Trouble::Dropped
    }

    /// Whether this is something that has happened, and not something that goes on.
    pub fn is_past(&self) -> bool {
        matches!(self.trouble, Trouble::Failed | Trouble::Skipped)
    }
}
