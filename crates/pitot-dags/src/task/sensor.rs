//! Reads the sensors: the kinds of task that the triggerer waits for.

use pitot_model::ObjectStore;
use pitot_model::definition::{
    ApprovalWait, DatasetWait, Match, MetWhen, ObjectWait, OnReject, Sensor, TimeBase, TimeWait,
};
use pitot_model::text::Template;
use strum::{EnumString, VariantNames};

use super::{http, objects, other_dag, sql};
use crate::cross_file::{Mention, NameKind};
use crate::read::{Field, Fields};
use crate::schema::{Key, KeyEnum, Keys, Shape, Type};

/// The keys that make a task a sensor. A new sensor needs a variant, a key table and an arm in [`read`].
#[derive(Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[allow(clippy::enum_variant_names, reason = "each variant is spelled as its key")]
pub enum SensorKind {
    WaitS3,
    WaitGcs,
    WaitAzure,
    WaitFile,
    WaitHdfs,
    WaitSql,
    WaitHttp,
    WaitTime,
    WaitTask,
    WaitAirflow,
    WaitDataset,
    WaitApproval,
}

impl KeyEnum for SensorKind {
    fn describe(self) -> (Type, &'static str) {
        match self {
            Self::WaitS3 => (Type::Mapping(&S3), "Waits for S3 objects: `s3://bucket/key`, or a mapping."),
            Self::WaitGcs => (Type::Mapping(&GCS), "Waits for objects in GCS: `gs://bucket/key`, or a mapping."),
            Self::WaitAzure => (Type::Mapping(&AZURE), "Waits for blobs in Azure: `az://container/key`, or a mapping."),
            Self::WaitFile => (Type::Mapping(&FILE), "Waits for files: a path, or a mapping."),
            Self::WaitHdfs => (Type::Mapping(&HDFS), "Waits for files in HDFS."),
            Self::WaitSql => (Type::Mapping(&SQL), "Waits until a query's result is true."),
            Self::WaitHttp => (
                Type::Mapping(&http::CHECKED_REQUEST),
                "Waits for a reply that has an accepted status and meets `condition`.",
            ),
            Self::WaitTime => (Type::Mapping(&TIME), "Waits for a `delta`, or else for `at`, `weekday` or both."),
            Self::WaitTask => {
                (Type::Mapping(&other_dag::WAIT_TASK), "Waits for tasks or a run of another DAG: its id, or a mapping.")
            }
            Self::WaitAirflow => {
                (Type::Mapping(&other_dag::WAIT_AIRFLOW), "Waits for tasks or a run in an outside Airflow.")
            }
            Self::WaitDataset => (Type::Mapping(&DATASET), "Waits for an event of a dataset: its name, or a mapping."),
            Self::WaitApproval => {
                (Type::Mapping(&APPROVAL), "Waits until a person approves or rejects: the question, or a mapping.")
            }
        }
    }
}

const S3: Shape = Shape::new("waitS3", &[Keys::List(BUCKET_KEYS), objects::CONDITIONS]).or_scalars("key");
const GCS: Shape = Shape { name: "waitGcs", ..S3 };
const AZURE: Shape = Shape { name: "waitAzure", ..S3 };
const BUCKET_KEYS: &[Key] = &[
    Key::new("key", Type::Texts, "One or a list: URLs, or plain keys with `bucket`.").required(),
    objects::BUCKET,
    objects::STORE_CONN,
    objects::MATCH_KEY,
];
const FILE: Shape = Shape::new("waitFile", &[Keys::List(FILE_KEYS), objects::CONDITIONS]).or_scalars("path");
const FILE_KEYS: &[Key] = &[
    Key::new("path", Type::Texts, "One or a list, relative to this file's folder unless absolute.").required(),
    objects::MATCH_PATH,
];
const HDFS: Shape =
    Shape::new("waitHdfs", &[Keys::List(HDFS_KEYS), Keys::List(&[objects::MATCH_PATH]), objects::CONDITIONS]);
