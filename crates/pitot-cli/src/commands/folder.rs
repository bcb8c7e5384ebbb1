//! Reads a project's DAG folder once, for commands that need no server.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use pitot_airflow::{Airflow, Reader, Setup, TaskApi, UnreadFiles};
use pitot_connect::{SecretKey, Vault};
use pitot_dags::{Folder, Scan};
use pitot_model::definition::{DEFAULT_PROJECT, Dag, Severity};
use pitot_model::scheduling::Refusal;
use pitot_projects::{ProjectSettings, Source};
use tempfile::TempDir;
use tokio::sync::Notify;

use super::secrets;
use crate::settings::{AirflowVersion, Context, Settings};
use crate::{resources, state};

/// Which project to read, and how to read its Airflow files.
#[derive(Args)]
pub struct ProjectFlags {
    /// A project of pitot.toml, for its Python, its variables and, unless a folder is given, its files
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// The interpreter for Python tasks and Airflow's files [default: python3]
    #[arg(long, env = "PITOT_PYTHON", value_name = "PATH")]
    python: Option<PathBuf>,
    /// On Airflow 3: which Airflow a file was written for, where its text does not tell [default: 3]
    #[arg(long, env = "PITOT_AIRFLOW_VERSION", value_name = "2|3")]
    airflow_version: Option<AirflowVersion>,
}

/// A project's files on this machine.
pub struct LocalProject {
    pub airflow: Arc<Airflow>,
    /// Whether the project is deployed from git, even if these files are a working copy.
    is_from_git: bool,
    /// Dropping this removes a commit that was fetched for the command.
    _fetched: Option<TempDir>,
}

impl ProjectFlags {
    pub fn names_one(&self) -> bool {
        self.project.is_some()
    }

    /// Returns the context with these flags in it, and the projects that they choose. That is all of them, unless
    /// `dags` or `--project` is given.
    pub fn choose(self, context: Context, dags: Option<&Path>) -> Result<(Context, Vec<ProjectSettings>)> {
        let mut flags = Settings::default();
        flags.python = self.python;
        flags.airflow_version = self.airflow_version;
        let context = context.with(flags);
        let settings = &context.settings;
        let Some(name) = self.project.as_deref().or(dags.map(|_| DEFAULT_PROJECT)) else {
            let all = settings.projects()?;
            return Ok((context, all));
        };
        let mut known = settings.named_projects()?;
        known.push(settings.default_project(dags.or(settings.dags.as_deref()).unwrap_or(Path::new("dags")))?);
        let hint = pitot_model::text::suggest(name, known.iter().map(|project| &*project.setup.project));
        let chosen = known.into_iter().find(|project| *project.setup.project == *name);
        let chosen = chosen.with_context(|| {
            format!("the settings have no project {name:?}{hint}\n  help: --config names the pitot.toml that has it")
        })?;
        Ok((context, vec![chosen]))
    }

    /// Like [`Self::choose`], for a command that works on one project. Of several, it takes the default one.
    pub async fn open(
        self,
        context: Context,
        dags: Option<PathBuf>,
        unread_files: UnreadFiles,
    ) -> Result<(Context, LocalProject)> {
        let (context, mut projects) = self.choose(context, dags.as_deref())?;
        let names = Vec::from_iter(projects.iter().map(|project| &*project.setup.project)).join(", ");
        if projects.len() > 1 {
            projects.retain(|project| *project.setup.project == *DEFAULT_PROJECT);
        }
        let mut project =
            projects.pop().with_context(|| format!("say with --project which of these to read: {names}"))?;
        project.setup.unread_files = unread_files;
        Ok((context, LocalProject::open(project, dags.as_deref()).await?))
    }
}

