//! What the triggerer can wait for. Each variant is named as its YAML key.

use std::time::Duration;

use chrono::Weekday;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{HttpRequest, SqlQuery};
use crate::record::TaskState;
use crate::text::Template;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Sensor {
    /// The paths are `s3://bucket/key` URLs. Without `conn`, the AWS default chain gives the credentials.
    WaitS3 {
        conn: Option<String>,
        objects: ObjectWait,
    },
    /// The paths are relative to the DAG file's folder, unless absolute.
    WaitFile(ObjectWait),
    /// The paths are absolute, on the WebHDFS server that `conn` names.
    WaitHdfs {
        conn: String,
        objects: ObjectWait,
    },
    WaitSql {
        sql: SqlQuery,
        met_when: MetWhen,
    },
    WaitHttp(HttpRequest),
    WaitTime(TimeWait),
    WaitTask(TaskWait),
    WaitAirflow {
        conn: String,
        wait: TaskWait,
    },
    WaitDataset(DatasetWait),
}

/// How a path is compared with keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Match {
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
    pub paths: Vec<Template>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MetWhen {
    FirstCell,
    AnyRow,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeWait {
    Delta {
        delta: Duration,
        from: TimeBase,
    },
    /// `at` is an instant, or a time of day in the DAG's time zone on the day of `from`; midnight unless given. With
    /// `weekdays`, the day is the first of those on or after the day of `from`.
    At {
        at: Option<Template>,
        weekdays: Vec<Weekday>,
        from: TimeBase,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TimeBase {
    IntervalEnd,
    IntervalStart,
    RunStart,
    TaskStart,
}

/// A wait for tasks of another DAG or, when it names none, for a whole run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskWait {
    pub dag: Template,
    pub tasks: Vec<Template>,
    pub group: Option<Template>,
    pub run: RunMatch,
    /// A run's states are named as the task states `queued`, `running`, `success` and `failed`.
    pub allowed_states: Vec<TaskState>,
    pub failed_states: Vec<TaskState>,
    pub skipped_states: Vec<TaskState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunMatch {
    /// The run whose logical date is this run's minus so many microseconds, which may be negative.
    Delta(i64),
    /// The run with this logical date.
    Date(Template),
    RunId(Template),
    /// Every run that the other DAG's schedule has within this run's data interval.
    Interval,
    /// The run with the newest logical date.
    Latest,
    /// The run with this partition; this run's own unless given.
    Partition(Option<Template>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatasetWait {
    pub dataset: Template,
    pub partition: Option<Template>,
    /// Events stored earlier do not count. An instant, or a duration before the wait's start.
    pub newer_than: Option<Template>,
}
