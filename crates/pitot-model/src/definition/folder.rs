//! What is stored about a project's DAG folder itself.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// What the scheduler has learned about the DAG folder, for its next start and for the other roles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DagFolder {
    /// Its absolute path on the scheduler. Only a role that was given no `--dags` goes by it.
    pub root: String,
    /// The folders and files that are, or were, watched or awaited. Those below `root` are relative to it.
    pub data: BTreeSet<String>,
    /// The files below `root` that definitions were made from, apart from SQL files and Python modules.
    pub side_files: BTreeSet<String>,
    /// The name of each asset whose URI differs from its name, by that URI. It outlasts a break in the asset's file.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub asset_names: BTreeMap<String, crate::DatasetName>,
}
