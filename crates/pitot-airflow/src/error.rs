//! Why a job in Python could not be done.

use pitot_connect::Fault;
use pitot_model::limits;

/// Why a job in Python could not be done. The message is written for a task's note or a file's problem.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The fork server could not be started or reached.
    #[error("{0}")]
    Start(String),
    /// The job's process raised an exception, exited early, was killed or stopped answering.
    #[error("{0}")]
    Crashed(String),
    /// Python sent a message of another shape than the Rust side expects.
    #[error("Python said something unreadable: {0}")]
    Unreadable(String),
    /// A name or value from Python is not allowed, or a variable that it asked for cannot be read.
    #[error("{0}")]
    Invalid(String),
    /// A mapped task would have this many instances, which is more than the limit.
    #[error("expand gave {0} items; the limit is {limit}", limit = limits::MAPPED_INSTANCES)]
    TooManyInstances(u64),
    /// A file asked for stored records during `pitot check`, which has no store.
    #[error("it asks for runs or XComs while it is only being checked")]
    NoStore,
    /// Code outside a task, such as a trigger, tried to use a task's XComs or state.
    #[error("only a task can keep XComs or state")]
    NotATask,
    /// The task's DAG has no Python file to load the task from.
    #[error("its DAG is not from an Airflow file")]
    NoFile,
    /// The stored state of a deferred or rescheduled task was encrypted with another key.
    #[error("what it was waiting for cannot be decrypted; every role needs the same secret key")]
    WrongKey,
    /// The triggerer stopped before the trigger fired.
    #[error("the triggerer is stopping")]
    Stopping,
    /// A connection, or a secret in a stored value, cannot be read.
    #[error(transparent)]
    Vault(#[from] Fault),
    /// The store failed permanently. Transient failures are retried instead.
    #[error(transparent)]
    Store(#[from] pitot_store::Error),
    /// The bus failed permanently. Transient failures are retried instead.
    #[error(transparent)]
    Bus(#[from] pitot_bus::Error),
}

impl Error {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(crate) fn unreadable(cause: impl ToString) -> Self {
        Self::Unreadable(cause.to_string())
    }
}
