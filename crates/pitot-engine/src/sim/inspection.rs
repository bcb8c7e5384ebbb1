//! Looks inside the engine: its memory must agree with the store, and be empty when there is nothing to do.

use super::World;
use super::store::Store;
use crate::Engine;
use crate::timers::Timer;

/// Holds after every commit, or else a restart would change something.
pub fn assert_mirrors(engine: &Engine, store: &Store) {
    assert_eq!(engine.cursor, store.cursor);
    assert_eq!(engine.datasets, store.datasets);
    assert!(engine.dags.values().map(|entry| &entry.record).eq(store.dags.values()));
    assert_eq!(engine.dags.values().map(|entry| entry.inbox.len()).sum::<usize>(), store.pending().count());
    assert_eq!(engine.runs.len(), store.unfinished().count());
    for (key, run) in &engine.runs {
        assert_eq!(run.record, store.runs[key]);
        let instances = Vec::from_iter(run.instances.iter().map(|instance| &instance.record));
        assert_eq!(instances, Vec::from_iter(&store.instances(*key)));
        assert_eq!(run.unfinished as usize, instances.iter().filter(|one| !one.state.is_finished()).count());
    }
}

/// The first timer that is not the lease of a worker which `is_renewed`.
pub fn next_timer(
    engine: &Engine,
    is_renewed: impl Fn(&pitot_model::WorkerId) -> bool,
) -> Option<pitot_model::time::Time> {
    engine.timers.iter().find(|(_, timer)| !matches!(timer, Timer::Worker(id) if is_renewed(id))).map(|(at, _)| *at)
}

impl World {
    #[track_caller]
    pub fn assert_idle(&self) {
        let Engine { runs, awaited, followers, slots, dags, timers, .. } = self.engine();
        assert_eq!(Vec::from_iter(runs.keys()), [&0; 0], "runs are left");
        assert_eq!(self.engine().conf_bytes, 0);
        assert!(awaited.is_empty() && followers.is_empty());
        assert!(slots.holders.is_empty() && slots.lines.fronts().next().is_none());
        assert!(slots.used_of_pool.values().all(|&used| used == 0));
        assert!(slots.used_of_queue.values().all(|&used| used == 0));
        assert_eq!(timers.iter().find(|(_, timer)| matches!(timer, Timer::Task(..) | Timer::Run(_))), None);
        for entry in dags.values() {
            assert!(entry.runs.is_empty() && entry.lanes.is_empty() && entry.gathering.is_empty());
            assert_eq!((entry.unfinished_scheduled, entry.checking_tick), (0, false));
        }
        assert_eq!(self.crew.in_hand(), []);
        self.store.audit();
    }
}
