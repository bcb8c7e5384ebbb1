//! Decides whether a failed try is retried, and after how long.

use std::time::Duration;

use pitot_model::definition::Retry;
use pitot_model::digest;
use pitot_model::record::InstanceIndex;
use pitot_model::time::Time;

use super::ActiveRun;

const LONGEST_BACKOFF: Duration = Duration::from_secs(86_400);

/// Returns the delay before an instance's next try, or `None` if it has no retries left or its wait has timed out.
pub(super) fn next_delay(run: &ActiveRun, index: InstanceIndex, now: Time) -> Option<Duration> {
    let instance = run.instance(index);
    let retry = &run.task(index).retry;
    let tries = instance.try_number - instance.cleared_at_try;
    if tries > retry.retries || run.is_overdue(index, now) {
        return None;
    }
    let seed = digest([&*run.record.dag, &run.label(index), &run.record.run_id, &tries.to_string()]);
    Some(retry_delay(retry, tries, u32::from_str_radix(&seed[..8], 16).unwrap_or_default()))
}

/// Returns Airflow's delay after `tries` tries. With back-off, `seed` picks a point between the base and twice that.
pub(crate) fn retry_delay(retry: &Retry, tries: u32, seed: u32) -> Duration {
    let Some(factor) = retry.backoff else { return retry.delay };
    let base = retry.delay.as_secs_f64() * factor.powi(tries.saturating_sub(1).min(500) as i32);
    let base = if retry.delay < Duration::from_secs(1) { base } else { base.ceil() };
    let spread = base * (1.0 + f64::from(seed) / (f64::from(u32::MAX) + 1.0));
    let delay = Duration::try_from_secs_f64(spread).unwrap_or(LONGEST_BACKOFF);
    let delay = Duration::from_micros(delay.min(LONGEST_BACKOFF).as_micros() as u64);
    delay.min(retry.max_delay.unwrap_or(LONGEST_BACKOFF))
}
