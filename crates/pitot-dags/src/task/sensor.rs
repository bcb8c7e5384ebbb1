//! The kinds of task that the triggerer waits for.

use pitot_model::definition::{DatasetWait, Match, MetWhen, Sensor, TimeBase, TimeWait};
use pitot_model::text::Template;

use super::{http, objects, other_dag, sql};
use crate::across::{Mention, Thing};
use crate::read::{Field, Shape};

const S3: Shape = &[&["key", "bucket", "conn"], objects::TESTS];
const FILE: Shape = &[&["path"], objects::TESTS];
const HDFS: Shape = &[&["path", "conn"], objects::TESTS];
const SQL: Shape = &[sql::QUERY, &["met_when"]];
const TIME: Shape = &[&["delta", "at", "weekday", "from"]];
const DATASET: Shape = &[&["dataset", "partition", "newer_than"]];

pub fn read(kind: Field) -> Option<Sensor> {
    Some(match kind.key {
        "wait_s3" => {
            let fields = kind.mapping_or("key", S3);
            let bucket = fields.optional("bucket", Field::template);
            let url = |key: Field, matching| objects::s3_url(key, bucket.as_ref(), matching);
            let objects = objects::wait(&fields, "key", Match::Exact, url);
            Sensor::WaitS3 { conn: fields.optional("conn", Field::fixed_text), objects }
        }
        "wait_file" => {
            Sensor::WaitFile(objects::wait(&kind.mapping_or("path", FILE), "path", Match::Glob, objects::local_path))
        }
        "wait_hdfs" => {
            let fields = kind.mapping(HDFS);
            let objects = objects::wait(&fields, "path", Match::Glob, objects::absolute_path);
            Sensor::WaitHdfs { conn: fields.required("conn", Field::fixed_text), objects }
        }
        "wait_sql" => {
            let fields = kind.mapping(SQL);
            let met_when = fields.optional("met_when", Field::choice).unwrap_or(MetWhen::FirstCell);
            Sensor::WaitSql { sql: sql::query(&fields), met_when }
        }
        "wait_http" => Sensor::WaitHttp(http::checked_request(kind)),
        "wait_time" => Sensor::WaitTime(time(kind)?),
        "wait_task" => other_dag::wait_task(kind),
        "wait_airflow" => other_dag::wait_airflow(kind),
        _ => Sensor::WaitDataset(dataset(kind)),
    })
}

fn time(kind: Field) -> Option<TimeWait> {
    let fields = kind.mapping(TIME);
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

fn dataset(kind: Field) -> DatasetWait {
    let fields = kind.mapping_or("dataset", DATASET);
    let name = |field: Field| {
        if field.is_template() {
            return field.template();
        }
        let name = field.dataset_name()?;
        field.mention(Mention::Needs(Thing::Dataset, name.as_name().clone()));
        Some(Template::from(&*name))
    };
    DatasetWait {
        dataset: fields.required("dataset", name),
        partition: fields.optional("partition", Field::template),
        newer_than: fields.optional("newer_than", Field::instant_or_age),
    }
}
