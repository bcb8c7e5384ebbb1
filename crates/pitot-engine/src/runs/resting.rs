//! Leaves the runs that only wait in the store, so that the scheduler's memory and its start follow what is active.
//!
//! A run *rests* while the triggerer has all its tasks that are under way. Each commit stores whether its runs rest.
//! Such a run soon leaves memory, and the loop wakes it when a result, a deadline or a command names it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pitot_model::record::{Run, RunKey};
use pitot_model::scheduling::StoredRun;
use pitot_model::time::{Time, later};

use crate::Engine;
use crate::restore::OlderPlans;
use crate::timers::Timer;

/// How long a resting run stays in memory after its last change, apart from [`STAY_PER_INSTANCE`].
const STAY: Duration = Duration::from_secs(1);
/// A large run stays longer, so that results that trickle in do not each cost a read of the whole run.
const STAY_PER_INSTANCE: Duration = Duration::from_millis(10);

/// When resting runs leave memory, and when those in the store are next needed.
#[derive(Default)]
pub(crate) struct Rests {
    departures: BTreeSet<(Time, RunKey)>,
    departure_of: BTreeMap<RunKey, Time>,
    /// No run that has left memory has a deadline before this time.
    first_end: Option<Time>,
}

impl Rests {
    pub fn first_end(&self) -> Option<Time> {
        self.first_end
    }

    pub fn set_first_end(&mut self, end: Option<Time>) {
        self.first_end = end;
    }

    fn set_departure(&mut self, key: RunKey, at: Option<Time>) {
        if let Some(old) = self.departure_of.remove(&key) {
            self.departures.remove(&(old, key));
        }
        if let Some(at) = at {
            self.departure_of.insert(key, at);
            self.departures.insert((at, key));
        }
    }

    fn next_to_depart(&self, now: Time) -> Option<RunKey> {
        self.departures.first().filter(|(at, _)| *at <= now).map(|(_, key)| *key)
    }
}

impl Engine {
    /// Whether a report about this run needs the run from the store first, if it rests there.
    pub(crate) fn may_have_left(&self, key: RunKey) -> bool {
        self.rests.first_end.is_some() && self.runs.get(key).is_none()
    }

    /// Takes those of `runs` back into memory that rest and have left it. Call it before a report about such a run.
    pub fn wake(&mut self, runs: Vec<StoredRun>, now: Time) {
        self.now = now;
        let mut older_plans = OlderPlans::new();
        for stored in runs {
            if stored.run.rests_until.is_some() && self.runs.get(stored.run.key).is_none() {
                let key = self.load_run(stored, &mut older_plans);
                let run = &self.runs[key];
                self.catalog.dag_mut(&run.record.dag).runs.count_return(run);
                self.arm_run(key);
                self.runs.touch(key);
            }
        }
    }

    /// Records, for each run that the batch has touched, whether it now rests.
    pub(crate) fn review_rests(&mut self) {
        for key in self.runs.take_touched() {
            let Some(run) = self.runs.get(key) else { continue };
            let until = run.can_rest().then(|| self.timers.due_at(&Timer::Run(key)).unwrap_or(Run::NO_DEADLINE));
            let stay = STAY + STAY_PER_INSTANCE * run.indices().end;
            self.rests.set_departure(key, until.map(|_| later(self.now, stay)));
            if run.record.rests_until != until {
                self.runs.edit(key).record.rests_until = until;
            }
        }
    }

    /// Lets the runs leave memory that have rested for a while. They must have no change that is still to be stored.
    pub(crate) fn release_resting_runs(&mut self) {
        while let Some(key) = self.rests.next_to_depart(self.now) {
            // Sliced work passes over the runs in the store only once, so none may go there behind its back.
            let must_stay = self.sliced.is_busy(&self.runs[key].record.dag);
            self.rests.set_departure(key, must_stay.then(|| later(self.now, STAY)));
            if !must_stay && let Some(run) = self.runs.remove(key) {
                self.timers.set(Timer::Run(key), None);
                self.followers.on_evicted(&run);
                self.catalog.dag_mut(&run.record.dag).runs.count_departure(&run);
                self.rests.first_end = self.rests.first_end.into_iter().chain(run.record.rests_until).min();
            }
        }
    }
}
