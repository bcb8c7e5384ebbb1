//! The triggerer's health. It depends on progress, since a process is of no use while one of its loops is stuck.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::lock;

/// The time since which a loop has been expected to make progress, or `None` if nothing is expected of it.
#[derive(Default)]
pub struct Progress(Mutex<Option<Instant>>);

impl Progress {
    pub fn expect(&self) {
        lock(&self.0).get_or_insert_with(Instant::now);
    }

    pub fn made(&self) {
        *lock(&self.0) = None;
    }

    pub fn is_overdue(&self, limit: Duration) -> bool {
        lock(&self.0).is_some_and(|since| since.elapsed() > limit)
    }
}

/// The triggerer's latest report of its own health. Clones share the report.
#[derive(Clone)]
pub struct Health(Arc<Mutex<Verdict>>);

struct Verdict {
    trouble: Option<String>,
    good_until: Option<Instant>,
}

impl Default for Health {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Verdict { trouble: Some("the triggerer is starting".to_owned()), good_until: None })))
    }
}

impl Health {
    /// Returns why the triggerer is unhealthy, or `None` if it is healthy.
    pub fn trouble(&self) -> Option<String> {
        let verdict = lock(&self.0);
        let has_lapsed = verdict.good_until.is_some_and(|until| until < Instant::now());
        verdict.trouble.clone().or_else(|| has_lapsed.then(|| "the triggerer is making no progress".to_owned()))
    }

    pub(crate) fn good_for(&self, span: Duration) {
        *lock(&self.0) = Verdict { trouble: None, good_until: Some(Instant::now() + span) };
    }

    pub(crate) fn bad(&self, trouble: impl ToString) {
        lock(&self.0).trouble = Some(trouble.to_string());
    }
}
