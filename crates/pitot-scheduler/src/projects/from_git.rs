//! Follows a project from git. A new commit comes into force whole, once its changed files have loaded, and only if it
//! breaks no file that loads at present.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pitot_airflow::Airflow;
use pitot_dags::{Folder, Scan};
use pitot_model::Name;
use pitot_model::definition::Problem;
use pitot_model::record::{Revision, short_commit};
use pitot_projects::{GitProject, Project};
use tokio::sync::watch;

use super::board::{Entry, LastScan, Place};
use super::scanner::{Found, Scanner};
use crate::Scheduler;

/// A fetch that takes longer than this counts as an outage, although it goes on.
const SLOW_FETCH: Duration = Duration::from_secs(30);
/// The pause before a commit that could not be written to disk is tried again.
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// Results of loads that end within this time share one scan.
const GATHER: Duration = Duration::from_millis(20);

/// What is known of the remote.
#[derive(Clone, Default)]
struct Fetched {
    /// When the latest fetch that has ended began.
    began: Option<Instant>,
    /// The commit of the latest fetch that worked, and when that fetch began.
    latest: Option<(Name, Instant)>,
    failure: Option<String>,
}

pub async fn follow(scheduler: Scheduler, project: Arc<Project>, place: Place) {
    let Some(git) = project.git() else { return };
    let (sender, fetched) = watch::channel(Fetched::default());
    let loader =
        Loader { scheduler: &scheduler, git, place: &place, scanner: None, on_disk: None, awaited: BTreeSet::new() };
    tokio::join!(poll(git, &place, sender), loader.run(fetched));
}

async fn poll(git: &GitProject, place: &Place, fetched: watch::Sender<Fetched>) {
    loop {
        let began = Instant::now();
        let mut fetching = std::pin::pin!(git.fetch_latest());
        let outcome = match tokio::time::timeout(SLOW_FETCH, &mut fetching).await {
            Ok(outcome) => outcome,
            Err(_) => {
                let failure = format!("a fetch from {} has not ended within {SLOW_FETCH:?}", git.source.remote.url());
                fetched.send_modify(|fetched| fetched.failure = Some(failure));
                fetching.await
            }
        };
        fetched.send_modify(|fetched| {
            fetched.began = Some(began);
            fetched.failure = outcome.as_ref().err().map(ToString::to_string);
            fetched.latest = outcome.ok().map(|commit| (commit, began)).or(fetched.latest.take());
        });
        _ = tokio::time::timeout(git.source.poll_interval, place.wake.notified()).await;
    }
}

/// Moves the folder that is read from commit to commit, and judges what each defines.
struct Loader<'a> {
    scheduler: &'a Scheduler,
    git: &'a GitProject,
    place: &'a Place,
    /// This is `None` until a commit has had the DAG folder.
    scanner: Option<Scanner>,
    /// The commit that the folder holds.
    on_disk: Option<Name>,
    /// The files that the latest move has changed, and that are still being read.
    awaited: BTreeSet<String>,
}

/// What has come of reading a commit so far.
enum CommitLoad {
    Loading,
    Loaded(Arc<Scan>, BTreeSet<String>),
    /// The commit breaks files, with these errors.
    Broken(Vec<Problem>),
    /// The commit's files cannot be had, for this reason.
    Unavailable(String),
}

