//! Takes in what workers and triggerers submit. A large message goes into several commits, between those of others.

use std::vec::IntoIter;

use pitot_model::cluster::ALONE;
use pitot_model::scheduling::{Report, Resting, Submission};

use super::{Environment, Leader};
use crate::Input;

/// The submissions of one message that have not been taken yet, and their sender.
pub struct Unfinished<E: Environment> {
    pub submissions: IntoIter<Submission>,
    pub sender: E::Submitter,
}

impl<E: Environment> Leader<E> {
    /// Takes a slice of a message's submissions, and keeps the others for the next turn. The commit that holds the
    /// last of them confirms the message. Returns how many of the batch's inputs the slice uses.
    pub(super) async fn take_slice_of(
        &mut self,
        environment: &mut E,
        mut message: Unfinished<E>,
    ) -> Result<usize, E::Error> {
        let slice = Vec::from_iter(message.submissions.by_ref().take(self.engine.pace.slice(environment.now())));
        self.wake_runs_named_by(environment, &slice).await?;
        let inputs = self.take_submissions(environment, slice).await?;
        if message.submissions.len() == 0 {
            self.unsaved.submitters.push(message.sender);
        } else {
            self.unfinished_messages.push(message);
        }
        Ok(inputs)
    }

    async fn wake_runs_named_by(&mut self, environment: &mut E, submissions: &[Submission]) -> Result<(), E::Error> {
        // No worker has a task of a resting run, so only the end of a wait can concern one.
        let named = submissions.iter().filter_map(|submission| match submission {
            Submission::Resolution { attempt, .. }
            | Submission::Report(Report::Finished { attempt, worker: None, .. }) => Some(attempt.run),
            Submission::Report(_) | Submission::DeadLetter(_) | Submission::WatchUpdate(..) => None,
        });
        let mut keys = Vec::from_iter(named.filter(|&key| self.engine.may_have_left(key)));
        keys.sort_unstable();
        keys.dedup();
        if !keys.is_empty() {
            let runs = environment.resting_runs(Resting::Among(&keys)).await?;
            self.engine.wake(runs, environment.now());
        }
        Ok(())
    }

    /// Returns how many of the batch's inputs the submissions use.
    async fn take_submissions(&mut self, environment: &mut E, submissions: Vec<Submission>) -> Result<usize, E::Error> {
        let now = environment.now();
        let mut inputs = submissions.len();
        for submission in submissions {
            match submission {
                Submission::Report(report) => self.engine.handle(Input::Report(report), now),
                Submission::DeadLetter(letter) => self.unsaved.dead_letters.push(letter),
                Submission::Resolution { member_id, attempt, outcome } => {
                    // A wait's result is dropped if its triggerer has lost its lease. `ALONE` stands for a triggerer
                    // that can have no peers, and so cannot have been replaced.
                    if member_id == ALONE || !self.unsaved.membership(environment).await?.has_expelled(member_id) {
                        self.engine.handle(Input::Report(Report::Finished { attempt, worker: None, outcome }), now);
                    }
                }
                Submission::WatchUpdate(epoch, mut update) => {
                    // Each change of the membership starts an epoch, in which the watch may have another owner.
                    if epoch == ALONE || epoch >= self.unsaved.membership(environment).await?.epoch {
                        inputs += update.remember.len();
                        self.unsaved.events.append(&mut update.events);
                        self.unsaved.dead_letters.append(&mut update.rejected);
                        self.unsaved.watch_updates.push(update);
                    }
                }
            }
        }
        Ok(inputs)
    }
}
