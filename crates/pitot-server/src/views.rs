//! Turns records into the API's JSON.

use std::collections::HashMap;

use pitot_bus::Inquiry;
use pitot_client::api;
use pitot_core::definition::{Dag, Task};
use pitot_core::engine::StoredRun;
use pitot_core::record::{Attempt, CheckStatus, DagRecord, Event, Run, TaskRun, TaskState, task_label};
use pitot_core::time::later;
use pitot_store::{LedgerLine, Waiting};
use serde_json::Value;

use crate::Server;
use crate::problem::Problem;

pub fn run(run: Run, events: &[Event]) -> api::Run {
    api::Run {
        dag: run.dag,
        run_id: run.run_id,
        state: run.state,
        kind: run.kind,
        logical_date: run.logical_date,
        data_interval_start: run.interval.start,
        data_interval_end: run.interval.end,
        partition: run.partition,
        conf: run.detail.conf.map(|conf| *conf).unwrap_or_default(),
        version: run.version,
        backfill: run.backfill.map(|backfill| backfill.id),
        created_at: run.created_at,
        started_at: run.started_at,
        ended_at: run.ended_at,
        note: run.detail.note,
        events: events.iter().map(Event::view).collect(),
        tasks: None,
    }
}

pub fn task(task: &Task, instance: TaskRun, output: Option<Value>) -> api::Task {
    let TaskRun { state, try_number, started_at, ended_at, note, .. } = instance;
    api::Task { state, try_number, kind: task.kind().to_owned(), started_at, ended_at, note, output }
}

pub fn dag(record: DagRecord, dag: &Dag) -> api::Dag {
    let live = !record.paused && record.missing_since.is_none();
    let next = dag.timetable.as_ref().filter(|_| live).and_then(|timetable| record.next_tick(timetable));
    api::Dag {
        dag: record.id,
        file: record.file,
        version: record.version,
        description: dag.description.clone(),
        owner: dag.owner.clone(),
        tags: dag.tags.clone(),
        paused: record.paused,
        missing_since: record.missing_since,
        schedule: dag.timetable.as_ref().map(|timetable| timetable.schedule.to_string()),
        next_run_at: next.map(|tick| tick.run_after),
        triggered_by: dag.triggered_by.as_ref().map(ToString::to_string),
        tasks: None,
    }
}

pub fn outline(dag: &Dag) -> Vec<api::TaskOutline> {
    let outline = |task: &Task| api::TaskOutline {
        task: task.id.clone(),
        kind: task.kind().to_owned(),
        after: task.upstream.iter().map(|&index| dag.tasks[index as usize].id.clone()).collect(),
        outlets: task.outlets.iter().map(|outlet| outlet.dataset.clone()).collect(),
    };
    dag.tasks.iter().map(outline).collect()
}

fn fate(LedgerLine { dag, run_id, dropped }: LedgerLine) -> api::Fate {
    match (run_id, dropped) {
        (Some(run_id), _) => api::Fate::Claimed { dag, run_id },
        (None, Some(reason)) => api::Fate::Dropped { dag, reason },
        (None, None) => api::Fate::Pending { dag },
    }
}

impl Server {
    pub(crate) async fn runs_view(&self, runs: Vec<Run>) -> Result<Vec<api::Run>, Problem> {
        let claiming = Vec::from_iter(runs.iter().filter(|run| run.detail.events > 0).map(|run| run.key));
        let mut events = self.store.claimed_events(&claiming).await?;
        Ok(runs
            .into_iter()
            .map(|record| (events.remove(&record.key), record))
            .map(|(events, record)| run(record, &events.unwrap_or_default()))
            .collect())
    }

    pub(crate) async fn run_view(&self, StoredRun { run, dag, tasks }: StoredRun) -> Result<api::Run, Problem> {
        let mut outputs = self.store.outputs(run.key).await?;
        let instances = StoredRun::instances(&dag, tasks).into_iter().filter_map(|instance| {
            let definition = dag.tasks.get(instance.task as usize)?;
            let output = outputs.remove(&(definition.id.clone(), instance.map_index)).map(|output| self.masked(output));
            Some((task_label(&definition.id, instance.map_index), task(definition, instance, output)))
        });
        let tasks = Some(instances.collect());
        Ok(api::Run { tasks, ..self.runs_view(vec![run]).await?.remove(0) })
    }

    pub(crate) fn masked(&self, mut value: Value) -> Value {
        self.clients.vault().mask_json(&mut value);
        value
    }

    pub(crate) async fn ledger_view(&self, events: Vec<Event>) -> Result<Vec<api::LedgerEntry>, Problem> {
        let mut ledger = self.store.ledger(&Vec::from_iter(events.iter().map(|event| event.seq))).await?;
        let entry = |event: &Event| {
            let fates = ledger.remove(&event.seq).unwrap_or_default().into_iter().map(fate).collect();
            api::LedgerEntry { event: event.view(), fates }
        };
        Ok(events.iter().map(entry).collect())
    }

    /// Joins what the store holds of each wait with what the triggerer knows.
    pub(crate) async fn waits_view(&self, waits: Vec<Waiting>) -> Vec<api::Wait> {
        let attempt = |wait: &Waiting| Attempt { run: wait.run.key, slot: wait.slot, serial: wait.instance.serial };
        let inquiries = waits.chunks(Inquiry::LISTED).map(|chunk| Inquiry::Waits(chunk.iter().map(attempt).collect()));
        let (findings, absence) = self.inquire(inquiries.collect()).await;
        let mut statuses =
            HashMap::<_, _>::from_iter(findings.waits.into_iter().map(|status| (status.attempt, status)));
        let view = |wait: &Waiting| {
            let (instance, task) = (&wait.instance, &wait.dag.tasks[wait.instance.task as usize]);
            let since = instance.first_started_at.unwrap_or(wait.run.created_at);
            let (check, shared_by) = match statuses.remove(&attempt(wait)) {
                Some(status) => (status.check, status.shared_by),
                None if instance.state == TaskState::UpForReschedule => {
                    let (seeks, last_seen) = (
                        task.in_airflow().map_or("its command to exit with 0".to_owned(), |sensor| {
                            format!("its {} to be met", sensor.class)
                        }),
                        instance.note.as_deref().map(str::to_owned),
                    );
                    (CheckStatus { seeks, last_seen, next_check: instance.due_at, ..CheckStatus::default() }, 1)
                }
                None => (
                    CheckStatus {
                        seeks: "its first check".to_owned(),
                        error: absence.clone(),
                        ..CheckStatus::default()
                    },
                    1,
                ),
            };
            api::Wait {
                dag: wait.run.dag.clone(),
                run_id: wait.run.run_id.clone(),
                task: task_label(&task.id, instance.map_index),
                kind: task.kind().to_owned(),
                since,
                deadline: later(since, task.patience.timeout),
                check,
                shared_by,
            }
        };
        waits.iter().map(view).collect()
    }
}
