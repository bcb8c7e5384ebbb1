//! What the triggerer can wait for. Each variant is named as its YAML key.

use std::time::Duration;

use chrono::Weekday;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{HttpRequest, SqlQuery};
use crate::record::TaskState;
use crate::text::Template;

/// What a waiting task waits for. The triggerer checks it, so that the wait holds no worker slot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Sensor {
    /// The paths are `s3://bucket/key` URLs. Without `conn`, the AWS default chain gives the credentials.
    WaitS3 {
        /// The connection's id.
        conn: Option<String>,
        /// The objects that must appear.
        objects: ObjectWait,
    },
    /// The paths are `gs://bucket/key` URLs. Without `conn`, Google's application default credentials are used.
    WaitGcs {
        /// The connection's id.
        conn: Option<String>,
        /// The objects that must appear.
        objects: ObjectWait,
    },
    /// The paths are URLs such as `az://container/key`. Without `conn`, Azure's default chain gives the credentials.
    WaitAzure {
        /// The connection's id.
        conn: Option<String>,
        /// The blobs that must appear.
        objects: ObjectWait,
    },
    /// The paths are relative to the DAG file's folder, unless absolute.
    WaitFile(ObjectWait),
    /// The paths are absolute, on the WebHDFS server that `conn` names.
    WaitHdfs {
        /// The id of the WebHDFS server's connection.
        conn: String,
        /// The files that must appear.
        objects: ObjectWait,
    },
    /// Repeats a query until its result meets the wait.
    WaitSql {
        /// The query to repeat.
        sql: SqlQuery,
        /// Which results meet the wait.
        met_when: MetWhen,
    },
    /// Repeats a request until its reply has an accepted status and meets the condition.
    WaitHttp(HttpRequest),
    /// Waits until an instant.
    WaitTime(TimeWait),
    /// Waits for tasks or a run in this Pitot.
    WaitTask(TaskWait),
    /// Waits for tasks or a run in an outside Airflow.
    WaitAirflow {
        /// The id of the connection to Airflow's API.
        conn: String,
        /// What to wait for there.
        wait: TaskWait,
    },
    /// Waits for an event, without claiming it.
    WaitDataset(DatasetWait),
    /// Waits until a person approves or rejects.
    WaitApproval(ApprovalWait),
}

impl Sensor {
    /// Returns the id of the connection that the sensor uses, if it names one.
    pub fn connection(&self) -> Option<&str> {
        match self {
            Self::WaitS3 { conn, .. }
            | Self::WaitGcs { conn, .. }
            | Self::WaitAzure { conn, .. }
            | Self::WaitHttp(HttpRequest { conn, .. }) => conn.as_deref(),
            Self::WaitHdfs { conn, .. } | Self::WaitAirflow { conn, .. } => Some(conn),
            Self::WaitSql { sql, .. } => Some(&sql.conn),
            Self::WaitFile(_)
            | Self::WaitTime(_)
            | Self::WaitTask(_)
            | Self::WaitDataset(_)
            | Self::WaitApproval(_) => None,
        }
    }
}

/// How a path is compared with keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Match {
    /// The key equals the path, in which no character is special.
    Exact,
    /// `*` stays within a segment, and `**` crosses segments.
    Glob,
    /// Python's `fnmatch`.
    Wildcard,
    /// Python's `re.match`.
    Regex,
}

/// A wait for objects or files. It is met when every path has a match and the whole passes the other tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectWait {
    /// Keys or paths, or patterns of them.
    pub paths: Vec<Template>,
    /// The bucket or container that a sensor of Airflow names apart. With it, the paths are bare keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bucket: Option<Template>,
    /// How each path is compared with keys. Airflow's `FileSensor` always uses Python's `glob`, which is recursive
    /// with `Glob`.
    pub matching: Match,
    /// Globs of keys that do not count.
    pub exclude: Vec<Template>,
    /// Smaller objects do not count.
    pub min_size: u64,
    /// Objects over all paths; at least 1.
    pub min_objects: u32,
    /// How long the matching objects must have stayed the same.
    pub quiet_for: Option<Duration>,
    /// Older objects do not count. An instant, or a duration before the wait's start.
    pub newer_than: Option<Template>,
    /// Whether each path is the start of the keys that match, as for Airflow's prefix sensors. It overrides `matching`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_prefix: bool,
    /// Whether the output is what Airflow's sensors of GCS return: the keys below a prefix, or else `true`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pushes_xcom: bool,
}

/// Which results of a query meet a `wait_sql`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MetWhen {
    /// The first cell of the first row is true.
    FirstCell,
    /// There is at least one row, whatever it holds.
    AnyRow,
}

/// The instant that a `wait_time` waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeWait {
    /// A span after one of the run's or the task's times.
    Delta {
        /// The length of the span.
        delta: Duration,
        /// The time at which the span starts.
        from: TimeBase,
    },
    /// `at` is an instant, or a time of day in the DAG's time zone on the day of `from`; midnight unless given. With
    /// `weekdays`, the day is the first of those on or after the day of `from`.
    At {
        /// The instant or time of day.
        at: Option<Template>,
        /// The days of the week that count. Empty means all.
        weekdays: Vec<Weekday>,
        /// The time from whose day the search starts.
        from: TimeBase,
    },
}

/// The time from which a `wait_time` counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TimeBase {
    /// The end of the run's data interval.
    IntervalEnd,
    /// The start of the run's data interval.
    IntervalStart,
    /// The time at which the run started.
    RunStart,
    /// The time at which the task's first try started.
    TaskStart,
}

/// A wait for tasks of another DAG or, when it names none, for a whole run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskWait {
    /// The id of the other DAG.
    pub dag: Template,
    /// The ids of the tasks to wait for.
    pub tasks: Vec<Template>,
    /// A task group, all of whose tasks are waited for.
    pub group: Option<Template>,
    /// Which runs of the other DAG are meant.
    pub run: RunMatch,
    /// The states that meet the wait. A run's states are named as the task states `queued`, `running`, `success` and
    /// `failed`.
    pub allowed_states: Vec<TaskState>,
    /// The states that fail the waiting task.
    pub failed_states: Vec<TaskState>,
    /// The states that skip the waiting task.
    pub skipped_states: Vec<TaskState>,
    /// Whether a task of an Airflow file fails if the DAG, task or group does not exist. Any other task always does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checks_existence: bool,
    /// Whether a group fails or skips the waiting task only when all its tasks have such a state, as on Airflow 3.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub judges_whole_group: bool,
}

/// Which runs of another DAG a wait looks at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunMatch {
    /// The run whose logical date is this run's minus so many microseconds, which may be negative.
    Delta(i64),
    /// The run with this logical date.
    Date(Template),
    /// The run with this id.
    RunId(Template),
    /// Every run that the other DAG's schedule has within this run's data interval.
    Interval,
    /// The run with the newest logical date.
    Latest,
    /// The run with this partition; this run's own unless given.
    Partition(Option<Template>),
}

/// A wait for a person's approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalWait {
    /// The question that people see.
    pub message: Template,
    /// How a rejection ends the task.
    pub on_reject: OnReject,
}

/// How a rejection ends a `wait_approval`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OnReject {
    /// The task fails, and is not retried.
    Fail,
    /// The task is skipped.
    Skip,
}

/// A wait for an event of a dataset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatasetWait {
    /// The dataset's name.
    pub dataset: Template,
    /// The partition that the event must have.
    pub partition: Option<Template>,
    /// Events stored earlier do not count. An instant, or a duration before the wait's start.
    pub newer_than: Option<Template>,
}
