//! Builds and installs the wheel of `airflow-provider-pitot`, once for each state of its sources.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::programs;

const PROJECT: &str = "providers/airflow";
/// The folders that the wheel is made from.
const SOURCES: [&str; 2] = [PROJECT, "crates/pitot-airflow/python"];

/// Returns a folder in which the provider is installed, for the `PYTHONPATH` of either Airflow.
pub fn provider_path() -> PathBuf {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut hasher = DefaultHasher::new();
    for source in SOURCES {
        hash_folder(&repository.join(source), &mut hasher);
    }
    let namespace = programs::cache().join("prepared");
    let installed = namespace.join(format!("provider-{:016x}", hasher.finish()));
    if installed.is_dir() {
        return installed;
    }

    fs::create_dir_all(&namespace).expect("make the cache folder");
    let draft = TempDir::new_in(&namespace).expect("make a folder in the cache");
    uv(draft.path(), "build --wheel --no-build-isolation --out-dir wheels", &repository.join(PROJECT));
    let mut built =
        fs::read_dir(draft.path().join("wheels")).expect("list the wheels").flatten().map(|file| file.path());
    let wheel = built.find(|file| file.extension().is_some_and(|extension| extension == "whl")).expect("a wheel");
    uv(draft.path(), "pip install --no-deps --target installed", &wheel);
    // The rename fails if another test has installed the same wheel meanwhile.
    let renamed = fs::rename(draft.path().join("installed"), &installed);
    assert!(installed.is_dir(), "cannot put the provider in the cache: {renamed:?}");
    installed
}

/// Runs uv in `folder` with no network. The build backend is in the main Python environment.
fn uv(folder: &Path, arguments: &str, subject: &Path) {
    let mut command = programs::command(&programs::venv_program("uv"), folder);
    command.args(arguments.split(' ')).arg(subject).args(["--offline", "--no-cache", "--python"]);
    let output = command.arg(programs::venv_program("python")).output().expect("run uv");
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}

/// Hashes the names and contents of the files, without the caches that Python and its tools leave.
fn hash_folder(folder: &Path, hasher: &mut DefaultHasher) {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("cannot read {}: {error}", folder.display()));
    let mut names = Vec::from_iter(entries.flatten().map(|entry| entry.file_name()));
    names.retain(|name| name != "__pycache__" && !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    names.hash(hasher);
    for path in names.iter().map(|name| folder.join(name)) {
        if path.is_dir() {
            hash_folder(&path, hasher);
        } else {
            fs::read(&path).expect("read a file of the provider").hash(hasher);
        }
    }
}
