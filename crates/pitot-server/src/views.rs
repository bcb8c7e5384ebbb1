//! Turns records into the API's JSON.

use pitot_client::api;
use pitot_core::definition::{Dag, Task};
use pitot_core::engine::StoredRun;
use pitot_core::record::{DagRecord, Event, Run, TaskRun, TaskState, task_label};
use pitot_core::timetable::Tick;
use pitot_store::{EventNeeded, LedgerLine, RunFilter, RunServed};
use serde_json::Value;

use crate::Server;
use crate::problem::Problem;

/// One event may meet the needs of very many runs. The events of a reply share this many between them.
const RUNS_SERVED_PER_REPLY: usize = 20_000;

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
        needs_met: None,
        tasks: None,
    }
}

pub fn brief(Run { run_id, state, kind, logical_date, started_at, ended_at, .. }: Run) -> api::RunBrief {
    api::RunBrief { run_id, state, kind, logical_date, started_at, ended_at }
}

pub fn task(task: &Task, instance: TaskRun, output: Option<Value>) -> api::Task {
    let TaskRun { state, try_number, first_started_at, started_at, ended_at, due_at, worker, note, .. } = instance;
    api::Task {
        state,
        try_number,
        kind: task.kind().to_owned(),
        waits: task.waits() || matches!(state, TaskState::Deferred | TaskState::UpForReschedule),
        ready_at: first_started_at,
        started_at,
        ended_at,
        due_at,
        worker,
        note,
        ended_by: instance.ended_by,
        output,
    }
}

/// The runs that its schedule is going to make.
fn ticks(record: &DagRecord, dag: &Dag) -> impl Iterator<Item = Tick> {
    let is_live = !record.paused && record.missing_since.is_none();
    let timetable = dag.timetable.iter().filter(move |_| is_live);
    timetable.flat_map(|timetable| timetable.starting_with(record.next_tick(timetable)))
}

pub fn dag(record: &DagRecord, dag: &Dag, latest_runs: Vec<Run>) -> api::Dag {
    api::Dag {
        dag: record.id.clone(),
        file: record.file.clone(),
        version: record.version.clone(),
        description: dag.description.clone(),
        owner: dag.owner.clone(),
        tags: dag.tags.clone(),
        paused: record.paused,
        missing_since: record.missing_since,
        schedule: dag.timetable.as_ref().map(|timetable| timetable.schedule.to_string()),
        next_run_at: ticks(record, dag).next().map(|tick| tick.run_after),
        triggered_by: dag.triggered_by.as_ref().map(ToString::to_string),
        latest_runs: latest_runs.into_iter().map(brief).collect(),
    }
}

pub fn dag_detail(record: &DagRecord, dag: &Dag, listed: api::Dag) -> api::DagDetail {
    const NEXT_RUNS: usize = 5;
    let outline = |task: &Task| api::TaskOutline {
        task: task.id.clone(),
        kind: task.kind().to_owned(),
        description: task.description.clone(),
        group: task.group.clone(),
        trigger_rule: task.trigger_rule.to_string(),
        mapped: task.expand.is_some(),
        after: task.upstream.iter().map(|&index| dag.tasks[index as usize].id.clone()).collect(),
        outlets: task.outlets.iter().map(|outlet| outlet.dataset.clone()).collect(),
    };
    let next_run = |Tick { run_after, logical_date, .. }| api::NextRun { run_after, logical_date };
    api::DagDetail {
        dag: listed,
        timezone: dag.timezone.to_string(),
        params: dag.params.clone(),
        max_active_runs: dag.max_active_runs,
        inputs: dag.inputs().into_iter().collect(),
        requires: dag.requires.iter().map(|requirement| requirement.dataset.clone()).collect(),
        next_runs: ticks(record, dag).take(NEXT_RUNS).map(next_run).collect(),
        tasks: dag.tasks.iter().map(outline).collect(),
    }
}

fn fate(LedgerLine { dag, run, dropped }: LedgerLine) -> api::Fate {
    match (run, dropped) {
        (Some((run_id, state)), _) => api::Fate::Claimed { dag, run_id, state },
        (None, Some(reason)) => api::Fate::Dropped { dag, reason },
        (None, None) => api::Fate::Pending { dag },
    }
}

impl Server {
    pub(crate) async fn dag_view(
        &self,
        record: &DagRecord,
        definition: &Dag,
        runs: usize,
    ) -> Result<api::Dag, Problem> {
        let of_dag = RunFilter { dag: Some(record.id.to_string()), ..RunFilter::default() };
        Ok(dag(record, definition, if runs > 0 { self.store.runs(&of_dag, runs).await? } else { Vec::new() }))
    }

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
        let need_met =
            |EventNeeded { seq, dataset, id, partition, task }| api::NeedMet { seq, dataset, id, partition, task };
        let needs_met = Some(self.store.events_needed(run.key).await?.into_iter().map(need_met).collect());
        Ok(api::Run { tasks, needs_met, ..self.runs_view(vec![run]).await?.remove(0) })
    }

    pub(crate) fn masked(&self, mut value: Value) -> Value {
        self.clients.vault().mask_json(&mut value);
        value
    }

    pub(crate) async fn ledger_view(&self, events: Vec<Event>) -> Result<Vec<api::LedgerEntry>, Problem> {
        let seqs = Vec::from_iter(events.iter().map(|event| event.seq));
        let mut ledger = self.store.ledger(&seqs).await?;
        let mut served = self.store.runs_served(&seqs, RUNS_SERVED_PER_REPLY / seqs.len().max(1)).await?;
        let entry = |event: &Event| {
            let met = |RunServed { dag, run_id, state, task }| api::Fate::Met { dag, run_id, state, task };
            let fates = ledger.remove(&event.seq).unwrap_or_default().into_iter().map(fate);
            let fates = fates.chain(served.remove(&event.seq).unwrap_or_default().into_iter().map(met)).collect();
            api::LedgerEntry { event: event.view(), fates }
        };
        Ok(events.iter().map(entry).collect())
    }
}
