//! Turns records into the API's JSON.

use std::collections::{BTreeMap, HashMap};

use pitot_client::api;
use pitot_model::Name;
use pitot_model::definition::{Dag, Task};
use pitot_model::record::{DagRecord, Event, ProjectStatus, Run, RunKey, TaskInstance, TaskState, task_label};
use pitot_model::scheduling::StoredRun;
use pitot_model::timetable::Tick;
use pitot_store::{BYTES_PER_READ, DagFate, EventNeeded, RunFilter, RunServed};
use serde_json::Value;

use crate::Server;
use crate::problem::Problem;

/// One event may meet the needs of very many runs. The events of a reply share this many between them.
const RUNS_SERVED_PER_REPLY: usize = 20_000;

/// How many of its events a run shows.
const EVENTS_SHOWN: usize = 100;
/// How many entries of the audit trail a run shows.
const AUDIT_ENTRIES_SHOWN: usize = 100;
/// About what an event takes in a reply, beside its `extra`.
const EVENT_OVERHEAD: usize = 256;
/// The bytes of JSON that the outputs in a run's view share.
const OUTPUT_BYTES_SHOWN: u64 = 2 * 1024 * 1024;

/// How many superseded tries a run shows.
const PAST_TRIES_SHOWN: usize = 2_000;

pub fn run(run: Run, events: &[Event]) -> api::Run {
    api::Run {
        failed_tasks: run.failures_in_success(),
        cancelled: run.was_cancelled(),
        requeued_at: run.detail.requeued_at,
        past_tries: None,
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
        commit: run.detail.revision.map(|revision| revision.commit.clone()),
        backfill: run.backfill.map(|backfill| backfill.id),
        created_at: run.created_at,
        started_at: run.started_at,
        ended_at: run.ended_at,
        note: run.detail.note,
        events: events.iter().map(Event::view).collect(),
        event_count: run.detail.events,
        produced: None,
        needs_met: None,
        audit: None,
        tasks: None,
    }
}

pub fn brief(run: Run) -> api::RunBrief {
    let failed_tasks = run.failures_in_success();
    let cancelled = run.was_cancelled();
    let Run { run_id, state, kind, logical_date, started_at, ended_at, .. } = run;
    api::RunBrief { run_id, state, kind, logical_date, started_at, ended_at, failed_tasks, cancelled }
}

pub fn grid_column(StoredRun { run, dag, tasks }: StoredRun) -> api::GridColumn {
    let mut column = api::GridColumn { run: brief(run), tasks: BTreeMap::new(), instances: BTreeMap::new() };
    for instance in StoredRun::instances(&dag, tasks) {
        let Some(task) = dag.tasks.get(instance.task as usize) else { continue };
        if instance.map_index.is_none() {
            column.tasks.insert(task.id.clone(), instance.state);
        } else if instance.state != TaskState::Removed {
            *column.instances.entry(task.id.clone()).or_default().entry(instance.state).or_default() += 1;
        }
    }
    column
}

fn past_tries(tries: Vec<(Name, TaskInstance)>) -> BTreeMap<Name, Vec<api::PastTry>> {
    let mut by_label = BTreeMap::<_, Vec<_>>::new();
    for (task, instance) in tries {
        let TaskInstance { try_number, state, first_started_at, started_at, ended_at, map_index, .. } = instance;
        let past_try = api::PastTry { try_number, state, ready_at: first_started_at, started_at, ended_at };
        by_label.entry(task_label(&task, map_index)).or_default().push(past_try);
    }
    by_label
}

/// `task` is `None` for a task that the run's version no longer has.
pub fn task(task: Option<&Task>, instance: TaskInstance, output: Option<Value>) -> api::Task {
    let TaskInstance { state, try_number, first_started_at, started_at, ended_at, due_at, worker, note, .. } = instance;
    let has_asked = output.as_ref().is_some_and(pitot_model::record::KeptApproval::is_in);
    let output = output.filter(|_| !has_asked);
    api::Task {
        awaits_approval: state == TaskState::Deferred
            && (has_asked || task.is_some_and(|task| task.kind() == "wait_approval")),
        state,
        try_number,
        kind: task.map_or("removed", Task::kind).to_owned(),
        waits: task.is_some_and(Task::waits) || matches!(state, TaskState::Deferred | TaskState::UpForReschedule),
        ready_at: first_started_at,
        started_at,
        ended_at,
        due_at,
        worker,
        note,
        ended_by: instance.ended_by,
        output,
        output_left_out: false,
    }
}

