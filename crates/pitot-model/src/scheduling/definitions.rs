//! What the DAG folder defines.

use std::collections::HashSet;
use std::sync::Arc;

use crate::Name;
use crate::definition::{Dag, Dataset};

/// All that the DAG folder defines at one moment.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    pub dags: Vec<DefinedDag>,
    /// Each with its file.
    pub datasets: Vec<(Name, Arc<Dataset>)>,
    /// What these files defined before stays in force.
    pub broken_files: HashSet<Name>,
}

#[derive(Clone, Debug)]
pub struct DefinedDag {
    pub file: Name,
    pub version: Name,
    pub dag: Arc<Dag>,
}
