//! The wall clock, guarded against jumps.
//!
//! A wrong time does harm that remains after it is corrected: events expire, runs are made early, and records get dates
//! in the future. So the wall clock is compared with the time since boot, which nobody sets. When they differ, Pitot
//! goes on by the time since boot, and believes the wall clock only after it has kept its new setting for a while.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use chrono::{SubsecRound, TimeDelta};
use rustix::time::{ClockId, clock_gettime};

use super::{Time, earlier, later, show};

/// A smaller step of the wall clock is an ordinary correction.
pub const SMALLEST_JUMP: TimeDelta = TimeDelta::seconds(5);
/// A jump is doubted for a thousandth of its length, within these bounds.
const SHORTEST_DOUBT: Duration = Duration::from_secs(15);
const LONGEST_DOUBT: Duration = Duration::from_secs(600);

/// A store that seems to have been idle for longer than this may have met a wrong clock.
const SUSPECT_ABSENCE: Duration = Duration::from_secs(180 * 86_400);

static GUARD: Mutex<ClockGuard> = Mutex::new(ClockGuard::NEW);

/// Both clocks count the time during which the machine sleeps.
#[cfg(target_os = "linux")]
const SINCE_BOOT: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const SINCE_BOOT: ClockId = ClockId::Monotonic;

/// The present time, at the store's precision. For the outer layers: the engine takes time as an argument.
pub fn now() -> Time {
    let mut guard = GUARD.lock().unwrap_or_else(PoisonError::into_inner);
    let wall = Time::from(SystemTime::now());
    let since_boot = Duration::try_from(clock_gettime(SINCE_BOOT)).unwrap_or_default();
    let was_in_doubt = guard.doubt.is_some();
    let now = guard.read(wall, since_boot).trunc_subsecs(6);
    let doubt_began = guard.doubt.is_some() && !was_in_doubt;
    drop(guard);
    if doubt_began {
        tracing::warn!(
            "the clock jumped from {} to {}; Pitot follows it only if it stays there",
            show(now),
            show(wall)
        );
    }
    now
}

/// For a process that is starting, and has found the clock far ahead of the time that its store last saw.
/// Waits a short while for the clock to be set back, and then believes it, whatever it says.
pub fn wait_for_the_clock(last_seen: Time) {
    let is_suspect = || later(last_seen, SUSPECT_ABSENCE) < Time::from(SystemTime::now());
    if !is_suspect() {
        return;
    }
    tracing::warn!("the store was last used at {}; waiting a moment in case the clock is wrong", show(last_seen));
    let began = Instant::now();
    while is_suspect() && began.elapsed() < SHORTEST_DOUBT {
        std::thread::sleep(Duration::from_millis(100));
    }
    *GUARD.lock().unwrap_or_else(PoisonError::into_inner) = ClockGuard::NEW;
}

/// Decides which readings of the wall clock to believe. [`now`] uses one for the whole process.
pub struct ClockGuard {
    /// When the machine booted, by the clock that is believed.
    booted_at: Option<Time>,
    doubt: Option<Doubt>,
}

/// A setting of the wall clock that is not believed yet.
struct Doubt {
    booted_at: Time,
    /// The time since boot at which it will be.
    until: Duration,
}

impl ClockGuard {
    /// A guard that believes its first reading.
    pub const NEW: Self = Self { booted_at: None, doubt: None };

    /// Returns the time to go by, given a reading of each clock.
    pub fn read(&mut self, wall: Time, since_boot: Duration) -> Time {
        let booted_at = earlier(wall, since_boot);
        let agrees_with = |other: Time| (booted_at - other).abs() < SMALLEST_JUMP;
        if let Some(believed) = self.booted_at.filter(|believed| !agrees_with(*believed)) {
            self.doubt.take_if(|doubt| !agrees_with(doubt.booted_at));
            // A jump back is most often the end of a wrong time, so it gets the shortest doubt.
            let jump_ahead = (booted_at - believed).to_std().unwrap_or_default();
            let until = since_boot + (jump_ahead / 1_000).clamp(SHORTEST_DOUBT, LONGEST_DOUBT);
            if since_boot < self.doubt.get_or_insert(Doubt { booted_at, until }).until {
                return later(believed, since_boot);
            }
        }
        *self = Self { booted_at: Some(booted_at), doubt: None };
        wall
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YEAR: i64 = 365 * 86_400;

    /// Each reading is the seconds since boot, and how far the wall clock is off. Returns how far the guard is off.
    fn errors<const N: usize>(readings: [(i64, i64); N]) -> [i64; N] {
        let mut guard = ClockGuard::NEW;
        readings.map(|(since_boot, offset)| {
            let truth = Time::UNIX_EPOCH + TimeDelta::seconds(50 * YEAR + since_boot);
            let read = guard.read(truth + TimeDelta::seconds(offset), Duration::from_secs(since_boot as u64));
            (read - truth).num_seconds()
        })
    }

    #[test]
    fn a_transient_jump_is_not_followed() {
        assert_eq!(errors([(0, 0), (1, YEAR), (500, YEAR), (501, 0), (502, -YEAR), (506, -YEAR), (507, 0)]), [0; 7]);
    }

    #[test]
    fn a_permanent_jump_is_followed_after_a_while() {
        assert_eq!(errors([(0, 0), (1, 3_600), (15, 3_600), (16, 3_600)]), [0, 0, 0, 3_600]);
        assert_eq!(errors([(0, YEAR), (4, 0), (19, 0)]), [YEAR, YEAR, 0]);
    }

    #[test]
    fn each_jump_is_doubted_for_its_own_while() {
        assert_eq!(errors([(0, 0), (1, 3_600), (15, 7_200), (16, 7_200), (17, 0), (100, 7_200)]), [0; 6]);
    }

    #[test]
    fn a_small_correction_is_followed_at_once() {
        assert_eq!(errors([(0, 0), (1, 2), (2, -1)]), [0, 2, -1]);
    }
}
