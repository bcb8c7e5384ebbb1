//! One module for each kind of sensor: what it seeks, and how that is checked.
//!
//! A new sensor is a module that implements [`Source`](crate::poller::Source), a field of [`Sensors`], and an arm in
//! each of [`Sensors::add`] and [`share::of_wait`](crate::share::of_wait). The compiler asks for each of them once
//! [`Sensor`] has the new variant.

mod airflow;
mod approval;
mod buckets;
mod dataset;
mod deferred;
mod feed;
mod file;
mod hdfs;
pub mod http;
mod rendering;
mod secret;
mod sql;
mod states;
mod task;
mod time;

use std::sync::Arc;
use std::time::Duration;

use pitot_connect::{Fault, SecretVersion};
use pitot_model::definition::{Action, ObjectWait, Operator, Sensor};
use pitot_model::record::{Attempt, KeptApproval, ObjectNotification, TaskContext, WaitStatus};
use pitot_model::time::{between, later};
use pitot_model::{DatasetName, ObjectStore, limits};
pub use rendering::Rendering;
use tokio::task::JoinSet;

use crate::poller::{NewWait, Observation, Poller, Registry, Source, Waits};
use crate::resolver::Resolver;
use crate::{Services, permanent};

pub struct Sensors {
    services: Arc<Services>,
    /// One poller for each of [`ObjectStore::ALL`], in that order.
    buckets: Vec<Arc<Poller<buckets::Buckets>>>,
    file: Arc<Poller<file::Files>>,
    hdfs: Arc<Poller<hdfs::Hdfs>>,
    sql: Arc<Poller<sql::Sql>>,
    http: Arc<Poller<http::Http>>,
    time: Arc<Poller<time::Clock>>,
    task: Arc<Poller<task::Tasks>>,
    airflow: Arc<Poller<airflow::Airflow>>,
    dataset: Arc<Poller<dataset::Datasets>>,
    approval: Arc<Poller<approval::Approvals>>,
    deferred: Arc<deferred::Deferred>,
    secret: Arc<Poller<secret::Secrets>>,
    /// Every sensor above, for the operations that apply to all alike.
    all: Vec<Arc<dyn Waits>>,
}

impl Sensors {
    /// `intake` gets the end of each wait for a secret, and `resolver` gets all others.
    pub fn start(services: &Arc<Services>, resolver: &Resolver, intake: Resolver, loops: &mut JoinSet<()>) -> Self {
        let mut registry = Registry::new(services, resolver, loops);
        let start_store = |store: &ObjectStore| registry.start(buckets::Buckets::new(*store, services.clone()));
        let buckets = ObjectStore::ALL.iter().map(start_store).collect();
        let sensors = Self {
            services: services.clone(),
            buckets,
            file: registry.start(file::Files),
            hdfs: registry.start(hdfs::Hdfs(services.clone())),
            sql: registry.start(sql::Sql(services.clone())),
            http: registry.start(http::Http(services.clone())),
            time: registry.start(time::Clock),
            task: registry.start(task::Tasks(services.clone())),
            airflow: registry.start(airflow::Airflow(services.clone())),
            dataset: registry.start(dataset::Datasets(services.clone())),
            approval: registry.start(approval::Approvals),
            deferred: registry.register(deferred::Deferred::new(services, resolver)),
            secret: registry.start_with_resolver(secret::Secrets(services.clone()), intake),
            all: registry.finish(),
        };
        loops.spawn(feed::follow(services.clone(), sensors.task.clone(), sensors.dataset.clone()));
        sensors
    }

    pub fn all(&self) -> &[Arc<dyn Waits>] {
        &self.all
    }

    /// Stops checking for these attempts, whichever sensor has them.
    pub fn remove(&self, attempts: &[Attempt]) {
        for waits in &self.all {
            waits.remove(attempts);
        }
    }

    /// Renders a deferred task's templates, and starts to wait for what they name. Returns what the templates have read
    /// from the outside source of secrets. If that has not answered yet, the task waits for it first.
    pub fn add(&self, attempt: Attempt, context: &TaskContext) -> Result<Vec<SecretVersion>, Fault> {
        let rendering = Rendering::new(context, self.services.vault.clone());
        let added = self.add_rendered(attempt, &rendering);
        let Some(name) = rendering.secrets.missing() else { return added.map(|()| rendering.secrets.versions()) };
        self.secret.add(new_wait(attempt, context), secret::Target(name));
        Ok(Vec::new())
    }

