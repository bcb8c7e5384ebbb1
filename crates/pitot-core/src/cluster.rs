//! How processes show that they live, and how triggerers split their work.

use std::time::Duration;

use crate::time::show_duration;
use crate::{Name, digest};

/// How often a process renews its lease, and how long it counts as alive without doing so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pulse {
    pub heartbeat: Duration,
    pub lease: Duration,
}

impl Pulse {
    pub const DEFAULT: Self = Self { heartbeat: Duration::from_secs(2), lease: Duration::from_secs(8) };
    const FASTEST_HEARTBEAT: Duration = Duration::from_millis(100);
    const LONGEST_LEASE: Duration = Duration::from_secs(3600);

    /// Refuses a pulse under which one late heartbeat could cost the lease.
    pub fn new(heartbeat: Duration, lease: Duration) -> Result<Self, String> {
        let [beat, length] = [heartbeat, lease].map(show_duration);
        if heartbeat < Self::FASTEST_HEARTBEAT {
            Err(format!("the heartbeat is {beat}; it must be at least {}", show_duration(Self::FASTEST_HEARTBEAT)))
        } else if lease > Self::LONGEST_LEASE {
            Err(format!("the lease is {length}; it must be at most {}", show_duration(Self::LONGEST_LEASE)))
        } else if lease / 3 < heartbeat {
            Err(format!(
                "the lease ({length}) must be at least three times the heartbeat ({beat}), \
                 so that one late heartbeat moves no work; change --lease or --heartbeat"
            ))
        } else {
            Ok(Self { heartbeat, lease })
        }
    }
}

/// Counts the changes of the roster.
pub type Epoch = u64;

/// One life of a triggerer: the epoch that its joining began.
pub type Seat = u64;

/// The seat and epoch of a triggerer that can have no peers.
pub const ALONE: Seat = 0;

/// The triggerers that hold a lease.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub epoch: Epoch,
    /// Each with a number made of its node's name, so that a restarted one gets its old share.
    seats: Vec<(Seat, u64)>,
}

impl Roster {
    pub fn new(epoch: Epoch, members: impl IntoIterator<Item = (Seat, Name)>) -> Self {
        Self { epoch, seats: members.into_iter().map(|(seat, node)| (seat, number(&node))).collect() }
    }

    pub fn seats(&self) -> impl ExactSizeIterator<Item = Seat> {
        self.seats.iter().map(|(seat, _)| *seat)
    }

    /// Whether `seat` has lost its lease. One that joined after this roster was read has not.
    pub fn has_expelled(&self, seat: Seat) -> bool {
        seat != ALONE && seat <= self.epoch && !self.seats().any(|member| member == seat)
    }

    /// Who looks after `subject`. By rendezvous hashing, so that a change moves only the share of who came or went.
    pub fn owner(&self, subject: impl FnOnce() -> String) -> Seat {
        if let [] | [_] = self.seats[..] {
            return self.seats().next().unwrap_or(ALONE);
        }
        let subject = number(&subject());
        let affinity = |node: u64| {
            let product = u128::from(subject ^ node) * 0x9e37_79b9_7f4a_7c15;
            (product as u64) ^ (product >> 64) as u64
        };
        self.seats.iter().max_by_key(|(seat, node)| (affinity(*node), *seat)).map_or(ALONE, |(seat, _)| *seat)
    }
}

/// The same in every process and release.
fn number(text: &str) -> u64 {
    u64::from_str_radix(&digest([text])[..16], 16).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roster(seats: &[Seat]) -> Roster {
        Roster::new(9, seats.iter().map(|seat| (*seat, format!("node-{seat}").into())))
    }

    fn owners(roster: &Roster) -> Vec<Seat> {
        (0..3_000).map(|number| roster.owner(|| format!("bucket-{number}"))).collect()
    }

    #[test]
    fn shares_are_even_and_only_the_newcomers_moves() {
        for count in 1..6 {
            let seats = Vec::from_iter(1..=count + 1);
            let (before, after) = (owners(&roster(&seats[..count as usize])), owners(&roster(&seats)));
            assert!(before.iter().zip(&after).all(|(old, new)| old == new || *new == count + 1));
            for seat in &seats {
                let share = after.iter().filter(|owner| *owner == seat).count() * seats.len();
                assert!((2_600..3_400).contains(&share), "{seat} of {seats:?} has {share}");
            }
        }
    }

    #[test]
    fn only_a_seat_that_was_given_and_is_gone_is_expelled() {
        let expelled = [ALONE, 3, 4, 9, 10].map(|seat| roster(&[3, 7]).has_expelled(seat));
        assert_eq!(expelled, [false, false, true, true, false]);
    }

    #[test]
    fn a_lease_must_outlast_a_late_heartbeat() {
        let pulse = |heartbeat, lease| Pulse::new(Duration::from_millis(heartbeat), Duration::from_millis(lease));
        assert_eq!(pulse(2_000, 8_000), Ok(Pulse::DEFAULT));
        assert!(pulse(1_000, 3_000).is_ok());
        assert!(pulse(1_001, 3_000).unwrap_err().contains("three times"));
        assert!(pulse(0, 3_000).unwrap_err().contains("at least"));
        assert!(pulse(1_000, 3_600_001).unwrap_err().contains("at most"));
    }
}
