//! Lays a run of Airflow's out as Pitot stores runs.

use std::collections::{BTreeMap, HashMap};

use pitot_model::definition::Task;
use pitot_model::record::{Run, RunDetail, RunKey, RunState, TaskInstance, TaskState, task_label};
use pitot_model::scheduling::{OutputKey, RunCopy, StoredRun, TaskCopy};
use pitot_model::time::Interval;
use pitot_model::timetable::PlannedRun;
use pitot_model::{JsonMap, Name};
use serde_json::Value;

use crate::catalog::Plan;

/// In this XCom, a branch or short circuit of Airflow's says which of its children it follows or skips.
const DECISION_KEY: &str = "skipmixin_key";

/// Returns `copy` as a run of `plan`. A task that `plan` lacks is left out. `own` is the run that it replaces.
pub(super) fn stored_run(copy: &RunCopy, key: RunKey, plan: &Plan, own: Option<&StoredRun>) -> StoredRun {
    // The events of outlets are named by serials, so none that a task here has used may come again.
    let used = own.iter().flat_map(|own| &own.tasks).map(|(_, instance)| instance.serial).max();
    let has_begun = copy.state != RunState::Queued || copy.tasks.iter().any(|task| task.state.is_some());
    let tasks = if has_begun { instances(copy, plan, used.unwrap_or_default()) } else { Vec::new() };
    let logical_date = copy.logical_date.unwrap_or(copy.run_after);
    let mut run = Run {
        key,
        dag: copy.dag_id.clone(),
        run_id: copy.run_id.clone(),
        version: plan.version.clone(),
        kind: copy.kind,
        state: copy.state,
        logical_date,
        interval: copy.interval.unwrap_or(Interval::at(logical_date)),
        partition: copy.partition.clone(),
        backfill: None,
        created_at: copy.queued_at,
        started_at: has_begun.then(|| copy.started_at.unwrap_or(copy.queued_at)),
        ended_at: copy.state.is_finished().then(|| copy.ended_at.unwrap_or(copy.queued_at)),
        rests_until: None,
        detail: RunDetail {
            conf: (!copy.conf.is_empty()).then(|| Box::new(copy.conf.clone().into())),
            skips: skips(copy, plan),
            ..RunDetail::default()
        },
    };
    if let Some(StoredRun { run: own, .. }) = own {
        // The store never changes these columns.
        let Run { kind, logical_date, partition, backfill, created_at, .. } = own.clone();
        run = Run { kind, logical_date, partition, backfill, created_at, ..run };
        run.detail.events = own.detail.events;
        run.detail.extra_bytes = own.detail.extra_bytes;
        run.detail.clear_number = own.detail.clear_number;
        run.detail.requeued_at = (copy.queued_at != created_at).then_some(copy.queued_at);
    }
    if run.run_after() != copy.run_after {
        run.detail.planned = Some(Box::new(PlannedRun::at(copy.run_after).dates));
    }
    StoredRun { run, dag: plan.dag.clone(), tasks }
}

/// Whether the two differ in nothing that Airflow can change. So Airflow's copy of a run that was executed here does
/// not replace that run.
pub(super) fn shows_the_same(own: &StoredRun, new: &StoredRun) -> bool {
    let summary = |StoredRun { run, dag, tasks }: &StoredRun| {
        let begun =
            tasks.iter().map(|(_, one)| one).filter(|one| !matches!(one.state, TaskState::None | TaskState::Removed));
        let label = |one: &TaskInstance| task_label(&dag.tasks[one.task as usize].id, one.map_index);
        let states = BTreeMap::from_iter(begun.map(|one| (label(one), (one.state, one.try_number))));
        (run.state, run.queued_at(), states)
    };
    let is_own_result = !own.run.detail.in_airflow && own.run.state.is_finished();
    let is_current_copy = own.run.detail.in_airflow && own.run.version == new.run.version;
    (is_own_result || is_current_copy) && summary(own) == summary(new)
}

/// Returns the rows of the task instances: first the tasks of `plan`, and then the mapped instances.
fn instances(copy: &RunCopy, plan: &Plan, serial: u32) -> Vec<(u32, TaskInstance)> {
    let mut by_task = BTreeMap::<u32, Vec<&TaskCopy>>::new();
    for task in &copy.tasks {
        if let Some(&index) = plan.index.get(&task.task_id) {
            by_task.entry(index).or_default().push(task);
        }
    }
    let mut rows = Vec::new();
    let mut mapped = Vec::new();
    for (task, mut copies) in by_task {
        copies.sort_by_key(|copy| copy.map_index);
        let parts = Vec::from_iter(copies.iter().map(|copy| TaskInstance { task, serial, ..instance(copy) }));
        if let [only @ TaskInstance { map_index: None, .. }] = &parts[..] {
            rows.push((task, only.clone()));
            continue;
        }
        let whole = whole_task(&parts);
        if whole.state != TaskState::None && fits(&plan.dag.tasks[task as usize], &parts) {
            mapped.extend(parts);
        }
        rows.push((task, whole));
    }
    rows.extend((plan.dag.tasks.len() as u32..).zip(mapped));
    rows
}

