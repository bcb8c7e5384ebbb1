//! Where `scripts/test --setup` leaves the programs, and the environment they get.

use std::env;
use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::geteuid;

pub use super::provider::provider_path;

const NOBODY: u32 = 65_534;
/// Stands in for the clouds' metadata servers and endpoints. Nothing can listen on port 0.
const NOWHERE: &str = "127.0.0.1:0";

pub(crate) fn cache() -> PathBuf {
    let chosen = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    chosen.unwrap_or_else(|| env::home_dir().expect("HOME is set").join(".cache")).join("pitot")
}

fn find(name: &str, likely_folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = likely_folders.into_iter().chain(env::split_paths(&path));
    folders.map(|folder| folder.join(name)).find(|file| file.is_file())
}

fn missing(name: &str) -> ! {
    panic!("{name} is not installed: run scripts/test --setup")
}

/// A program from Debian.
pub fn system(name: &str) -> PathBuf {
    find(name, ["/usr/sbin".into()]).unwrap_or_else(|| missing(name))
}

/// A program of the newest PostgreSQL, which Debian keeps in a folder per major version.
pub(crate) fn postgres(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    folders.sort();
    find(name, folders.into_iter().rev()).unwrap_or_else(|| missing(name))
}

/// A program of the Python environment that has Airflow, such as `python`.
pub fn venv_program(name: &str) -> PathBuf {
    Some(cache().join("venv/bin").join(name)).filter(|file| file.is_file()).unwrap_or_else(|| missing(name))
}

/// A program of the Python environment that has Airflow 2, such as `python`.
pub fn airflow2_program(name: &str) -> PathBuf {
    Some(cache().join("airflow2/bin").join(name)).filter(|file| file.is_file()).unwrap_or_else(|| missing(name))
}

/// The folder that holds Airflow's Kubernetes provider, for the `PYTHONPATH` of the environment that has Airflow 3.
pub fn kubernetes_provider() -> PathBuf {
    Some(cache().join("kubernetes-provider"))
        .filter(|folder| folder.is_dir())
        .unwrap_or_else(|| missing("the provider"))
}

/// The folder that holds OpenLineage's Python client and Airflow's provider, for the `PYTHONPATH` of either environment.
pub fn openlineage_packages() -> PathBuf {
    Some(cache().join("openlineage")).filter(|folder| folder.is_dir()).unwrap_or_else(|| missing("OpenLineage"))
}

/// The folder that holds the GCS emulator and Airflow's providers for Google and Azure, for a `PYTHONPATH`.
pub fn cloud_packages() -> PathBuf {
    Some(cache().join("cloud-packages")).filter(|folder| folder.is_dir()).unwrap_or_else(|| missing("the emulator"))
}

/// The script that starts Azurite's Blob service.
pub(crate) fn azurite() -> PathBuf {
    let script = cache().join("azurite/node_modules/azurite/dist/src/blob/main.js");
    Some(script).filter(|script| script.is_file()).unwrap_or_else(|| missing("Azurite"))
}

/// The `node_modules` folder that holds Restate's server and its SDK. Only the benchmarks install it.
pub(crate) fn restate_packages() -> PathBuf {
    let folder = cache().join("restate/node_modules");
    assert!(folder.is_dir(), "Restate is not installed: run scripts/bench restate");
    folder
}

pub(crate) fn restate_server() -> PathBuf {
    let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    restate_packages().join(format!("@restatedev/restate-server-linux-{processor}/bin/restate-server"))
}

/// A program from conda-forge, which may be absent except in CI.
pub fn conda_program(name: &str) -> Option<PathBuf> {
    let program = find(name, [cache().join(name).join("bin")]);
    if program.is_none() {
        if env::var("CI").is_ok_and(|value| value == "true") {
            missing(name);
        }
        // Unlike `eprintln!`, this is not hidden when the test passes.
        writeln!(std::io::stderr(), "SKIPPED: {name} is not installed").expect("write to stderr");
    }
    program
}

/// Returns a command whose home is `folder`, and which sees none of the developer's settings or credentials.
pub(crate) fn command(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
    command.env("HOME", folder).env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("GCE_METADATA_HOST", NOWHERE).env("GCE_METADATA_IP", NOWHERE);
    command.env("STORAGE_EMULATOR_HOST", format!("http://{NOWHERE}"));
    command.env("AZURE_POD_IDENTITY_AUTHORITY_HOST", format!("http://{NOWHERE}"));
    command.env("AZURE_AUTHORITY_HOST", format!("https://{NOWHERE}"));
    command
}

/// Returns a command for a database server, which refuses to run as root. The server's user is given `folder`.
pub(crate) fn unprivileged_command(program: &Path, folder: &Path) -> Command {
    let mut command = command(program, folder);
    if geteuid().is_root() {
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).expect("hand the folder to user nobody");
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Runs a step of a set-up, which must succeed.
pub(crate) async fn run(command: Command) {
    let mut command = tokio::process::Command::from(command);
    let output = command.kill_on_drop(true).output().await;
    let output = output.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.as_std()));
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{:?} failed:\n{}", command.as_std(), String::from_utf8_lossy(&said));
}
