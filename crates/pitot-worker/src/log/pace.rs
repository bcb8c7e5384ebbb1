//! Slows down the tasks that print without pause, so that they leave the processor and the disk to other work.
//!
//! A task whose output is not read fills its pipe, and then sleeps.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// What each task may print without waiting for others.
const OWN_BYTES_PER_SECOND: u64 = 256 * 1024;
/// A task that has been quiet may print at once what its own rate gives in this time.
const BURST: Duration = Duration::from_secs(1);
/// What all tasks together may print beyond their own rates.
const SHARED_BYTES_PER_SECOND: u64 = 32 * 1024 * 1024;
/// A read counts as at least this many bytes, since waking for it costs as much as copying them.
const LEAST_BYTES: usize = 1024;
/// The runtime's timers cannot keep a shorter pause. The next read makes up for it.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);

/// The rate that all tasks of this process share.
pub static SHARED: Rate = Rate::new(SHARED_BYTES_PER_SECOND);

/// A number of bytes a second, and how far ahead of it the bytes so far have got.
pub struct Rate {
    bytes_per_second: u64,
    /// The time until which the bytes so far have used the rate up.
    used_until: Mutex<Option<Instant>>,
}

impl Rate {
    const fn new(bytes_per_second: u64) -> Self {
        Self { bytes_per_second, used_until: Mutex::new(None) }
    }

    /// Counts `bytes`, and returns for how long the rate is then used up. If that would be more than `limit`, it counts
    /// nothing and returns `None`.
    fn take(&self, bytes: usize, now: Instant, limit: Duration) -> Option<Duration> {
        let mut used_until = self.used_until.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = used_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        let used_for = earlier + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        if used_for > limit {
            return None;
        }
        *used_until = Some(now + used_for);
        Some(used_for)
    }
}

/// Tells when one task's output may be read again.
pub struct Pace<'a> {
    own: Rate,
    shared: &'a Rate,
}

impl<'a> Pace<'a> {
    pub fn new(shared: &'a Rate) -> Self {
        Self { own: Rate::new(OWN_BYTES_PER_SECOND), shared }
    }

    /// Counts a read of `bytes`, and returns how long to wait before the next, if at all.
    pub fn pause_after(&self, bytes: usize, now: Instant) -> Option<Duration> {
        let bytes = bytes.max(LEAST_BYTES);
        if self.own.take(bytes, now, BURST).is_some() {
            return None;
        }
        self.shared.take(bytes, now, Duration::MAX).filter(|pause| *pause >= SHORTEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_that_flood_share_one_rate_and_a_quiet_task_does_not_wait() {
        let shared = Rate::new(SHARED_BYTES_PER_SECOND);
        let now = Instant::now();
        let flood = SHARED_BYTES_PER_SECOND as usize;

        assert_eq!(Pace::new(&shared).pause_after(flood, now), Some(Duration::from_secs(1)));
        assert_eq!(Pace::new(&shared).pause_after(flood, now), Some(Duration::from_secs(2)));

        let quiet = Pace::new(&shared);
        for line in 0..100 {
            assert_eq!(quiet.pause_after(80, now + Duration::from_millis(10) * line), None);
        }
    }
}
