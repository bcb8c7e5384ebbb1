//! Pitot's side of a comparison: what the DAG folder defines, and why a file has not loaded.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result};
use pitot_airflow::TaskApi;
use pitot_connect::{AirflowDag, ImportError};
use pitot_dags::Scan;
use pitot_model::DagId;
use pitot_model::definition::{Dag, Problem};
use pitot_model::scheduling::{DefinedDag, WantedRuns};
use pitot_model::timetable::{PlannedRun, Tick};
use pitot_projects::ProjectSettings;
use tokio::sync::Semaphore;

use super::dates::AskPython;
use super::report::Difference;
use crate::commands::folder::LocalProject;
use crate::settings::Context;

/// How many timetables are asked at once. Each question takes a process.
const PROCESSES: usize = 4;

/// What the folders of the chosen projects define.
pub struct LocalDags {
    dags: BTreeMap<DagId, DefinedDag>,
    /// The path of every file that defines something or has an error, relative to its DAG folder.
    files: Vec<String>,
    errors: Vec<Problem>,
}

impl LocalDags {
    /// Reads the projects as `pitot check` does, and also returns them. `folder` takes the place of a project's own.
    pub async fn read(
        context: &Context,
        projects: Vec<ProjectSettings>,
        folder: Option<&Path>,
    ) -> Result<(Self, Vec<LocalProject>)> {
        let mut opened = Vec::new();
        let mut scans = Vec::new();
        for project in projects {
            let project = LocalProject::open(project, folder).await?;
            scans.push(project.scan(context).await?);
            opened.push(project);
        }
        Ok((Self::of(&scans), opened))
    }

    pub fn of(scans: &[Scan]) -> Self {
        let (definitions, mut errors) = pitot_dags::combine(&Vec::from_iter(scans), false);
        errors.retain(Problem::is_error_of_loading);
        let mut dags = BTreeMap::new();
        for defined in definitions.dags {
            dags.entry(defined.dag.id.clone()).or_insert(defined);
        }
        let files = scans.iter().flat_map(|scan| &scan.files).map(|file| file.path.clone()).collect();
        Self { dags, files, errors }
    }

    pub fn dags(&self) -> impl Iterator<Item = &Dag> {
        self.dags.values().map(|defined| &*defined.dag)
    }

    pub fn dag(&self, id: &str) -> Option<&Dag> {
        self.dags.get(id).map(|defined| &*defined.dag)
    }

    /// Returns the path of the DAG's file, which is empty if no file defines it.
    pub fn file_of(&self, id: &str) -> &str {
        self.dags.get(id).map_or("", |defined| &*defined.file)
    }

    /// Returns Pitot's errors and Airflow's import errors that concern a DAG. They may say why one side lacks it.
    pub fn errors_on_both_sides(
        &self,
        id: &str,
        theirs: Option<&AirflowDag>,
        import_errors: &[ImportError],
    ) -> Vec<Difference> {
        let mut own = Vec::from_iter(self.errors.iter().filter(|error| is_about_dag(error, id)));
        if own.is_empty()
            && self.dag(id).is_none()
            && let Some(theirs) = theirs
        {
            // An error of the folder as a whole has the file ".".
            let file = self.file_at(&theirs.file).unwrap_or(".");
            own.extend(self.errors.iter().find(|error| error.file == file));
        }
        let path = self.file_of(id);
        let imported = import_errors.iter().filter(|error| match theirs {
            Some(theirs) => theirs.has_import_errors == Some(true) && leads_to(&theirs.file, &error.filename),
            None => leads_to(&error.filename, path) && self.file_at(&error.filename) == Some(path),
        });
        let own = own.into_iter().map(|error| Difference::PitotError {
            file: error.file.clone(),
            line: error.line,
            message: error.message.clone(),
        });
        let imported = imported
            .map(|error| Difference::AirflowError { file: error.filename.clone(), message: error.stack_trace.clone() });
        own.chain(imported).collect()
    }

    /// Returns the file that a path on Airflow's machine stands for. Where Airflow keeps its DAG folder is not known.
    fn file_at(&self, location: &str) -> Option<&str> {
        self.files.iter().map(String::as_str).filter(|path| leads_to(location, path)).max_by_key(|path| path.len())
    }
}

/// Returns whether `location` ends with `path`, or lies in a zip file that does.
fn leads_to(location: &str, path: &str) -> bool {
    Path::new(location).ancestors().any(|file| file.ends_with(path))
}

/// A problem has no field for its DAG, but its message names the DAG in one of these ways.
fn is_about_dag(error: &Problem, id: &str) -> bool {
    let first_line = error.message.lines().next().unwrap_or_default();
    let after_id = first_line.strip_prefix("DAG ").and_then(|rest| rest.strip_prefix(id));
    after_id.is_some_and(|rest| rest.starts_with([':', ' ']))
        || (first_line.starts_with("the DAG") && first_line.contains(&format!("`{id}`")))
}

/// Asks the timetables in the projects' Airflow files, as a scheduler would.
pub struct PythonTimetables {
    projects: Vec<LocalProject>,
    task_api: TaskApi,
    processes: Semaphore,
}

impl PythonTimetables {
    pub fn new(projects: Vec<LocalProject>, task_api: TaskApi) -> Self {
        Self { projects, task_api, processes: Semaphore::new(PROCESSES) }
    }
}

impl AskPython for PythonTimetables {
    async fn ask(&self, dag: &Dag, wanted: WantedRuns) -> Result<Vec<Tick>> {
        let project = self.projects.iter().find(|project| project.airflow.setup.project == dag.project);
        let project = project.context("the DAG's project has not been read")?;
        let _process = self.processes.acquire().await?;
        let runs = pitot_airflow::ask_timetable(&project.airflow, &self.task_api, dag, &wanted).await?;
        Ok(runs.iter().map(PlannedRun::tick).collect())
    }
}
