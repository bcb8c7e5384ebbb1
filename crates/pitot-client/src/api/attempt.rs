//! The task API, through which a pod runs one attempt. Both sides are Pitot, so the values that are left open here may
//! change with each minor release.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The release of the task API, which is Pitot's version without its patch number.
pub const ATTEMPT_API_VERSION: &str = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
/// The header in which each request after the start repeats [`AttemptStart::process`].
pub const ATTEMPT_PROCESS_HEADER: &str = "pitot-process";
/// The chunks of a pod's log are numbered below this. Its executor may add chunks from this number on.
pub const ATTEMPT_LOG_CHUNKS: u32 = 1 << 29;
/// The most bytes of text in one chunk of a pod's log.
pub const ATTEMPT_LOG_CHUNK_BYTES: usize = 64 * 1024;
/// The most bytes of JSON in one request of a pod. The largest XCom fits.
pub const ATTEMPT_REQUEST_BYTES: usize = 32 * 1024 * 1024;

/// A process that wants to run the attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AttemptStart {
    /// A random name that the process has given itself. Only the first process to ask may run the attempt. Its later
    /// requests must have this name in the header `Pitot-Process`.
    pub process: String,
    /// The major and minor version of the process's Pitot, as in `0.1`. It must be the server's.
    pub version: String,
}

/// Data that a pod and the server exchange: a context, a request, an answer or an outcome.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AttemptData {
    /// The data, with its secrets in the clear.
    pub value: Value,
    /// The parts of `value` that are secret, so that the receiver can mask them too.
    pub secrets: Vec<String>,
}

/// A part of an attempt's log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AttemptLog {
    /// The chunk's place in the log. A chunk that is sent twice is stored once.
    pub number: u32,
    /// What the task has printed.
    pub text: String,
}