impl Loader<'_> {
    async fn run(mut self, mut fetches: watch::Receiver<Fetched>) {
        loop {
            let fetched = fetches.borrow_and_update().clone();
            let (in_force, resumed_at) = self.place.read(|entry| (entry.status.revision(), entry.resumed_at));
            let latest = fetched.latest.clone().filter(|(_, began)| *began >= resumed_at).map(|(commit, _)| commit);
            let mut outcome = None;
            if let Some(commit) = latest.or(in_force.as_ref().map(|in_force| in_force.commit.clone())) {
                let revision = Revision { commit, dags: self.git.source.dags.to_string_lossy().into() };
                let is_new = in_force.is_some_and(|in_force| in_force != revision);
                outcome = Some((self.read(&revision.commit, is_new).await, revision));
            }
            self.place.update(|entry| {
                // A new term may have gone back to the stored commit meanwhile.
                if entry.resumed_at == resumed_at {
                    record(entry, outcome, fetched);
                }
            });
            match &self.scanner {
                Some(scanner) => tokio::select! {
                    _ = fetches.changed() => {}
                    () = scanner.changed.notified() => tokio::time::sleep(GATHER).await,
                    () = tokio::time::sleep(scanner.rescan_after) => {}
                },
                None => drop(tokio::time::timeout(RETRY_DELAY, fetches.changed()).await),
            }
        }
    }

    /// `is_new` says that `commit` would take the place of another that is in force.
    async fn read(&mut self, commit: &Name, is_new: bool) -> CommitLoad {
        let must_move = self.on_disk.as_ref() != Some(commit);
        // Until the files of the commit before have been read again, a scan holds a mixture of the two.
        let must_wait = is_new || self.scanner.is_some();
        if must_move {
            self.on_disk = None;
            self.place.update(|entry| entry.is_deploying = true);
            if let Err(error) = self.git.move_reading_to(commit).await {
                return CommitLoad::Unavailable(error.to_string());
            }
            self.on_disk = Some(commit.clone());
        }
        let scanner = match &mut self.scanner {
            Some(scanner) => scanner,
            none => {
                match Scanner::new(self.scheduler, Arc::new(Airflow::new(self.git.setup_for_reading())), self.place) {
                    Ok(scanner) => none.insert(scanner),
                    Err(error) => {
                        let message = format!(
                            "its DAG folder {} cannot be read: {}",
                            self.git.source.dags.display(),
                            error.kind()
                        );
                        return CommitLoad::Broken(vec![Problem::of_folder(&self.place.name, &message)]);
                    }
                }
            }
        };
        if must_move {
            // The cause of a refusal may have been a module that was missing, and that no file is known to depend on.
            let was_refused = self.place.read(|entry| entry.status.refused_commit.is_some());
            scanner.folder().restart_loads(was_refused);
        }
        let Found { scan, last_scan } = scanner.scan(self.place, Folder::scan).await;
        if must_move && must_wait {
            self.awaited.clone_from(&last_scan.loading);
        }
        self.awaited.retain(|file| last_scan.loading.contains(file));
        let scan = match scan {
            Ok(_) if !self.awaited.is_empty() => return CommitLoad::Loading,
            Ok(scan) => scan,
            Err(bug) => return CommitLoad::Broken(vec![bug]),
        };
        if is_new {
            let broken_before = self.place.read(|entry| entry.status.broken_files.clone());
            let new_errors =
                Vec::from_iter(scan.errors().filter(|error| !broken_before.contains(&error.file)).cloned());
            if !new_errors.is_empty() {
                return CommitLoad::Broken(new_errors);
            }
            if !scan.loading_files().is_empty() {
                return CommitLoad::Loading;
            }
        }
        scanner.prepare(self.place, &scan).await;
        CommitLoad::Loaded(scan, last_scan.loading)
    }
}

/// Writes what the remote and the reading of a commit have given into the project's entry.
fn record(entry: &mut Entry, outcome: Option<(CommitLoad, Revision)>, fetched: Fetched) {
    entry.is_deploying = matches!(outcome, Some((CommitLoad::Loading, _)));
    if matches!(outcome, Some((CommitLoad::Broken(_) | CommitLoad::Unavailable(_), _))) {
        // The folder has left the commit in force, so the files of that commit are not loaded any further.
        entry.status.loading_files.clear();
    }
    let mut loading = BTreeSet::new();
    let trouble = match outcome {
        // The trouble with the commit before lasts until this one is known to be good.
        Some((CommitLoad::Loading, _)) => return,
        Some((CommitLoad::Loaded(scan, rereading), Revision { commit, dags })) => {
            entry.accept(scan);
            entry.status.commit = Some(commit);
            entry.status.dags = Some(dags);
            loading = rereading;
            // Before the first fetch, a stored trouble may still hold.
            if fetched.began.is_none() && fetched.failure.is_none() {
                return;
            }
            entry.status.refused_commit = None;
            entry.other_problems.clear();
            None
        }
        Some((CommitLoad::Broken(errors), Revision { commit, .. })) => {
            let trouble = describe(&commit, &errors);
            let in_commit = |error: Problem| Problem {
                message: format!("in commit {}: {}", short_commit(&commit), error.message),
                ..error
            };
            entry.other_problems = errors.into_iter().map(in_commit).collect();
            entry.status.refused_commit = Some(commit);
            Some(trouble)
        }
        Some((CommitLoad::Unavailable(cause), _)) => Some(cause),
        None if fetched.failure.is_none() => return,
        None => None,
    };
    entry.status.trouble = fetched.failure.or(trouble);
    entry.status.is_opening = false;
    entry.has_scanned = true;
    entry.last_scan = fetched.began.map(|began| LastScan { began, loading });
}

fn describe(commit: &str, errors: &[Problem]) -> String {
    let files = BTreeSet::from_iter(errors.iter().map(|error| error.file.as_str()));
    let commit = short_commit(commit);
    match (files.first(), files.len()) {
        (Some(&".") | None, _) => {
            format!("commit {commit} is refused: {}", errors.first().map_or("", |error| &error.message))
        }
        (Some(file), 1) => format!("commit {commit} is refused, since it breaks {file} (see `pitot dags problems`)"),
        (Some(file), count) => {
            format!(
                "commit {commit} is refused, since it breaks {count} files, such as {file} (see `pitot dags problems`)"
            )
        }
    }
}
