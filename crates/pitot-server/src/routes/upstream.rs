//! Lets `pitot-why` read the store, the scheduler and the triggerers, so that it can follow a missing input upstream.

use std::collections::HashMap;
use std::sync::Arc;

use pitot_client::api::{Reason, Suspect};
use pitot_model::definition::Dag;
use pitot_model::record::{
    InstanceIndex, Lookup, PendingInput, Run, RunKey, TaskInstance, TaskState, UnreadableSecret, WatchState,
};
use pitot_model::scheduling::Need;
use pitot_model::text::Template;
use pitot_model::time::{self, Time};
use pitot_model::{DagId, DatasetName, JsonMap, Name};
use pitot_store::{DagFate, RunFilter, RunSearch, RunSelector};
use pitot_template::Scope;
use pitot_why::{Arrival, Catalog, Diagnosis, EVENTS_READ, KnownDag, RUNS_READ, Records, Runs, Subject};

use super::why::scheduler_reasons;
use crate::Server;
use crate::problem::Problem;

pub async fn diagnose(server: &Arc<Server>, subject: &Subject) -> Result<Diagnosis, Problem> {
    let mut records = ServerRecords { server: server.clone(), is_scheduler_silent: false };
    pitot_why::diagnose(&mut records, subject, time::now()).await
}

/// Returns the causes upstream of `dag`, with the most telling one first.
pub async fn suspects(server: &Arc<Server>, dag: &DagId) -> Result<Vec<Suspect>, Problem> {
    let subject = Subject { dag: KnownDag::of(server.dag(dag).await?), run: None, task: None };
    Ok(diagnose(server, &subject).await?.suspects)
}

/// The store of a request shows only what its caller may see, so the search ends at the edge of the caller's projects.
struct ServerRecords {
    server: Arc<Server>,
    /// Set once the scheduler has given no answer, so that a request waits for it once only.
    is_scheduler_silent: bool,
}

impl Records for ServerRecords {
    type Error = Problem;

    async fn catalog(&mut self) -> Result<Catalog, Problem> {
        let dags = self.server.store.dags("", usize::MAX).await?;
        Ok(Catalog::new(dags, self.server.store.dataset_records().await?))
    }

    async fn version(&mut self, version: &Name) -> Result<Arc<Dag>, Problem> {
        Ok(self.server.store.version(version).await?)
    }

    async fn runs(&mut self, dag: &DagId, which: &Runs) -> Result<Vec<Run>, Problem> {
        let store = &self.server.store;
        let mut filter = RunFilter { dag: Some(dag.to_string()), ..RunFilter::default() };
        let selector = match which.clone() {
            Runs::Newest => return Ok(store.runs(&filter, RUNS_READ).await?),
            Runs::InState(state) => {
                filter.state = Some(state);
                return Ok(store.runs(&filter, RUNS_READ).await?);
            }
            Runs::Between(from, to) => {
                let search = RunSearch { dag: filter.dag, run_id: None, from: Some(from), to: Some(to), state: None };
                return Ok(store.search_runs(&search, RUNS_READ).await?);
            }
            Runs::Before(date) => return Ok(Vec::from_iter(store.run_before(dag, date, None).await?)),
            Runs::Id(run_id) => RunSelector::Id(run_id),
            Runs::Date(date) => RunSelector::Date(date),
            Runs::Partition(name) => RunSelector::Partition(name),
            Runs::Latest => RunSelector::Latest,
        };
        Ok(Vec::from_iter(store.run(dag, &selector).await?))
    }

    async fn states(
        &mut self,
        runs: &[RunKey],
        instances: &[InstanceIndex],
    ) -> Result<HashMap<(RunKey, InstanceIndex), TaskState>, Problem> {
        Ok(self.server.store.instance_states(runs, instances).await?)
    }

    async fn instances(&mut self, run: &Run) -> Result<Vec<(InstanceIndex, TaskInstance)>, Problem> {
        let stored = self.server.store.with_tasks(vec![run.clone()]).await?.pop();
        Ok(stored.map(|stored| stored.tasks).unwrap_or_default())
    }

