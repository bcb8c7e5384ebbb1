//! The data that a task's action names in its settings. Pitot does not look into scripts, queries or requests.

use std::path::Path;

use pitot_connect::Prefetch;
use pitot_model::definition::{Action, CopySource, Match, ObjectWait, Operator, Sensor, SqlCopy};
use pitot_model::text::{self, JsonTemplate, Template};
use pitot_model::{ObjectStore, pattern};
use pitot_template::Scope;
use serde_json::Value;

use crate::dataset::Dataset;

/// One setting that names data, before its template is rendered.
pub struct Mention<'a> {
    kind: Kind<'a>,
    template: &'a Template,
    matching: Match,
}

/// What a setting's text is.
#[derive(Clone, Copy)]
enum Kind<'a> {
    /// The name of one of Pitot's datasets.
    Dataset,
    /// The URL of objects or, with a `bucket`, their key. The key may be a pattern.
    Objects {
        store: ObjectStore,
        conn: Option<&'a str>,
        bucket: Option<&'a Template>,
    },
    File,
    /// A path on the WebHDFS server of this connection.
    Hdfs(&'a str),
    /// A table that is loaded through this connection.
    Table(&'a str),
}

/// What a rendered setting stands for.
pub enum Target {
    /// One of Pitot's datasets, whose declaration may tell where it lies.
    Named(String),
    Placed(Dataset),
}

/// What the settings of one task instance are rendered with.
pub struct Surroundings<'a> {
    pub scope: &'a Scope,
    pub secrets: &'a Prefetch,
    /// The folder from which relative paths start, if the project has one that lasts.
    pub folder: Option<&'a Path>,
}

impl<'a> Mention<'a> {
    pub fn all_in(action: &'a Action) -> Vec<Self> {
        match action {
            Action::Wait(sensor) => Self::in_sensor(sensor),
            Action::Run(operator) if let Operator::SqlCopy(copy) = &**operator => Self::in_copy(copy),
            Action::Run(_) | Action::Empty => Vec::new(),
        }
    }

    fn in_sensor(sensor: &'a Sensor) -> Vec<Self> {
        match sensor {
            Sensor::WaitS3 { conn, objects } => Self::in_store(ObjectStore::S3, conn.as_deref(), objects),
            Sensor::WaitGcs { conn, objects } => Self::in_store(ObjectStore::Gcs, conn.as_deref(), objects),
            Sensor::WaitAzure { conn, objects } => Self::in_store(ObjectStore::Azure, conn.as_deref(), objects),
            Sensor::WaitFile(objects) => Self::in_objects(Kind::File, objects),
            Sensor::WaitHdfs { conn, objects } => Self::in_objects(Kind::Hdfs(conn), objects),
            Sensor::WaitDataset(wait) => {
                vec![Self { kind: Kind::Dataset, template: &wait.dataset, matching: Match::Exact }]
            }
            Sensor::WaitSql { .. }
            | Sensor::WaitHttp(_)
            | Sensor::WaitTime(_)
            | Sensor::WaitTask(_)
            | Sensor::WaitAirflow { .. }
            | Sensor::WaitApproval(_) => Vec::new(),
        }
    }

    fn in_store(store: ObjectStore, conn: Option<&'a str>, objects: &'a ObjectWait) -> Vec<Self> {
        Self::in_objects(Kind::Objects { store, conn, bucket: objects.bucket.as_ref() }, objects)
    }

    fn in_objects(kind: Kind<'a>, objects: &'a ObjectWait) -> Vec<Self> {
        objects.paths.iter().map(|template| Self { kind, template, matching: objects.matching }).collect()
    }

    fn in_copy(copy: &'a SqlCopy) -> Vec<Self> {
        let table = Self { kind: Kind::Table(&copy.conn), template: &copy.table, matching: Match::Exact };
        let (store, source) = match &copy.from {
            CopySource::S3(source) => (ObjectStore::S3, source),
            CopySource::Gcs(source) => (ObjectStore::Gcs, source),
            CopySource::Azure(source) => (ObjectStore::Azure, source),
            CopySource::Query(_) => return vec![table],
        };
        let kind = Kind::Objects { store, conn: source.conn.as_deref(), bucket: None };
        vec![table, Self { kind, template: &source.key, matching: source.matching }]
    }

    /// Whether the task writes the data, and does not read it.
    pub fn is_written(&self) -> bool {
        matches!(self.kind, Kind::Table(_))
    }

    /// Whether the setting is the same in every run.
    pub fn is_plain(&self) -> bool {
        self.template.is_plain()
            && !matches!(self.kind, Kind::Objects { bucket: Some(bucket), .. } if !bucket.is_plain())
    }

    /// Returns what the setting stands for. One that cannot be rendered stands for nothing: the task reports that error.
    pub fn targets(&self, surroundings: &Surroundings<'_>) -> Vec<Target> {
        let texts = self.render(surroundings.scope).unwrap_or_default();
        texts.iter().filter_map(|text| self.target(text, surroundings)).collect()
    }

    /// Renders as the sensors do. In an Airflow file, one template may give a list.
    fn render(&self, scope: &Scope) -> Option<Vec<String>> {
        if scope.is_from_airflow() {
            return match scope.json(&JsonTemplate(self.template.0.as_str().into())).ok()? {
                Value::Array(items) => items.iter().map(|item| item.as_str().map(str::to_owned)).collect(),
                one => Some(vec![one.as_str()?.to_owned()]),
            };
        }
        let rendered = match self.matching {
            Match::Exact => scope.text(self.template).ok()?,
            mode => text::join(&scope.pieces(self.template).ok()?, |outside| pattern::escape(outside, mode)),
        };
        Some(vec![rendered])
    }

    fn target(&self, text: &str, surroundings: &Surroundings<'_>) -> Option<Target> {
        let connection = |id: &str| surroundings.secrets.resolve(id).ok();
        let dataset = match self.kind {
            Kind::Dataset => return Some(Target::Named(text.trim().to_owned())),
            Kind::Objects { conn, bucket: None, .. } => {
                let (scheme, rest) = text.split_once("://")?;
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                // The bucket is never a pattern, so the backslashes that escaped it are removed.
                let found =
                    Dataset::of_objects(&format!("{scheme}://{}", bucket.replace('\\', "")), key, self.matching);
                found.map(|dataset| dataset.in_account(|| connection(conn?)?.azure_account()))
            }
            Kind::Objects { store, conn, bucket: Some(bucket) } => {
                let bucket = surroundings.scope.text(bucket).ok()?;
                let found = Dataset::in_bucket(store, bucket.trim(), text, self.matching);
                found.map(|dataset| dataset.in_account(|| connection(conn?)?.azure_account()))
            }
            Kind::File => Dataset::of_files(surroundings.folder, text, self.matching),
            Kind::Hdfs(id) => connection(id).and_then(|found| Dataset::of_hdfs_files(&found, text, self.matching)),
            Kind::Table(id) => connection(id).and_then(|found| Dataset::of_table(&found, text)),
        };
        dataset.map(Target::Placed)
    }
}
