//! What the DAG folder defines.

use std::collections::HashSet;
use std::sync::Arc;

use crate::Name;
use crate::definition::{Dag, Dataset};

/// All that the DAG folder defines at one moment.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    /// The DAGs of the files that loaded.
    pub dags: Vec<DefinedDag>,
    /// The declared datasets, each with its file.
    pub datasets: Vec<(Name, Arc<Dataset>)>,
    /// The files that did not load. What they defined before stays in force.
    pub broken_files: HashSet<Name>,
}

/// A DAG as it was loaded from the folder.
#[derive(Clone, Debug)]
pub struct DefinedDag {
    /// The defining file, relative to the DAG folder.
    pub file: Name,
    /// The result of [`Dag::version`], computed once.
    pub version: Name,
    /// The definition.
    pub dag: Arc<Dag>,
}
