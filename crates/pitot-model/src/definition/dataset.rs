//! A declared dataset, and the source that is watched for its events.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{AirflowFile, Asset, HttpRequest, Match, Sender, WatchTrigger};
use crate::{DatasetName, Name, digest};

/// A dataset needs declaring only to be watched, to have a freshness, or to have the details of an asset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dataset {
    /// The name by which DAGs and events refer to the dataset.
    pub name: DatasetName,
    /// The project that declares the dataset.
    #[serde(default = "super::default_project", skip_serializing_if = "super::is_default_project")]
    pub project: Name,
    /// The defining file's folder, relative to the project's DAG folder.
    pub folder: PathBuf,
    /// Free text for people to read.
    pub description: Option<String>,
    /// With `None`, events come only from outlets and publishers.
    pub watch: Option<Watch>,
    /// How long the dataset may go without an event before it is late.
    pub freshness: Option<Duration>,
    /// Where the alert goes when the dataset becomes late.
    pub on_late: Vec<Sender>,
    /// What Airflow files say about the dataset, if they give it more than a name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asset: Option<Asset>,
}

/// Turns changes in an outside source into a dataset's events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// What is watched.
    pub source: WatchSource,
    /// The time between two checks of the source.
    pub poke_interval: Duration,
    /// A regular expression whose first group, found in the key or path, is the event's partition. For a SQL or HTTP
    /// source it is sought in the value that changed, or in the row's `partition_column`.
    pub partition: Option<String>,
    /// What to do with the data that is there when the watch first starts.
    pub existing: Existing,
}

impl Watch {
    /// Returns the digests that a watcher keeps in its memory, for a dataset whose file lies in `folder`.
    pub fn digests(&self, folder: &Path) -> WatchDigests {
        let source = digest([&*serde_json::to_string(&self.source).unwrap_or_default(), &folder.to_string_lossy()]);
        let with_partition = digest([&source, self.partition.as_deref().unwrap_or_default()]);
        WatchDigests { rejected_mark: format!("!{}:", &with_partition[..8]), source }
    }
}

/// The values by which a watcher tells that its watch has been edited.
pub struct WatchDigests {
    /// The digest of the watch's source and of the folder of the file that defines it.
    pub source: String,
    /// Marks the versions that this very watch rejected. After an edit they count as unknown, and are tried again.
    pub rejected_mark: String,
}

/// What a new watch does with the data that its source already holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Existing {
    /// Emit no events for it.
    Skip,
    /// Emit events as if it had just arrived.
    Emit,
}

/// The kinds of source that can be watched. Each variant that YAML has is named as its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WatchSource {
    /// The objects in an S3 bucket.
    S3 {
        /// The connection's id. With `None`, the AWS default chain supplies the credentials.
        conn: Option<String>,
        /// The bucket's name, without `s3://`.
        bucket: String,
        /// Which keys count.
        objects: ObjectFilter,
        /// The URL of an SQS queue that receives the bucket's notifications.
        sqs: Option<String>,
    },
    /// The objects in a bucket of Google Cloud Storage.
    Gcs {
        /// The connection's id. With `None`, Google's application default credentials are used.
        conn: Option<String>,
        /// The bucket's name, without `gs://`.
        bucket: String,
        /// Which keys count.
        objects: ObjectFilter,
    },
    /// The blobs in a container of Azure Blob Storage.
    Azure {
        /// The connection's id. With `None`, Azure's default chain supplies the credentials.
        conn: Option<String>,
        /// The container's name, with its account if the address names one.
        bucket: String,
        /// Which keys count.
        objects: ObjectFilter,
    },
    /// The files in a local folder.
    File {
        /// Which files count. The path is relative to the dataset's folder, unless absolute.
        objects: ObjectFilter,
        /// How long a file must have stayed the same.
        quiet_for: Duration,
    },
    /// The result of a query.
    Sql(SqlWatch),
    /// The reply to an HTTP request.
    Http {
        /// The request to repeat. Its templates see variables only.
        request: HttpRequest,
        /// A Jinja expression over the reply, whose change is the event. The ETag, else the body, unless given.
        value: Option<String>,
    },
    /// The events of Python triggers, which an asset in an Airflow file has as its watchers.
    Trigger {
        /// A file that defines the asset, without its text.
        file: AirflowFile,
        /// There is at least one.
        triggers: Vec<WatchTrigger>,
    },
}

/// Selects the objects or files that a watch reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectFilter {
    /// A key or path, or a pattern of them.
    pub path: String,
    /// How `path` is compared with keys.
    pub matching: Match,
    /// Globs of keys to leave out.
    pub exclude: Vec<String>,
    /// Also leave out the folders and files in which Spark, Hadoop and copying tools stage their writes.
    pub exclude_staging: bool,
    /// The size in bytes below which an object is left out.
    pub min_size: u64,
}

/// A query that a watch repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlWatch {
    /// The id of the database's connection.
    pub conn: String,
    /// The SQL text.
    pub query: String,
    /// With a cursor each new row is an event; without, each change of the first row is.
    pub cursor: Option<Cursor>,
    /// The column that gives an event's partition.
    pub partition_column: Option<String>,
    /// A PostgreSQL channel whose notifications prompt a check.
    pub listen: Option<String>,
}

/// How a SQL watch tells new rows from those that it has seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// A column that grows as rows are added.
    pub column: String,
    /// The columns that, with the cursor, tell rows apart. All of them, unless given.
    pub key: Vec<String>,
    /// How long a row may take to commit after a later one was seen.
    pub lookback: Duration,
}