/// Returns the runs that a DAG's schedule is going to make. A paused or missing DAG has none.
fn ticks(record: &DagRecord, dag: &Dag) -> impl Iterator<Item = Tick> {
    let is_live = !record.paused && record.missing_since.is_none();
    let timetable = dag.timetable.iter().filter(move |_| is_live);
    timetable.flat_map(|timetable| record.coming_ticks(timetable))
}

fn dag(record: &DagRecord, dag: &Dag, projects: &[ProjectStatus], latest_runs: Vec<Run>) -> api::Dag {
    let project = projects.iter().find(|project| project.name == dag.project);
    api::Dag {
        dag: record.id.clone(),
        project: dag.project.clone(),
        loading: project.is_some_and(|project| project.is_loading_file(&record.file)),
        file: record.file.clone(),
        version: record.version.clone(),
        description: dag.description.clone(),
        owner: dag.owner.clone(),
        tags: dag.tags.clone(),
        paused: record.paused,
        missing_since: record.missing_since,
        home: record.home(),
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
        doc_md: task.doc_md.clone(),
        group: task.group.clone(),
        trigger_rule: task.trigger_rule.to_string(),
        mapped: task.expand.is_some(),
        after: task.upstream.iter().map(|&index| dag.tasks[index as usize].id.clone()).collect(),
        outlets: task.outlets.iter().map(|outlet| outlet.dataset.clone()).collect(),
    };
    let next_run = |Tick { run_after, logical_date, .. }| api::NextRun { run_after, logical_date };
    api::DagDetail {
        dag: listed,
        doc_md: dag.doc_md.clone(),
        timezone: dag.timezone.to_string(),
        params: dag.params.clone(),
        param_schemas: dag.param_schemas.clone(),
        max_active_runs: dag.max_active_runs,
        inputs: dag.inputs().into_iter().collect(),
        rollup: dag.rollup.as_ref().map(|rollup| rollup.period.to_string()),
        requires: dag.requires.iter().map(|requirement| requirement.dataset.clone()).collect(),
        next_runs: ticks(record, dag).take(NEXT_RUNS).map(next_run).collect(),
        tasks: dag.tasks.iter().map(outline).collect(),
    }
}

fn fate(stored: DagFate) -> api::Fate {
    if let Some(run_id) = stored.deleted_run() {
        return api::Fate::Claimed { dag: stored.dag, run_id, state: None, failed_tasks: 0 };
    }
    let DagFate { dag, run, failed_tasks, dropped } = stored;
    match (run, dropped) {
        (Some((run_id, state)), _) => api::Fate::Claimed { dag, run_id, state: Some(state), failed_tasks },
        (None, Some(reason)) => api::Fate::Dropped { dag, reason },
        (None, None) => api::Fate::Pending { dag },
    }
}

impl Server {
    pub(crate) async fn dag_view(
        &self,
        record: &DagRecord,
        definition: &Dag,
        projects: &[ProjectStatus],
        runs: usize,
    ) -> Result<api::Dag, Problem> {
        let of_dag = RunFilter { dag: Some(record.id.to_string()), ..RunFilter::default() };
        Ok(dag(record, definition, projects, if runs > 0 { self.store.runs(&of_dag, runs).await? } else { Vec::new() }))
    }

