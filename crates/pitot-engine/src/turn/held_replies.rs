//! The replies to commands that are committed, and whose work goes on in slices.

use std::collections::BTreeMap;

use pitot_model::DagId;
use pitot_model::scheduling::Reply;
use pitot_model::time::Time;

use super::Environment;

/// A reply is sent when its work is complete, or else before its sender gives up. The work goes on in any case.
pub struct HeldReplies<E: Environment>(Vec<Held<E>>);

pub struct Held<E: Environment> {
    pub dag: DagId,
    pub reply: Reply,
    pub sender: E::Commander,
    pub expires_at: Time,
}

impl<E: Environment> HeldReplies<E> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn add(&mut self, held: Held<E>) {
        self.0.push(held);
    }

    /// `finished` holds the DAGs whose work a commit has just completed, each with the number of runs that it cancelled.
    pub fn send_due(&mut self, finished: &BTreeMap<DagId, usize>, environment: &mut E) {
        let now = environment.now();
        for mut held in self.0.extract_if(.., |held| finished.contains_key(&held.dag) || held.expires_at <= now) {
            if let (Reply::Affected(affected), Some(&cancelled)) = (&mut held.reply, finished.get(&held.dag)) {
                affected.runs = affected.runs.min(cancelled);
            }
            environment.answer_command(held.sender, Ok(Ok(held.reply)));
        }
    }

    pub fn send_all(self, environment: &mut E) {
        for held in self.0 {
            environment.answer_command(held.sender, Ok(Ok(held.reply)));
        }
    }
}