const HDFS_KEYS: &[Key] = &[
    Key::new("path", Type::Texts, "One absolute path or a list.").required(),
    Key::new("conn", Type::Text, "The WebHDFS server.").required(),
];
const SQL: Shape = Shape::new("waitSql", &[sql::QUERY, Keys::List(SQL_KEYS)]);
const SQL_KEYS: &[Key] = &[Key::new(
    "met_when",
    Type::choice::<MetWhen>("metWhen"),
    "`first_cell` (default): the first cell is true. `any_row`: there is a row.",
)];
const TIME: Shape = Shape::new("waitTime", &[Keys::List(TIME_KEYS)]);
const TIME_KEYS: &[Key] = &[
    Key::new("delta", Type::Duration, "A duration after `from`."),
    Key::new("at", Type::Text, "An instant, or a time of day on the day of `from`."),
    Key::new("weekday", Type::WEEKDAYS, "The first such day on or after the day of `from`."),
    Key::new("from", Type::choice::<TimeBase>("timeBase"), "What the wait counts from. Default: interval_end."),
];
const DATASET: Shape = Shape::new("waitDataset", &[Keys::List(DATASET_KEYS)]).or_scalar("dataset");
const DATASET_KEYS: &[Key] = &[
    Key::new("dataset", Type::Text, "The dataset's name.").required(),
    Key::new("partition", Type::Text, "The event's partition. Default: any."),
    objects::NEWER_THAN,
];
const APPROVAL: Shape = Shape::new("waitApproval", &[Keys::List(APPROVAL_KEYS)]).or_scalar("message");
const APPROVAL_KEYS: &[Key] = &[
    Key::new("message", Type::Text, "The question that people see."),
    Key::new(
        "on_reject",
        Type::choice::<OnReject>("onReject"),
        "`fail` (default): a rejection fails the task, with no retry. `skip`: it skips the task.",
    ),
];
const DEFAULT_QUESTION: &str = "May the run go on?";

pub fn read(kind: SensorKind, field: Field) -> Option<Sensor> {
    Some(match kind {
        SensorKind::WaitS3 => {
            let (conn, objects) = in_bucket(ObjectStore::S3, &field.mapping(&S3));
            Sensor::WaitS3 { conn, objects }
        }
        SensorKind::WaitGcs => {
            let (conn, objects) = in_bucket(ObjectStore::Gcs, &field.mapping(&GCS));
            Sensor::WaitGcs { conn, objects }
        }
        SensorKind::WaitAzure => {
            let (conn, objects) = in_bucket(ObjectStore::Azure, &field.mapping(&AZURE));
            Sensor::WaitAzure { conn, objects }
        }
        SensorKind::WaitFile => {
            Sensor::WaitFile(objects::wait(&field.mapping(&FILE), "path", Match::Glob, objects::local_path))
        }
        SensorKind::WaitHdfs => {
            let fields = field.mapping(&HDFS);
            let objects = objects::wait(&fields, "path", Match::Glob, objects::absolute_path);
            Sensor::WaitHdfs { conn: fields.required("conn", Field::fixed_name), objects }
        }
        SensorKind::WaitSql => {
            let fields = field.mapping(&SQL);
            let met_when = fields.optional("met_when", Field::choice).unwrap_or(MetWhen::FirstCell);
            Sensor::WaitSql { sql: sql::query(&fields), met_when }
        }
        SensorKind::WaitHttp => Sensor::WaitHttp(http::checked_request(field)),
        SensorKind::WaitTime => Sensor::WaitTime(time(field)?),
        SensorKind::WaitTask => other_dag::wait_task(field),
        SensorKind::WaitAirflow => other_dag::wait_airflow(field),
        SensorKind::WaitDataset => Sensor::WaitDataset(dataset(field)),
        SensorKind::WaitApproval => {
            let fields = field.mapping(&APPROVAL);
            Sensor::WaitApproval(ApprovalWait {
                message: fields.optional("message", Field::template).unwrap_or_else(|| DEFAULT_QUESTION.into()),
                on_reject: fields.optional("on_reject", Field::choice).unwrap_or(OnReject::Fail),
            })
        }
    })
}

/// Reads the connection and the objects of a wait in a bucket.
fn in_bucket(store: ObjectStore, fields: &Fields) -> (Option<String>, ObjectWait) {
    let bucket = fields.optional("bucket", Field::template);
    let url = |key: Field, matching| objects::url(key, store, bucket.as_ref(), matching);
    let wait = objects::wait(fields, "key", Match::Exact, url);
    (fields.optional("conn", Field::fixed_name), wait)
}

fn time(field: Field) -> Option<TimeWait> {
    let fields = field.mapping(&TIME);
    fields.need(&["delta", "at", "weekday"]);
    fields.at_most_one(&["delta", "at"]);
    fields.at_most_one(&["delta", "weekday"]);
    let from = fields.optional("from", Field::choice).unwrap_or(TimeBase::IntervalEnd);
    Some(match fields.get("delta") {
        Some(delta) => TimeWait::Delta { delta: delta.delay()?, from },
        None => TimeWait::At {
            at: fields.optional("at", Field::instant_or_clock),
            weekdays: fields.or_default("weekday", Field::weekdays),
            from,
        },
    })
}

fn dataset(field: Field) -> DatasetWait {
    let fields = field.mapping(&DATASET);
    let name = |field: Field| {
        if field.is_template() {
            return field.name_template();
        }
        let name = field.dataset_name()?;
        field.mention(Mention::Needs(NameKind::Dataset, name.as_name().clone()));
        Some(Template::from(&*name))
    };
    DatasetWait {
        dataset: fields.required("dataset", name),
        partition: fields.optional("partition", Field::template),
        newer_than: fields.optional("newer_than", Field::instant_or_age),
    }
}
