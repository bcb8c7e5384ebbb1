//! Copies runs in both directions, and passes on the runs that are requested here for a DAG that Airflow runs.

use std::collections::{BTreeSet, HashMap};

use pitot_connect::Airflow;
use pitot_connect::plugin::OwnRun;
use pitot_model::record::{DagRecord, FeedItem, Home, Run, RunKind, RunState, StateChange, TaskInstance, TaskState};
use pitot_model::scheduling::{LinkStep, RunCopy, StoredRun, TaskCopy};
use pitot_model::{DagId, JsonMap, Name, RunId};
use pitot_store::{RETURN_VALUE, RunSelector};
use serde_json::Value;

use super::{Link, LinkError, Result, events};

/// An XCom is copied if its JSON has at most this many bytes.
const XCOM_BYTES: usize = 4 * 1024;
const XCOM_BYTES_PER_RUN: usize = 256 * 1024;
const RUNS_AT_ONCE: usize = 20;
/// A run with more task instances is sent by itself, so that no request grows past the plugin's limit.
const SMALL_RUN: usize = 1_000;

impl Link {
    pub(super) async fn copy_run(&self, mut run: RunCopy) -> Result<()> {
        let maps = run.tasks.iter_mut().map(|task| &mut task.xcoms).chain([&mut run.conf]);
        for value in maps.flat_map(JsonMap::values_mut) {
            self.vault().seal(value);
        }
        let name = format!("run {} of DAG {}", run.run_id, run.dag_id);
        match self.tell(LinkStep::Copy(Box::new(run))).await {
            // One run must not hold up all others.
            Err(LinkError::Refused(refusal)) => {
                tracing::warn!("cannot copy {name} from Airflow: {refusal}");
                Ok(())
            }
            told => told,
        }
    }

    /// Sends the runs that the feed has named since the last call.
    pub(super) async fn send_changed_runs(&mut self, airflow: &Airflow) -> Result<()> {
        let end = self.store.feed_end().await?;
        while self.progress.sent_feed < end {
            let entries = self.store.feed_after(self.progress.sent_feed).await?;
            let Some(last) = entries.last().map(|entry| entry.position) else { break };
            let named = entries.into_iter().filter_map(|entry| match entry.item {
                FeedItem::Run(StateChange { dag, run_id, .. }) => Some((dag, run_id)),
                // Airflow is shown only the tasks that have ended, or that a clear has reset.
                FeedItem::Task(change) if change.state.is_finished() || change.state == TaskState::None => {
                    Some((change.dag, change.run_id))
                }
                _ => None,
            });
            let changed = BTreeSet::<(DagId, RunId)>::from_iter(named.filter(|(dag, _)| self.dags.contains_key(dag)));
            for of_one_dag in Vec::from_iter(changed).chunk_by(|one, other| one.0 == other.0) {
                let dag = &of_one_dag[0].0;
                let Some((record, _)) = self.store.dag(dag).await? else { continue };
                let mut runs = Vec::new();
                for (_, run_id) in of_one_dag {
                    runs.extend(self.store.run(dag, &RunSelector::Id(run_id.clone())).await?);
                }
                self.send_runs(airflow, runs, is_for_airflow(&record)).await?;
            }
            self.progress.sent_feed = last;
        }
        Ok(())
    }

    /// Sends those of `runs` that are Pitot's own. Queued ones go only `with_requests`, for Airflow to execute.
    pub(super) async fn send_runs(&mut self, airflow: &Airflow, mut runs: Vec<Run>, with_requests: bool) -> Result<()> {
        runs.retain(|run| !run.detail.in_airflow && (with_requests || run.state != RunState::Queued));
        runs.sort_by_key(|run| run.key);
        for chunk in runs.chunks(RUNS_AT_ONCE) {
            let mut copies = Vec::new();
            for stored in self.store.with_tasks(chunk.to_vec()).await? {
                copies.push(self.for_airflow(stored).await?);
            }
            // Airflow notes that a run has consumed an event only if it has the event by then. Otherwise it would count
            // the event again when it gets the DAG back.
            self.send_events(airflow).await?;
            for together in copies.chunk_by(|one, other| one.run.tasks.len().max(other.run.tasks.len()) <= SMALL_RUN) {
                self.put_runs(airflow, together).await?;
            }
        }
        Ok(())
    }

