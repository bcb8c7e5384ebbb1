//! The work folder, where tasks start. It mirrors the DAG folder and is kept across restarts, and nothing that tasks
//! save there becomes code.

mod entry;
mod mirror;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use pitot_model::definition::DagFolder;
use pitot_projects::Checkout;
use pitot_store::Store;
use tokio::sync::Mutex;

use self::mirror::Mirror;

pub struct WorkFolders {
    store: Store,
    home: PathBuf,
    /// A mirror for each DAG folder, by its path. Each project has one, and a project from git one for each commit.
    mirrors: Arc<Mutex<HashMap<PathBuf, Mirror>>>,
}

impl WorkFolders {
    pub fn new(store: Store, home: PathBuf) -> Self {
        Self { store, home, mirrors: Arc::default() }
    }

    /// Brings the work folder for `folder`, which lies in `checkout`, up to date, and returns its path. An error says
    /// what to wait for.
    pub async fn prepare(&self, checkout: &Checkout, folder: &Path) -> Result<PathBuf, String> {
        let asked_at = Instant::now();
        check_readable(folder)?;
        let mut mirrors = self.mirrors.clone().lock_owned().await;
        // Tasks that start together share one update.
        if let Some(mirror) = mirrors.get(&**checkout.root()).filter(|mirror| mirror.is_as_new_as(asked_at))
            && let Some(path) = mirror.work_path(folder)
        {
            return Ok(path);
        }
        let began = Instant::now();
        let project = &checkout.setup().project;
        let stored = self.store.dag_folder(project).await.map_err(|error| error.to_string())?;
        let known = DagFolder { root: checkout.root().to_string_lossy().into_owned(), ..stored.unwrap_or_default() };
        // The folder goes by the project's name, so that what tasks have saved outlasts a move of the DAG folder.
        let home = checkout.work_home().unwrap_or_else(|| self.home.join(&**project));
        if !mirrors.contains_key(&**checkout.root()) {
            mirrors.retain(|root, mirror| root.is_dir() && !mirror.lies_in(&home));
        }
        let folder = folder.to_owned();
        let is_quick = mirrors.get(Path::new(&known.root)).is_some_and(Mirror::is_quick_to_update);
        let update = move || {
            let mirror = mirrors.entry(PathBuf::from(&known.root)).or_insert_with(|| Mirror::new(&home, &known.root));
            let updated = mirror.update(known, began);
            updated.map_err(|error| format!("cannot prepare the work folder in {}: {error}", home.display()))?;
            mirror.work_path(&folder).ok_or_else(|| format!("{} has no work folder", folder.display()))
        };
        // A hand-over to another thread would take longer than the update of a small folder.
        if is_quick {
            update()
        } else {
            tokio::task::spawn_blocking(update).await.map_err(|error| error.to_string())?
        }
    }

    /// Moves the watched and awaited folders that tasks have made to the DAG folder, where they are sought. A move to
    /// another file system would cut off a file that is being written, so it waits until no other task runs.
    pub async fn move_data_folders(&self, others_run: bool) -> io::Result<()> {
        let mut mirrors = self.mirrors.clone().lock_owned().await;
        if !mirrors.values().any(Mirror::may_have_data_folders) {
            return Ok(());
        }
        tokio::task::spawn_blocking(move || {
            mirrors.values_mut().try_for_each(|mirror| mirror.move_data_folders(others_run))
        })
        .await?
    }
}

/// Fails unless the folder of a DAG's file can be entered and listed.
pub fn check_readable(folder: &Path) -> Result<(), String> {
    let opened = std::fs::read_dir(folder.join("."));
    opened.map(drop).map_err(|error| format!("the worker cannot read the DAG's folder {}: {error}", folder.display()))
}
