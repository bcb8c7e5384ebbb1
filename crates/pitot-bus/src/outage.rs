//! Paces the retries of a loop, and logs an outage at its start and its end only, however many loops it stops.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How many loops of this process are failing at each activity.
static FAILING: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());

/// The consecutive failures of one loop, from which its next pause is computed.
pub struct Outage {
    activity: &'static str,
    failures: u32,
}

impl Outage {
    /// Starts with no failures. `activity` completes the log line "cannot …", as in `read the feed`.
    pub fn of(activity: &'static str) -> Self {
        Self { activity, failures: 0 }
    }

    /// Notes a failure, and waits before the next try.
    pub fn pause(&mut self, error: impl Display) -> tokio::time::Sleep {
        if self.failures == 0 && self.count_loops(1) == 1 {
            tracing::warn!("cannot {}, and will keep trying: {error}", self.activity);
        }
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (self.failures - 1).min(8))))
    }

    /// Notes a success, which resets the pause. The last loop to recover logs the end of the outage.
    pub fn end(&mut self) {
        if std::mem::take(&mut self.failures) > 0 && self.count_loops(-1) == 0 {
            tracing::info!("can {} again", self.activity);
        }
    }

    fn count_loops(&self, change: isize) -> usize {
        let mut failing = FAILING.lock().unwrap_or_else(PoisonError::into_inner);
        let loops = failing.entry(self.activity).or_default();
        *loops = loops.saturating_add_signed(change);
        *loops
    }

    /// Tries `attempt` until it works. Where a task waits for the answer, use [`Self::retry_transient`].
    pub async fn retry_forever<T, E: Display, F: Future<Output = Result<T, E>>>(
        activity: &'static str,
        attempt: impl Fn() -> F,
    ) -> T {
        let mut outage = Self::of(activity);
        loop {
            let pause = match attempt().await {
                Ok(value) => {
                    outage.end();
                    return value;
                }
                Err(error) => outage.pause(error),
            };
            pause.await;
        }
    }

    /// Tries `attempt` until it works, or fails with an error that no further try can mend.
    pub async fn retry_transient<T, E: Display, F: Future<Output = Result<T, E>>>(
        activity: &'static str,
        is_permanent: impl Fn(&E) -> bool,
        attempt: impl Fn() -> F,
    ) -> Result<T, E> {
        let mut outage = Self::of(activity);
        loop {
            let pause = match attempt().await {
                Ok(value) => {
                    outage.end();
                    return Ok(value);
                }
                Err(error) if is_permanent(&error) => return Err(error),
                Err(error) => outage.pause(error),
            };
            pause.await;
        }
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        if self.failures > 0 {
            self.count_loops(-1);
        }
    }
}
