//! A `dataset:` document.

use std::time::Duration;

use pitot_model::DatasetName;
use pitot_model::definition::{Cursor, Dataset, Existing, Match, ObjectFilter, SqlWatch, Watch, WatchSource};
use pitot_model::pattern;
use regex::Regex;

use crate::across::Thing;
use crate::data::claim_in_yaml;
use crate::read::{Field, Fields, Language, Shape};
use crate::report::Diagnostic;
use crate::task::{self, http, objects};

const DATASET: Shape = &[&["dataset", "description", "watch", "freshness", "on_late", "for_each"]];
const SOURCES: &[&str] = &["s3", "file", "sql", "http"];
pub const WATCH: Shape = &[SOURCES, &["poke_interval", "partition", "existing"]];
const FILTER: &[&str] = &["match", "exclude", "exclude_staging", "min_size"];
const S3: Shape = &[&["key", "bucket", "conn", "sqs"], FILTER];
const FILE: Shape = &[&["path", "quiet_for"], FILTER];
const SQL: Shape = &[&["conn", "query", "table", "cursor", "key", "lookback", "partition_column", "listen"]];
const HTTP: Shape = &[http::REQUEST, &["value"]];

const DEFAULT_POKE_INTERVAL: Duration = Duration::from_secs(30);
const DEFAULT_QUIET_FOR: Duration = Duration::from_secs(1);
const DEFAULT_LOOKBACK: Duration = Duration::from_secs(600);

pub fn read(document: Field) -> Option<Dataset> {
    let fields = document.titled_mapping("a dataset", DATASET);
    if fields.get("freshness").is_none() {
        fields.refuse_without("freshness", &["on_late"]);
    }
    Some(Dataset {
        folder: document.reader.folder.clone(),
        description: fields.optional("description", task::prose),
        watch: fields.optional("watch", watch),
        freshness: fields.optional("freshness", Field::duration),
        on_late: fields.or_default("on_late", task::alert_senders),
        name: fields.required("dataset", |name| {
            Some(name.define(Thing::Dataset, name.dataset_name()?.as_name().clone()).map(DatasetName::from))
        })?,
    })
}

fn watch(field: Field) -> Option<Watch> {
    let fields = field.mapping(WATCH);
    Some(Watch {
        poke_interval: fields.optional("poke_interval", Field::poke_interval).unwrap_or(DEFAULT_POKE_INTERVAL),
        partition: fields.optional("partition", partition),
        existing: fields.optional("existing", Field::choice).unwrap_or(Existing::Skip),
        source: source(fields.exactly_one(SOURCES)?)?,
    })
}

fn source(field: Field) -> Option<WatchSource> {
    match field.key {
        "s3" => s3(&field.mapping_or("key", S3)),
        "file" => {
            let fields = field.mapping_or("path", FILE);
            let path = fields.required("path", Field::fixed_text);
            let quiet_for = fields.optional("quiet_for", Field::delay).unwrap_or(DEFAULT_QUIET_FOR);
            let objects = filter(&fields, "path", &path, Match::Glob)?;
            // A path that is missing or wrong has been reported, and an empty one stands in for it.
            let written = fields.get("path").filter(|field| !path.is_empty() || field.node.text() == Some(""))?;
            claim_in_yaml(written, &objects.path, objects.matching);
            Some(WatchSource::File { objects, quiet_for })
        }
        "sql" => Some(WatchSource::Sql(sql(&field.mapping(SQL)))),
        _ => {
            let fields = field.mapping_or("url", HTTP);
            let value = fields.optional("value", |value| value.fixed_text().and_then(|_| value.reply_expression()));
            Some(WatchSource::Http { request: http::request(&fields), value: value.map(|value| value.0) })
        }
    }
}

fn s3(fields: &Fields) -> Option<WatchSource> {
    let bucket = fields.optional("bucket", Field::fixed_text);
    let (bucket, key) = fields.required("key", |field| {
        let url = objects::join_s3_url(field, bucket.as_deref(), field.fixed_text()?)?;
        objects::split(field, &url).map(|(bucket, key)| (bucket.to_owned(), key.to_owned()))
    });
    let queue_url = |text: &str| (text.starts_with("https://") || text.starts_with("http://")).then(|| text.to_owned());
    Some(WatchSource::S3 {
        conn: fields.optional("conn", Field::fixed_text),
        bucket,
        sqs: fields.optional("sqs", |queue| queue.parsed("the queue's URL", queue_url)),
        objects: filter(fields, "key", &key, Match::Exact)?,
    })
}

/// `path` is what `key` holds, less any bucket.
fn filter(fields: &Fields, key: &str, path: &str, usual: Match) -> Option<ObjectFilter> {
    let matching = fields.optional("match", Field::choice).unwrap_or(usual);
    let exclusion = |glob: Field| glob.fixed_text().filter(|text| objects::check_exclusion(glob, text).is_some());
    let is_folder = path.is_empty() || path.ends_with('/');
    let (whole_path, whole_matching) = match matching {
        Match::Exact | Match::Glob if is_folder => {
            let folder = if matching == Match::Exact { pattern::escape(path, Match::Glob) } else { path.to_owned() };
            (folder + "**", Match::Glob)
        }
        Match::Wildcard if path.is_empty() => ("*".to_owned(), matching),
        _ => (path.to_owned(), matching),
    };
    let filter = ObjectFilter {
        path: whole_path,
        matching: whole_matching,
        exclude: fields.or_default("exclude", |globs| globs.each(exclusion)),
        exclude_staging: fields.optional("exclude_staging", Field::flag).unwrap_or(true),
        min_size: fields.or_default("min_size", Field::size),
    };
    objects::check_pattern(fields.get(key)?, path, matching).map(|()| filter)
}

fn sql(fields: &Fields) -> SqlWatch {
    let text = |key| fields.optional(key, Field::fixed_text);
    let query = |field: Field| match field.fixed_text()? {
        table if field.key == "table" => Some(format!("select * from {table}")),
        query => Some(query),
    };
    if fields.get("cursor").is_none() {
        fields.refuse_without("cursor", &["table", "key", "lookback"]);
    }
    SqlWatch {
        conn: fields.required("conn", Field::fixed_text),
        query: fields.exactly_one(&["query", "table"]).and_then(query).unwrap_or_default(),
        cursor: text("cursor").map(|column| Cursor {
            column,
            key: fields.or_default("key", |columns| columns.each(Field::fixed_text)),
            lookback: fields.optional("lookback", Field::delay).unwrap_or(DEFAULT_LOOKBACK),
        }),
        partition_column: text("partition_column"),
        listen: text("listen"),
    }
}

fn partition(field: Field) -> Option<String> {
    let pattern = field.fixed_text()?;
    let compiled = field.reader.compile_once(Language::Regex, &pattern, || match Regex::new(&pattern) {
        Ok(regex) if regex.captures_len() > 1 => Ok(()),
        Ok(_) => Err(Diagnostic::new("the `partition` pattern has no group")
            .help(r"put brackets around the part that is the partition, as in 'dt=(\d{4}-\d\d-\d\d)'")),
        Err(error) => {
            // The lines before the last draw the pattern.
            let text = error.to_string();
            let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Err(Diagnostic::new(format!("bad pattern in `partition`: {cause}")))
        }
    });
    field.check(compiled).map(|()| pattern)
}
