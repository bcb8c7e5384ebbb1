//! One thing that is sought, for all the waits that seek it: what was last seen of it, and when to look again.

use std::sync::Arc;
use std::time::Duration;

use pitot_model::record::{Attempt, Outcome, Success};
use pitot_model::time::{self, Time};
use serde_json::Value;

use super::{Observation, Style};
use crate::endpoint::{Endpoint, backoff, jittered};

pub type Micros = i64;

pub const NEVER: Micros = Micros::MAX;
/// How soon a pushed check is tried again after a fault.
const PUSHED_RETRY: Duration = Duration::from_secs(1);
const FIRST_SETBACK_PAUSE: Duration = Duration::from_millis(500);
/// For how long refused credentials are tried again. It is enough to fetch rotated ones, and to render a wait with them.
const ROTATION_GRACE: Duration = Duration::from_secs(10);

pub fn micros(span: Duration) -> Micros {
    span.as_micros().try_into().unwrap_or(NEVER)
}

pub fn instant(at: Micros) -> Option<Time> {
    Time::from_timestamp_micros(at).filter(|_| at != 0)
}

pub struct Check<T> {
    pub target: Arc<T>,
    pub endpoint: Arc<Endpoint>,
    /// The waits that share this check. It may include waits that have been removed; `live` counts the others.
    pub waits: Vec<Attempt>,
    pub live: u32,
    pub interval: Micros,
    pub due: Micros,
    pub started: Micros,
    pub answered: Micros,
    pub busy: bool,
    /// Whether one of its waits is past its deadline.
    pub has_overdue: bool,
    failures: u8,
    /// Since when every check has been refused for its credentials, or `NEVER`.
    refused_since: Micros,
    pub seen: Option<Arc<str>>,
    pub error: Option<Arc<str>>,
    /// For a wait with `quiet_for`: the fingerprint of what was seen, and the time since which it has stayed the same.
    steady: Option<Box<(u64, Micros)>>,
}

impl<T> Check<T> {
    pub fn new(target: Arc<T>, endpoint: Arc<Endpoint>) -> Self {
        Self {
            target,
            endpoint,
            waits: Vec::with_capacity(1),
            live: 0,
            interval: NEVER,
            due: NEVER,
            started: 0,
            answered: 0,
            busy: false,
            has_overdue: false,
            failures: 0,
            refused_since: NEVER,
            seen: None,
            error: None,
            steady: None,
        }
    }

    /// Takes over what another check has last seen.
    pub fn copy_findings(&mut self, other: &Self) {
        self.answered = other.answered;
        self.seen.clone_from(&other.seen);
        self.error.clone_from(&other.error);
    }

    /// Records an observation. Returns the outcome of the check's waits if they end, and the time at which the
    /// observation calls for another check.
    pub fn observe(&mut self, observation: Observation, now: Micros) -> (Option<Outcome>, Micros) {
        let met = |output: Value| (Some(Outcome::Success(Success::of(output))), NEVER);
        let failures = std::mem::take(&mut self.failures);
        let refused_since = std::mem::replace(&mut self.refused_since, NEVER).min(now);
        let steady = self.steady.take();
        self.busy = false;
        self.answered = now;
        self.error = None;
        match observation {
            Observation::Met(output) => met(output),
            Observation::Resume => (Some(Outcome::Resumed), NEVER),
            Observation::Skip(reason) => (Some(Outcome::Skipped { reason }), NEVER),
            Observation::Fault(fault) if !fault.is_transient() => (Some(Outcome::failed(fault)), NEVER),
            Observation::Fault(fault) => {
                self.failures = failures.saturating_add(1);
                self.steady = steady;
                self.error = Some(fault.to_string().into());
                (None, NEVER)
            }
            Observation::Setback(fault, tries) if failures >= tries - 1 => (Some(Outcome::failed(fault)), NEVER),
            Observation::Setback(fault, _) => {
                self.failures = failures + 1;
                self.error = Some(fault.to_string().into());
                (None, now + micros(backoff(FIRST_SETBACK_PAUSE, self.failures.into())))
            }
            Observation::Refusal(fault) if self.started >= refused_since + micros(ROTATION_GRACE) => {
                (Some(Outcome::failed(fault)), NEVER)
            }
            Observation::Refusal(fault) => {
                self.failures = failures.saturating_add(1);
                self.refused_since = refused_since;
                self.error = Some(fault.to_string().into());
                let next_try = now + micros(backoff(FIRST_SETBACK_PAUSE, self.failures.into()));
                (None, next_try.min(refused_since + micros(ROTATION_GRACE)))
            }
            Observation::Unmet(seen) => {
                self.seen = Some(seen);
                (None, NEVER)
            }
            Observation::NotBefore(instant) => {
                static EARLY: std::sync::LazyLock<Arc<str>> = std::sync::LazyLock::new(|| "it is not yet time".into());
                self.seen = Some(EARLY.clone());
                (None, instant.timestamp_micros())
            }
            Observation::Settling { fingerprint, quiet_for, output, seen } => {
                let since = steady.filter(|steady| steady.0 == fingerprint).map_or(now, |steady| steady.1);
                let quiet_at = since.saturating_add(micros(quiet_for));
                self.steady = Some(Box::new((fingerprint, since)));
                self.seen = Some(
                    format!("{seen}, unchanged since {}", instant(since).map(time::show).unwrap_or_default()).into(),
                );
                if self.started >= quiet_at { met(output) } else { (None, quiet_at) }
            }
        }
    }

    pub fn next_round(&self, style: Style, now: Micros) -> Micros {
        let interval = Duration::from_micros(self.interval.unsigned_abs());
        match (style, u32::from(self.failures)) {
            (Style::Pushed, 0) => NEVER,
            (Style::Pushed, failures) => now + micros(backoff(PUSHED_RETRY, failures)),
            (Style::Polled, failures) => now + micros(jittered(backoff(interval, failures))),
            (Style::PolledTogether, failures) => {
                let earliest = now + micros(backoff(interval, failures)) - self.interval;
                let phase = (self.endpoint.phase % self.interval.unsigned_abs().max(1)) as Micros;
                earliest + self.interval - (earliest - phase).rem_euclid(self.interval.max(1))
            }
        }
    }
}
