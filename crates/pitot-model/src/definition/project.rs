//! The names by which definitions say where they come from.

use std::sync::LazyLock;

use crate::Name;

/// The project that `--dags` and `--python` describe.
pub const DEFAULT_PROJECT: &str = "default";

/// Returns [`DEFAULT_PROJECT`] as a name.
pub fn default_project() -> Name {
    static NAME: LazyLock<Name> = LazyLock::new(|| DEFAULT_PROJECT.into());
    NAME.clone()
}

/// Whether `project` is [`DEFAULT_PROJECT`]. Stored definitions leave that name out.
pub fn is_default_project(project: &str) -> bool {
    project == DEFAULT_PROJECT
}

/// A file of definitions, among those of all projects.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProjectFile {
    /// The project that holds the file.
    pub project: Name,
    /// The file's path, relative to the project's DAG folder.
    pub path: Name,
}

impl ProjectFile {
    /// Names the file at `path` in `project`.
    pub fn new(project: &Name, path: &Name) -> Self {
        Self { project: project.clone(), path: path.clone() }
    }
}