impl LocalProject {
    /// `dags` takes the place of the project's own files. Without it, the latest commit of a project from git is fetched.
    pub async fn open(project: ProjectSettings, dags: Option<&Path>) -> Result<Self> {
        let ProjectSettings { setup, source, .. } = project;
        let mut fetched = None;
        let setup = match (dags, &source) {
            (Some(dags), _) => Setup { root: std::path::absolute(dags)?.components().collect(), ..setup },
            (None, Source::Git(git)) => {
                let scratch = fetched.insert(tempfile::Builder::new().prefix("pitot-git-").tempdir()?);
                git.export_latest(&scratch.path().canonicalize()?, &setup).await?
            }
            (None, Source::Folder | Source::SchedulersFolder) => setup,
        };
        let folder = &setup.root;
        let shown = std::env::current_dir().ok().and_then(|here| folder.strip_prefix(here).ok()).unwrap_or(folder);
        ensure!(!folder.is_file(), "{} is a file; give the folder that holds it", shown.display());
        ensure!(
            folder.is_dir(),
            "there is no DAG folder {}; name another, or make one with `pitot init`",
            shown.display()
        );
        let is_from_git = matches!(source, Source::Git(_));
        Ok(Self { airflow: Arc::new(Airflow::new(setup)), is_from_git, _fetched: fetched })
    }

    /// Reads the whole DAG folder.
    pub async fn scan(&self, context: &Context) -> Result<Scan> {
        let mut folder = self.folder(context, Arc::default()).await?;
        Ok(tokio::task::spawn_blocking(move || folder.scan()).await?)
    }

    /// Opens the DAG folder. Its files see the environment's variables and connections, and the stored ones of a server
    /// that runs on the state folder. `finished` is notified whenever a Python file has been read.
    pub async fn folder(&self, context: &Context, finished: Arc<Notify>) -> Result<Folder> {
        let Setup { project, root, .. } = &self.airflow.setup;
        let reader = Reader::new(self.airflow.clone(), task_api(context).await?, finished, Duration::MAX);
        let folder = Folder::new(root).with_context(|| format!("cannot read {}", root.display()))?;
        Ok(folder.of_project(project, self.is_from_git).with_python(reader))
    }
}

/// Returns what answers the requests of Python code that runs outside a server.
pub async fn task_api(context: &Context) -> Result<TaskApi> {
    Ok(TaskApi::new(local_vault(context).await?, None))
}

/// Returns the environment's variables and connections, and the stored ones of a server that runs on the state folder.
pub async fn local_vault(context: &Context) -> Result<Arc<Vault>> {
    let key = state::SECRET_KEY.find(context.settings.state()).ok().and_then(|key| SecretKey::parse(&key).ok());
    let server_secrets = if key.is_some() { secrets::of_running_server(context).await } else { None };
    let vault = resources::vault(key.unwrap_or_else(SecretKey::generate), Vec::new(), &context.settings)?;
    // A secret that cannot be decrypted fails only the file that asks for it.
    _ = vault.load(server_secrets.unwrap_or_default());
    Ok(Arc::new(vault))
}

/// Returns the errors of a scan, each after a line break.
pub fn errors_of(scan: &Scan) -> String {
    let errors = scan.problems.iter().filter(|problem| problem.severity == Severity::Error);
    errors.map(|error| format!("\n{error}")).collect()
}

/// Returns a DAG that loaded without errors. If it is missing, the error lists the folder's errors, which may be the
/// cause.
pub fn find_dag(scan: &Scan, id: &str) -> Result<Arc<Dag>> {
    let dags = || scan.files.iter().flat_map(|file| &file.dags).map(|(_, dag)| dag);
    let errors = errors_of(scan);
    let missing = Refusal::no_dag(id, dags().map(|dag| &*dag.id));
    match &Vec::from_iter(dags().filter(|dag| *dag.id == *id))[..] {
        [dag] => Ok(Arc::clone(dag)),
        [] if errors.is_empty() => {
            bail!("{missing}\n  help: --dags names the folder, and `pitot check` says what it holds")
        }
        [] => bail!("{missing}\nThe folder has errors, which may be why:{errors}"),
        _ => bail!("DAG {id} is defined more than once:{errors}"),
    }
}