    async fn put_runs(&self, airflow: &Airflow, copies: &[OwnRun]) -> Result<()> {
        for refused in airflow.put_runs(self.store.installation(), copies).await? {
            let reason = self.vault().mask(&refused.reason).into_owned();
            tracing::warn!("Airflow has refused run {} of DAG {}: {reason}", refused.run_id, refused.dag_id);
            self.tell(LinkStep::Refused { dag: refused.dag_id, run_id: refused.run_id, reason }).await?;
        }
        Ok(())
    }

    async fn for_airflow(&self, stored: StoredRun) -> Result<OwnRun> {
        let mut xcoms = self.xcoms_of(&stored).await?;
        let StoredRun { run, dag, tasks } = stored;
        let run = self.vault().open_run(run)?;
        let claimed = match run.detail.events {
            0 => Vec::new(),
            _ => self.store.claimed_events(&[run.key]).await?.remove(&run.key).unwrap_or_default(),
        };
        let instances = if run.started_at.is_some() { StoredRun::as_in_airflow(&dag, tasks) } else { Vec::new() };
        let task_copy = |instance: TaskInstance| {
            let task_id = dag.tasks[instance.task as usize].id.clone();
            TaskCopy {
                xcoms: xcoms.remove(&(task_id.clone(), instance.map_index)).unwrap_or_default(),
                task_id,
                map_index: instance.map_index.map_or(-1, i64::from),
                state: (instance.state != TaskState::None).then(|| instance.state.to_string()),
                try_number: instance.try_number,
                started_at: instance.started_at,
                ended_at: instance.ended_at,
            }
        };
        // Airflow 3 gives a run for assets no dates.
        let has_dates = run.kind != RunKind::Dataset || dag.names_runs_by_date || dag.airflow.is_none();
        // Only Airflow may know the timetable that gives a triggered run its interval.
        let is_new_trigger = run.kind == RunKind::Manual && run.started_at.is_none();
        Ok(OwnRun {
            events: claimed.iter().filter_map(events::name_in_airflow).collect(),
            request: run.state == RunState::Queued,
            run: RunCopy {
                kind: run.kind,
                state: run.state,
                logical_date: has_dates.then_some(run.logical_date),
                interval: (has_dates && !is_new_trigger).then_some(run.interval),
                run_after: run.run_after(),
                conf: run.detail.conf().cloned().unwrap_or_default(),
                queued_at: run.queued_at(),
                started_at: run.started_at,
                ended_at: run.ended_at,
                tasks: instances.into_iter().map(task_copy).collect(),
                partition: run.partition,
                run_id: run.run_id,
                dag_id: run.dag,
            },
        })
    }

    /// Returns the small XComs of each instance. A native task has its output as its return value.
    async fn xcoms_of(&self, stored: &StoredRun) -> Result<HashMap<(Name, Option<u32>), JsonMap>> {
        let mut xcoms = HashMap::<_, JsonMap>::new();
        let kinds = HashMap::<_, _>::from_iter(stored.dag.tasks.iter().map(|task| (&task.id, task)));
        let mut found = self.store.small_xcoms(stored.run.key, XCOM_BYTES).await?;
        for ((id, map_index), mut output) in self.store.outputs(stored.run.key).await? {
            let Some(task) = kinds.get(&id).filter(|task| task.in_airflow().is_none()) else { continue };
            let (key, value) = match task.kind() {
                "trigger_dag" => ("trigger_run_id", output.get_mut("run_id").map(Value::take).unwrap_or_default()),
                _ => (RETURN_VALUE, output),
            };
            if value.to_string().len() <= XCOM_BYTES {
                found.push((id.to_string(), map_index, key.to_owned(), value));
            }
        }
        // The small ones go first. Among them are the decisions of branches.
        found.sort_by_cached_key(|(.., value)| value.to_string().len());
        let mut room = XCOM_BYTES_PER_RUN;
        for (task, map_index, key, mut value) in found {
            let Some(left) = room.checked_sub(key.len() + value.to_string().len()) else { break };
            room = left;
            self.vault().open(&mut value)?;
            xcoms.entry((task.into(), map_index)).or_default().entry(key).or_insert(value);
        }
        Ok(xcoms)
    }
}

/// Whether a run that is queued here is Airflow's to execute.
pub(super) fn is_for_airflow(record: &DagRecord) -> bool {
    record.home() == Some(Home::Airflow)
}
