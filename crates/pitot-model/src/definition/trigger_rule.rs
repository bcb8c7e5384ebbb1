//! When a task may start, given how its upstream tasks have ended so far.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::record::TaskState;

/// Airflow's trigger rules. Each states what must hold of a task's direct upstream tasks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TriggerRule {
    /// All have succeeded.
    AllSuccess,
    /// All are `failed` or `upstream_failed`.
    AllFailed,
    /// All have ended, in any state.
    AllDone,
    /// All have ended, none was skipped, and at least one has succeeded.
    AllDoneMinOneSuccess,
    /// All are done, and one of those that are setups has succeeded.
    AllDoneSetupSuccess,
    /// All were skipped.
    AllSkipped,
    /// One has succeeded. The others are not waited for.
    OneSuccess,
    /// One is `failed` or `upstream_failed`. The others are not waited for.
    OneFailed,
    /// One has succeeded or failed. The others are not waited for.
    OneDone,
    /// All have succeeded or were skipped.
    NoneFailed,
    /// All have succeeded or were skipped, and at least one has succeeded.
    #[strum(to_string = "none_failed_min_one_success", serialize = "none_failed_or_skipped")]
    NoneFailedMinOneSuccess,
    /// All have ended, and none was skipped.
    NoneSkipped,
    /// The task starts without regard to them.
    #[strum(to_string = "always", serialize = "dummy")]
    Always,
}

/// A task's upstream instances, counted by how they ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// The number of upstream instances, those that have not ended included.
    pub total: u32,
    success: u32,
    failed: u32,
    upstream_failed: u32,
    skipped: u32,
}

impl Tally {
    /// Whether several instances have ended in this state. No rule tells two from one until all have ended.
    pub fn has_several(&self, ended_as: TaskState) -> bool {
        let mut one = Self::default();
        one.count(ended_as);
        let counts = |tally: &Self| [tally.success, tally.failed, tally.upstream_failed, tally.skipped];
        counts(self).into_iter().zip(counts(&one)).any(|(count, is_that_state)| is_that_state > 0 && count > 1)
    }

    /// Counts one instance that has ended. A state that no rule looks at is ignored.
    pub fn count(&mut self, ended_as: TaskState) {
        match ended_as {
            TaskState::Success => self.success += 1,
            TaskState::Failed => self.failed += 1,
            TaskState::UpstreamFailed => self.upstream_failed += 1,
            TaskState::Skipped => self.skipped += 1,
            TaskState::None
            | TaskState::Scheduled
            | TaskState::Queued
            | TaskState::Running
            | TaskState::Deferred
            | TaskState::UpForRetry
            | TaskState::UpForReschedule
            | TaskState::Removed => {}
        }
    }
}

/// What a trigger rule decides for its task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The task may start.
    Run,
    /// More upstream tasks must end before the rule can decide.
    Wait,
    /// The task ends as `skipped` without running.
    Skipped,
    /// The task ends as `upstream_failed` without running.
    UpstreamFailed,
}

impl TriggerRule {
    /// Applies the rule to the upstream instances that have ended so far.
    pub fn judge(self, upstream: Tally) -> Verdict {
        use Verdict::{Run, Skipped, UpstreamFailed, Wait};
        let Tally { total, success, failed, upstream_failed, skipped } = upstream;
        let failures = failed + upstream_failed;
        let done = success + failures + skipped >= total;
        let when_done = |verdict| if done { verdict } else { Wait };
        match self {
            _ if total == 0 => Run,
            Self::Always => Run,
            Self::AllSuccess | Self::NoneFailed | Self::NoneFailedMinOneSuccess if failures > 0 => UpstreamFailed,
            Self::AllSuccess | Self::NoneSkipped | Self::AllDoneMinOneSuccess if skipped > 0 => Skipped,
            Self::AllFailed if success + skipped > 0 => Skipped,
            Self::AllSkipped if success + failures > 0 => Skipped,
            Self::NoneFailedMinOneSuccess if success == 0 => when_done(Skipped),
            Self::AllDoneMinOneSuccess if success == 0 => when_done(UpstreamFailed),
            Self::OneSuccess if success > 0 => Run,
            Self::OneSuccess if skipped == total => Skipped,
            Self::OneSuccess => when_done(UpstreamFailed),
            Self::OneFailed if failures > 0 => Run,
            Self::OneDone if success + failed > 0 => Run,
            Self::OneFailed | Self::OneDone => when_done(Skipped),
            Self::AllSuccess
            | Self::AllFailed
            | Self::AllDone
            | Self::AllDoneMinOneSuccess
            | Self::AllDoneSetupSuccess
            | Self::AllSkipped
            | Self::NoneFailed
            | Self::NoneFailedMinOneSuccess
            | Self::NoneSkipped => when_done(Run),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_judges_as_airflow_does() {
        for line in include_str!("../../testdata/trigger_rules.jsonl").lines() {
            let row: serde_json::Value = serde_json::from_str(line).unwrap();
            let states: Vec<TaskState> = serde_json::from_value(row["upstream"].clone()).unwrap();
            let mut tally = Tally { total: states.len() as u32, ..Tally::default() };
            for state in states {
                tally.count(state);
            }
            let outcome = match row["rule"].as_str().unwrap().parse::<TriggerRule>().unwrap().judge(tally) {
                Verdict::Run => "run",
                Verdict::Wait => "wait",
                Verdict::Skipped => "skipped",
                Verdict::UpstreamFailed => "upstream_failed",
            };
            assert_eq!(outcome, row["outcome"], "{line}");
        }
    }

    #[test]
    fn older_names_keep_their_meaning() {
        assert_eq!("dummy".parse(), Ok(TriggerRule::Always));
        assert_eq!("none_failed_or_skipped".parse(), Ok(TriggerRule::NoneFailedMinOneSuccess));
    }
}
