//! Decides whether a run has missed a deadline. A delivery is stored for each deadline when the run is made, and is
//! put off until that deadline.

use chrono::TimeDelta;
use pitot_model::definition::DeadlineBase;
use pitot_model::record::{Run, RunKey, RunState};
use pitot_model::time::{self, Time};
use pitot_store::{Result, RunFilter, Store};

/// Where a run stands with one of its deadlines.
pub enum DeadlineState {
    Ahead(Time),
    /// The run had not succeeded by this time.
    Missed(Time),
    /// The run has succeeded in time, has been deleted, or turns out to have no such deadline.
    Void,
}

/// `number` is the deadline's position among those of the run's DAG.
pub async fn state(store: &Store, run: RunKey, number: usize) -> Result<DeadlineState> {
    let Some(context) = store.run_context(run).await? else { return Ok(DeadlineState::Void) };
    let Some(deadline) = context.dag.rules.deadlines.get(number) else { return Ok(DeadlineState::Void) };
    let run = &context.run;
    let base = match deadline.from {
        DeadlineBase::LogicalDate => Some(run.logical_date),
        DeadlineBase::QueuedAt => Some(run.created_at),
        DeadlineBase::Fixed(time) => Some(time),
        DeadlineBase::AverageRuntime { max_runs, min_runs } => {
            let lengths = lengths_before(store, run, max_runs).await?;
            let average = lengths.iter().sum::<TimeDelta>().checked_div(lengths.len() as i32);
            average.filter(|_| lengths.len() >= min_runs).map(|average| run.created_at + average)
        }
    };
    let due = base.and_then(|base| base.checked_add_signed(TimeDelta::try_milliseconds(deadline.milliseconds)?));
    let Some(due) = due else { return Ok(DeadlineState::Void) };
    let is_met = run.state == RunState::Success && run.ended_at.is_some_and(|ended| ended <= due);
    Ok(if is_met {
        DeadlineState::Void
    } else if time::now() < due {
        DeadlineState::Ahead(due)
    } else {
        DeadlineState::Missed(due)
    })
}

/// Returns the lengths of the latest runs that had succeeded when `run` was made.
async fn lengths_before(store: &Store, run: &Run, count: usize) -> Result<Vec<TimeDelta>> {
    let filter = RunFilter {
        dag: Some(run.dag.to_string()),
        state: Some(RunState::Success),
        before: Some(run.key),
        ..RunFilter::default()
    };
    let earlier = store.runs(&filter, count).await?;
    let length = |other: Run| Some(other.ended_at.filter(|ended| *ended <= run.created_at)? - other.started_at?);
    Ok(earlier.into_iter().filter_map(length).collect())
}
