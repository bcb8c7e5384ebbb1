//! How processes show that they are alive, and how triggerers split their work.

use std::fmt;
use std::time::Duration;

use crate::time::show_duration;
use crate::{Name, digest};

/// How often a process renews its lease, and how long it counts as alive without doing so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LeaseTiming {
    /// The time between two renewals.
    pub heartbeat: Duration,
    /// How long after its latest renewal the process counts as alive.
    pub lease: Duration,
}

impl LeaseTiming {
    /// The timing that applies without `--heartbeat` and `--lease`.
    pub const DEFAULT: Self = Self { heartbeat: Duration::from_secs(2), lease: Duration::from_secs(8) };
    const FASTEST_HEARTBEAT: Duration = Duration::from_millis(100);
    const LONGEST_LEASE: Duration = Duration::from_secs(3600);

    /// Refuses a timing under which one late heartbeat could cost the lease.
    pub fn new(heartbeat: Duration, lease: Duration) -> Result<Self, LeaseTimingError> {
        if heartbeat < Self::FASTEST_HEARTBEAT {
            Err(LeaseTimingError::HeartbeatTooFast(heartbeat))
        } else if lease > Self::LONGEST_LEASE {
            Err(LeaseTimingError::LeaseTooLong(lease))
        } else if lease / 3 < heartbeat {
            Err(LeaseTimingError::LeaseTooShort { heartbeat, lease })
        } else {
            Ok(Self { heartbeat, lease })
        }
    }
}

/// Why [`LeaseTiming::new`] refuses a timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseTimingError {
    /// This heartbeat is below the minimum.
    HeartbeatTooFast(Duration),
    /// This lease is above the maximum.
    LeaseTooLong(Duration),
    /// The lease covers fewer than three heartbeats.
    LeaseTooShort {
        /// The heartbeat that was asked for.
        heartbeat: Duration,
        /// The lease that was asked for.
        lease: Duration,
    },
}

impl fmt::Display for LeaseTimingError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::HeartbeatTooFast(heartbeat) => {
                let fastest = show_duration(LeaseTiming::FASTEST_HEARTBEAT);
                write!(out, "the heartbeat is {}; it must be at least {fastest}", show_duration(heartbeat))
            }
            Self::LeaseTooLong(lease) => {
                let longest = show_duration(LeaseTiming::LONGEST_LEASE);
                write!(out, "the lease is {}; it must be at most {longest}", show_duration(lease))
            }
            Self::LeaseTooShort { heartbeat, lease } => write!(
                out,
                "the lease ({}) must be at least three times the heartbeat ({}), \
                 so that one late heartbeat moves no work; change --lease or --heartbeat",
                show_duration(lease),
                show_duration(heartbeat),
            ),
        }
    }
}

impl std::error::Error for LeaseTimingError {}

/// Counts the changes of the triggerers' membership.
pub type Epoch = u64;

/// Names one incarnation of a triggerer. It is the epoch that began when that triggerer joined.
pub type MemberId = u64;

/// The member id and epoch of a triggerer that can have no peers.
pub const ALONE: MemberId = 0;

/// The triggerers that hold a lease.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Membership {
    /// The epoch at which these members were read.
    pub epoch: Epoch,
    /// Each member's id, with a hash of its node's name, so that a restarted triggerer gets its old share.
    members: Vec<(MemberId, u64)>,
}

impl Membership {
    /// Builds the membership from each member's id and the name of its node.
    pub fn new(epoch: Epoch, members: impl IntoIterator<Item = (MemberId, Name)>) -> Self {
        Self { epoch, members: members.into_iter().map(|(member_id, node)| (member_id, stable_hash(&node))).collect() }
    }

    /// Returns the members' ids, in the order in which they were given.
    pub fn member_ids(&self) -> impl ExactSizeIterator<Item = MemberId> {
        self.members.iter().map(|(member_id, _)| *member_id)
    }

    /// Whether `member_id` has lost its lease. A triggerer that joined after this membership was read has not.
    pub fn has_expelled(&self, member_id: MemberId) -> bool {
        member_id != ALONE && member_id <= self.epoch && !self.member_ids().any(|member| member == member_id)
    }

    /// Returns the member that looks after `subject`. Rendezvous hashing ensures that a change of membership moves only
    /// the share of the member that joined or left.
    pub fn owner(&self, subject: impl FnOnce() -> String) -> MemberId {
        if let [] | [_] = self.members[..] {
            return self.member_ids().next().unwrap_or(ALONE);
        }
        let subject = stable_hash(&subject());
        let affinity = |node: u64| {
            let product = u128::from(subject ^ node) * 0x9e37_79b9_7f4a_7c15;
            (product as u64) ^ (product >> 64) as u64
        };
        self.members
            .iter()
            .max_by_key(|(member_id, node)| (affinity(*node), *member_id))
            .map_or(ALONE, |(member_id, _)| *member_id)
    }
}

/// Returns a hash of `text` that is the same in every process and release.
fn stable_hash(text: &str) -> u64 {
    u64::from_str_radix(&digest([text])[..16], 16).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn membership(member_ids: &[MemberId]) -> Membership {
        Membership::new(9, member_ids.iter().map(|member_id| (*member_id, format!("node-{member_id}").into())))
    }

    fn owners(membership: &Membership) -> Vec<MemberId> {
        (0..3_000).map(|number| membership.owner(|| format!("bucket-{number}"))).collect()
    }

    #[test]
    fn shares_are_even_and_only_the_newcomers_moves() {
        for count in 1..6 {
            let member_ids = Vec::from_iter(1..=count + 1);
            let before = owners(&membership(&member_ids[..count as usize]));
            let after = owners(&membership(&member_ids));
            assert!(before.iter().zip(&after).all(|(old, new)| old == new || *new == count + 1));
            for member_id in &member_ids {
                let share = after.iter().filter(|owner| *owner == member_id).count() * member_ids.len();
                assert!((2_600..3_400).contains(&share), "{member_id} of {member_ids:?} has {share}");
            }
        }
    }

    #[test]
    fn only_a_member_that_joined_and_is_gone_is_expelled() {
        let expelled = [ALONE, 3, 4, 9, 10].map(|member_id| membership(&[3, 7]).has_expelled(member_id));
        assert_eq!(expelled, [false, false, true, true, false]);
    }

    #[test]
    fn a_lease_must_survive_a_late_heartbeat() {
        let lease_timing =
            |heartbeat, lease| LeaseTiming::new(Duration::from_millis(heartbeat), Duration::from_millis(lease));
        assert_eq!(lease_timing(2_000, 8_000), Ok(LeaseTiming::DEFAULT));
        assert!(lease_timing(1_000, 3_000).is_ok());
        assert!(lease_timing(1_001, 3_000).unwrap_err().to_string().contains("three times"));
        assert!(lease_timing(0, 3_000).unwrap_err().to_string().contains("at least"));
        assert!(lease_timing(1_000, 3_600_001).unwrap_err().to_string().contains("at most"));
    }
}
