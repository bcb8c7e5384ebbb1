//! The `[projects.NAME]` tables of `pitot.toml`, and the project that `--dags` and `--python` describe.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use pitot_airflow::Setup;
use pitot_model::definition::DEFAULT_PROJECT;
use pitot_projects::{GitSource, ProjectSettings, Remote, Source};
use serde::Deserialize;
use serde_json::Value;

use super::{AirflowVersion, DurationSetting, Settings, variable};
use crate::executor::ExecutorKind;

const DEFAULT_FOLDER: &str = "dags";
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(30);
const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(100);
const NAME_BYTES: usize = 63;

/// One `[projects.NAME]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectTable {
    dags: Option<PathBuf>,
    python: Option<PathBuf>,
    airflow_version: Option<AirflowVersion>,
    env: BTreeMap<String, Value>,
    git: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    poll_interval: Option<DurationSetting>,
    on_failure: Option<Value>,
}

impl ProjectTable {
    /// Makes the paths on this machine start from `folder`, which holds `pitot.toml`.
    pub(super) fn start_paths_from(&mut self, folder: &Path) {
        let python = self.python.as_mut().filter(|python| python.components().count() > 1);
        let dags = self.dags.as_mut().filter(|_| self.git.is_none());
        for path in python.into_iter().chain(dags) {
            *path = folder.join(&path);
        }
        // To git, an address with a colon before its first slash names another machine.
        let is_local = |address: &&mut String| !address.split('/').next().unwrap_or_default().contains(':');
        if let Some(address) = self.git.as_mut().filter(|address| !address.is_empty()).filter(is_local) {
            *address = std::path::absolute(folder.join(&address)).unwrap_or_default().to_string_lossy().into_owned();
        }
    }

    fn source(&self, name: &str) -> Result<Source> {
        let Some(address) = &self.git else {
            ensure!(self.dags.is_some(), "it needs `dags`, for a folder, or `git`, for a repository");
            let needs_git = self.reference.is_some() || self.poll_interval.is_some() || self.on_failure.is_some();
            ensure!(!needs_git, "`ref`, `poll_interval` and `on_failure` go with `git`");
            return Ok(Source::Folder);
        };
        ensure!(!address.trim().is_empty(), "`git` is empty");
        let password = variable(&format!("PITOT_GIT_PASSWORD_{}", name.to_uppercase().replace('-', "_")));
        let remote = Remote::new(address.trim(), password).map_err(|cause| anyhow!("git: {cause}"))?;
        let reference = self.reference.as_deref().unwrap_or("HEAD").trim().to_owned();
        let is_special = |letter: char| letter.is_whitespace() || letter.is_control() || ":*?[\\^~".contains(letter);
        ensure!(
            !reference.is_empty() && !reference.contains(is_special),
            "ref: {reference:?} is no branch, tag or commit"
        );
        let dags = self.dags.clone().unwrap_or_else(|| DEFAULT_FOLDER.into());
        let stays_inside = dags.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, r#"with `git`, `dags` is a path in the repository, such as "dags" or ".""#);
        let poll_interval = self.poll_interval.map_or(DEFAULT_POLL_INTERVAL, |span| span.0);
        ensure!(poll_interval >= SHORTEST_POLL_INTERVAL, "poll_interval must be {SHORTEST_POLL_INTERVAL:?} or more");
        Ok(Source::Git(GitSource { remote, reference, dags, poll_interval }))
    }

    fn variables(&self) -> Result<BTreeMap<String, String>> {
        let mut variables = BTreeMap::new();
        for (name, value) in &self.env {
            ensure!(!name.is_empty() && !name.contains(['=', '\0']), "env: {name:?} cannot name a variable");
            // A native task would not see such a value, and one in Python would.
            ensure!(
                !pitot_connect::is_own_variable(name),
                "env: {name} is shared by all projects; set it in Pitot's own environment, \
                 or store it with `pitot connections` or `pitot variables`"
            );
            let text = match value {
                Value::String(text) if !text.contains('\0') => text.clone(),
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                _ => bail!("env: the value of {name} must be text"),
            };
            variables.insert(name.clone(), text);
        }
        Ok(variables)
    }
}

impl Settings {
    /// Returns the projects whose definitions are read. It does not check that their folders exist.
    pub fn projects(&self) -> Result<Vec<ProjectSettings>> {
        let mut projects = self.named_projects()?;
        let default = self.default_project(self.dags())?;
        let has_default_folder = self.dags().is_dir() && !projects.iter().any(|other| overlap(other, &default));
        if !self.projects.contains_key(DEFAULT_PROJECT)
            && (self.dags.is_some() || projects.is_empty() || has_default_folder)
        {
            projects.push(default);
        }
        for (index, one) in projects.iter().enumerate() {
            if let Some(other) = projects[..index].iter().find(|other| overlap(one, other)) {
                let [one, other] = [one, other].map(|project| &project.setup.project);
                bail!("the DAG folders of the projects {other} and {one} overlap, so both would load the same files");
            }
        }
        Ok(projects)
    }

