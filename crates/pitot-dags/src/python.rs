//! The interface through which DAGs from Airflow's Python files join the YAML ones. Another crate reads those files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pitot_model::DatasetName;
use pitot_model::definition::Problem;

use crate::assets::UsedAsset;
use crate::cross_file::{Mention, NameKind};
use crate::file::{File, Loaded};
use crate::report::Position;

/// A reader of Airflow's DAG files, which [`Folder`](crate::Folder) asks at every scan.
pub trait PythonFiles: Send {
    /// Returns those of `paths` that are DAG files, and the other files that they were made from. A file that has not
    /// changed must be the same `Arc` as before. With `wait`, it allows new files time to be read.
    fn refresh(&mut self, root: &Path, paths: Vec<PathBuf>, wait: bool) -> (Vec<Arc<PythonFile>>, BTreeSet<PathBuf>);

    /// Returns the files that are still being read. Until a file is done, [`Self::refresh`] returns what it defined
    /// before.
    fn loading(&self) -> Vec<PathBuf>;

    /// Forgets the loads that are under way and, `with_failed`, those that have failed. The next [`Self::refresh`]
    /// begins them again.
    fn restart_loads(&mut self, with_failed: bool);

    /// Returns how the installed Airflow reads an `.airflowignore`. It is asked only if the folder has one.
    fn ignore_syntax(&mut self) -> crate::IgnoreSyntax {
        crate::IgnoreSyntax::default()
    }
}

/// What one Python or zip file defines.
#[derive(Clone, Default, PartialEq)]
pub struct PythonFile {
    /// The path, the source and the DAGs.
    pub file: Arc<File>,
    /// The line of each DAG, in the order of `file.dags`.
    pub lines: Vec<u32>,
    /// Datasets that the file's tasks may produce without declaring them.
    pub aliases: Vec<DatasetName>,
    /// The assets of the file's DAGs.
    pub assets: Vec<UsedAsset>,
    /// The errors and warnings from reading the file. Those across files are added by the scan.
    pub problems: Vec<Problem>,
}

impl PythonFile {
    /// Returns the stand-in for a file that has not been read yet. What the file defined before stays in force.
    pub fn loading(path: &str) -> Arc<Self> {
        let file = File { path: path.to_owned(), broken: true, is_loading: true, ..File::default() };
        Arc::new(Self { file: Arc::new(file), ..Self::default() })
    }

    pub(crate) fn loaded(&self) -> Loaded {
        let watched = self.assets.iter().filter(|used| !used.triggers.is_empty()).map(|used| &used.name);
        let produced = self.aliases.iter().chain(watched);
        let mut mentions = Vec::from_iter(produced.map(|name| (Position::START, Mention::Produces(name.clone()))));
        for ((_, dag), &line) in self.file.dags.iter().zip(&self.lines) {
            let own = std::iter::once(Mention::Defines(NameKind::Dag, dag.id.as_name().clone()))
                .chain(dag.inputs().into_iter().map(|name| Mention::Needs(NameKind::Dataset, name.as_name().clone())))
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
