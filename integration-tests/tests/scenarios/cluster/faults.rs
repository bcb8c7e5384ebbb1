//! The short run of the fault suite: each kind of fault once. `scripts/bench faults` is the long one.

use pitot_integration_tests::faults::{KINDS, Plan, run};

#[tokio::test]
async fn nothing_is_lost_doubled_or_stuck_under_every_kind_of_fault() {
    let Some(outcome) = run(&Plan { seed: 7, faults: KINDS, events: 1_000 }).await else { return };
    assert!(outcome.verdict.is_clean(), "{:#?}", outcome.verdict);
    assert!(outcome.verdict.acknowledged >= 1_000 && outcome.faults.len() == KINDS);
    assert!(outcome.log_lines < 40 * KINDS, "{} log lines", outcome.log_lines);
}
