//! What a worker can do. Each variant is named as its YAML key.

use std::path::PathBuf;

use chrono::{NaiveTime, Weekday};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::Sender;
use crate::record::RunState;
use crate::text::{JsonTemplate, Template};

/// The work that a task does on a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Operator {
    /// Runs a shell script.
    Bash {
        /// The text that bash runs.
        script: Template,
        /// The script's environment and folder.
        process: Process,
    },
    /// Runs a program without a shell.
    Exec {
        /// The program, followed by its arguments.
        argv: Vec<Template>,
        /// The program's environment and folder.
        process: Process,
    },
    /// Calls a function in a Python file.
    Python(PythonCall),
    /// A script that is run every `poke_interval` until it exits with 0.
    WaitCommand {
        /// The text that bash runs at each check.
        script: Template,
        /// The script's environment and folder.
        process: Process,
    },
    /// The output is this value. It is how `branch` and `short_circuit` evaluate a template.
    Value(JsonTemplate),
    /// The output is `then` or `otherwise`, by the date and time.
    When(When),
    /// Statements, run in one transaction.
    Sql(SqlQuery),
    /// Runs a query, and fails unless its result passes a test.
    SqlCheck(SqlCheck),
    /// Loads rows into a table.
    SqlCopy(SqlCopy),
    /// Sends one HTTP request.
    Http(HttpRequest),
    /// Starts a run of a DAG in this Pitot.
    TriggerDag(TriggerDag),
    /// Starts a run in the outside Airflow that `conn` names.
    AirflowDag {
        /// The id of the connection to Airflow's API.
        conn: String,
        /// The run to start there.
        trigger: TriggerDag,
    },
    /// `email`, `slack`, `telegram` or `webhook`.
    Send(Sender),
    /// A task of an Airflow file.
    Airflow(super::AirflowOperator),
}

/// How a task's child process is started, and how its end is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Environment variables, as names and values.
    pub env: Vec<(String, Template)>,
    /// The working folder, relative to the DAG file's folder.
    pub cwd: Option<Template>,
    /// The exit codes that skip the task instead of failing it.
    pub skip_on_exit_code: Vec<i32>,
    /// Whether the process starts in an empty folder, which is removed afterwards, in place of `cwd`.
    pub starts_in_a_new_folder: bool,
    /// Whether the process gets `env` alone, without the worker's environment.
    pub inherits_nothing: bool,
    /// As in Airflow, a script's output is its last line on either stream, and empty if there is none.
    pub joins_streams: bool,
    /// Whether the task leaves no output, as with Airflow's `do_xcom_push=False`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub discards_output: bool,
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
            discards_output: false,
        }
    }
}

/// A call of a plain Python function, in a process of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PythonCall {
    /// The file that defines the function, relative to the DAG file's folder.
    pub file: PathBuf,
    /// The function's name within `file`.
    pub function: String,
    /// The positional arguments, as a list.
    pub args: Option<JsonTemplate>,
    /// The keyword arguments, as an object.
    pub kwargs: Option<JsonTemplate>,
    /// The interpreter's environment and folder.
    pub process: Process,
}

/// A test of the date and time in the DAG's time zone. It holds when all of its given parts do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct When {
    /// Test the run's logical date instead of the clock.
    pub use_logical_date: bool,
    /// The days of the week on which the test holds. Empty means all.
    pub weekdays: Vec<Weekday>,
    /// Days of the month; -1 is the last.
    pub days: Vec<i8>,
    /// Inclusive times of day. The range wraps past midnight when the second is the earlier.
    pub between: Option<(NaiveTime, NaiveTime)>,
    /// The inclusive lower bound, as a date or an instant.
    pub not_before: Option<Template>,
    /// The inclusive upper bound, as a date or an instant.
    pub not_after: Option<Template>,
    /// The task's output when the test holds.
    pub then: Value,
    /// The task's output when the test does not hold.
    pub otherwise: Value,
}

