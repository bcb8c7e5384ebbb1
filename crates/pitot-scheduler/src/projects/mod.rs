//! Keeps the definitions of all projects current, and hands them to the scheduler's loop.
//!
//! Each project has a task of its own, so a slow file or remote holds up no other project.

mod board;
mod from_git;
mod in_folder;
mod scanner;

use std::sync::Arc;
use std::time::Duration;

pub use board::{Board, Loaded};
use pitot_bus::Outage;
use pitot_model::scheduling::Definitions;
use pitot_store::Error;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{DefinitionSource, Scheduler};

/// How long a start waits for the YAML files, so that edits made while Pitot was down count from the first moment.
const WAIT_FOR_YAML: Duration = Duration::from_secs(2);
/// How long the first start of an installation waits for all files. It has nothing else to schedule, and its first
/// events should find the DAGs that listen to them.
const WAIT_FOR_FIRST_LOAD: Duration = Duration::from_secs(60);

/// Begins to follow the definitions. It returns as soon as scheduling can begin, while files may still be loading.
pub async fn follow(scheduler: &Scheduler, stop: CancellationToken) -> std::io::Result<Arc<Board>> {
    if let DefinitionSource::Given(given) = &scheduler.definitions {
        return Ok(pass_on(given.clone()));
    }
    let store = &scheduler.store;
    let read = || async { Ok::<_, Error>((Board::of(&scheduler.projects, store).await?, store.dag_count().await?)) };
    let stored = Outage::retry_transient("read the projects", Error::is_permanent, read).await;
    let (board, stored_dags) = stored.map_err(std::io::Error::other)?;
    for project in scheduler.projects.all() {
        let place = board.place_of(project.name());
        let stop = stop.clone();
        if project.git().is_some() {
            tokio::spawn(stop.run_until_cancelled_owned(from_git::follow(scheduler.clone(), project.clone(), place)));
        } else {
            let airflow = project.checkout(None).await.map_err(std::io::Error::other)?.airflow.clone();
            let scanner = scanner::Scanner::new(scheduler, airflow, &place)?;
            tokio::spawn(stop.run_until_cancelled_owned(in_folder::follow(scanner, place)));
        }
    }
    let waiting = async {
        if stored_dags == 0 {
            _ = tokio::time::timeout(WAIT_FOR_FIRST_LOAD, board.until_scanned()).await;
        } else {
            _ = tokio::time::timeout(WAIT_FOR_YAML, board.until_folders_are_listed()).await;
        }
    };
    stop.run_until_cancelled(waiting).await;
    Ok(board)
}

/// Returns a board that gets each version of definitions that the caller reads itself.
fn pass_on(mut given: watch::Receiver<Definitions>) -> Arc<Board> {
    let board = Arc::new(Board::default());
    board.set_definitions(given.borrow_and_update().clone());
    let shared = board.clone();
    tokio::spawn(async move {
        while given.changed().await.is_ok() {
            shared.set_definitions(given.borrow_and_update().clone());
        }
    });
    board
}
