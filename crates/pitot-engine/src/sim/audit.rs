//! Checks each commit against the engine's promises, from the store alone.

use std::collections::{BTreeMap, BTreeSet};

use super::runners::Runners;
use super::store::Store;
use pitot_model::definition::{ANY_QUEUE, DEFAULT_POOL, Task};
use pitot_model::record::*;
use pitot_model::scheduling::{Changes, Counts, TaskRow};
use pitot_model::time::later;
use pitot_model::{DatasetName, Name, partition};

/// The runs that a commit starts, the tasks that it queues for workers, and the tasks that it marks as successful.
pub struct Admitted {
    runs: Vec<RunKey>,
    to_workers: Vec<TaskRow>,
    successes: Vec<TaskRow>,
}

/// Checks `changes` against the rows that they will replace, and returns what `after_commit` must check further.
pub fn before_commit(store: &Store, changes: &Changes) -> Admitted {
    for key in changes.fates.keys() {
        assert!(matches!(store.fates.get(key), None | Some(Fate::Pending)), "event {key:?} gets a second fate");
    }
    check_sliced_work(store, changes);
    let mut admitted = Admitted { runs: Vec::new(), to_workers: Vec::new(), successes: Vec::new() };
    // Airflow has decided what a copy holds.
    let is_copy = |key: RunKey| changes.runs.iter().any(|run| run.key == key && run.detail.in_airflow);
    for run in changes.runs.iter().filter(|run| !run.detail.in_airflow) {
        let old = store.runs.get(&run.key);
        if let Some(old) = old.filter(|old| old.started_at.is_some() && !changes.relaid_runs.contains(&run.key)) {
            assert_eq!(old.version, run.version, "run {} left the version that it started with", run.key);
        }
        if run.state == RunState::Running && old.is_none_or(|old| old.state != RunState::Running) {
            admitted.runs.push(run.key);
        }
    }
    for row in changes.tasks.iter().filter(|row| !changes.relaid_runs.contains(&row.run) && !is_copy(row.run)) {
        let old = store.tasks.get(&(row.run, row.instance_index)).cloned().unwrap_or_default();
        let new = &row.instance;
        if old.first_started_at.is_some() && old.cleared_at_try == new.cleared_at_try {
            assert_eq!(old.first_started_at, new.first_started_at, "the deadline of {row:?} moved");
        }
        match new.state {
            _ if (old.state, old.serial) == (new.state, new.serial) => {}
            TaskState::Queued => admitted.to_workers.push(row.clone()),
            TaskState::Success => admitted.successes.push(row.clone()),
            _ => {}
        }
    }
    admitted
}

/// Checks that a cancel or a discard that has begun spares nothing, however many commits it takes.
fn check_sliced_work(store: &Store, changes: &Changes) {
    for (dag, work) in store.dags.iter().filter_map(|(id, record)| Some((id, record.sliced_work.as_ref()?))) {
        let is_complete = changes.dags.iter().any(|record| record.id == *dag && record.sliced_work.is_none());
        for run in store.runs_of(dag).filter(|run| work.cancel.is_some_and(|selection| selection.includes(run))) {
            let new = changes.runs.iter().find(|new| new.key == run.key).unwrap_or(run);
            let is_cancelled = new.was_cancelled();
            assert!(is_cancelled || (new.state == run.state && !is_complete), "{new:?} has escaped a cancel");
            assert!(is_cancelled || changes.tasks.iter().all(|row| row.run != run.key), "a task of {run:?} went on");
        }
        let Some(selection) = work.discard.as_ref().filter(|selection| selection.filter.dataset.is_none()) else {
            continue;
        };
        for key in store.pending().filter(|(seq, of)| of == dag && *seq <= selection.through) {
            let is_dropped = matches!(changes.fates.get(key), Some(Fate::Dropped { .. }));
            assert!(is_dropped || (!changes.fates.contains_key(key) && !is_complete), "{key:?} has escaped a discard");
        }
    }
}

/// Checks the store once `changes` have been applied to it.
pub fn after_commit(store: &Store, changes: &Changes, admitted: &Admitted, runners: &Runners) {
    check_listeners(store, changes);
    check_claims(store, changes);
    check_outlets(store, changes, &admitted.successes);
    for key in &admitted.runs {
        check_run_may_start(store, &store.runs[key]);
    }
    if !admitted.to_workers.is_empty() {
        check_slots(store, &admitted.to_workers, runners);
    }
    for run in changes.runs.iter().filter(|run| store.runs.contains_key(&run.key) && run.started_at.is_some()) {
        let is_over = store.instances(run.key).iter().all(|instance| instance.state.is_finished());
        assert_eq!(is_over, run.state.is_finished(), "{run:?} disagrees with its tasks");
        let has_work_undone = store.instances(run.key).iter().any(TaskInstance::was_cut_short);
        assert!(!has_work_undone || run.state != RunState::Success, "{run:?} is green though it was cut short");
    }
}

