//! The stated limits. Each is set above real use, and input past one is refused with its cause.

use std::time::Duration;

/// Bytes in a DAG id, task id, run id, pool or queue name.
pub const NAME_BYTES: usize = 250;
/// Bytes in a dataset name, or in an event's id, source or partition.
pub const EVENT_FIELD_BYTES: usize = 750;
/// Bytes of JSON in an event's `extra` or a run's `conf`.
pub const EXTRA_BYTES: usize = 128 * 1024;
/// Levels of nesting in an `extra`, a `conf` or an output.
pub const JSON_DEPTH: usize = 64;
/// Events in one request.
pub const EVENTS_PER_REQUEST: usize = 10_000;
/// Bytes of JSON in a task's output, or in the list that a task is mapped over.
pub const OUTPUT_BYTES: usize = 16 * 1024 * 1024;
/// Values in such JSON, at any depth. A parsed value takes about 100 bytes of memory, however short its text is.
pub const OUTPUT_VALUES: usize = 1_000_000;
/// Bytes of JSON in an output that comes about without being asked for: a command's last line, what a sensor has seen,
/// and the copy of what a task of an Airflow file returns. It is also the limit of a question to a person.
pub const SHORT_OUTPUT_BYTES: usize = 256 * 1024;
/// Bytes of JSON in all the outputs and XComs that one task's templates read.
pub const READ_OUTPUT_BYTES: u64 = 128 * 1024 * 1024;
/// Bytes of JSON in one XCom of a Python task.
pub const XCOM_BYTES: usize = 16 * 1024 * 1024;
/// Bytes of one connection or variable, encrypted.
pub const SECRET_BYTES: usize = 1024 * 1024;
/// Instances of one mapped task.
pub const MAPPED_INSTANCES: usize = 100_000;
/// Runs in one backfill.
pub const BACKFILL_RUNS: usize = 100_000;
/// Events that one run gathers under `grouping`.
pub const EVENTS_PER_RUN: u32 = 10_000;
/// A run stops gathering under `grouping` once its events hold this many bytes of `extra`.
pub const GATHERED_EXTRA_BYTES: u64 = 8 * 1024 * 1024;
/// Bytes of `extra` in all events of one run, which an AND can claim. The tasks of a larger run fail.
pub const RUN_EXTRA_BYTES: u64 = 128 * 1024 * 1024;
/// Bytes of `conf` in all unfinished runs together.
pub const UNFINISHED_CONF_BYTES: usize = 128 * 1024 * 1024;
/// Unfinished runs plus pending events of one DAG. Further events are dropped for it on record, and can be replayed.
pub const BACKLOG: usize = 1_000_000;
/// Unbroken stretches of claimed hours that a DAG with a `rollup` remembers of one input. It forgets the earliest.
pub const ROLLUP_STRETCHES: usize = 1_000;
/// Bytes in the note that says why a task or run ended as it did.
pub const NOTE_BYTES: usize = 2_000;
/// Bytes in the note that someone gives with a change.
pub const AUTHORS_NOTE_BYTES: usize = 1_000;
/// Bytes of JSON in the request for a standalone wait.
pub const STANDALONE_WAIT_BYTES: usize = 32 * 1024;
/// Standalone waits of one token or person that have not ended.
pub const STANDALONE_WAITS: usize = 20_000;
/// The longest duration that a definition may state.
pub const DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);
