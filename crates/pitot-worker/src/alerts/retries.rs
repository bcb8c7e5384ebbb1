//! When to send an alert again, and when to give it up.

use std::time::Duration;

use pitot_connect::{Fault, FaultKind};

/// No alert is given up before this many tries, however long Pitot was down.
const TRIES: u32 = 5;

struct Policy {
    first_pause: Duration,
    longest_pause: Duration,
    give_up_after: Duration,
}

const TRANSIENT: Policy = Policy {
    first_pause: Duration::from_secs(1),
    longest_pause: Duration::from_secs(300),
    give_up_after: Duration::from_secs(86_400),
};
/// A permanent fault is retried just long enough for someone to mend a connection.
const PERMANENT: Policy = Policy {
    first_pause: Duration::from_secs(40),
    longest_pause: Duration::from_secs(320),
    give_up_after: Duration::from_secs(600),
};

/// Returns the pause after `tries` tries of an alert of this `age`, or `None` to give up.
pub fn pause_after(fault: &Fault, tries: u32, age: Duration) -> Option<Duration> {
    let policy = if fault.kind == FaultKind::Permanent { PERMANENT } else { TRANSIENT };
    let back_off = policy.longest_pause.min(policy.first_pause * (1 << tries.saturating_sub(1).min(16)));
    let asked = fault.retry_after().unwrap_or_default().min(policy.give_up_after);
    (tries < TRIES || age < policy.give_up_after).then_some(back_off.max(asked))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(fault: &Fault) -> Vec<u64> {
        let mut age = Duration::ZERO;
        (1..)
            .map_while(|tries| pause_after(fault, tries, age).inspect(|pause| age += *pause))
            .map(|it| it.as_secs())
            .collect()
    }

    #[test]
    fn a_transient_fault_is_retried_for_a_day() {
        let mut fault = Fault::transient("busy");
        assert_eq!(pauses(&fault)[..11], [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
        assert!((86_400..86_700).contains(&pauses(&fault).iter().sum::<u64>()));
        fault.kind = FaultKind::Transient { retry_after: Some(Duration::from_secs(3)) };
        assert_eq!(pauses(&fault)[..3], [3, 3, 4]);
    }

    #[test]
    fn a_permanent_fault_gets_five_tries_in_ten_minutes() {
        assert_eq!(pauses(&Fault::permanent("no such channel")), [40, 80, 160, 320]);
    }
}
