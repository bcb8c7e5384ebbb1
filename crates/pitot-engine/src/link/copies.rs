//! Takes in the runs that Airflow reports. The engine stores a copy, and never holds it in memory while it is unfinished.

use std::collections::BTreeSet;

use pitot_model::record::{Home, Run, RunKind, RunState, TaskState, task_label};
use pitot_model::scheduling::{Clear, Refusal, RunCopy, StoredRun, TaskCopy};
use pitot_model::time::{Time, earlier};
use pitot_model::timetable::PlannedRun;

use super::layout;
use crate::restore::OlderPlans;
use crate::timers::Timer;
use crate::{Engine, alerts};

/// What to do with a run that Airflow reports.
#[derive(PartialEq)]
enum Verdict {
    /// What is stored here is as new, or newer.
    Ignore,
    /// Airflow's version replaces what is stored here.
    Store,
    /// The run was requested in Airflow, and is to be executed here.
    TakeOver,
    /// A run that was executed here has been cleared in Airflow.
    Clear,
}

fn judge(home: Home, copy: &RunCopy, own: Option<&Run>) -> Verdict {
    let is_request = copy.state == RunState::Queued && !home.is_airflow();
    let Some(own) = own.filter(|own| !own.detail.in_airflow) else {
        // Only Airflow has the events that its run for assets has consumed.
        return if is_request && copy.kind != RunKind::Dataset { Verdict::TakeOver } else { Verdict::Store };
    };
    let is_asked_again = copy.queued_at > own.queued_at();
    let is_replaced = match own.state {
        RunState::Running => false,
        RunState::Queued if is_request => false,
        RunState::Queued if home == Home::Airflow => own.started_at.is_none() || copy.queued_at >= own.queued_at(),
        RunState::Queued => {
            let is_answer = home == Home::Adopting && copy.queued_at == own.queued_at();
            copy.state != RunState::Queued && (own.started_at.is_none() || is_asked_again || is_answer)
        }
        _ if is_request && is_asked_again => return Verdict::Clear,
        _ => is_asked_again || (home.is_airflow() && copy.state.is_finished() && copy.queued_at == own.queued_at()),
    };
    if is_replaced { Verdict::Store } else { Verdict::Ignore }
}

impl Engine {
    pub(super) fn on_copy(&mut self, copy: RunCopy, own: Option<StoredRun>) -> Result<(), Refusal> {
        let link = self.link_of(&copy.dag_id)?;
        if link.deleted_runs.contains(&copy.run_id) {
            return Ok(());
        }
        match (judge(link.home, &copy, own.as_ref().map(|own| &own.run)), own) {
            (Verdict::Clear, Some(own)) => self.clear_as_in(&copy, own)?,
            (Verdict::Ignore | Verdict::Clear, _) => {}
            (verdict, own) => self.store_copy(&copy, own, verdict == Verdict::TakeOver),
        }
        Ok(())
    }

    fn store_copy(&mut self, copy: &RunCopy, own: Option<StoredRun>, runs_here: bool) {
        let plan = self.catalog[&copy.dag_id].plan().clone();
        let key = own.as_ref().map_or_else(|| self.batch.new_run_key(), |own| own.run.key);
        let mut new = layout::stored_run(copy, key, &plan, own.as_ref());
        new.run.detail.in_airflow = !runs_here;
        if own.as_ref().is_some_and(|own| layout::shows_the_same(own, &new) && !runs_here) {
            return;
        }
        if runs_here {
            new.run.detail.revision = self.catalog.revision_of(&copy.dag_id);
        }
        self.forget_request(key);
        self.batch.replace_run(own.as_ref(), &new);
        for (output, xcoms) in layout::xcoms(copy, &new) {
            self.batch.set_xcoms(output, xcoms);
        }
        self.followers.on_replaced(key, &self.runs, &mut self.batch);
        if new.run.kind.is_timed() {
            self.catalog.pass_copied_run(&copy.dag_id, planned_run(&new.run));
        }
        if runs_here {
            let key = self.load_run(new, &mut OlderPlans::new());
            if !self.runs[key].has_started() {
                alerts::plan_deadlines(&self.runs[key], self.now, &mut self.batch);
            }
            self.resume_run(key);
        }
    }

    /// Takes a queued run out of memory, since Airflow's version of it replaces it.
    fn forget_request(&mut self, key: u64) {
        let Some(mut run) = self.runs.remove(key) else { return };
        self.catalog.dag_mut(&run.record.dag).runs.forget(&mut run);
        self.requirements.stop_waiting(key);
        self.timers.set(Timer::Run(key), None);
    }

    /// Runs again the tasks that have no state in `copy`.
    fn clear_as_in(&mut self, copy: &RunCopy, own: StoredRun) -> Result<(), Refusal> {
        let key = self.reopen(own, &mut OlderPlans::new());
        let run = &self.runs[key];
        let known = BTreeSet::from_iter(run.indices().map(|index| run.label(index)));
        let (cleared, kept): (Vec<_>, Vec<_>) = copy.tasks.iter().partition(|task| task.state.is_none());
        let partly_kept = BTreeSet::from_iter(kept.iter().map(|task| &task.task_id));
        // A mapped task that is cleared as a whole reads its list again.
        let index = |task: &TaskCopy| task.map_index.try_into().ok().filter(|_| partly_kept.contains(&task.task_id));
        let labels = cleared.into_iter().map(|task| task_label(&task.task_id, index(task)));
        let tasks = Vec::from_iter(labels.filter(|label| known.contains(label)));
        let selected = match tasks.is_empty() {
            true => BTreeSet::new(),
            false => run.select_to_clear(&Clear { tasks, downstream: false, ..Clear::default() }, &run.plan)?,
        };
        self.rerun(key, &selected, true);
        self.runs.edit(key).record.detail.requeued_at = Some(copy.queued_at);
        Ok(())
    }

    pub(super) fn on_gone(&mut self, own: &StoredRun) {
        let run = &own.run;
        let entry = &self.catalog[&run.dag];
        if !run.detail.in_airflow || !entry.record().runs_in_airflow() {
            return;
        }
        if run.kind.is_timed() && entry.record().last_tick == Some(run.run_after()) {
            // Airflow would make its latest run again.
            self.catalog.set_last_tick(&run.dag, just_before(run.run_after()));
        }
        self.batch.delete_run(run.key);
    }

    pub(super) fn on_refused(&mut self, own: &StoredRun, reason: &str) {
        if self.runs.get(own.run.key).is_some_and(|run| run.record.state == RunState::Queued) {
            self.fail_run_early(own.run.key, &format!("Airflow has refused the run: {reason}"), TaskState::Failed);
        }
    }
}

fn just_before(time: Time) -> Time {
    earlier(time, std::time::Duration::from_micros(1))
}

fn planned_run(run: &Run) -> PlannedRun {
    PlannedRun {
        run_id: run.run_id.clone(),
        logical_date: run.logical_date,
        interval: run.interval,
        partition: run.partition.clone(),
        ..PlannedRun::at(run.run_after())
    }
}
