//! What the leading scheduler has found out about each project.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Name;

/// Where a project's definitions lie in its repository. A run keeps both parts, since a later commit may move the folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Revision {
    /// The full id of the commit.
    pub commit: Name,
    /// The DAG folder, relative to the top of the repository.
    pub dags: Name,
}

/// The state of one project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Project")]
pub struct ProjectStatus {
    /// The name that `pitot.toml` gives it.
    pub name: Name,
    /// The repository's URL, without credentials. Null for a project in a folder.
    pub git: Option<String>,
    /// The commit that new runs use. Null for a project in a folder, and until a first commit has been read.
    pub commit: Option<Name>,
    /// The DAG folder in that commit, relative to the top of the repository.
    pub dags: Option<Name>,
    /// A later commit that is not in force, because it breaks files.
    pub refused_commit: Option<Name>,
    /// Why new commits do not come into force. Null when all is well.
    pub trouble: Option<String>,
    /// Whether the scheduler has yet to list the project's files. The stored definitions are in force meanwhile.
    pub is_opening: bool,
    /// The files that are being loaded for the first time since the scheduler started.
    pub loading_files: BTreeSet<String>,
    /// The files that have errors, in the folder or in the commit in force.
    pub broken_files: BTreeSet<String>,
}

impl ProjectStatus {
    /// Returns the revision in force, if the project is from git.
    pub fn revision(&self) -> Option<Revision> {
        Some(Revision { commit: self.commit.clone()?, dags: self.dags.clone()? })
    }

    /// Whether the project may hold definitions that have not been read yet.
    pub fn is_loading(&self) -> bool {
        self.is_opening || !self.loading_files.is_empty()
    }

    /// Whether `file` has yet to be read, so that its stored definitions are in force.
    pub fn is_loading_file(&self, file: &str) -> bool {
        self.is_opening || self.loading_files.contains(file)
    }

    /// Says what is still loading, or returns `None` if nothing is.
    pub fn describe_loading(&self) -> Option<String> {
        let Some(first) = self.loading_files.first() else {
            return self.is_opening.then(|| format!("the project {} is still loading", self.name));
        };
        Some(match self.loading_files.len() {
            1 => format!("{first} is still loading"),
            count => format!("{count} files are still loading, such as {first}"),
        })
    }

    /// Returns the trouble as a sentence that names the project.
    pub fn describe_trouble(&self) -> Option<String> {
        let trouble = self.trouble.as_ref()?;
        let in_force = self.commit.as_ref().map(|commit| format!("; commit {} stays in force", short_commit(commit)));
        Some(format!("project {}: {trouble}{}", self.name, in_force.unwrap_or_default()))
    }
}

/// Returns the start of a commit's id, which is enough for people.
pub fn short_commit(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

/// Knows where this process keeps the files of each project. Stored paths are relative to those places.
pub trait DagFolders: Send + Sync {
    /// Returns the absolute path of a project's DAG folder at `revision`, or `None` if this process does not know it.
    fn dag_folder(&self, project: &str, revision: Option<&Revision>) -> Option<Arc<Path>>;
}
