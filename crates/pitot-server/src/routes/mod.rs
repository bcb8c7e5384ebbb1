//! The handlers, by subject, and the lookups that they share.

mod backfills;
mod dags;
mod datasets;
mod events;
mod lineage;
mod pools;
mod runs;
mod secrets;
mod sessions;
mod status;
mod stream;
mod table;
mod tasks;
mod tokens;
mod upstream;
mod waits;
mod why;

use std::sync::Arc;

use axum::Json;
use pitot_model::definition::{Dag, Severity};
use pitot_model::record::DagRecord;
use pitot_model::scheduling::{Affected, Command, Refusal, Reply, StoredRun};
use pitot_store::RunSelector;
pub use table::router;

use crate::Server;
use crate::problem::{Answer, Problem};

type State = axum::extract::State<Arc<Server>>;

impl Server {
    async fn dag(&self, id: &str) -> Result<(DagRecord, Arc<Dag>), Problem> {
        if let Some(found) = self.store.dag(id).await? {
            return Ok(found);
        }
        let mut absence = Problem::from(Refusal::no_dag(id, self.store.dag_ids().await?.iter().map(String::as_str)));
        if self.store.problems().await?.iter().any(|problem| problem.severity == Severity::Error) {
            absence.detail += " (not every file has loaded: see `pitot dags problems`)";
        }
        Err(absence)
    }

    async fn run(&self, dag: &str, run_id: &str) -> Result<StoredRun, Problem> {
        let run = self.store.run(dag, &RunSelector::Id(run_id.into())).await?;
        match self.store.with_tasks(Vec::from_iter(run)).await?.pop() {
            Some(run) => Ok(run),
            None => self.dag(dag).await.and(Err(Refusal::no_run(dag, run_id).into())),
        }
    }

    async fn touch(&self, command: Command) -> Answer<Affected> {
        match self.command(command).await? {
            Reply::Affected(affected) => Ok(Json(affected)),
            _ => Err(Problem::mismatch()),
        }
    }
}

fn parse_time(field: &str, text: &str, zone: chrono_tz::Tz) -> Result<pitot_model::time::Time, Problem> {
    pitot_model::time::parse(text, zone).map_err(|error| Problem::invalid(format!("{field}: {error}")))
}
