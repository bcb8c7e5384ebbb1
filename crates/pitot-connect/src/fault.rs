//! The error type of every client, which tells transient failures from permanent ones.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

/// Why a request to an outside service failed. The message is one line, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The cause, for people to read.
    pub message: String,
    /// Whether the same request may work later.
    pub kind: FaultKind,
    denied: bool,
    missing_bucket: bool,
    unanswered: bool,
    secrets_outage: bool,
}

/// Whether trying again can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The same request may work later: a timeout, a lost connection, throttling, a lock.
    Transient {
        /// How long the service asked its client to wait, if it said.
        retry_after: Option<Duration>,
    },
    /// Someone has to change something: a query, a connection, a permission.
    Permanent,
}

impl Fault {
    /// Makes a fault that a later try may not meet. Control characters in `message` become spaces.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(message.into(), FaultKind::Transient { retry_after: None })
    }

    /// Makes a fault that every try will meet. Control characters in `message` become spaces.
    pub fn permanent(message: impl Into<String>) -> Self {
        Self::new(message.into(), FaultKind::Permanent)
    }

    /// Makes a permanent fault whose cause is the credentials or their permissions.
    pub fn denied(message: impl Into<String>) -> Self {
        Self { denied: true, ..Self::permanent(message) }
    }

    pub(crate) fn missing_bucket(message: String) -> Self {
        Self { missing_bucket: true, ..Self::permanent(message) }
    }

    fn new(message: String, kind: FaultKind) -> Self {
        Self {
            message: message.replace(char::is_control, " "),
            kind,
            denied: false,
            missing_bucket: false,
            unanswered: false,
            secrets_outage: false,
        }
    }

    /// Returns whether the same request may work later.
    pub fn is_transient(&self) -> bool {
        self.kind != FaultKind::Permanent
    }

    /// Returns whether the service refused the credentials, or they lack a permission.
    pub fn is_denied(&self) -> bool {
        self.denied
    }

    /// Returns whether the cause is a bucket that does not exist.
    pub fn is_missing_bucket(&self) -> bool {
        self.missing_bucket
    }

    /// Whether the request may have reached the service with no answer, so that repeating it could act twice.
    pub fn is_unanswered(&self) -> bool {
        self.unanswered
    }

    pub(crate) fn unanswered(self) -> Self {
        Self { unanswered: true, ..self }
    }

    /// Whether the source of connections and variables gave no answer, so that the service itself was never asked.
    pub fn is_secrets_outage(&self) -> bool {
        self.secrets_outage
    }

    pub(crate) fn secrets_outage(message: String) -> Self {
        Self { secrets_outage: true, ..Self::transient(message) }
    }

    /// Makes a service's fault permanent, for a wait that every such fault must fail. An outage of the source of
    /// secrets stays transient.
    pub fn into_permanent(self) -> Self {
        if self.secrets_outage { self } else { Self { kind: FaultKind::Permanent, ..self } }
    }

    /// Returns how long the service asked its client to wait, if it said.
    pub fn retry_after(&self) -> Option<Duration> {
        match self.kind {
            FaultKind::Transient { retry_after } => retry_after,
            FaultKind::Permanent => None,
        }
    }

    /// Says what was being done, before the cause.
    pub fn context(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message).replace(char::is_control, " "), ..self }
    }

    pub(crate) fn of_status(status: u16, retry_after: Option<Duration>, message: String) -> Self {
        match status {
            401 | 403 | 407 => Self::denied(message),
            408 | 425 | 429 | 500..=599 => Self::new(message, FaultKind::Transient { retry_after }),
            _ => Self::permanent(message),
        }
    }

    /// Classifies a failure to reach a server. It is transient, unless the server's certificate is at fault.
    pub(crate) fn of_transport(error: &(dyn Error + 'static)) -> Self {
        let cause = root_cause(error);
        if cause.contains("certificate") { Self::permanent(cause) } else { Self::transient(cause) }
    }
}

/// Returns an error, and then each of its sources.
pub(crate) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_are_classified() {
        let pause = Some(Duration::from_secs(7));
        let classify = |status| Fault::of_status(status, pause, String::new());
        assert!([408, 425, 429, 500, 503].map(classify).iter().all(|fault| fault.retry_after() == pause));
        assert!([401, 403].map(classify).iter().all(|fault| fault.is_denied() && !fault.is_transient()));
        assert!([302, 400, 404].map(classify).iter().all(|fault| !fault.is_denied() && !fault.is_transient()));
    }

    #[test]
    fn context_keeps_the_kind_and_one_line() {
        let fault = Fault::denied("no\nentry").context("key\0");
        assert_eq!(fault.to_string(), "key : no entry");
        assert!(fault.is_denied());
    }
}
