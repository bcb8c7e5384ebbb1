//! What a worker can do. Each variant is named as its YAML key.

use std::path::PathBuf;

use chrono::{NaiveTime, Weekday};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::Sender;
use crate::record::RunState;
use crate::text::{JsonTemplate, Template};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Operator {
    Bash {
        script: Template,
        process: Process,
    },
    Exec {
        argv: Vec<Template>,
        process: Process,
    },
    Python(PythonCall),
    /// A script that is run every `poke_interval` until it exits with 0.
    WaitCommand {
        script: Template,
        process: Process,
    },
    /// The output is this value. It is how `branch` and `short_circuit` evaluate a template.
    Value(JsonTemplate),
    /// The output is `then` or `otherwise`, by the date and time.
    When(When),
    /// Statements, run in one transaction.
    Sql(SqlQuery),
    SqlCheck(SqlCheck),
    SqlCopy(SqlCopy),
    Http(HttpRequest),
    TriggerDag(TriggerDag),
    /// Starts a run in the outside Airflow that `conn` names.
    AirflowDag {
        conn: String,
        trigger: TriggerDag,
    },
    /// `email`, `slack`, `telegram` or `webhook`.
    Send(Sender),
    /// A task of an Airflow file.
    Airflow(super::AirflowOperator),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub env: Vec<(String, Template)>,
    /// Relative to the DAG file's folder.
    pub cwd: Option<Template>,
    pub skip_on_exit_code: Vec<i32>,
    /// An empty folder that is removed afterwards, in place of `cwd`.
    pub starts_in_a_new_folder: bool,
    /// Whether it gets `env` alone, without the worker's environment.
    pub inherits_nothing: bool,
    /// As in Airflow, a script's output is its last line on either stream, and empty if there is none.
    pub joins_streams: bool,
}

impl Default for Process {
    fn default() -> Self {
        Self {
            env: Vec::new(),
            cwd: None,
            skip_on_exit_code: vec![99],
            starts_in_a_new_folder: false,
            inherits_nothing: false,
            joins_streams: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PythonCall {
    /// Relative to the DAG file's folder.
    pub file: PathBuf,
    pub function: String,
    /// A list.
    pub args: Option<JsonTemplate>,
    /// An object.
    pub kwargs: Option<JsonTemplate>,
    pub process: Process,
}

/// A test of the date and time in the DAG's time zone. It holds when all of its given parts do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct When {
    /// Test the run's logical date instead of the clock.
    pub use_logical_date: bool,
    pub weekdays: Vec<Weekday>,
    /// Days of the month; -1 is the last.
    pub days: Vec<i8>,
    /// Inclusive times of day. The range wraps past midnight when the second is the earlier.
    pub between: Option<(NaiveTime, NaiveTime)>,
    /// Inclusive bounds, each a date or an instant.
    pub not_before: Option<Template>,
    pub not_after: Option<Template>,
    pub then: Value,
    pub otherwise: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlQuery {
    pub conn: String,
    /// Written inline, or read from a file when the definition is loaded.
    pub query: Template,
    /// A list for `?`, `%s` or `$1`; an object for `:name` or `%(name)s`.
    pub parameters: Option<JsonTemplate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlCheck {
    pub sql: SqlQuery,
    /// Bounds on the first cell. With none, every cell of the first row must be true.
    pub equals: Option<JsonTemplate>,
    pub min: Option<JsonTemplate>,
    pub max: Option<JsonTemplate>,
    /// Passes when the query returns no rows.
    pub no_rows: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlCopy {
    pub from: CopySource,
    pub conn: String,
    pub table: Template,
    /// The columns to fill; those of the source, by name, unless given.
    pub columns: Vec<String>,
    /// Statements that run first in the same transaction, such as deleting the partition that is being loaded.
    pub before: Option<Template>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CopySource {
    Query(SqlQuery),
    S3 {
        conn: Option<String>,
        /// An `s3://` URL.
        key: Template,
        matching: super::Match,
        /// By each key's extension, unless given.
        format: Option<FileFormat>,
        delimiter: char,
        /// Whether a CSV file's first row names its columns.
        header: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FileFormat {
    Csv,
    Jsonl,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpRequest {
    /// Gives the base URL, credentials and headers.
    pub conn: Option<String>,
    /// Absolute, or a path below the connection's URL.
    pub url: Template,
    /// In upper case.
    pub method: String,
    pub headers: Vec<(String, Template)>,
    pub body: Option<HttpBody>,
    /// The statuses that count as success. Empty means any 2xx.
    pub status: Vec<u16>,
    /// A Jinja expression, without braces, over the reply's `status`, `headers`, `body` and `json`. It may hold
    /// `{{ templates }}` of the run.
    pub condition: Option<Template>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HttpBody {
    Text(Template),
    Json(JsonTemplate),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriggerDag {
    pub dag: Template,
    /// Derived from the triggering task unless given, so that a retry finds the same run.
    pub run_id: Option<Template>,
    /// The triggering run's, unless given.
    pub logical_date: Option<Template>,
    pub conf: Option<JsonTemplate>,
    /// Defer until the run ends.
    pub wait: bool,
    /// The final states that count as success while waiting.
    pub allowed_states: Vec<RunState>,
}
