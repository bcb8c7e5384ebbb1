//! Reads the DAG folder once, for commands that need no server.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use pitot_airflow::{Airflow, Reader, TaskApi};
use pitot_connect::SecretKey;
use pitot_dags::{Folder, Scan};
use pitot_model::definition::{Dag, Severity};
use pitot_model::scheduling::Refusal;
use tokio::sync::Notify;

use super::secrets;
use crate::settings::{AirflowVersion, Context, Settings};
use crate::{resources, state};

/// How to read Airflow's files.
#[derive(Args)]
pub struct Python {
    /// The interpreter for Python tasks and Airflow's files [default: python3]
    #[arg(long, env = "PITOT_PYTHON", value_name = "PATH")]
    python: Option<PathBuf>,
    /// On Airflow 3: which Airflow a file was written for, where its text does not tell [default: 3]
    #[arg(long, env = "PITOT_AIRFLOW_VERSION", value_name = "2|3")]
    airflow_version: Option<AirflowVersion>,
}

impl Python {
    pub fn apply_to(self, context: Context, dags: Option<PathBuf>) -> Context {
        let mut flags = Settings::default();
        flags.dags = dags;
        flags.python = self.python;
        flags.airflow_version = self.airflow_version;
        context.with(flags)
    }
}

/// Reads the whole DAG folder.
pub async fn scan(context: &Context) -> Result<Scan> {
    let mut folder = open(context, Arc::new(context.settings.airflow()?), Arc::default()).await?;
    Ok(tokio::task::spawn_blocking(move || folder.scan()).await?)
}

/// Opens the DAG folder. Its files see the environment's variables and connections, and the stored ones of a server
/// that runs on the state folder. `finished` is notified whenever a Python file has been read.
pub async fn open(context: &Context, airflow: Arc<Airflow>, finished: Arc<Notify>) -> Result<Folder> {
    let folder = context.settings.dags();
    ensure!(!folder.is_file(), "{} is a file; give the folder that holds it", folder.display());
    ensure!(
        folder.is_dir(),
        "there is no DAG folder {}; name another, or make one with `pitot init`",
        folder.display()
    );
    let reader = Reader::new(airflow, task_api(context).await?, finished, Duration::MAX);
    Ok(Folder::new(folder).with_context(|| format!("cannot read {}", folder.display()))?.with_python(reader))
}

/// Returns what answers the requests of Python code that runs outside a server.
pub async fn task_api(context: &Context) -> Result<TaskApi> {
    let key = state::SECRET_KEY.find(context.settings.state()).ok().and_then(|key| SecretKey::parse(&key).ok());
    let server_secrets = if key.is_some() { secrets::of_running_server(context).await } else { None };
    let vault = resources::vault(key.unwrap_or_else(SecretKey::generate), Vec::new(), &context.settings)?;
    // A secret that cannot be decrypted fails only the file that asks for it.
    _ = vault.load(server_secrets.unwrap_or_default());
    Ok(TaskApi::new(Arc::new(vault), None))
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
