//! Makes the runs of a long backfill, a slice of its dates at a time.

use std::collections::HashMap;

use pitot_model::DagId;
use pitot_model::record::{RunState, UnmadeRuns};
use pitot_model::scheduling::{Recall, StoredRun};
use pitot_model::time::Time;
use pitot_model::timetable::Tick;

use crate::Engine;
use crate::runs::backfill::Step;

/// The next dates of a backfill.
pub(crate) struct Dates {
    ticks: Vec<Tick>,
    /// The first date after those, if the backfill has one.
    next: Option<Time>,
}

impl Dates {
    /// Names the stored runs that have these dates.
    pub fn recall<'a>(&self, dag: &'a DagId) -> Recall<'a> {
        match self.ticks.first().zip(self.ticks.last()) {
            Some((first, last)) => Recall::Dates { dag, from: first.logical_date, to: last.logical_date },
            None => Recall::Nothing,
        }
    }
}

impl Engine {
    /// Makes the DAG busy with a backfill whose plan has been accepted.
    pub(crate) fn plan_backfill(&mut self, dag: &DagId, unmade: UnmadeRuns) {
        self.sliced.of(dag).work.backfill = Some(unmade);
        self.arm_expiry(dag);
    }

    /// Returns the dates of a busy DAG's next slice, if the DAG is busy with a backfill.
    pub(crate) fn dates_to_backfill(&self, dag: &DagId) -> Option<Dates> {
        let UnmadeRuns { request, timetable, planned_at, .. } = self.sliced.busy.get(dag)?.work.backfill.as_ref()?;
        let count = self.pace.allowance(self.now).runs_of(self.catalog[dag].plan().dag.tasks.len());
        let mut ticks = timetable.between(request.from, request.to).take_while(|tick| tick.run_after <= *planned_at);
        Some(Dates { ticks: ticks.by_ref().take(count).collect(), next: ticks.next().map(|tick| tick.logical_date) })
    }

    /// Makes or reruns the runs of these dates. `recalled` holds the stored runs that have them.
    pub(crate) fn backfill_dates(&mut self, dag: &DagId, dates: Dates, recalled: Vec<StoredRun>, now: Time) {
        self.now = now;
        self.pace.note_work(dag, now);
        let Some(mut unmade) = self.sliced.of(dag).work.backfill.take() else { return };
        let as_planned = |StoredRun { run, .. }: &StoredRun| {
            let state = if run.ended_at > Some(unmade.planned_at) { RunState::Running } else { run.state };
            (run.logical_date, (run.key, state))
        };
        // Of the runs of one date, the latest comes last.
        let latest = HashMap::<_, _>::from_iter(recalled.iter().map(as_planned));
        let request = &unmade.request;
        let step = |tick: Tick| Step::for_tick(tick, None, latest.get(&tick.logical_date).copied(), request.reprocess);
        let steps = dates.ticks.into_iter().filter_map(step).collect();
        let conf = request.conf.clone().map(|conf| Box::new(conf.into()));
        let stored = recalled.into_iter().map(|stored| (stored.run.key, stored)).collect();
        self.take_backfill_steps(dag, request.as_backfill(unmade.id), conf, steps, stored);
        if let Some(next) = dates.next {
            unmade.request.from = next;
            self.sliced.of(dag).work.backfill = Some(unmade);
        }
        self.evaluate_all();
    }
}
