//! The loop's part in asking timetables in Python. It sends questions and takes answers, and never waits for one.

use pitot_model::scheduling::{Command, Recall, StoredRun};
use pitot_model::timetable::PlannedRun;

use super::{Environment, Leader};
use crate::runs::backfill::usual_run_id;

impl<E: Environment> Leader<E> {
    pub(super) fn ask_timetables(&mut self, environment: &mut E) {
        for question in self.engine.take_timetable_questions() {
            environment.ask_timetable(question);
        }
    }

    pub(super) fn take_timetable_answers(&mut self, environment: &mut E) {
        let mut have_problems_changed = false;
        while let Some(answer) = environment.next_timetable_answer() {
            if let Some(answer) = self.waiting.offer(answer) {
                have_problems_changed |= self.engine.on_timetable_answer(answer, environment.now());
            }
        }
        if have_problems_changed {
            self.save_problems();
        }
    }

    /// Has the next commit store the problems of the DAG folder and those of the timetables.
    pub(super) fn save_problems(&mut self) {
        let of_folder = self.folder_problems.iter().cloned();
        self.unsaved.problems = Some(of_folder.chain(self.engine.timetable_problems()).collect());
    }
}

/// Reads the stored runs that a command names, and those that have an id which a timetable wants to give a new run.
pub(super) async fn recall<E: Environment>(
    environment: &mut E,
    command: &Command,
    planned: Option<&Result<Vec<PlannedRun>, String>>,
) -> Result<Vec<StoredRun>, E::Error> {
    let mut recalled = environment.recall(command.recall()).await?;
    if let (Command::Trigger { dag, .. } | Command::Backfill { dag, .. }, Some(Ok(planned))) = (command, planned) {
        let in_range = |run: &PlannedRun| match command.recall() {
            Recall::Dates { from, to, .. } => (from..=to).contains(&run.logical_date),
            Recall::Nothing | Recall::Run { .. } => false,
        };
        for run in planned {
            // A backfill's usual id holds the logical date, so a run with that id has been read with its range.
            if !in_range(run) || run.run_id != usual_run_id(run.logical_date) {
                recalled.extend(environment.recall(Recall::Run { dag, run_id: &run.run_id }).await?);
            }
        }
    }
    Ok(recalled)
}
