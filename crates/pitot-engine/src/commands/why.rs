//! Says why a DAG, run or task has not started or finished, as far as the cause lies in that DAG.
//! The crate `pitot-why` follows the causes upstream.

use pitot_model::definition::RequirementMatch;
use pitot_model::record::{Home, InstanceIndex, RunKey, RunState, TaskState};
use pitot_model::scheduling::{Holders, More, Need, Reason, Refusal};
use pitot_model::time::{Time, show, show_duration};
use pitot_model::{DagId, Name};

use crate::Engine;
use crate::catalog::{Catalog, DagEntry};
use crate::dispatch::{Dispatch, Shortage};
use crate::events::Requirements;
use crate::runs::{ActiveRuns, Followers};
use crate::tasks::ActiveRun;

const PARTITIONS_SHOWN: usize = 20;
const HOLDERS_SHOWN: usize = 3;
const RUNS_SHOWN: usize = 10;
const TASKS_SHOWN: usize = 50;

fn and_more(total: usize, shown: usize, what: &str, more: More) -> Option<Reason> {
    (total > shown)
        .then(|| Reason { more: Some(more), ..Reason::general(format!("and {} more {what}", total - shown)) })
}

impl DagEntry {
    fn why_inactive(&self) -> Option<String> {
        let elsewhere = self.record().link.as_ref().and_then(|link| match link.home {
            Home::Airflow if link.is_paused_there => Some("the DAG belongs to Airflow, and is paused there"),
            Home::Airflow => Some("the DAG runs in Airflow"),
            Home::Adopting => Some("the DAG moves here once its running runs in Airflow have ended"),
            Home::Releasing => Some("the DAG goes back to Airflow once its running runs have ended"),
            Home::Pitot => None,
        });
        if let Some(text) = elsewhere {
            return Some(text.to_owned());
        }
        match (self.record().missing_since, self.record().paused) {
            (Some(since), _) => {
                Some(format!("no file has defined the DAG since {}; it was in {}", show(since), self.record().file))
            }
            (None, true) => Some("the DAG is paused".to_owned()),
            (None, false) => {
                let text = "the scheduler is working through the DAG's backlog, and starts its runs after that";
                self.record().sliced_work.as_ref().map(|_| text.to_owned())
            }
        }
    }

    fn why_inputs(&self) -> Vec<Reason> {
        let Some(condition) = &self.plan().dag.triggered_by else { return Vec::new() };
        let rollup = self.plan().dag.rollup.as_ref();
        if self.inbox.len() == 0 {
            let whole = rollup.map(|rollup| format!("a whole {} of ", rollup.period)).unwrap_or_default();
            return vec![Reason::general(format!("no event is pending; the next run needs {whole}{condition}"))];
        }
        // Partitions that name days or hours sort by time, so the newest come first.
        let lines = self.inbox.joins().rev().take(PARTITIONS_SHOWN).map(|(partition, join)| {
            let place = partition.as_ref().map(|name| format!(" for partition {name}")).unwrap_or_default();
            let has =
                Vec::from_iter(join.iter().map(|(dataset, seqs)| format!("{dataset} ({})", seqs.len()))).join(", ");
            let lacks = match rollup {
                Some(rollup) => self.why_period_waits(rollup, partition),
                None => condition.lacking(&|dataset| join.contains_key(dataset)).map(|rest| rest.to_string()),
            };
            Reason::general(format!(
                "pending{place}: {has}{}",
                lacks.map(|rest| format!("; still lacks {rest}")).unwrap_or_default()
            ))
        });
        let more = More::PendingEvents { dag: self.record().id.clone() };
        lines.chain(and_more(self.inbox.joins().len(), PARTITIONS_SHOWN, "partitions", more)).collect()
    }
}

/// A read-only view of the parts of the engine that can hold something up.
pub(super) struct Explainer<'a> {
    now: Time,
    catalog: &'a Catalog,
    runs: &'a ActiveRuns,
    requirements: &'a Requirements,
    followers: &'a Followers,
    dispatch: &'a Dispatch,
}

impl<'a> Explainer<'a> {
    pub fn of(engine: &'a Engine) -> Self {
        let Engine { now, catalog, runs, requirements, followers, dispatch, .. } = engine;
        Self { now: *now, catalog, runs, requirements, followers, dispatch }
    }

