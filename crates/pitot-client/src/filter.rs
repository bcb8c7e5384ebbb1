//! The query parameters that narrow a listing. A field that is `None` narrows nothing.

use pitot_model::record::RunState;
use pitot_model::time::Time;
use serde::Serialize;

/// Selects the events that match every field.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EventFilter {
    /// Part of the dataset, id, source, partition or a value in `extra`, such as a file's name, in upper or lower case.
    #[serde(rename = "q")]
    pub search: Option<String>,
    /// The dataset's whole name.
    pub dataset: Option<String>,
    /// The id that the producer gave.
    pub id: Option<String>,
    /// Different spellings of one date or hour match each other.
    pub partition: Option<String>,
    /// The id of a DAG that has neither claimed nor dropped the event yet.
    pub pending_for: Option<String>,
}

/// Selects the datasets that match every field.
#[derive(Clone, Debug, Default, Serialize)]
pub struct DatasetFilter {
    /// Part of the name, in upper or lower case.
    #[serde(rename = "q")]
    pub search: Option<String>,
    /// Keeps only the datasets that have this trouble.
    pub only: Option<DatasetTrouble>,
}

/// What can be wrong with a dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DatasetTrouble {
    /// It has had no event within its `freshness`.
    Late,
    /// Its watcher is broken.
    Broken,
}

/// Selects a part of the lineage graph. Give `dag` or `dataset`, not both.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LineageFilter {
    /// Keeps what lies upstream and downstream of this DAG, and asks for its suspects.
    pub dag: Option<String>,
    /// Keeps what lies upstream and downstream of this dataset.
    pub dataset: Option<String>,
    /// How many arrows to follow from the DAG or dataset.
    pub depth: Option<u32>,
}

/// Selects DAGs, and says how much to show of each.
#[derive(Clone, Debug, Default, Serialize)]
pub struct DagFilter {
    /// Part of the id, the owner or a tag, in upper or lower case.
    #[serde(rename = "q")]
    pub search: Option<String>,
    /// A whole tag.
    pub tag: Option<String>,
    /// The name of the project.
    pub project: Option<String>,
    /// How many `latest_runs` to return for each DAG, up to 25. `None` returns none.
    #[serde(rename = "runs")]
    pub latest_runs: Option<u32>,
}

/// Selects the runs that match every field.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RunFilter {
    /// The state that the run is in now.
    pub state: Option<RunState>,
    /// The id of the backfill that the run belongs to.
    pub backfill: Option<u64>,
    /// A whole tag of the run's DAG.
    pub tag: Option<String>,
    /// The project of the run's DAG.
    pub project: Option<String>,
    /// Part of the run's id, DAG, partition or note, in upper or lower case.
    #[serde(rename = "q")]
    pub search: Option<String>,
    /// Keeps the runs that ended, or else began, at or after this time.
    pub since: Option<Time>,
    /// Keeps the runs that ended, or else began, before this time.
    pub until: Option<Time>,
}

/// Selects the waits that match every field.
#[derive(Clone, Debug, Default, Serialize)]
pub struct WaitFilter {
    /// A DAG's id.
    pub dag: Option<String>,
    /// With `Some(true)`, keeps the waits whose latest check failed.
    pub failing: Option<bool>,
    /// Part of a wait's DAG or task, or of what it seeks, last saw or failed with.
    #[serde(rename = "q")]
    pub search: Option<String>,
    /// The `source` of a group of waits.
    pub source: Option<String>,
    /// The `place` of a group of waits.
    pub place: Option<String>,
}
