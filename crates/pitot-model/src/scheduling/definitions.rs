//! What the projects define.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::Name;
use crate::definition::{Dag, Dataset, ProjectFile, Sender};
use crate::record::ProjectStatus;

/// All that the projects define at one moment.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    /// The DAGs of the files that loaded.
    pub dags: Vec<DefinedDag>,
    /// The declared datasets, each with its file.
    pub datasets: Vec<(Name, Arc<Dataset>)>,
    /// The files that did not load, or have not loaded yet. What they defined before stays in force.
    pub broken_files: HashSet<ProjectFile>,
    /// The projects of which no file has been read. All that they defined before stays in force.
    pub unread_projects: HashSet<Name>,
    /// The state of each project, by name.
    pub projects: Vec<ProjectStatus>,
    /// Where the alert goes when a project gets into trouble, by the project's name.
    pub on_trouble: BTreeMap<Name, Vec<Sender>>,
}

impl Definitions {
    /// Whether what `file` defined before stays in force, although these definitions lack it.
    pub fn keeps(&self, file: &ProjectFile) -> bool {
        self.unread_projects.contains(&file.project) || self.broken_files.contains(file)
    }

    /// Whether more definitions may be about to come.
    pub fn is_loading(&self) -> bool {
        self.projects.iter().any(ProjectStatus::is_loading)
    }
}

/// A DAG as it was loaded from its project.
#[derive(Clone, Debug)]
pub struct DefinedDag {
    /// The defining file, relative to the project's DAG folder.
    pub file: Name,
    /// The result of [`Dag::version`], computed once.
    pub version: Name,
    /// The definition.
    pub dag: Arc<Dag>,
}

impl DefinedDag {
    /// Returns the defining file with its project.
    pub fn source(&self) -> ProjectFile {
        ProjectFile::new(&self.dag.project, &self.file)
    }
}