    fn add_rendered(&self, attempt: Attempt, rendering: &Rendering) -> Result<(), Fault> {
        let context = rendering.context;
        let task = context.task();
        let wait = RenderedWait { attempt, rendering };
        match &task.action {
            Action::Wait(sensor) => match &**sensor {
                Sensor::WaitS3 { conn, objects } => {
                    self.add_objects(wait, ObjectStore::S3, conn.as_deref(), objects)?
                }
                Sensor::WaitGcs { conn, objects } => {
                    self.add_objects(wait, ObjectStore::Gcs, conn.as_deref(), objects)?
                }
                Sensor::WaitAzure { conn, objects } => {
                    self.add_objects(wait, ObjectStore::Azure, conn.as_deref(), objects)?
                }
                Sensor::WaitFile(objects) => {
                    wait.add_to(&self.file, file::Target::new(objects, rendering, &self.services.projects)?)
                }
                Sensor::WaitHdfs { conn, objects } => {
                    wait.add_to(&self.hdfs, hdfs::Target::new(conn, objects, rendering)?)
                }
                Sensor::WaitSql { sql, met_when } => {
                    wait.add_to(&self.sql, sql::Target::new(sql, *met_when, rendering)?)
                }
                Sensor::WaitHttp(request) => wait.add_to(&self.http, http::Target::of_wait(request, rendering)?),
                Sensor::WaitTime(until) => wait.add_to(&self.time, time::Target::new(until, rendering)?),
                Sensor::WaitTask(other) => wait.add_to(&self.task, states::Target::new(other, rendering)?),
                Sensor::WaitAirflow { conn, wait: other } => {
                    wait.add_to(&self.airflow, airflow::Target::new(conn, other, rendering)?)
                }
                Sensor::WaitDataset(dataset) => wait.add_to(&self.dataset, dataset::need(dataset, rendering)?),
                Sensor::WaitApproval(asked) => {
                    wait.add_to(&self.approval, approval::Target::new(&rendering.text(&asked.message)?))
                }
            },
            Action::Run(operator) => match &**operator {
                Operator::TriggerDag(trigger) => wait.add_to(&self.task, states::Target::triggered(trigger, context)?),
                Operator::AirflowDag { conn, trigger } => {
                    let sought = states::Target::triggered(trigger, context)?;
                    wait.add_to(&self.airflow, airflow::Target { conn: conn.clone(), sought, own_dates: None });
                }
                Operator::Airflow(_) => match context.output.as_ref().and_then(KeptApproval::read) {
                    Some(kept) => {
                        // Only the request's own deadline ends the wait, and that resumes the task.
                        let deadline = later(context.wait_started_at(), limits::DURATION);
                        let wait = NewWait { deadline, ..new_wait(attempt, context) };
                        self.approval.add(wait, approval::Target::of_python(&kept.request));
                    }
                    None => self.deferred.add(attempt, context.clone()),
                },
                Operator::Bash { .. }
                | Operator::Exec { .. }
                | Operator::Python(_)
                | Operator::WaitCommand { .. }
                | Operator::Value(_)
                | Operator::When(_)
                | Operator::Sql(_)
                | Operator::SqlCheck(_)
                | Operator::SqlCopy(_)
                | Operator::Http(_)
                | Operator::Send(_) => return Err(permanent(format!("a {} task cannot defer", task.kind()))),
            },
            Action::Empty => return Err(permanent("an empty task cannot defer")),
        }
        Ok(())
    }

    fn add_objects(
        &self,
        wait: RenderedWait<'_>,
        store: ObjectStore,
        conn: Option<&str>,
        objects: &ObjectWait,
    ) -> Result<(), Fault> {
        let poller = self.buckets_of(store);
        let target = poller.source.target(conn, objects, wait.rendering)?;
        wait.add_to(poller, target);
        Ok(())
    }

    fn buckets_of(&self, store: ObjectStore) -> &Poller<buckets::Buckets> {
        &self.buckets[store as usize]
    }

    pub fn on_notifications(&self, notifications: &[ObjectNotification]) {
        for notification in notifications {
            let topics = buckets::topics_of(notification);
            let poller = self.buckets_of(notification.store);
            poller.prompt(&topics, |target| target.matches(notification));
            poller.wake_for(&notification.key, |target| target.matches(notification));
        }
    }

    pub fn awaited_dataset(&self, attempt: Attempt) -> Option<DatasetName> {
        self.dataset.target_of(attempt).map(|need| need.dataset.clone())
    }

    pub async fn statuses(&self, attempts: &[Attempt]) -> Vec<WaitStatus> {
        let mut statuses = Vec::from_iter(
            attempts.iter().filter_map(|&attempt| self.all().iter().find_map(|waits| waits.status(attempt))),
        );
        for WaitStatus { attempt, check, place, .. } in &mut statuses {
            // A `wait_task` is prompted only by changes that could end it, so what it last saw of other runs may be out
            // of date.
            if let Some(target) = self.task.target_of(*attempt)
                && let Ok(Observation::Unmet(seen)) = self.task.source.look(&target).await
            {
                check.last_seen = Some(seen.to_string());
            }
            self.services.mask_status(check);
            self.services.mask(place);
        }
        statuses
    }
}

/// A wait whose templates are being rendered.
struct RenderedWait<'a> {
    attempt: Attempt,
    rendering: &'a Rendering<'a>,
}

impl RenderedWait<'_> {
    /// Starts to check `target`, unless it was rendered without a secret that it needs.
    fn add_to<S: Source>(self, poller: &Poller<S>, target: S::Target) {
        if self.rendering.secrets.missing().is_none() {
            poller.add(new_wait(self.attempt, self.rendering.context), target);
        }
    }
}

fn new_wait(attempt: Attempt, context: &TaskContext) -> NewWait {
    let task = context.task();
    let wait = NewWait {
        attempt,
        deadline: context.deadline(),
        interval: task.wait_policy.poke_interval,
        last_check: None,
        has_templated_outlets: task.has_templated_outlets(),
    };
    if !context.is_from_airflow() {
        return wait;
    }
    // In Airflow, a check that has begun runs on past the timeout. Only `execution_timeout` cuts it short.
    match context.instance.started_at.zip(task.execution_timeout).map(|(start, limit)| later(start, limit)) {
        Some(end) => {
            NewWait { deadline: wait.deadline.min(end), last_check: Some(between(wait.deadline, end)), ..wait }
        }
        None => NewWait { last_check: Some(Duration::MAX), ..wait },
    }
}
