//! How processes show that they live, and how triggerers split their work.

use std::time::Duration;

use crate::time::show_duration;
use crate::{Name, digest};

/// How often a process renews its lease, and how long it counts as alive without doing so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LeaseTiming {
    pub heartbeat: Duration,
    pub lease: Duration,
}

impl LeaseTiming {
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
pub type MemberId = u64;

/// The seat and epoch of a triggerer that can have no peers.
pub const ALONE: MemberId = 0;

/// The triggerers that hold a lease.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Membership {
    pub epoch: Epoch,
    /// Each with a number made of its node's name, so that a restarted one gets its old share.
    member_ids: Vec<(MemberId, u64)>,
}

impl Membership {
    pub fn new(epoch: Epoch, members: impl IntoIterator<Item = (MemberId, Name)>) -> Self {
        Self { epoch, member_ids: members.into_iter().map(|(member_id, node)| (member_id, number(&node))).collect() }
    }

    pub fn member_ids(&self) -> impl ExactSizeIterator<Item = MemberId> {
        self.member_ids.iter().map(|(member_id, _)| *member_id)
    }

    /// Whether `seat` has lost its lease. One that joined after this roster was read has not.
    pub fn has_expelled(&self, member_id: MemberId) -> bool {
        member_id != ALONE && member_id <= self.epoch && !self.member_ids().any(|member| member == member_id)
    }

    /// Who looks after `subject`. By rendezvous hashing, so that a change moves only the share of who came or went.
    pub fn owner(&self, subject: impl FnOnce() -> String) -> MemberId {
        if let [] | [_] = self.member_ids[..] {
            return self.member_ids().next().unwrap_or(ALONE);
        }
        let subject = number(&subject());
        let affinity = |node: u64| {
            let product = u128::from(subject ^ node) * 0x9e37_79b9_7f4a_7c15;
            (product as u64) ^ (product >> 64) as u64
        };
        self.member_ids
            .iter()
            .max_by_key(|(member_id, node)| (affinity(*node), *member_id))
            .map_or(ALONE, |(member_id, _)| *member_id)
    }
}

/// The same in every process and release.
fn number(text: &str) -> u64 {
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
    fn only_a_seat_that_was_given_and_is_gone_is_expelled() {
        let expelled = [ALONE, 3, 4, 9, 10].map(|member_id| membership(&[3, 7]).has_expelled(member_id));
        assert_eq!(expelled, [false, false, true, true, false]);
    }

    #[test]
    fn a_lease_must_outlast_a_late_heartbeat() {
        let lease_timing =
            |heartbeat, lease| LeaseTiming::new(Duration::from_millis(heartbeat), Duration::from_millis(lease));
        assert_eq!(lease_timing(2_000, 8_000), Ok(LeaseTiming::DEFAULT));
        assert!(lease_timing(1_000, 3_000).is_ok());
        assert!(lease_timing(1_001, 3_000).unwrap_err().contains("three times"));
        assert!(lease_timing(0, 3_000).unwrap_err().contains("at least"));
        assert!(lease_timing(1_000, 3_600_001).unwrap_err().contains("at most"));
    }
}
