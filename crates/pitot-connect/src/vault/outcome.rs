//! Keeps secrets out of what workers and the triggerer report.

use pitot_core::record::{Outcome, Success};
use pitot_core::text::note;
use serde_json::Value;

use super::{Masker, Vault};

/// Data passes on to other tasks, so only secrets too long to be in it by chance are taken out: a password such as
/// `airflow` must not change a path. Shorter ones are masked wherever data is shown.
const MIN_CHARS_IN_DATA: usize = 12;

impl Vault {
    pub fn mask_outcome(&self, mut outcome: Outcome) -> Outcome {
        match &mut outcome {
            Outcome::Success(Success { output, outlets, events, .. }) => {
                self.mask_data(output);
                let emissions = outlets.iter_mut().chain(events.iter_mut().flatten().map(|(_, emission)| emission));
                emissions.flat_map(|outlet| outlet.extra.values_mut()).for_each(|value| self.mask_data(value));
            }
            Outcome::Expanded { items } => items.iter_mut().for_each(|item| self.mask_data(item)),
            // Masked before it is cut short, or the cut could leave the start of a secret.
            Outcome::Skipped { reason: text }
            | Outcome::Failed { reason: text }
            | Outcome::Postponed { reason: text }
            | Outcome::FailedWithAdvice { reason: text, .. }
            | Outcome::TimedOut { last_seen: text, .. }
            | Outcome::NotYet { seen: text } => *text = note(&self.mask(text)).into(),
            // It only names a run for the triggerer to follow.
            Outcome::Deferred { .. } => {}
            Outcome::Rescheduled { .. } | Outcome::Resumed => {}
        }
        outcome
    }

    fn mask_data(&self, value: &mut Value) {
        let snapshot = self.snapshot();
        let masker = snapshot.data_masker.get_or_init(|| Masker::new(self.secrets(&snapshot), MIN_CHARS_IN_DATA));
        masker.iter().for_each(|masker| masker.mask_json(value));
    }
}
