//! The only test code that looks inside the engine. The engine's memory must agree with the store, and must be empty
//! when there is nothing to do.

use pitot_model::WorkerId;
use pitot_model::record::RunKind;
use pitot_model::time::Time;

use super::World;
use super::store::Store;
use crate::Engine;
use crate::runs::ScheduleState;
use crate::timers::Timer;

/// Asserts that the engine's memory agrees with the store. That must hold after every commit, or else a restart would
/// change something.
pub fn assert_mirrors(engine: &Engine, store: &Store) {
    assert_eq!(engine.cursor(), store.cursor);
    assert_eq!(*engine.catalog.datasets.records(), store.datasets);
    assert!(engine.catalog.dags().map(|entry| entry.record()).eq(store.dags.values()));
    assert_eq!(engine.catalog.dags().map(|entry| entry.inbox.len()).sum::<usize>(), store.pending().count());
    for entry in engine.catalog.dags() {
        let unfinished = || store.unfinished().filter(|run| run.dag == entry.record().id && !run.detail.in_airflow);
        assert_eq!(entry.runs.unfinished(), unfinished().count());
        let scheduled = unfinished().filter(|run| run.kind == RunKind::Scheduled && run.backfill.is_none());
        assert_eq!(entry.runs.unfinished_scheduled() as usize, scheduled.count());
        for run in unfinished().filter(|run| engine.runs.get(run.key).is_none()) {
            let is_woken_in_time = engine.rests.first_end().is_some_and(|end| Some(end) <= run.rests_until);
            assert!(is_woken_in_time, "{run:?} is neither in memory nor resting");
        }
    }
    for run in engine.runs.iter() {
        let key = run.record.key;
        assert_eq!(run.record, store.runs[&key]);
        let instances = Vec::from_iter(run.indices().map(|index| run.instance(index)));
        assert_eq!(instances, Vec::from_iter(&store.instances(key)));
        assert_eq!(run.unfinished() as usize, instances.iter().filter(|one| !one.state.is_finished()).count());
    }
}

/// Returns when the engine's next timer is due, leaving out the leases of the workers that `is_renewed` accepts.
pub fn next_timer(engine: &Engine, is_renewed: impl Fn(&WorkerId) -> bool) -> Option<Time> {
    let is_left_out = |timer: &Timer| matches!(timer, Timer::Worker(id) if is_renewed(id));
    engine
        .timers
        .iter()
        .find(|(_, timer)| !is_left_out(timer))
        .map(|(at, _)| *at)
        .into_iter()
        .chain(engine.rests.first_end())
        .min()
}

impl World {
    /// Counts the runs that the engine holds.
    pub fn runs_in_memory(&self) -> usize {
        self.engine().runs.iter().count()
    }

    /// Asserts that every run has finished and has left nothing behind in the engine or with the workers.
    #[track_caller]
    pub fn assert_idle(&self) {
        let Engine { catalog, runs, requirements, followers, dispatch, timers, .. } = self.engine();
        assert_eq!(runs.iter().next().map(|run| run.record.key), None, "a run is left");
        assert_eq!(runs.conf_bytes(), 0);
        assert!(requirements.is_empty());
        assert!(followers.is_empty());
        assert!(dispatch.is_idle());
        assert_eq!(timers.iter().find(|(_, timer)| matches!(timer, Timer::Task(..) | Timer::Run(_))), None);
        for entry in catalog.dags() {
            assert!(entry.runs.is_empty());
            assert_eq!(entry.schedule, ScheduleState::Idle);
        }
        assert_eq!(self.runners.held_attempts(), []);
        self.store.audit();
    }
}