/// Checks that each event that was read has a fate for the DAGs that listen, and for no other.
fn check_listeners(store: &Store, changes: &Changes) {
    for item in &changes.feed {
        let FeedItem::Dataset(event) = item else { continue };
        for (id, record) in &store.dags {
            let dag = store.in_force(id);
            let listens = dag.triggered_by.iter().any(|condition| condition.datasets().contains(&event.body.dataset))
                && event.body.origin.only_for.as_ref().is_none_or(|only| only == id)
                && record.missing_since.is_none_or(|since| event.stored_at < later(since, dag.expire_after));
            assert_eq!(store.fates.contains_key(&(event.seq, id.clone())), listens, "{event:?} and DAG {id}");
        }
    }
}

/// Checks that the events that a run claims are of its partition, and satisfy its DAG's condition by themselves.
fn check_claims(store: &Store, changes: &Changes) {
    let mut claims = BTreeMap::<RunKey, BTreeSet<&DatasetName>>::new();
    for ((seq, dag), fate) in &changes.fates {
        let (Fate::Claimed(key), Some(event)) = (fate, store.event(*seq)) else { continue };
        // A run of a rollup may have a single event. The oracle in rollups.rs checks that its period was whole.
        if let Some(rollup) = &store.in_force(dag).rollup {
            let part =
                rollup.part(&event.body.dataset, event.body.partition.as_deref()).expect("only parts are claimed");
            let of_run = store.runs[key].partition.as_deref().map(partition::canonical);
            assert_eq!(of_run, Some(partition::canonical(&rollup.partition_of(&part.period))));
            continue;
        }
        // A DAG that groups events as Airflow does ignores partitions, and its queued run takes any event.
        if store.in_force(dag).grouping == pitot_model::definition::Grouping::LikeAirflow {
            continue;
        }
        let run = &store.runs[key];
        let canonical = |name: Option<&str>| name.map(partition::canonical);
        assert_eq!((&run.dag, canonical(run.partition.as_deref())), (dag, canonical(event.body.partition.as_deref())));
        claims.entry(*key).or_default().insert(&event.body.dataset);
    }
    for (key, datasets) in claims {
        let condition = store.in_force(&store.runs[&key].dag).triggered_by.as_ref().expect("only a listener claims");
        assert!(condition.holds(&|name| datasets.contains(name)), "run {key} has {datasets:?} for {condition}");
    }
}

/// Checks that each successful task emits one event for each outlet. A mapped task emits through its instances.
fn check_outlets(store: &Store, changes: &Changes, successes: &[TaskRow]) {
    let mut expected = Vec::new();
    for TaskRow { run, instance, .. } in successes {
        let is_part = |other: &TaskInstance| other.task == instance.task && other.map_index.is_some();
        let has_parts = || store.rows(*run).any(|(_, other)| is_part(other) && other.state != TaskState::Removed);
        let outlets = &store.task(*run, instance).outlets;
        if !outlets.is_empty() && (instance.map_index.is_some() || !has_parts()) {
            let record = &store.runs[run];
            let label = store.label(*run, instance);
            expected.extend(outlets.iter().map(|to| (&record.dag, &record.run_id, label.clone(), &to.dataset)));
        }
    }
    let relaid = Vec::from_iter(changes.relaid_runs.iter().map(|key| (&store.runs[key].dag, &store.runs[key].run_id)));
    let mut emitted = Vec::from_iter(changes.events.iter().filter_map(|event| {
        let from = event.origin.producer.as_ref().expect("an outlet's event names its producer");
        (!relaid.contains(&(&from.dag, &from.run_id)))
            .then(|| (&from.dag, &from.run_id, from.task.clone(), &event.dataset))
    }));
    expected.sort();
    emitted.sort();
    assert_eq!(emitted, expected, "each success emits its outlets once");
}

/// Checks that a run that has just started belongs to an active DAG, and is within `max_active_runs`.
fn check_run_may_start(store: &Store, run: &Run) {
    let record = &store.dags[&run.dag];
    assert!(!record.paused && record.missing_since.is_none(), "run {} started while its DAG was held", run.key);
    let running = store.runs_of(&run.dag).filter(|other| other.state == RunState::Running);
    let running = running.filter(|other| other.backfill == run.backfill).count() as u32;
    let limit = run.backfill.map(|backfill| backfill.max_active_runs).or(store.in_force(&run.dag).max_active_runs);
    assert!(limit.is_none_or(|limit| running <= limit), "{running} runs of {} are running", run.dag);
}

