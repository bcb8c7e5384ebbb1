//! Where Airflow's Python files join the folder's other definitions. Another crate reads them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pitot_model::DatasetName;
use pitot_model::definition::Problem;

use crate::across::{Mention, Thing};
use crate::file::{File, Loaded};
use crate::report::Position;

pub trait PythonFiles: Send {
    /// Gives those of `paths` that are DAG files, and the other files that they were made from. One that has not
    /// changed must be the same `Arc` as before. With `wait`, it gives the new ones time to be read.
    fn refresh(&mut self, root: &Path, paths: Vec<PathBuf>, wait: bool) -> (Vec<Arc<PythonFile>>, BTreeSet<PathBuf>);

    /// The files that are still being read. Until that ends, [`Self::refresh`] gives what they defined before.
    fn loading(&self) -> Vec<PathBuf>;
}

#[derive(Clone, Default, PartialEq)]
pub struct PythonFile {
    pub file: Arc<File>,
    /// Where each of its DAGs is.
    pub lines: Vec<u32>,
    /// Datasets that its tasks may produce without declaring them.
    pub aliases: Vec<DatasetName>,
    pub problems: Vec<Problem>,
}

impl PythonFile {
    pub(crate) fn loaded(&self) -> Loaded {
        let mut mentions =
            Vec::from_iter(self.aliases.iter().map(|name| (Position::START, Mention::Produces(name.clone()))));
        for ((_, dag), &line) in self.file.dags.iter().zip(&self.lines) {
            let own = std::iter::once(Mention::Defines(Thing::Dag, dag.id.as_name().clone()))
                .chain(dag.inputs().into_iter().map(|name| Mention::Needs(Thing::Dataset, name.as_name().clone())))
                .chain(dag.outlet_datasets().cloned().map(Mention::Produces));
            mentions.extend(own.map(|mention| (Position { line, column: 1 }, mention)));
        }
        Loaded {
            file: self.file.clone(),
            is_foreign: false,
            problems: self.problems.clone(),
            mentions,
            inputs: Vec::new(),
        }
    }
}
