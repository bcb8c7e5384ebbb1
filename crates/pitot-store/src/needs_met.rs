//! Which events met a run's `requires` or `wait_dataset`.

use std::collections::HashMap;

use pitot_model::record::{EventSeq, RunDetail, RunKey, RunState};
use pitot_model::scheduling::Changes;
use pitot_model::{DagId, DatasetName, Name, RunId};

use crate::runs::FAILED_TASKS;
use crate::sql::{Row, Session, listed, params};
use crate::{Result, Store};

/// How many runs are listed for one event, and how many events for one run.
const LISTED: usize = 1_000;

/// A run whose need an event met.
#[derive(Clone, Debug, PartialEq)]
pub struct RunServed {
    /// The run's DAG.
    pub dag: DagId,
    /// The id by which users know the run.
    pub run_id: RunId,
    /// The run's present state.
    pub state: RunState,
    /// How many task instances have failed in the run, if it has succeeded all the same.
    pub failed_tasks: u64,
    /// The task that waited, or `None` for `requires`.
    pub task: Option<Name>,
}

/// An event that met a need of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct EventNeeded {
    /// The event's number in the store.
    pub seq: EventSeq,
    /// The dataset that was waited for.
    pub dataset: DatasetName,
    /// The producer's id for the event.
    pub id: String,
    /// The event's partition, as it was published.
    pub partition: Option<String>,
    /// The task that waited, or `None` for `requires`.
    pub task: Option<Name>,
}

impl Store {
    /// For each of `events`, the runs that it served, oldest first. At most `per_event` of the newest are listed.
    pub async fn runs_served(
        &self,
        events: &[EventSeq],
        per_event: usize,
    ) -> Result<HashMap<EventSeq, Vec<RunServed>>> {
        let mut session = self.database.read().await?;
        let sql = "SELECT DISTINCT seq FROM needs_met WHERE seq IN ({})";
        let mut served = HashMap::new();
        for mut row in session.each(sql, params![], listed(events.iter().copied())).await? {
            let seq: EventSeq = row.get()?;
            let sql = format!(
                "SELECT r.dag, r.run_id, r.state, {FAILED_TASKS}, nullif(n.task, '') FROM needs_met n \
                 JOIN runs r ON r.key = n.run WHERE n.seq = ? ORDER BY n.run DESC LIMIT ?"
            );
            let read = |row: &mut Row| {
                Ok(RunServed {
                    dag: row.get()?,
                    run_id: row.get()?,
                    state: row.parsed()?,
                    failed_tasks: row.json_or_default::<RunDetail>()?.failed_tasks,
                    task: row.optional()?,
                })
            };
            let mut runs = session.all(&sql, params![seq, per_event.min(LISTED)], read).await?;
            runs.reverse();
            served.insert(seq, runs);
        }
        Ok(served)
    }

    /// The events that met a run's needs, in the store's order.
    pub async fn events_needed(&self, run: RunKey) -> Result<Vec<EventNeeded>> {
        let sql = "SELECT e.seq, e.dataset, e.id, e.partition, nullif(n.task, '') FROM needs_met n \
            JOIN events e ON e.seq = n.seq WHERE n.run = ? ORDER BY n.seq, n.task LIMIT ?";
        let read = |row: &mut Row| {
            Ok(EventNeeded {
                seq: row.get()?,
                dataset: row.get()?,
                id: row.get()?,
                partition: row.optional()?,
                task: row.optional()?,
            })
        };
        self.database.read().await?.all(sql, params![run, LISTED], read).await
    }
}

pub(crate) async fn write(session: &mut Session, changes: &Changes) -> Result<()> {
    let rows = changes.needs_met.iter().map(|met| params![met.run, met.seq, met.task.as_deref().unwrap_or_default()]);
    session.insert("INSERT INTO needs_met VALUES {} ON CONFLICT DO NOTHING", rows.collect()).await
}