    pub fn why_dag(&self, dag: &DagId) -> Result<Vec<Reason>, Refusal> {
        let entry = self.catalog.find(dag)?;
        if entry.record().runs_in_airflow() {
            return Ok(Vec::from_iter(entry.why_inactive().map(Reason::general)));
        }
        let standing = entry.why_inactive().into_iter().chain(self.why_schedule(entry));
        let mut reasons = Vec::from_iter(standing.map(Reason::general));
        reasons.extend(entry.why_inputs());
        for key in entry.runs.keys().take(RUNS_SHOWN) {
            reasons.extend(self.why_run(key, None)?);
        }
        reasons.extend(and_more(
            entry.runs.unfinished(),
            RUNS_SHOWN,
            "unfinished runs",
            More::Runs { dag: dag.clone() },
        ));
        Ok(reasons)
    }

    fn why_schedule(&self, entry: &DagEntry) -> Option<String> {
        let dag = &entry.plan().dag;
        let Some(timetable) = &dag.timetable else {
            return dag
                .triggered_by
                .is_none()
                .then(|| "it has no schedule or triggered_by, so it runs only when triggered".into());
        };
        Some(match (entry.record().coming_ticks(timetable).next(), entry.ticks_owed(self.now)) {
            (None, _) if timetable.python().is_some() => entry.why_nothing_is_planned(),
            (None, _) => "its schedule has no more runs".to_owned(),
            (Some(_), 0) if !entry.is_active() => "its schedule makes no runs meanwhile".to_owned(),
            (Some(tick), 0) => format!("the next scheduled run is due at {}", show(tick.run_after)),
            (Some(tick), owed) if !entry.is_active() => {
                format!("scheduled runs owed since {}: {owed}, made once the DAG goes on", show(tick.run_after))
            }
            (Some(tick), owed) => {
                format!("scheduled runs owed since {}: {owed}, made as slots free up", show(tick.run_after))
            }
        })
    }

    pub fn why_run(&self, key: RunKey, task: Option<Name>) -> Result<Vec<Reason>, Refusal> {
        let run = &self.runs[key];
        let selected = run.select_instances(task.as_slice())?;
        let of_run = |text| Reason { run_id: Some(run.record.run_id.clone()), ..Reason::general(text) };
        let mut reasons = Vec::from_iter(self.why_run_itself(run).into_iter().map(of_run));
        if !run.has_started() {
            return Ok(reasons);
        }
        // Unless a task is named, only the causes are shown. Tasks that wait for others or ended well would bury them.
        let is_a_cause = |index: InstanceIndex| match run.instance(index).state {
            TaskState::None => self.followers.blocker(run, index, self.runs).is_some(),
            // The instances of a mapped task stand for it, unless it was ended as a whole.
            _ if !run.mapped_instances(index).is_empty() && run.instance(index).ended_by.is_none() => false,
            state => state == TaskState::Failed || !state.is_finished(),
        };
        let mut shown = Vec::from_iter(selected.into_iter().filter(|&index| task.is_some() || is_a_cause(index)));
        // Failures come first, so that the limit never hides one behind tasks that are merely under way.
        shown.sort_by_key(|&index| {
            let state = run.instance(index).state;
            (state != TaskState::Failed, state != TaskState::UpForRetry)
        });
        reasons.extend(shown.iter().take(TASKS_SHOWN).map(|&index| Reason {
            task: Some(run.label(index)),
            wait: (run.instance(index).state == TaskState::Deferred).then(|| run.attempt(index)),
            holders: self.holders_in_the_way(run, index),
            ..of_run(self.why_task(run, index))
        }));
        let more = More::Tasks { dag: run.record.dag.clone(), run_id: run.record.run_id.clone() };
        reasons.extend(and_more(shown.len(), TASKS_SHOWN, "tasks", more));
        Ok(reasons)
    }

    fn why_run_itself(&self, run: &ActiveRun) -> Vec<String> {
        let record = &run.record;
        let entry = &self.catalog[&run.record.dag];
        let note = record.detail.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
        match record.state {
            RunState::Success | RunState::Failed => return vec![format!("ended as {}{note}", record.state)],
            RunState::Running if entry.record().paused => {
                return vec!["running, but the DAG is paused, so no task starts".into()];
            }
            RunState::Running => {
                return vec![format!("running since {}{note}", record.started_at.map(show).unwrap_or_default())];
            }
            RunState::Queued => {}
        }
        let mut causes = Vec::from_iter(entry.why_inactive());
        causes.extend(self.requirements.unmet(record.key).map(|need| why_required(run, need)));
        causes.extend(self.requirements.next_cutoff(record).map(|(at, ..)| format!("its cut-off is at {}", show(at))));
        causes.extend(record.detail.gathers_until.map(|until| format!("it gathers events until {}", show(until))));
        if causes.is_empty()
            && let Some((running, ahead)) = entry.runs.lanes().running_and_ahead_of(run)
        {
            causes.push(format!("max_active_runs is reached, with {running} running and {ahead} queued ahead"));
        }
        causes.into_iter().map(|cause| format!("queued: {cause}")).collect()
    }

