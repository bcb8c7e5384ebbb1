//! Python tasks that have deferred to a trigger of their own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pitot_airflow::{PythonTask, Triggers};
use pitot_model::record::{Attempt, CheckStatus, Outcome, TaskContext, WaitGroup, WaitStatus};
use pitot_model::time::show;
use tokio::task::JoinSet;

use crate::health::Progress;
use crate::poller::{Query, Waits};
use crate::resolver::{Resolution, Resolver};
use crate::{Services, lock};

const NAME: &str = "python";

pub struct Deferred {
    services: Arc<Services>,
    resolver: Resolver,
    triggers: Arc<Triggers>,
    waits: Mutex<HashMap<Attempt, Wait>>,
    /// This is never overdue, since the triggers' processes have a watchdog of their own.
    progress: Progress,
}

struct Wait {
    seeks: Arc<Mutex<String>>,
    _running: JoinSet<()>,
}

impl Deferred {
    pub fn new(services: &Arc<Services>, resolver: &Resolver) -> Self {
        services.metrics.set_waits(NAME, 0, 0);
        let triggers = Arc::new(Triggers::start(services.airflow.clone(), services.task_api.clone()));
        Self {
            services: services.clone(),
            resolver: resolver.clone(),
            triggers,
            waits: Mutex::default(),
            progress: Progress::default(),
        }
    }

    pub fn add(&self, attempt: Attempt, context: TaskContext) {
        let services = self.services.clone();
        let resolver = self.resolver.clone();
        let triggers = self.triggers.clone();
        let mut waits = lock(&self.waits);
        waits.entry(attempt).or_insert_with(|| {
            let seeks = Arc::new(Mutex::new("its trigger".to_owned()));
            let mut running = JoinSet::new();
            let shown = seeks.clone();
            running.spawn(async move {
                let instance =
                    PythonTask { airflow: &services.airflow, task_api: &services.task_api, attempt, context: &context };
                let ended = triggers.wait_for(instance, |deferral| {
                    let until = deferral.deadline.map(|deadline| format!(", until {}", show(deadline)));
                    *lock(&shown) = format!("an event from {}{}", deferral.class(), until.unwrap_or_default());
                });
                let outcome = ended.await.map_or_else(Outcome::failed, |()| Outcome::Resumed);
                resolver.resolve([Resolution { attempt, outcome, has_templated_outlets: false }]);
            });
            Wait { seeks, _running: running }
        });
        self.services.metrics.set_waits(NAME, waits.len(), waits.len());
    }
}

impl Waits for Deferred {
    fn remove(&self, attempts: &[Attempt]) {
        let mut waits = lock(&self.waits);
        for attempt in attempts {
            waits.remove(attempt);
        }
        self.services.metrics.set_waits(NAME, waits.len(), waits.len());
    }

    fn attempts(&self) -> Vec<Attempt> {
        lock(&self.waits).keys().copied().collect()
    }

    fn status(&self, attempt: Attempt) -> Option<WaitStatus> {
        let seeks = lock(&lock(&self.waits).get(&attempt)?.seeks).clone();
        Some(WaitStatus { attempt, check: CheckStatus { seeks, ..CheckStatus::default() }, shared_by: 1 })
    }

    fn groups(&self) -> Vec<WaitGroup> {
        let waits = lock(&self.waits).len() as u64;
        let group = WaitGroup { source: NAME.to_owned(), waits, checks: waits, ..WaitGroup::default() };
        Vec::from_iter((waits > 0).then_some(group))
    }

    fn search(&self, query: &Query) -> Vec<Attempt> {
        let is_here = query.covers(NAME) && query.search.place.iter().all(String::is_empty);
        let fits = |(attempt, wait): &(&Attempt, &Wait)| {
            is_here && **attempt > query.search.after && query.finds(&lock(&wait.seeks))
        };
        lock(&self.waits).iter().filter(fits).map(|(attempt, _)| *attempt).collect()
    }

    fn ping(&self) -> (&'static str, &Progress) {
        (NAME, &self.progress)
    }
}
