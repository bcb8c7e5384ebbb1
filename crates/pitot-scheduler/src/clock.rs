//! The clock by which history is pruned. Pruning cannot be undone, so a single reading of the wall clock is not
//! trusted.

use std::time::Duration;

use pitot_model::time::{Time, between, later};

/// The most time that counts between two readings. The system's monotonic clock can jump with the wall clock.
const LONGEST_STEP: Duration = Duration::from_secs(2);
/// A wall clock that moves by this much more or less than it should between two readings has jumped.
const JUMP: Duration = Duration::from_secs(60);
/// At a start, the wall clock is trusted if it is at most this far past the time that the store remembers.
const SHORT_ABSENCE: Duration = Duration::from_secs(15 * 60);
/// After a longer absence or a jump, the wall clock is trusted once it has run for this long without a jump.
const STEADY_BEFORE_TRUSTED: Duration = Duration::from_secs(3600);

/// A clock that counts on from the last trusted reading of the wall clock, and is never ahead of the wall clock.
pub struct CautiousClock {
    trusted: Time,
    last_wall: Time,
    /// How long the wall clock has run without a jump.
    steady_for: Duration,
    uptime: Duration,
}

impl CautiousClock {
    /// Starts the clock. `remembered` is the time that an earlier scheduler saved in the store, if any did.
    pub fn start(remembered: Option<Time>, wall: Time) -> Self {
        let trusted = remembered.filter(|remembered| between(*remembered, wall) > SHORT_ABSENCE).unwrap_or(wall);
        Self { trusted, last_wall: wall, steady_for: Duration::ZERO, uptime: Duration::ZERO }
    }

    /// Takes a reading of the wall clock, `elapsed` after the last one. Call it about once a second.
    pub fn advance(&mut self, wall: Time, elapsed: Duration) {
        let step = elapsed.min(LONGEST_STEP);
        let expected = later(self.last_wall, step);
        let has_jumped = between(expected, wall).max(between(wall, expected)) > JUMP;
        self.steady_for = if has_jumped { Duration::ZERO } else { self.steady_for + step };
        self.trusted = if self.steady_for >= STEADY_BEFORE_TRUSTED { wall } else { later(self.trusted, step) };
        self.last_wall = wall;
        self.uptime += step;
    }

    pub fn now(&self) -> Time {
        self.trusted.min(self.last_wall)
    }

    /// Returns the time since the start, without any jumps.
    pub fn uptime(&self) -> Duration {
        self.uptime
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YEAR: i64 = 365 * 86_400;

    fn at(seconds: i64) -> Time {
        Time::from_timestamp(50 * YEAR + seconds, 0).unwrap()
    }

    fn tick_through(clock: &mut CautiousClock, seconds: std::ops::RangeInclusive<i64>) {
        for second in seconds {
            clock.advance(at(second), Duration::from_secs(1));
        }
    }

    #[test]
    fn a_brief_jump_ahead_adds_no_age() {
        let mut clock = CautiousClock::start(None, at(0));
        tick_through(&mut clock, 1..=7_200);
        clock.advance(at(YEAR), Duration::from_secs(YEAR as u64));
        tick_through(&mut clock, YEAR + 1..=YEAR + 4);
        assert_eq!(clock.now(), at(7_206));
        tick_through(&mut clock, 7_206..=7_210);
        assert_eq!(clock.now(), at(7_210));
    }

    #[test]
    fn a_brief_jump_back_is_forgotten() {
        let mut clock = CautiousClock::start(None, at(0));
        tick_through(&mut clock, -YEAR..=3 - YEAR);
        assert_eq!(clock.now(), at(3 - YEAR));
        tick_through(&mut clock, 5..=5);
        assert_eq!(clock.now(), at(5));
    }

    #[test]
    fn a_long_absence_counts_only_after_a_steady_hour() {
        assert_eq!(CautiousClock::start(Some(at(0)), at(600)).now(), at(600));
        let mut clock = CautiousClock::start(Some(at(0)), at(YEAR));
        tick_through(&mut clock, YEAR + 1..=YEAR + 3_599);
        assert_eq!(clock.now(), at(3_599));
        tick_through(&mut clock, YEAR + 3_600..=YEAR + 3_600);
        assert_eq!(clock.now(), at(YEAR + 3_600));
    }
}
