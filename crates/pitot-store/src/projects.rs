//! The state of the projects, and what is known of their DAG folders.

use std::path::Path;
use std::sync::Arc;

use pitot_model::definition::{Dag, DagFolder};
use pitot_model::record::{DagFolders, ProjectStatus, Run};

use crate::sql::{Row, Session, json, params};
use crate::{Result, Store};

pub(crate) const SET_META: &str =
    "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
pub(crate) const GET_META: &str = "SELECT value FROM meta WHERE name = ?";
const PROJECTS: &str = "projects";

fn dag_folder_key(project: &str) -> String {
    format!("dag_folder:{project}")
}

impl Store {
    /// Returns a handle whose contexts say where their runs' files lie in this process.
    pub fn with_dag_folders(&self, dag_folders: Arc<dyn DagFolders>) -> Self {
        Self { dag_folders: Some(dag_folders), ..self.clone() }
    }

    pub(crate) fn dag_folder_of(&self, dag: &Dag, run: &Run) -> Option<Arc<Path>> {
        self.dag_folders.as_ref()?.dag_folder(&dag.project, run.detail.revision.as_deref())
    }

    /// Returns the state of each project, by name, as the leading scheduler last committed it.
    pub async fn projects(&self) -> Result<Vec<ProjectStatus>> {
        let stored = self.database.look_up().await?.all(GET_META, params![PROJECTS], Row::json).await?.pop();
        let mut projects: Vec<ProjectStatus> = stored.unwrap_or_default();
        projects.retain(|project| self.shows_project(&project.name));
        Ok(projects)
    }

    /// Returns what is stored about a project's DAG folder, or `None` until a scheduler has read it.
    pub async fn dag_folder(&self, project: &str) -> Result<Option<DagFolder>> {
        Ok(self.database.look_up().await?.all(GET_META, params![dag_folder_key(project)], Row::json).await?.pop())
    }

    /// Replaces what [`Self::dag_folder`] returns.
    pub async fn set_dag_folder(&self, project: &str, folder: &DagFolder) -> Result<()> {
        self.database.write_one(SET_META, params![dag_folder_key(project), json(folder)]).await.map(drop)
    }

    /// Whether an unfinished run may use `commit`, which must be a commit's id in hex.
    pub async fn is_commit_in_use(&self, commit: &str) -> Result<bool> {
        let sql = "SELECT key FROM runs WHERE ended_at IS NULL AND detail LIKE ? LIMIT 1";
        let pattern = format!(r#"%"commit":"{commit}"%"#);
        Ok(!self.database.read().await?.rows(sql, params![pattern]).await?.is_empty())
    }
}

pub(crate) async fn write(session: &mut Session, projects: Option<&Vec<ProjectStatus>>) -> Result<()> {
    if let Some(projects) = projects {
        session.rows(SET_META, params![PROJECTS, json(projects)]).await?;
    }
    Ok(())
}

pub(crate) async fn write_dag_folder(session: &mut Session, project: &str, folder: &DagFolder) -> Result<()> {
    session.rows(SET_META, params![dag_folder_key(project), json(folder)]).await.map(drop)
}