    async fn pending(&mut self, dag: &DagId, limit: usize) -> Result<Vec<PendingInput>, Problem> {
        Ok(self.server.store.pending_inputs(dag, limit).await?)
    }

    async fn arrival(&mut self, need: &Need, dag: &DagId) -> Result<Option<Arrival>, Problem> {
        let store = &self.server.store;
        let Some(event) = store.event_meeting(need).await? else { return Ok(None) };
        // This is read before the fates, since the scheduler may write those at any moment.
        let is_unread = store.oldest_unread().await?.is_some_and(|oldest| oldest <= event.stored_at);
        let fates = store.fates(&[event.seq]).await?.remove(&event.seq).unwrap_or_default();
        Ok(Some(match fates.into_iter().find(|fate| fate.dag == *dag) {
            Some(DagFate { run: Some((run_id, _)), .. }) => Arrival::Claimed(run_id),
            Some(DagFate { dropped: Some(reason), .. }) => Arrival::Dropped(reason),
            None if !is_unread => Arrival::Unheard,
            _ => Arrival::Pending,
        }))
    }

    async fn is_met_by_another(&mut self, need: &Need, run: &Run) -> Result<bool, Problem> {
        let Some(event) = self.server.store.event_meeting(need).await? else { return Ok(false) };
        Ok(event.body.origin.producer.as_ref().is_none_or(|by| by.dag != run.dag || by.run_id != run.run_id))
    }

    async fn last_published(&mut self, dataset: &DatasetName) -> Result<Option<Time>, Problem> {
        Ok(self.server.store.last_published(dataset, EVENTS_READ).await?)
    }

    async fn broken_watchers(&mut self, datasets: &[DatasetName]) -> HashMap<DatasetName, String> {
        let (mut watches, outage) = self.server.watch_statuses(datasets).await;
        let error_of = |dataset: &DatasetName| match watches.remove(dataset) {
            Some(watch) if watch.state == WatchState::Broken => {
                Some((dataset.clone(), watch.check.error.unwrap_or_default()))
            }
            Some(_) => None,
            None => Some((dataset.clone(), outage.clone()?)),
        };
        datasets.iter().filter_map(error_of).collect()
    }

    async fn render(
        &mut self,
        run: RunKey,
        instance: InstanceIndex,
        template: &Template,
    ) -> Result<Option<String>, Problem> {
        let Some(run) = self.server.store.run_context(run).await? else { return Ok(None) };
        let Some(context) = self.server.store.task_context(run, instance).await? else { return Ok(None) };
        Ok(Scope::task(&context, Arc::new(NoSecrets)).frozen_at(context.wait_started_at()).text(template).ok())
    }

    async fn describe(&mut self, run: &Run, task: Option<Name>) -> Option<String> {
        if self.is_scheduler_silent {
            return None;
        }
        let reasons = scheduler_reasons(&self.server, &run.dag, Some(run.run_id.clone()), task.clone()).await;
        self.is_scheduler_silent = reasons.as_ref().is_err_and(|problem| problem.status.is_server_error());
        let is_asked_for = |reason: &Reason| reason.run_id.is_some() && reason.task == task;
        let Reason { text, wait, .. } = reasons.ok()?.into_iter().find(is_asked_for)?;
        let Some(check) = wait.map(|wait| wait.check) else { return Some(text) };
        let seen = check.error.or(check.last_seen).map(|seen| format!("; {seen}")).unwrap_or_default();
        Some(format!("seeks {}{seen}", check.seeks))
    }
}

/// Refuses every variable and connection, so that what a template renders to can be shown to any viewer.
struct NoSecrets;

impl Lookup for NoSecrets {
    fn variable(&self, key: &str) -> Option<Result<String, UnreadableSecret>> {
        Some(Err(UnreadableSecret(format!("the variable {key} is not read here"))))
    }

    fn connection(&self, id: &str) -> Option<Result<JsonMap, UnreadableSecret>> {
        Some(Err(UnreadableSecret(format!("the connection {id} is not read here"))))
    }
}