    fn why_task(&self, run: &ActiveRun, index: InstanceIndex) -> String {
        let instance = run.instance(index);
        let note = instance.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
        let at = |time: Option<_>| time.map(show).unwrap_or_default();
        match instance.state {
            TaskState::None => {
                self.followers.blocker(run, index, self.runs).unwrap_or_else(|| why_upstream(run, index))
            }
            TaskState::Scheduled => format!("scheduled: {}", self.why_no_slot(run, index)),
            TaskState::Queued => format!("queued for a worker of queue {}", run.task(index).queue),
            TaskState::Running | TaskState::Deferred => format!("{} since {}", instance.state, at(instance.started_at)),
            TaskState::UpForRetry => {
                format!("tries again at {}, after try {} failed{note}", at(instance.due_at), instance.try_number)
            }
            TaskState::UpForReschedule => {
                let deadline = run.wait_deadline(index).map(|at| format!(" (deadline {})", show(at)));
                let deadline = deadline.unwrap_or_default();
                format!("checks again at {}{deadline}; the last check{note}", at(instance.due_at))
            }
            TaskState::Skipped | TaskState::UpstreamFailed if note.is_empty() => {
                format!("{}: {}", instance.state, why_upstream(run, index))
            }
            TaskState::Success
            | TaskState::Failed
            | TaskState::Skipped
            | TaskState::UpstreamFailed
            | TaskState::Removed => format!("{}{note}", instance.state),
        }
    }

    fn why_no_slot(&self, run: &ActiveRun, index: InstanceIndex) -> String {
        let task = run.task(index);
        match self.dispatch.shortage(task, &run.line(index)) {
            _ if self.catalog.is_paused(&run.record.dag) => "the DAG is paused".to_owned(),
            Some(Shortage::NoSuchPool) => {
                format!("there is no pool {0}; make it with `pitot pools set {0} SLOTS`", task.pool)
            }
            Some(Shortage::PoolFull(size) | Shortage::PoolTooSmall(size)) => {
                format!("pool {} is full (size {size})", task.pool)
            }
            Some(Shortage::TaskFull(limit)) => {
                format!("{limit} of its instances are under way, which is its own limit")
            }
            Some(Shortage::NoWorker) => format!("no worker serves queue {}", task.queue),
            Some(Shortage::WorkersBusy(slots)) => format!("all {slots} worker slots of queue {} are busy", task.queue),
            None if !run.has_room() => {
                format!("the run has {} tasks under way (max_active_tasks)", run.dispatch.active_tasks())
            }
            None => "tasks of a higher priority go first".to_owned(),
        }
    }

    /// Returns the instances that hold the slots of a pool, if the instance at `index` waits because that is full.
    fn holders_in_the_way(&self, run: &ActiveRun, index: InstanceIndex) -> Holders {
        let task = run.task(index);
        let lacks_a_slot = run.instance(index).state == TaskState::Scheduled
            && !self.catalog.is_paused(&run.record.dag)
            && matches!(
                self.dispatch.shortage(task, &run.line(index)),
                Some(Shortage::PoolFull(_) | Shortage::PoolTooSmall(_))
            );
        if !lacks_a_slot {
            return Holders::default();
        }
        let holders = self.dispatch.slot_holders().map(|(key, index)| (&self.runs[key], index));
        let holders = Vec::from_iter(holders.filter(|(run, index)| run.task(*index).pool == task.pool));
        let first = holders.iter().take(HOLDERS_SHOWN).map(|(run, index)| (run.record.dag.clone(), run.label(*index)));
        Holders { first: first.collect(), count: holders.len() }
    }
}

/// Says which event a queued run requires and, for a `max_age`, where the time in that comes from.
fn why_required(run: &ActiveRun, need: &Need) -> String {
    let dag = &run.plan.dag;
    let requirement = dag.requires.iter().find(|one| Need::of_requirement(one, &run.record, dag) == *need);
    match requirement.map(|requirement| requirement.matching) {
        Some(RequirementMatch::Latest { max_age: Some(age) }) => {
            format!("it requires {need}, which is {} before the run was made (max_age)", show_duration(age))
        }
        _ => format!("it requires {need}"),
    }
}

fn why_upstream(run: &ActiveRun, index: InstanceIndex) -> String {
    let task = run.task(index);
    let states =
        task.upstream.iter().take(TASKS_SHOWN).map(|&up| format!("{} is {}", run.label(up), run.instance(up).state));
    match Vec::from_iter(states).join(", ") {
        states if states.is_empty() => "it has no upstream tasks, and starts once its run goes on".to_owned(),
        states => format!("its trigger rule is {}, and {states}", task.trigger_rule),
    }
}