    /// Returns the projects of a scheduler, whose folders must exist.
    pub fn projects_to_schedule(&self) -> Result<Vec<ProjectSettings>> {
        let projects = self.projects()?;
        for ProjectSettings { setup, source, .. } in &projects {
            if !matches!(source, Source::Folder) || setup.root.is_dir() {
                continue;
            }
            if self.projects.contains_key(&*setup.project) {
                bail!("project {}: there is no DAG folder {}", setup.project, setup.root.display());
            }
            bail!(
                "there is no DAG folder {}; give one with --dags, or make a project with `pitot init`",
                self.dags().display()
            );
        }
        Ok(projects)
    }

    /// Fails if a project's table names the path of an interpreter that this machine lacks, and its tasks run here.
    pub fn check_interpreters(&self) -> Result<()> {
        if self.executor == Some(ExecutorKind::Kubernetes) {
            return Ok(());
        }
        for (name, table) in &self.projects {
            if let Some(python) = table.python.as_ref().filter(|python| python.components().count() > 1) {
                ensure!(python.is_file(), "project {name}: python: there is no file {}", python.display());
            }
        }
        Ok(())
    }

    /// Returns the projects of a role that reads no definitions. Without `--dags`, it uses the scheduler's folder.
    pub fn projects_to_serve(&self) -> Result<Vec<ProjectSettings>> {
        let mut projects = self.named_projects()?;
        if !self.projects.contains_key(DEFAULT_PROJECT) {
            let source = if self.dags.is_some() { Source::Folder } else { Source::SchedulersFolder };
            projects.push(ProjectSettings { source, ..self.default_project(self.dags())? });
        }
        Ok(projects)
    }

    /// Returns the project that `--python` describes, in the folder `dags`.
    pub fn default_project(&self, dags: &Path) -> Result<ProjectSettings> {
        let table = ProjectTable { dags: Some(dags.to_owned()), ..ProjectTable::default() };
        let mut project = self.project(DEFAULT_PROJECT, &table)?;
        project.setup.inherits_airflow_home = true;
        Ok(project)
    }

    pub fn named_projects(&self) -> Result<Vec<ProjectSettings>> {
        ensure!(
            self.dags.is_none() || !self.projects.contains_key(DEFAULT_PROJECT),
            "--dags and [projects.default] both describe the project default; leave one of them out"
        );
        let read = |(name, table): (&String, _)| self.project(name, table).with_context(|| format!("project {name}"));
        self.projects.iter().map(read).collect()
    }

    fn project(&self, name: &str, table: &ProjectTable) -> Result<ProjectSettings> {
        let is_plain = |letter: u8| letter.is_ascii_alphanumeric() || b"_-".contains(&letter);
        let is_name = (1..=NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain);
        ensure!(is_name, "a project's name has up to {NAME_BYTES} letters, digits, dashes and underscores");
        let python = table.python.clone().or(self.python.clone()).unwrap_or_else(|| "python3".into());
        // A path is made absolute, because tasks start in other folders. A bare name stays as it is.
        let python = if python.components().count() > 1 { std::path::absolute(python)? } else { python };
        let source = table.source(name)?;
        let root = match (&source, &table.dags) {
            (Source::Folder, Some(dags)) => {
                std::path::absolute(dags).context("`dags` is empty")?.components().collect()
            }
            _ => PathBuf::new(),
        };
        let senders = table.on_failure.as_ref().map(|senders| pitot_dags::read_senders(&senders.to_string()));
        let on_failure = senders.transpose().map_err(|problem| anyhow!("on_failure: {}", problem.message))?;
        let setup = Setup {
            env: self.with_lineage_namespace(table.variables()?)?,
            assume_airflow_2: table.airflow_version.or(self.airflow_version) == Some(AirflowVersion::Two),
            file_limit: pitot_worker::file_limit::original(),
            ..Setup::new(name.into(), root, python)
        };
        Ok(ProjectSettings { setup, source, on_failure: on_failure.unwrap_or_default() })
    }

    fn dags(&self) -> &Path {
        self.dags.as_deref().unwrap_or(Path::new(DEFAULT_FOLDER))
    }
}

/// Whether both projects lie in folders, of which one holds the other.
fn overlap(one: &ProjectSettings, other: &ProjectSettings) -> bool {
    let real = |project: &ProjectSettings| project.setup.root.canonicalize().ok();
    real(one).zip(real(other)).is_some_and(|(one, other)| one.starts_with(&other) || other.starts_with(&one))
}
