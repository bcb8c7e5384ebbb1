//! The fork server, which is started when it is first needed and again whenever it has gone.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde::Deserialize;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, Semaphore};

use crate::discovery::Installation;
use crate::{Home, Setup};

/// The path and the text of each file of the Python package.
pub(crate) const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));
const START_TIMEOUT: Duration = Duration::from_secs(180);
/// After a failure to start, requests get the same error for this long, so that a thousand files do not each try again.
const RESTART_DELAY: Duration = Duration::from_secs(5);
const LINES_OF_FAILURE: usize = 12;
/// How long Python may take to describe itself, which needs no import of Airflow.
const ASKING_TIMEOUT: Duration = Duration::from_secs(30);
/// How many tasks may be rendered at once.
const RENDERS: usize = 4;
/// Runs the module that its first argument names, from the folder that its second names. Every release of Python can
/// parse this, so an old one is refused before it meets the syntax of the package.
const LAUNCHER: &str = r#"
import json, runpy, sys
if sys.version_info < (3, 10):
    found = (sys.executable, sys.version_info[0], sys.version_info[1])
    print(json.dumps({"refused": "%s is Python %d.%d, but Pitot needs 3.10 or later for Airflow's files" % found}))
    sys.exit()
module = sys.argv.pop(1)
sys.path[:] = [sys.argv[1]] + [entry for entry in sys.path if entry]
runpy.run_module(module, run_name="__main__")
"#;

/// A project's Python with Airflow in it, for one DAG folder. No process starts until a job needs one.
pub struct Airflow {
    /// The DAG folder, the interpreter and the environment.
    pub setup: Setup,
    pub(crate) render_turns: Semaphore,
    /// The running server, or the last failure to start it and its time. `None` until the first job.
    server: Mutex<Option<Result<Server, (String, Instant)>>>,
}

/// The fork server's process. It ends by itself when its input closes, so it never outlives this process.
struct Server {
    _process: Child,
    folder: TempDir,
}

/// The first line that the fork server prints.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Greeting {
    Ready,
    Refused(String),
}

impl Airflow {
    /// Starts no process yet.
    pub fn new(setup: Setup) -> Self {
        Self { setup, render_turns: Semaphore::new(RENDERS), server: Mutex::new(None) }
    }

    /// Asks Python what it has installed. Returns `None` if it has no Airflow, or does not say.
    pub(crate) async fn installation(&self) -> Option<Installation> {
        let (folder, _) = unpack().ok()?;
        let mut command = self.command("pitot_airflow.installation", folder.path());
        let output = tokio::time::timeout(ASKING_TIMEOUT, command.stdin(Stdio::null()).output()).await.ok()?.ok()?;
        // A module that Python imports at its start may have printed something before.
        serde_json::from_str(String::from_utf8_lossy(&output.stdout).lines().next_back()?).ok()
    }

    /// Returns the command that runs a module of the package in `folder`.
    fn command(&self, module: &str, folder: &Path) -> Command {
        let mut command = Command::new(&self.setup.python);
        command.args(["-c", LAUNCHER, module]).arg(folder).current_dir(folder).kill_on_drop(true);
        set_environment(&mut command, &self.setup, folder);
        command
    }

    /// Returns a connection to a new fork.
    pub(crate) async fn fork(&self) -> Result<UnixStream, String> {
        let mut server = self.server.lock().await;
        match &*server {
            Some(Ok(running)) if let Ok(connection) = running.connect().await => return Ok(connection),
            Some(Err((cause, at))) if at.elapsed() < RESTART_DELAY => return Err(cause.clone()),
            _ => {}
        }
        let late = |_| Err(format!("{} did not import Airflow within {START_TIMEOUT:?}", self.setup.python.display()));
        let started = tokio::time::timeout(START_TIMEOUT, self.start()).await.unwrap_or_else(late);
        match server.insert(started.map_err(|cause| (cause, Instant::now()))) {
            Ok(running) => running.connect().await.map_err(|error| format!("cannot reach Python: {error}")),
            Err((cause, _)) => Err(cause.clone()),
        }
    }

    async fn start(&self) -> Result<Server, String> {
        let python = self.setup.python.display();
        let (folder, log) = unpack().map_err(|error| format!("cannot write a temporary folder for Python: {error}"))?;
        let mut command = self.command("pitot_airflow", folder.path());
        command.args(self.setup.file_limit.map(|limit| limit.to_string()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let spawned = command.spawn();
        let mut process = spawned.map_err(|error| format!("cannot run {python}: {error}; name one with --python"))?;
        let mut greeting = String::new();
        if let Some(output) = process.stdout.take() {
            _ = BufReader::new(output).read_line(&mut greeting).await;
        }
        match serde_json::from_str(&greeting) {
            Ok(Greeting::Ready) => Ok(Server { _process: process, folder }),
            Ok(Greeting::Refused(cause)) => Err(cause),
            Err(_) => {
                _ = process.wait().await;
                let log = std::fs::read_to_string(folder.path().join("log")).unwrap_or_default();
                let last = log.lines().skip(log.lines().count().saturating_sub(LINES_OF_FAILURE));
                Err(format!("{python} cannot load Airflow:\n{}", Vec::from_iter(last).join("\n")))
            }
        }
    }
}

impl Server {
    async fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(self.folder.path().join("socket")).await
    }
}

/// Returns a new private folder with Pitot's Python package in it, and a log file there.
fn unpack() -> io::Result<(TempDir, File)> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("pitot-airflow-").permissions(private).tempdir()?;
    for (relative, text) in SOURCES {
        let path = folder.path().join(relative);
        std::fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
        std::fs::write(path, text)?;
    }
    let log = File::create(folder.path().join("log"))?;
    Ok((folder, log))
}

fn set_environment(command: &mut Command, setup: &Setup, folder: &Path) {
    let inherited = std::env::vars_os().filter(|(name, _)| !pitot_connect::is_own_variable(&name.to_string_lossy()));
    command.env_clear().env("AIRFLOW__LOGGING__NAMESPACE_LEVELS", "airflow.dag_processing=WARNING");
    command.envs(inherited).envs(setup.variables());
    command.envs(Home::of(setup).environment(folder, &folder.join("unused.db"))).envs([
        ("AIRFLOW__LOGGING__COLORED_CONSOLE_LOG", "False"),
        ("AIRFLOW__LOGGING__REMOTE_LOGGING", "False"),
        ("AIRFLOW__WORKERS__MISSING_DAG_RETRIES", "0"),
        ("PYTHONUNBUFFERED", "1"),
    ]);
}
