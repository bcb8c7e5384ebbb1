//! What every watcher has, whatever its source: its definition, the timing of its rounds, and its status.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{Stream, StreamExt};
use pitot_connect::Fault;
use pitot_model::Name;
use pitot_model::cluster::Epoch;
use pitot_model::definition::{Dataset, Watch, WatchSource};
use pitot_model::record::{CheckStatus, DatasetRecord, ProjectStatus, Revision, WatchState, WatchStatus};
use pitot_model::time::{self, Time};
use tokio::time::Instant;

use crate::endpoint::{backoff, jittered};
use crate::objects::home::Home;
use crate::{Services, lock};

/// A broken watcher tries again at least this often, whatever its interval.
const SLOWEST_RECOVERY: Duration = Duration::from_secs(60);

/// An outage breaks every watcher of a source at once, and only so many are named in the log.
const BROKEN_LOGGED: i64 = 3;

pub struct Watcher {
    pub services: Arc<Services>,
    pub dataset: Arc<Dataset>,
    /// The defining file, relative to the DAG folder.
    pub file: Name,
    pub origin: Origin,
    pub watch: Watch,
    /// When the watch was created. What was there before counts as existing.
    pub since: Time,
    pub source: &'static str,
    /// The epoch of the membership under which this triggerer owns the watch.
    pub epoch: Epoch,
    condition: Mutex<Condition>,
}

/// What a watcher takes from its project. The watcher starts again when this changes.
#[derive(Default, PartialEq)]
pub struct Origin {
    /// The absolute path that a file watch starts from.
    pub folder: PathBuf,
    /// The commit whose code the triggers of an asset run.
    pub revision: Option<Revision>,
}

impl Origin {
    pub fn of(dataset: &Dataset, services: &Services, projects: &[ProjectStatus]) -> Self {
        match dataset.watch.as_ref().map(|watch| &watch.source) {
            Some(WatchSource::File { .. }) => {
                let home = Home::of(&services.projects, &dataset.project, std::iter::empty());
                Self { folder: home.map(|home| home.path_of(&dataset.folder)).unwrap_or_default(), revision: None }
            }
            Some(WatchSource::Trigger { .. }) => {
                let project = projects.iter().find(|project| project.name == dataset.project);
                Self { revision: project.and_then(ProjectStatus::revision), ..Self::default() }
            }
            _ => Self::default(),
        }
    }
}

struct Condition {
    state: WatchState,
    check: CheckStatus,
    failures: u32,
    requests_per_day: u64,
}

/// What a round that worked has seen.
pub struct RoundReport {
    pub seen: String,
    /// A message about what the round saw but could not turn into an event.
    pub trouble: Option<String>,
    pub requests: u64,
    /// Why a part of the source could not be read. The watcher then shows as broken, but does not slow down.
    pub unreadable: Option<Fault>,
}

impl Watcher {
    pub fn new(
        services: &Arc<Services>,
        record: DatasetRecord,
        projects: &[ProjectStatus],
        epoch: Epoch,
    ) -> Option<Self> {
        let (watch, since) = record.definition.watch.clone().zip(record.watched_since)?;
        let source = (&watch.source).into();
        let state = WatchState::Starting;
        services.metrics.move_watchers(source, state.into(), 1);
        let condition =
            Mutex::new(Condition { state, check: CheckStatus::default(), failures: 0, requests_per_day: 0 });
        Some(Self {
            services: services.clone(),
            origin: Origin::of(&record.definition, services, projects),
            dataset: record.definition,
            file: record.file,
            watch,
            since,
            source,
            epoch,
            condition,
        })
    }

    pub fn is_for(&self, dataset: &Dataset, projects: &[ProjectStatus]) -> bool {
        let is_in_place = dataset.project == self.dataset.project && dataset.folder == self.dataset.folder;
        is_in_place
            && dataset.watch == self.dataset.watch
            && Origin::of(dataset, &self.services, projects) == self.origin
    }

