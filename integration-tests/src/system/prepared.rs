//! Data folders that are slow to initialise: made once, kept in the cache and copied for each test.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{programs, temp_folder};

/// A temporary folder as `prepare` leaves it. The cached copy is good until `program` or `recipe` changes.
pub(crate) async fn folder(name: &str, program: &Path, recipe: impl Hash, prepare: impl AsyncFnOnce(&Path)) -> TempDir {
    let installed = fs::metadata(program).and_then(|file| file.modified()).expect("read the program's date");
    let mut hasher = DefaultHasher::new();
    (program, installed, recipe, rustix::process::geteuid().as_raw()).hash(&mut hasher);
    let namespace = programs::cache().join("prepared");
    let cached = namespace.join(format!("{name}-{:016x}", hasher.finish()));
    fs::create_dir_all(&namespace).expect("make the cache folder");

    let folder = temp_folder(name);
    let lock = File::create(namespace.join(format!("{name}.lock"))).expect("create the cache's lock");
    let locking = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock));
    let lock = locking.await.expect("wait for the cache's lock").expect("lock the cache");
    if cached.exists() {
        drop(lock);
        copy(&cached, folder.path()).await;
    } else {
        prepare(folder.path()).await;
        let partial = TempDir::new_in(&namespace).expect("make a folder in the cache");
        copy(folder.path(), partial.path()).await;
        fs::rename(partial.keep(), &cached).expect("put the folder in the cache");
    }
    folder
}

/// Keeps owners and modes, the folder's own too, which PostgreSQL checks.
pub(crate) async fn copy(from: &Path, to: &Path) {
    let mut command = Command::new("cp");
    command.arg("-a").arg(from.join(".")).arg(to);
    programs::run(command).await;
}
