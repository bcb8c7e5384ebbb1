//! Python tasks that have deferred to a trigger of their own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pitot_airflow::{PythonTask, Triggers};
use pitot_model::record::{Attempt, CheckStatus, Outcome, TaskContext, WaitGroup, WaitStatus};
use pitot_model::time::show;
use pitot_projects::TriggerUse;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::health::Progress;
use crate::poller::{Query, Waits};
use crate::resolver::{Resolution, Resolver};
use crate::{Services, lock};

const NAME: &str = "python";
/// The pause before a project's files that could not be had are asked for again.
const RETRY_DELAY: std::time::Duration = std::time::Duration::from_secs(5);

pub struct Deferred {
    services: Arc<Services>,
    resolver: Resolver,
    waits: Mutex<HashMap<Attempt, Wait>>,
    /// This is never overdue, since the triggers' processes have a watchdog of their own.
    progress: Progress,
}

struct Wait {
    seeks: Arc<Mutex<String>>,
    removal: oneshot::Sender<()>,
    running: JoinSet<()>,
}

impl Wait {
    /// Lets the wait stop its trigger in the way that suits what has become of the task. A wait that is only dropped,
    /// as when the triggerer stops, never calls `on_kill`.
    fn remove(mut self) {
        _ = self.removal.send(());
        self.running.detach_all();
    }
}

impl Deferred {
    pub fn new(services: &Arc<Services>, resolver: &Resolver) -> Self {
        services.metrics.set_waits(NAME, 0, 0);
        Self {
            services: services.clone(),
            resolver: resolver.clone(),
            waits: Mutex::default(),
            progress: Progress::default(),
        }
    }

    pub fn add(&self, attempt: Attempt, context: TaskContext) {
        let services = self.services.clone();
        let resolver = self.resolver.clone();
        let mut waits = lock(&self.waits);
        waits.entry(attempt).or_insert_with(|| {
            let seeks = Arc::new(Mutex::new("its trigger".to_owned()));
            let mut running = JoinSet::new();
            let shown = seeks.clone();
            let (removal, mut removed) = oneshot::channel();
            running.spawn(async move {
                let checkout = loop {
                    match services.projects.checkout_for(&context.run).await {
                        Ok(checkout) => break checkout,
                        Err(error) => *lock(&shown) = format!("the files of its project: {error}"),
                    }
                    if tokio::time::timeout(RETRY_DELAY, &mut removed).await.is_ok() {
                        return;
                    }
                };
                let task_api = &services.task_api;
                let instance = PythonTask { airflow: &checkout.airflow, task_api, attempt, context: &context };
                follow(checkout.triggers(TriggerUse::Deferrals, task_api), instance, &resolver, &shown, removed).await;
            });
            Wait { seeks, removal, running }
        });
        self.services.metrics.set_waits(NAME, waits.len(), waits.len());
    }
}

/// Runs a task's trigger, reports its end, and stops it once the wait has been `removed` from this triggerer.
async fn follow(
    triggers: &Triggers,
    instance: PythonTask<'_>,
    resolver: &Resolver,
    seeks: &Mutex<String>,
    mut removed: oneshot::Receiver<()>,
) {
    let attempt = instance.attempt;
    let resolve = |outcome: Outcome| resolver.resolve([Resolution { attempt, outcome, has_templated_outlets: false }]);
    let mut wait = match triggers.start_deferred(instance).await {
        Ok(Some(wait)) => wait,
        Ok(None) => return resolve(Outcome::Resumed),
        Err(error) => return resolve(Outcome::failed(error)),
    };
    let until = wait.deferral().deadline.map(|deadline| format!(", until {}", show(deadline)));
    *lock(seeks) = format!("an event from {}{}", wait.deferral().class(), until.unwrap_or_default());
    let ended = tokio::select! {
        ended = wait.end() => Some(ended),
        _ = &mut removed => None,
    };
    if let Some(ended) = ended {
        resolve(ended.map_or_else(Outcome::failed, |()| Outcome::Resumed));
        // A trigger that has timed out may look up its task when it is stopped, and must not find it still deferred.
        _ = removed.await;
    } else if let Err(error) = wait.abandon().await {
        tracing::warn!("a trigger is stopped without its on_kill, since its task cannot be read: {error}");
    }
}

impl Waits for Deferred {
    fn remove(&self, attempts: &[Attempt]) {
        let mut waits = lock(&self.waits);
        for wait in attempts.iter().filter_map(|attempt| waits.remove(attempt)) {
            wait.remove();
        }
        self.services.metrics.set_waits(NAME, waits.len(), waits.len());
    }

    fn attempts_of(&self, runs: std::ops::RangeInclusive<pitot_model::record::RunKey>) -> Vec<Attempt> {
        lock(&self.waits).keys().copied().filter(|attempt| runs.contains(&attempt.run)).collect()
    }

    fn status(&self, attempt: Attempt) -> Option<WaitStatus> {
        let seeks = lock(&lock(&self.waits).get(&attempt)?.seeks).clone();
        let check = CheckStatus { seeks, ..CheckStatus::default() };
        Some(WaitStatus { attempt, check, shared_by: 1, source: NAME.to_owned(), place: String::new() })
    }

    fn groups(&self) -> Vec<WaitGroup> {
        let waits = lock(&self.waits).len() as u64;
        let group = WaitGroup { source: NAME.to_owned(), waits, checks: waits, ..WaitGroup::default() };
        Vec::from_iter((waits > 0).then_some(group))
    }

    fn search(&self, query: &Query) -> Vec<Attempt> {
        // A trigger that fails ends its wait, so none of these waits is failing.
        let is_here =
            query.covers(NAME) && query.search.place.iter().all(String::is_empty) && !query.search.only_failing;
        let fits = |(attempt, wait): &(&Attempt, &Wait)| {
            is_here && **attempt > query.search.after && query.finds(&lock(&wait.seeks))
        };
        lock(&self.waits).iter().filter(fits).map(|(attempt, _)| *attempt).collect()
    }

    fn ping(&self) -> (&'static str, &Progress) {
        (NAME, &self.progress)
    }
}
