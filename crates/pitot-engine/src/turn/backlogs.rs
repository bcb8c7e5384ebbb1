//! The loop's part in leaving runs in the store, and in working through backlogs in slices.

use pitot_model::scheduling::{Command, Expected, Resting};
use pitot_model::time::Time;

use super::{Environment, Leader};

/// A command on a whole DAG gets this many of its resting runs, which is as many as `why` explains.
const RUNS_FOR_A_COMMAND: usize = 10;
/// If more resting runs than this came after its preview, a large cancel's entry in the audit trail counts too many.
const RUNS_AFTER_A_PREVIEW: usize = 2_000;

impl<E: Environment> Leader<E> {
    /// Wakes a slice of the resting runs whose deadlines have come, so that their timers can fire.
    pub(super) async fn wake_runs_that_are_due(&mut self, environment: &mut E, now: Time) -> Result<(), E::Error> {
        if self.engine.rests.first_end().is_none_or(|end| end > now) {
            return Ok(());
        }
        let slice = self.engine.pace.slice(now);
        let ends = environment.first_ends_of_rest(slice + 1).await?;
        let mut keys = Vec::from_iter(ends.iter().take(slice).take_while(|(end, _)| *end <= now).map(|(_, key)| *key));
        self.engine.rests.set_first_end(ends.get(keys.len()).map(|(end, _)| *end));
        keys.sort_unstable();
        let runs = environment.resting_runs(Resting::Among(&keys)).await?;
        self.engine.wake(runs, now);
        Ok(())
    }

    /// Wakes the resting runs that a command needs beside those that it recalls.
    pub(super) async fn wake_runs_for(
        &mut self,
        environment: &mut E,
        command: &Command,
        expected: Option<&Expected>,
    ) -> Result<(), E::Error> {
        if let (Command::Cancel { dag, run_id: None, .. }, Some(after)) =
            (command, self.engine.last_run_of_preview(expected))
        {
            // Only in memory can these runs be told from those that the cancel counts.
            let newer = environment.resting_runs(Resting::OfDag { dag, after, limit: RUNS_AFTER_A_PREVIEW }).await?;
            self.engine.wake(newer, environment.now());
        }
        let runs = if let Command::Decide { decision, .. } = command {
            environment.resting_runs(Resting::Among(&[decision.attempt.run])).await?
        } else if let Command::Why { dag, run_id: None, .. } | Command::Cancel { dag, run_id: None, .. } = command {
            environment.resting_runs(Resting::OfDag { dag, after: 0, limit: RUNS_FOR_A_COMMAND }).await?
        } else {
            return Ok(());
        };
        self.engine.wake(runs, environment.now());
        Ok(())
    }

    /// Gives one busy DAG its next slice.
    pub(super) async fn work_on_a_backlog(&mut self, environment: &mut E) -> Result<(), E::Error> {
        let Some(dag) = self.engine.sliced.next_dag() else { return Ok(()) };
        if let Some(dates) = self.engine.dates_to_backfill(&dag) {
            let recalled = environment.recall(dates.recall(&dag)).await?;
            self.engine.backfill_dates(&dag, dates, recalled, environment.now());
            return Ok(());
        }
        let resting = match self.engine.resting_runs_to_cancel(&dag) {
            Some(which) => Some(environment.resting_runs(which).await?),
            None => None,
        };
        self.engine.take_slice(&dag, resting, environment.now());
        Ok(())
    }
}
