//! The attempts that a worker has taken, until it has reported their ends.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pitot_model::record::Attempt;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct RunningAttempts(Mutex<HashMap<Attempt, AttemptState>>);

struct AttemptState {
    /// Whether heartbeats list the attempt. The scheduler takes such a heartbeat as a report of the attempt's start.
    is_running: bool,
    killed: CancellationToken,
}

impl RunningAttempts {
    /// Returns the token that [`Self::kill`] cancels, or `None` if the attempt is here already.
    pub fn admit(&self, attempt: Attempt) -> Option<CancellationToken> {
        let mut attempts = self.attempts();
        let Entry::Vacant(entry) = attempts.entry(attempt) else { return None };
        Some(entry.insert(AttemptState { is_running: false, killed: CancellationToken::new() }).killed.clone())
    }

    pub fn set_running(&self, attempt: Attempt, is_running: bool) {
        self.attempts().entry(attempt).and_modify(|state| state.is_running = is_running);
    }

    pub fn running(&self) -> Vec<Attempt> {
        self.attempts().iter().filter(|(_, state)| state.is_running).map(|(attempt, _)| *attempt).collect()
    }

    pub fn kill(&self, attempt: Attempt) {
        self.attempts().entry(attempt).and_modify(|state| state.killed.cancel());
    }

    pub fn forget(&self, attempt: Attempt) {
        self.attempts().remove(&attempt);
    }

    fn attempts(&self) -> MutexGuard<'_, HashMap<Attempt, AttemptState>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
