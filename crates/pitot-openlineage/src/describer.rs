//! Turns entries of the feed into OpenLineage events.

use std::sync::Arc;

use pitot_connect::Fault;
use pitot_model::RunId;
use pitot_model::definition::Dag;
use pitot_model::record::{FeedEntry, FeedItem, Run, RunState, StateChange, TaskState};
use pitot_model::time::Time;
use pitot_store::{Error, RunSelector};
use serde_json::Value;

use crate::datasets_used::{DatasetsUsed, Finder};
use crate::event::{JobRun, Report};
use crate::stage::Stage;
use crate::{Reporter, ids, masked};

/// Why an entry has not been turned into its events.
#[derive(Debug, thiserror::Error)]
pub enum Undescribed {
    #[error("the run had been deleted or pruned")]
    RunIsGone,
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Secrets(Fault),
}

impl Undescribed {
    /// Whether trying the same entry again is of no use.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::RunIsGone | Self::Store(Error::Unreadable(_)))
    }
}

/// A run with its version of the DAG.
struct LoadedRun {
    run: Run,
    dag: Arc<Dag>,
}

/// Describes one page of the feed. It remembers what it has read, so each page needs a new one.
pub struct Describer {
    reporter: Arc<Reporter>,
    finder: Finder,
    last_run: Option<Arc<LoadedRun>>,
}

impl Describer {
    pub fn new(reporter: Arc<Reporter>) -> Self {
        Self { finder: Finder::new(reporter.clone()), reporter, last_run: None }
    }

    /// Returns the events of an entry, in order. Most entries have none.
    pub async fn describe(&mut self, entry: &FeedEntry) -> Result<Vec<Value>, Undescribed> {
        let (dag, run_id, stages) = match &entry.item {
            FeedItem::Run(change) => (&change.dag, &change.run_id, Stage::of_run(change.state, change.detour)),
            FeedItem::Task(change) => (&change.dag, &change.run_id, Stage::of_try(change.state, change.detour)),
            FeedItem::Dataset(_) | FeedItem::Alert(_) | FeedItem::DeadLetter(_) => return Ok(Vec::new()),
        };
        if stages.is_empty() {
            return Ok(Vec::new());
        }
        let loaded = self.load(dag, run_id).await?;
        let report = match &entry.item {
            FeedItem::Run(change) => Some(self.report_of_run(&loaded, change, entry.time).await?),
            FeedItem::Task(change) => self.report_of_try(&loaded, change, entry.time).await?,
            FeedItem::Dataset(_) | FeedItem::Alert(_) | FeedItem::DeadLetter(_) => None,
        };
        let Some(report) = report else { return Ok(Vec::new()) };
        Ok(stages.into_iter().map(|stage| report.event(stage)).collect())
    }

    async fn load(&mut self, dag: &str, run_id: &RunId) -> Result<Arc<LoadedRun>, Undescribed> {
        if let Some(last) = &self.last_run
            && *last.run.dag == *dag
            && last.run.run_id == *run_id
        {
            return Ok(last.clone());
        }
        let store = &self.reporter.store;
        let run = store.run(dag, &RunSelector::Id(run_id.clone())).await?.ok_or(Undescribed::RunIsGone)?;
        let dag = store.version(&run.version).await?;
        Ok(self.last_run.insert(Arc::new(LoadedRun { run, dag })).clone())
    }

    async fn report_of_run<'a>(
        &mut self,
        loaded: &'a LoadedRun,
        change: &StateChange<RunState>,
        time: Time,
    ) -> Result<Report<'a>, Undescribed> {
        let LoadedRun { run, dag } = loaded;
        let datasets = self.finder.of_run(run, dag, change).await?;
        let vault = self.reporter.clients.vault();
        Ok(Report {
            time,
            subject: self.job_run_of(run, change.clear_number),
            job_type: "DAG",
            parent: JobRun::in_conf(run, "parent", vault),
            root: JobRun::in_conf(run, "rootParent", vault),
            run,
            try_number: None,
            map_index: None,
            note: change.note.as_deref().map(|note| masked(vault, note)),
            datasets,
        })
    }

    /// Returns `None` for a mapped task as a whole, since only its instances are reported.
    async fn report_of_try<'a>(
        &mut self,
        loaded: &'a LoadedRun,
        change: &StateChange<TaskState>,
        time: Time,
    ) -> Result<Option<Report<'a>>, Undescribed> {
        let LoadedRun { run, dag } = loaded;
        let task = change.task.as_deref().unwrap_or_default();
        let datasets = match dag.task_index(task) {
            Some(index) if dag.tasks[index as usize].expand.is_some() && change.map_index.is_none() => return Ok(None),
            Some(index) => self.finder.of_try(run, dag, index, change, time).await?,
            // The run has since moved to a version that lacks the task.
            None => DatasetsUsed::default(),
        };
        let namespace = &self.reporter.namespace;
        let vault = self.reporter.clients.vault();
        let id = ids::of_try(namespace, run, task, change.try_number.unwrap_or_default(), change.map_index);
        Ok(Some(Report {
            time,
            subject: JobRun { namespace: namespace.clone(), job: format!("{}.{task}", run.dag), id },
            job_type: "TASK",
            parent: Some(self.job_run_of(run, change.clear_number)),
            root: JobRun::in_conf(run, "rootParent", vault).or_else(|| JobRun::in_conf(run, "parent", vault)),
            run,
            try_number: change.try_number,
            map_index: change.map_index,
            note: change.note.as_deref().map(|note| masked(vault, note)),
            datasets,
        }))
    }

    fn job_run_of(&self, run: &Run, clear_number: u64) -> JobRun {
        let namespace = &self.reporter.namespace;
        JobRun { namespace: namespace.clone(), job: run.dag.to_string(), id: ids::of_run(namespace, run, clear_number) }
    }
}