    pub fn seeks(&self, what: String) {
        lock(&self.condition).check.seeks = what;
    }

    /// Runs `round` every interval, and at once when `prompts` yields. It never returns.
    pub async fn poll<F>(&self, prompts: impl Stream<Item = ()>, round: impl Fn() -> F)
    where
        F: Future<Output = Result<RoundReport, Fault>>,
    {
        let mut prompts = std::pin::pin!(prompts.ready_chunks(1_024).chain(futures::stream::pending()));
        loop {
            let next_round = self.after_round(round().await);
            _ = tokio::time::timeout_at(next_round, prompts.next()).await;
        }
    }

    /// Records how a round went, and returns when the next is due.
    pub fn after_round(&self, outcome: Result<RoundReport, Fault>) -> Instant {
        let mut condition = lock(&self.condition);
        let now = time::now();
        let interval = self.watch.poke_interval;
        let (state, pause) = match outcome {
            Ok(RoundReport { seen, trouble, requests, unreadable }) => {
                condition.requests_per_day = (requests as f64 * 86_400.0 / interval.as_secs_f64()).round() as u64;
                condition.failures = 0;
                condition.check.last_seen = Some(seen);
                condition.check.error = unreadable.as_ref().map(Fault::to_string).or(trouble);
                match unreadable {
                    None => (WatchState::Watching, interval),
                    Some(_) => (WatchState::Broken, interval.min(SLOWEST_RECOVERY)),
                }
            }
            Err(fault) => {
                condition.failures += 1;
                condition.check.error = Some(fault.to_string());
                let pause = backoff(interval.min(SLOWEST_RECOVERY), condition.failures);
                (
                    WatchState::Broken,
                    jittered(pause.max(fault.retry_after().unwrap_or_default().min(Duration::from_secs(3600)))),
                )
            }
        };
        condition.check.checked_at = Some(now);
        condition.check.next_check = Some(time::later(now, pause));
        let old = std::mem::replace(&mut condition.state, state);
        if old != state {
            let left = self.services.metrics.move_watchers(self.source, old.into(), -1);
            let joined = self.services.metrics.move_watchers(self.source, state.into(), 1);
            match state {
                WatchState::Broken => self.log_break(joined, condition.check.error.as_deref().unwrap_or_default()),
                _ if old == WatchState::Broken && left < BROKEN_LOGGED => {
                    tracing::info!("the watcher of {} works again", self.dataset.name)
                }
                _ => {}
            }
        }
        Instant::now() + pause
    }

    /// Sets the status of a watcher that has no rounds, since its events are pushed to it.
    pub fn show(&self, seen: String, fault: Option<Fault>) {
        self.after_round(Ok(RoundReport { seen, trouble: None, requests: 0, unreadable: fault }));
        lock(&self.condition).check.next_check = None;
    }

    fn log_break(&self, broken: i64, fault: &str) {
        let name = &self.dataset.name;
        let fault = self.services.clients.vault().mask(fault);
        if broken <= BROKEN_LOGGED {
            tracing::warn!("the watcher of {name} is broken, and will keep trying: {fault}");
        } else if broken == BROKEN_LOGGED + 1 {
            tracing::warn!("more {} watchers are broken; `pitot datasets` lists them", self.source);
        }
    }

    /// Shows the watcher as broken, and never returns. It is for a watch that cannot be set up, which only an edit can
    /// fix.
    pub async fn give_up(&self, fault: Fault) {
        self.after_round(Err(fault));
        std::future::pending().await
    }

    pub fn status(&self) -> WatchStatus {
        let Condition { state, check, requests_per_day, .. } = &*lock(&self.condition);
        let dataset = self.dataset.name.clone();
        let source = self.source.to_owned();
        WatchStatus { dataset, source, state: *state, check: check.clone(), requests_per_day: *requests_per_day }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.services.metrics.move_watchers(self.source, lock(&self.condition).state.into(), -1);
    }
}