    /// Reads the events to show for each of `runs` in turn, until they fill a reply. Cuts `runs` down to those that it
    /// has read, which is at least one.
    async fn first_events(&self, runs: &mut Vec<Run>) -> Result<HashMap<RunKey, Vec<Event>>, Problem> {
        let mut events = HashMap::new();
        let mut bytes = 0;
        let mut done = 0;
        while done < runs.len() && bytes < BYTES_PER_READ {
            let mut count = 0;
            let few = runs[done..].iter().take_while(|run| {
                count += run.detail.events as usize;
                count <= EVENTS_SHOWN
            });
            let few = Vec::from_iter(few);
            let read = match few.is_empty() {
                true => {
                    HashMap::from([(runs[done].key, self.store.claimed_after(runs[done].key, 0, EVENTS_SHOWN).await?)])
                }
                false => {
                    let claiming = few.iter().filter(|run| run.detail.events > 0).map(|run| run.key);
                    self.store.claimed_events(&Vec::from_iter(claiming)).await?
                }
            };
            done += few.len().max(1);
            bytes += read.values().flatten().map(|event| EVENT_OVERHEAD + event.body.extra.bytes()).sum::<usize>();
            events.extend(read);
        }
        runs.truncate(done);
        Ok(events)
    }

    /// Shows as many of `runs` as fit in one reply.
    pub(crate) async fn first_runs_view(&self, mut runs: Vec<Run>) -> Result<Vec<api::Run>, Problem> {
        let mut events = self.first_events(&mut runs).await?;
        let with_conf = Vec::from_iter(runs.iter().filter(|run| run.detail.conf.is_some()).map(|run| run.key));
        let used = self.used_secrets(&with_conf).await?;
        let view = |record: Run| {
            let key = record.key;
            let mut view = run(record, &events.remove(&key).unwrap_or_default());
            if let Some(used) = used.get(&key) {
                self.clients.vault().for_run(used).seal_map_again(&mut view.conf);
            }
            view
        };
        Ok(runs.into_iter().map(view).collect())
    }

    pub(crate) async fn run_view(&self, StoredRun { run, dag, tasks }: StoredRun) -> Result<api::Run, Problem> {
        let mut outputs = self.store.outputs_within(run.key, OUTPUT_BYTES_SHOWN).await?;
        let vault = self.vault_of_run(run.key).await?;
        outputs.values_mut().flatten().for_each(|output| vault.seal_again(output));
        let instances = StoredRun::instances(&dag, tasks).into_iter().filter_map(|instance| {
            let definition = dag.tasks.get(instance.task as usize)?;
            let output = outputs.remove(&(definition.id.clone(), instance.map_index));
            let label = task_label(&definition.id, instance.map_index);
            let output_left_out = output == Some(None);
            Some((label, api::Task { output_left_out, ..task(Some(definition), instance, output.flatten()) }))
        });
        let tasks = Some(instances.collect());
        let need_met =
            |EventNeeded { seq, dataset, id, partition, task }| api::NeedMet { seq, dataset, id, partition, task };
        let needs_met = Some(self.store.events_needed(run.key).await?.into_iter().map(need_met).collect());
        let audit = Some(self.store.audit_of_run(&run, AUDIT_ENTRIES_SHOWN).await?);
        let past_tries = Some(past_tries(self.store.past_tries_of_run(run.key, PAST_TRIES_SHOWN).await?));
        let produced = Some(self.store.produced_by(run.key, 0, EVENTS_SHOWN).await?.iter().map(Event::view).collect());
        Ok(api::Run {
            tasks,
            needs_met,
            past_tries,
            produced,
            audit,
            ..self.first_runs_view(vec![run]).await?.remove(0)
        })
    }

    pub(crate) async fn ledger_view(&self, events: Vec<Event>) -> Result<Vec<api::LedgerEntry>, Problem> {
        let seqs = Vec::from_iter(events.iter().map(|event| event.seq));
        let mut ledger = self.store.fates(&seqs).await?;
        let mut served = self.store.runs_served(&seqs, RUNS_SERVED_PER_REPLY / seqs.len().max(1)).await?;
        let entry = |event: &Event| {
            let met = |RunServed { dag, run_id, state, failed_tasks, task }| api::Fate::Met {
                dag,
                run_id,
                state,
                failed_tasks,
                task,
            };
            let fates = ledger.remove(&event.seq).unwrap_or_default().into_iter().map(fate);
            let fates = fates.chain(served.remove(&event.seq).unwrap_or_default().into_iter().map(met)).collect();
            api::LedgerEntry { event: event.view(), fates, replays: None }
        };
        Ok(events.iter().map(entry).collect())
    }
}