/// Checks that the tasks just queued fit the limits of their run, their pool and their queue's workers.
fn check_slots(store: &Store, handed_over: &[TaskRow], runners: &Runners) {
    let holds = |instance: &TaskInstance| {
        instance.state == TaskState::Queued || (instance.state == TaskState::Running && instance.worker.is_some())
    };
    let holders = store.tasks.iter().filter(|(_, instance)| holds(instance));
    let holders: Vec<(RunKey, &Task)> =
        holders.map(|((key, _), instance)| (*key, store.task(*key, instance))).collect();
    for TaskRow { run: key, instance, .. } in handed_over {
        let task = store.task(*key, instance);
        assert!(!store.dags[&store.runs[key].dag].paused, "{} started during a pause", task.id);

        let of_run = holders.iter().filter(|(run, _)| run == key).count() as u32;
        assert!(store.version_of(*key).max_active_tasks.is_none_or(|limit| of_run <= limit), "run {key} has {of_run}");

        let of_pool: u64 = holders
            .iter()
            .filter(|(_, other)| other.pool == task.pool)
            .map(|(_, other)| u64::from(other.pool_slots))
            .sum();
        let size =
            store.pools.get(&task.pool).map(|pool| pool.slots).or((*task.pool == *DEFAULT_POOL).then_some(Some(128)));
        assert!(
            size.expect("its pool exists").is_none_or(|size| of_pool <= size.into()),
            "{} has {of_pool}",
            task.pool
        );

        let of_queue = holders.iter().filter(|(_, other)| other.queue == task.queue).count() as u64;
        let serves = |queue: &Name| *queue == task.queue || **queue == *ANY_QUEUE;
        let workers = runners.workers.iter().filter(|worker| worker.queues.iter().any(serves));
        assert!(of_queue <= workers.map(|worker| u64::from(worker.slots)).sum(), "queue {} has {of_queue}", task.queue);
    }
}

impl Store {
    /// Runs the checks that read the whole store: the counters, each run's claims, and the pending events.
    pub fn audit(&self) {
        let mut recount = Counts::default();
        let mut counts = self.counts.clone();
        for run in self.runs.values() {
            *recount.runs.entry(run.state).or_default() += 1;
        }
        for instance in self.tasks.values() {
            *recount.tasks.entry(instance.state).or_default() += 1;
        }
        recount.tasks.remove(&TaskState::None);
        counts.runs.retain(|_, count| *count != 0);
        counts.tasks.retain(|_, count| *count != 0);
        assert_eq!(counts, recount);

        let mut claimed = BTreeMap::<RunKey, u32>::new();
        let mut ticks = BTreeSet::new();
        for fate in self.fates.values() {
            if let Fate::Claimed(key) = fate {
                *claimed.entry(*key).or_default() += 1;
            }
        }
        for run in self.runs.values() {
            assert_eq!(run.detail.events, claimed.get(&run.key).copied().unwrap_or(0), "{run:?}");
            assert_eq!(run.detail.events > 0, run.kind == RunKind::Dataset, "{run:?}");
            let is_tick = matches!(run.kind, RunKind::Scheduled | RunKind::Backfill);
            assert!(!is_tick || ticks.insert((&run.dag, run.logical_date)), "{run:?} is doubled");
        }
        self.check_pending();
    }

    /// Checks that no events stay pending that should have made a run.
    fn check_pending(&self) {
        let mut joins = BTreeMap::<_, BTreeSet<&DatasetName>>::new();
        for (seq, dag) in self.pending().filter(|(_, dag)| self.in_force(dag).rollup.is_none()) {
            let event = &self.event(*seq).expect("a pending event is stored").body;
            joins
                .entry((dag, event.partition.as_deref().map(partition::canonical)))
                .or_default()
                .insert(&event.dataset);
        }
        for ((dag, _), datasets) in joins {
            let condition = self.in_force(dag).triggered_by.as_ref().expect("only a listener has pending events");
            let record = &self.dags[dag];
            let is_held = record.paused || record.missing_since.is_some() || record.home() == Some(Home::Releasing);
            assert!(is_held || !condition.holds(&|name| datasets.contains(name)), "{dag} sits on {datasets:?}");
        }
    }
}
