//! Decides whether a run may leave the scheduler's memory.

use pitot_model::record::RunState;

use super::ActiveRun;

/// A run with more `conf` than this stays in memory, where it counts towards the limit on all runs' `conf`.
const MOST_CONF_BYTES: usize = 4 * 1024;

impl ActiveRun {
    /// Whether only a result from the triggerer, a deadline or a command can change the run. Runs that depend on the
    /// past or belong to a backfill never rest, because other runs of their DAG look at them.
    pub fn can_rest(&self) -> bool {
        self.record.state == RunState::Running
            && self.deferred > 0
            && self.under_way as usize == self.deferred as usize + self.expanded_tasks()
            && !self.is_held_by_pause
            && !self.plan.uses_past
            && self.record.backfill.is_none()
            && self.record.detail.conf_bytes() <= MOST_CONF_BYTES
    }
}
