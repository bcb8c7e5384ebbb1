//! Ends a task's wait for a person. Of an answer and the wait's timeout, only the one that comes first counts.

use pitot_model::record::TaskState;
use pitot_model::scheduling::{Affected, GivenAnswer, Refusal};

use crate::Engine;

impl Engine {
    pub(super) fn decide(&mut self, decision: GivenAnswer) -> Result<Affected, Refusal> {
        let GivenAnswer { task, attempt, kept, outcome, .. } = decision;
        let waiting = self.runs.current_attempt(attempt).filter(|(_, instance)| instance.state == TaskState::Deferred);
        // A move to another version may have given the instance's index to another task.
        let waiting = waiting.filter(|(current, _)| self.runs[current.run].label(current.instance_index) == task);
        let Some((current, _)) = waiting else {
            return Err(Refusal::Conflict(format!("{task} no longer waits for this answer")));
        };
        if kept.is_some() {
            self.batch.set_output(&self.runs[current.run], current.instance_index, kept);
        }
        self.on_finished(attempt, None, outcome);
        Ok(Affected { runs: 1, tasks: vec![task], ..Affected::default() })
    }
}
