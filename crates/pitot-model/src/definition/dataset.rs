use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{HttpRequest, Match, Sender};
use crate::DatasetName;

/// A dataset needs declaring only to be watched or to have a freshness.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dataset {
    pub name: DatasetName,
    /// The absolute path of the defining file's folder.
    pub folder: PathBuf,
    pub description: Option<String>,
    pub watch: Option<Watch>,
    /// How long it may go without an event.
    pub freshness: Option<Duration>,
    pub on_late: Vec<Sender>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub source: WatchSource,
    pub poke_interval: Duration,
    /// A regular expression whose first group, found in the key or path, is the event's partition. For a SQL or HTTP
    /// source it is sought in the value that changed, or in the row's `partition_column`.
    pub partition: Option<String>,
    pub existing: Existing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Existing {
    Skip,
    Emit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WatchSource {
    S3 {
        conn: Option<String>,
        bucket: String,
        objects: ObjectFilter,
        /// The URL of an SQS queue that receives the bucket's notifications.
        sqs: Option<String>,
    },
    File {
        /// Its path is relative to the dataset's folder, unless absolute.
        objects: ObjectFilter,
        /// How long a file must have stayed the same.
        quiet_for: Duration,
    },
    Sql(SqlWatch),
    Http {
        /// Its templates see variables only.
        request: HttpRequest,
        /// A Jinja expression over the reply, whose change is the event. The ETag, else the body, unless given.
        value: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectFilter {
    pub path: String,
    pub matching: Match,
    /// Globs of keys to leave out.
    pub exclude: Vec<String>,
    /// Also leave out the folders and files in which Spark, Hadoop and copying tools stage their writes.
    pub exclude_staging: bool,
    pub min_size: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlWatch {
    pub conn: String,
    pub query: String,
    /// With a cursor each new row is an event; without, each change of the first row is.
    pub cursor: Option<Cursor>,
    /// The column that gives an event's partition.
    pub partition_column: Option<String>,
    /// A PostgreSQL channel whose notifications prompt a check.
    pub listen: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// A column that grows as rows are added.
    pub column: String,
    /// The columns that, with the cursor, tell rows apart. All of them, unless given.
    pub key: Vec<String>,
    /// How long a row may take to commit after a later one was seen.
    pub lookback: Duration,
}