/// SQL text, with the database to run it on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlQuery {
    /// The id of the database's connection.
    pub conn: String,
    /// Written inline, or read from a file when the definition is loaded.
    pub query: Template,
    /// A list for `?`, `%s` or `$1`; an object for `:name` or `%(name)s`.
    pub parameters: Option<JsonTemplate>,
}

/// A test of a query's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlCheck {
    /// The query whose result is tested.
    pub sql: SqlQuery,
    /// The value that the first cell must have. With no `equals`, `min` or `max`, every cell of the first row must be
    /// true.
    pub equals: Option<JsonTemplate>,
    /// The lower bound on the first cell.
    pub min: Option<JsonTemplate>,
    /// The upper bound on the first cell.
    pub max: Option<JsonTemplate>,
    /// Passes when the query returns no rows.
    pub no_rows: bool,
}

/// A load of rows into a table, in one transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlCopy {
    /// Where the rows come from.
    pub from: CopySource,
    /// The id of the target database's connection.
    pub conn: String,
    /// The name of the target table.
    pub table: Template,
    /// The columns to fill; those of the source, by name, unless given.
    pub columns: Vec<String>,
    /// Statements that run first in the same transaction, such as deleting the partition that is being loaded.
    pub before: Option<Template>,
}

/// Where `sql_copy` reads its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CopySource {
    /// The result of a query, which may run on another database.
    Query(SqlQuery),
    /// The contents of objects in S3.
    S3(ObjectSource),
    /// The contents of objects in Google Cloud Storage.
    Gcs(ObjectSource),
    /// The contents of blobs in Azure Blob Storage.
    Azure(ObjectSource),
}

/// The objects that `sql_copy` reads, and how it reads them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectSource {
    /// The connection's id. With `None`, the cloud's default chain supplies the credentials.
    pub conn: Option<String>,
    /// A URL, such as `s3://bucket/key`.
    pub key: Template,
    /// How `key` is compared with the bucket's keys.
    pub matching: super::Match,
    /// By each key's extension, unless given.
    pub format: Option<FileFormat>,
    /// The character between the fields of a CSV file.
    pub delimiter: char,
    /// Whether a CSV file's first row names its columns.
    pub header: bool,
}

/// The format of a file that `sql_copy` reads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FileFormat {
    /// Delimited text.
    Csv,
    /// One JSON object on each line.
    Jsonl,
}

/// An HTTP request, with the test that its reply must pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpRequest {
    /// The id of the connection that supplies the base URL, credentials and headers.
    pub conn: Option<String>,
    /// Absolute, or a path below the connection's URL.
    pub url: Template,
    /// The HTTP method, in upper case.
    pub method: String,
    /// Headers to add to the connection's, as names and values.
    pub headers: Vec<(String, Template)>,
    /// With `None`, the request has no body.
    pub body: Option<HttpBody>,
    /// The statuses that count as success. Empty means any 2xx.
    pub status: Vec<u16>,
    /// A Jinja expression, without braces, over the reply's `status`, `headers`, `body` and `json`. It may hold
    /// `{{ templates }}` of the run.
    pub condition: Option<Template>,
}

/// The body of an HTTP request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HttpBody {
    /// Sent as rendered.
    Text(Template),
    /// Rendered, and then encoded as JSON.
    Json(JsonTemplate),
}

/// A run that a task starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriggerDag {
    /// The id of the DAG to run.
    pub dag: Template,
    /// Derived from the triggering task unless given, so that a retry finds the same run. In an Airflow file it is
    /// derived from the logical date, so that each try starts a run.
    pub run_id: Option<Template>,
    /// Unless given, it is the triggering run's or, in an Airflow file, the present.
    pub logical_date: Option<Template>,
    /// The new run's `conf`, as an object.
    pub conf: Option<JsonTemplate>,
    /// Defer until the run ends.
    pub wait: bool,
    /// The final states that count as success while waiting.
    pub allowed_states: Vec<RunState>,
    /// Whether a task of an Airflow file pushes the XCom `trigger_logical_date_iso`, as on Airflow 2.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pushes_logical_date: bool,
}
