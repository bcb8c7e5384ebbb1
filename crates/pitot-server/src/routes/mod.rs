//! The handlers, by subject, and the lookups that they share.

mod airflow;
mod approvals;
mod attempt;
mod audit;
mod backfills;
mod chain;
mod dag_metrics;
mod dags;
mod datasets;
mod docs;
mod durations;
mod events;
mod handed_over;
mod lineage;
mod notifications;
mod partitions;
mod pools;
mod run_listing;
mod runs;
mod secrets;
mod sessions;
mod sse;
mod standalone_waits;
mod status;
mod stream;
mod table;
mod tasks;
mod tokens;
mod upstream;
mod wait_ends;
mod wait_groups;
mod wait_search;
mod waits;
mod why;

use std::sync::Arc;

use axum::Json;
use pitot_model::RunId;
use pitot_model::definition::Dag;
use pitot_model::record::DagRecord;
use pitot_model::scheduling::{Affected, Command, Refusal, Reply, StoredRun, Terms};
use pitot_store::RunSelector;
pub use table::router;

use crate::problem::{Answer, Problem};
use crate::{Server, names};

type State = crate::auth::RequestServer;

impl Server {
    pub(crate) async fn dag(&self, id: &str) -> Result<(DagRecord, Arc<Dag>), Problem> {
        if let Some(found) = self.store.dag(id).await? {
            return Ok(found);
        }
        if let Some(loading) = Refusal::no_dag_yet(id, &self.store.projects().await?) {
            return Err(loading.into());
        }
        let mut not_found = Problem::from(Refusal::no_dag(id, self.store.dag_ids().await?.iter().map(String::as_str)));
        if self.store.problems().await?.iter().any(|problem| problem.is_error_of_loading()) {
            not_found.detail += " (not every file has loaded: see `pitot dags problems`)";
        }
        Err(not_found)
    }

    /// Returns the id of the run that a request means by `given`. The run need not exist.
    async fn resolve_run_id(&self, dag: &str, given: &str) -> Result<RunId, Problem> {
        let is_stored = async { self.store.run(dag, &RunSelector::Id(given.into())).await.map(|run| run.is_some()) };
        Ok(names::resolve(given, is_stored).await?.into())
    }

    async fn run(&self, dag: &str, run_id: &str) -> Result<StoredRun, Problem> {
        let run = self.run_without_tasks(dag, run_id).await?;
        Ok(self.store.with_tasks(vec![run]).await?.remove(0))
    }

    async fn run_without_tasks(&self, dag: &str, run_id: &str) -> Result<pitot_model::record::Run, Problem> {
        let run_id = self.resolve_run_id(dag, run_id).await?;
        match self.store.run(dag, &RunSelector::Id(run_id.clone())).await? {
            Some(run) => Ok(run),
            None => self.dag(dag).await.and(Err(Refusal::no_run(dag, &run_id).into())),
        }
    }

    /// Sends a command that changes something, and returns what it affected.
    async fn execute(&self, command: Command) -> Answer<Affected> {
        self.execute_on(Terms::default(), command).await
    }

    async fn execute_on(&self, terms: Terms, command: Command) -> Answer<Affected> {
        match self.command_on(terms, command).await? {
            Reply::Affected(affected) => Ok(Json(affected)),
            _ => Err(Problem::mismatch()),
        }
    }
}

fn parse_time(
    field: &str,
    text: &str,
    zone: impl Into<pitot_model::time::Zone>,
) -> Result<pitot_model::time::Time, Problem> {
    pitot_model::time::parse(text, zone).map_err(|error| Problem::invalid(format!("{field}: {error}")))
}
