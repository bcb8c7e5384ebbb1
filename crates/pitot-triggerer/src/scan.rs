//! The position of a pass over all stored waits. One is made at a start, after lost notices and when the share changes.

use pitot_model::record::RunKey;

/// A page should hold about this many waits, so that reading it takes a few milliseconds.
const WAITS_PER_PAGE: usize = 512;

#[derive(Default)]
pub struct Scan {
    /// The last run that the pass has covered. It is `None` while no pass is under way.
    after: Option<RunKey>,
    runs_per_page: usize,
    /// Whether another pass must follow. One under way is never given up, or frequent requests would starve its end.
    goes_again: bool,
}

impl Scan {
    /// Makes sure that every wait is read after this call.
    pub fn request(&mut self) {
        match self.after {
            None => *self = Self { after: Some(0), runs_per_page: 1, goes_again: false },
            Some(after) => self.goes_again = after > 0,
        }
    }

    /// Returns the run after which to read, and how many runs.
    pub fn next_page(&self) -> Option<(RunKey, usize)> {
        Some((self.after?, self.runs_per_page))
    }

    /// Moves past a page that held this many waits, and that covered the runs through `last`.
    pub fn advance(&mut self, waits: usize, last: RunKey) {
        let fitting = self.runs_per_page * WAITS_PER_PAGE / waits.max(1);
        self.runs_per_page = fitting.clamp(1, WAITS_PER_PAGE.min(4 * self.runs_per_page));
        self.after = (last < RunKey::MAX).then_some(last);
        if self.after.is_none() && self.goes_again {
            self.request();
        }
    }
}