/// Whether the task is mapped here too, and the instances have the indexes from 0 on.
fn fits(task: &Task, parts: &[TaskInstance]) -> bool {
    task.expand.is_some() && (0..).zip(parts).all(|(index, part)| part.map_index == Some(index))
}

fn instance(copy: &TaskCopy) -> TaskInstance {
    let named = copy.state.as_deref().map_or(Ok(TaskState::None), str::parse);
    let (state, note) = match named {
        // The triggerer and the workers would take an instance in these states for their own.
        Ok(TaskState::Deferred | TaskState::UpForReschedule) | Err(_) => {
            (TaskState::Running, copy.state.as_ref().map(|state| format!("{state} in Airflow").into()))
        }
        Ok(state) => (state, None),
    };
    let started_at = copy.started_at.filter(|_| state != TaskState::None);
    TaskInstance {
        map_index: copy.map_index.try_into().ok(),
        state,
        try_number: copy.try_number,
        cleared_at_try: if state == TaskState::None { copy.try_number } else { 0 },
        first_started_at: started_at,
        started_at,
        ended_at: copy.ended_at.filter(|_| state.is_finished()),
        note,
        ..TaskInstance::default()
    }
}

/// Returns the instance that stands for all instances of a mapped task. `parts` is not empty.
fn whole_task(parts: &[TaskInstance]) -> TaskInstance {
    let states = || parts.iter().map(|part| part.state).filter(|state| *state != TaskState::Removed);
    let state = if states().all(|state| state == TaskState::None) {
        TaskState::None
    } else if !states().all(TaskState::is_finished) {
        TaskState::Running
    } else if states().any(TaskState::is_failure) {
        TaskState::Failed
    } else if states().any(|state| state == TaskState::Success) {
        TaskState::Success
    } else {
        TaskState::Skipped
    };
    let started_at = parts.iter().filter_map(|part| part.started_at).min();
    TaskInstance {
        task: parts[0].task,
        serial: parts[0].serial,
        state,
        try_number: u32::from(state != TaskState::None),
        first_started_at: started_at,
        started_at,
        ended_at: parts.iter().filter_map(|part| part.ended_at).max().filter(|_| state.is_finished()),
        ..TaskInstance::default()
    }
}

/// Returns what the run's branches have skipped, so that a skipped task stays so when it is cleared here.
fn skips(copy: &RunCopy, plan: &Plan) -> BTreeMap<Name, Vec<Name>> {
    let skipped_by = |task: &TaskCopy| {
        let decision = task.xcoms.get(DECISION_KEY).filter(|_| task.state.is_some() && task.map_index < 0)?;
        let names = |list: &str, id: &str| Some(decision[list].as_array()?.contains(&Value::from(id)));
        let children = plan.downstream[*plan.index.get(&task.task_id)? as usize].iter();
        let ids = children.map(|&child| plan.dag.tasks[child as usize].id.clone());
        let skipped = ids.filter(|id| names("followed", id) == Some(false) || names("skipped", id) == Some(true));
        Some((task.task_id.clone(), skipped.collect()))
    };
    copy.tasks.iter().filter_map(skipped_by).collect()
}

/// Returns the XComs of each instance that `stored` has.
pub(super) fn xcoms(copy: &RunCopy, stored: &StoredRun) -> Vec<(OutputKey, JsonMap)> {
    let place = |task: &TaskCopy| (task.task_id.clone(), u32::try_from(task.map_index).ok());
    let by_place = HashMap::<_, _>::from_iter(copy.tasks.iter().map(|task| (place(task), &task.xcoms)));
    let of_instance = |(_, instance): &(u32, TaskInstance)| {
        let task = stored.dag.tasks[instance.task as usize].id.clone();
        let xcoms = *by_place.get(&(task.clone(), instance.map_index))?;
        Some((OutputKey { run: stored.run.key, task, map_index: instance.map_index, is_item: false }, xcoms.clone()))
    };
    stored.tasks.iter().filter_map(of_instance).collect()
}
