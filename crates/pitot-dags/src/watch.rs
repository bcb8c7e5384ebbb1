//! Reads a dataset's `watch`.

use std::time::Duration;

use pitot_model::definition::{Cursor, Existing, Match, ObjectFilter, SqlWatch, Watch, WatchSource};
use pitot_model::{ObjectStore, pattern};
use regex::Regex;
use strum::{EnumString, VariantNames};

use crate::data::claim_in_yaml;
use crate::read::{Field, Fields, Language};
use crate::report::Diagnostic;
use crate::schema::{Key, KeyEnum, Keys, Shape, Type};
use crate::task::{http, objects, sql};

/// The keys that name a watch's source. A new source needs a variant, a key table and an arm in [`source`].
#[derive(Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum WatchKind {
    S3,
    Gcs,
    Azure,
    File,
    Sql,
    Http,
}

impl KeyEnum for WatchKind {
    fn describe(self) -> (Type, &'static str) {
        match self {
            Self::S3 => (
                Type::Mapping(&S3),
                "An event for each new or overwritten object: `s3://bucket/prefix/`, or a mapping.",
            ),
            Self::Gcs => (
                Type::Mapping(&GCS),
                "An event for each new or overwritten object in GCS: `gs://bucket/prefix/`, or a mapping.",
            ),
            Self::Azure => (
                Type::Mapping(&AZURE),
                "An event for each new or overwritten blob in Azure: `az://container/prefix/`, or a mapping.",
            ),
            Self::File => (Type::Mapping(&FILE), "An event for each new or changed file: a glob, or a mapping."),
            Self::Sql => (Type::Mapping(&SQL), "An event for each new row, or each change of the first row."),
            Self::Http => {
                (Type::Mapping(&HTTP), "An event for each change of a value in the reply: a URL, or a mapping.")
            }
        }
    }
}

pub const WATCH: Shape = Shape::new("watch", &[Keys::of::<WatchKind>(), Keys::List(WATCH_KEYS)]);
const WATCH_KEYS: &[Key] = &[
    Key::new("poke_interval", Type::Duration, "The time between checks. Default: 30s."),
    Key::new("partition", Type::Text, "A regular expression whose first group is the event's partition."),
    Key::new(
        "existing",
        Type::choice::<Existing>("existing"),
        "`emit` also gives events for what was there before the watch. Default: skip.",
    ),
];

const S3: Shape = Shape::new("watchS3", &[Keys::List(BUCKET_KEYS), Keys::List(&[SQS]), FILTER]).or_scalar("key");
const GCS: Shape = Shape::new("watchGcs", &[Keys::List(BUCKET_KEYS), FILTER]).or_scalar("key");
const AZURE: Shape = Shape { name: "watchAzure", ..GCS };
const SQS: Key = Key::new("sqs", Type::Text, "The URL of an SQS queue that receives the bucket's notifications.");
const BUCKET_KEYS: &[Key] = &[
    Key::new("key", Type::Text, "A URL, or a plain key with `bucket`. A final `/` means everything below.").required(),
    objects::BUCKET,
    objects::STORE_CONN,
    objects::MATCH_KEY,
];
const FILE: Shape = Shape::new("watchFile", &[Keys::List(FILE_KEYS), FILTER]).or_scalar("path");
const FILE_KEYS: &[Key] = &[
    Key::new("path", Type::Text, "Relative to this file's folder unless absolute. A final `/` means everything below.")
        .required(),
    Key::new("quiet_for", Type::Duration, "How long a file must have stayed the same. Default: 1s."),
    objects::MATCH_PATH,
];
const FILTER: Keys = Keys::List(&[
    objects::EXCLUDE,
    Key::new(
        "exclude_staging",
        Type::Flag,
        "Also leave out what tools write while they stage their files. Default: true.",
    ),
    objects::MIN_SIZE,
]);
const SQL: Shape = Shape::new("watchSql", &[Keys::List(SQL_KEYS)]);
const SQL_KEYS: &[Key] = &[
    sql::CONN,
    Key::new("query", Type::Text, "The query."),
    Key::new("table", Type::Text, "A table to read in place of `query`; it needs a `cursor`."),
    Key::new("cursor", Type::Text, "A column that grows as rows are added."),
    Key::new("key", Type::Texts, "The columns that, with the cursor, tell rows apart. Default: all."),
    Key::new("lookback", Type::Duration, "How long a row may take to commit after a later one was seen. Default: 10m."),
    Key::new("partition_column", Type::Text, "The column that gives the event's partition."),
    Key::new("listen", Type::Text, "A PostgreSQL channel whose notifications prompt a check."),
];
const HTTP: Shape = Shape::new("watchHttp", &[http::REQUEST, Keys::List(HTTP_KEYS)]).or_scalar("url");
const HTTP_KEYS: &[Key] = &[Key::new(
    "value",
    Type::Text,
    "A Jinja expression, without braces, over the reply. Default: the ETag, else the body.",
)];

const DEFAULT_POKE_INTERVAL: Duration = Duration::from_secs(30);
const DEFAULT_QUIET_FOR: Duration = Duration::from_secs(1);
const DEFAULT_LOOKBACK: Duration = Duration::from_secs(600);

pub fn read(field: Field) -> Option<Watch> {
    let fields = field.mapping(&WATCH);
    Some(Watch {
        poke_interval: fields.optional("poke_interval", Field::poke_interval).unwrap_or(DEFAULT_POKE_INTERVAL),
        partition: fields.optional("partition", partition),
        existing: fields.optional("existing", Field::choice).unwrap_or(Existing::Skip),
        source: source(fields.exactly_one(WatchKind::VARIANTS)?)?,
    })
}

fn source(field: Field) -> Option<WatchSource> {
    match field.key.parse::<WatchKind>().ok()? {
        WatchKind::S3 => s3(&field.mapping(&S3)),
        WatchKind::Gcs => {
            let (conn, bucket, objects) = in_bucket(ObjectStore::Gcs, &field.mapping(&GCS))?;
            Some(WatchSource::Gcs { conn, bucket, objects })
        }
        WatchKind::Azure => {
            let (conn, bucket, objects) = in_bucket(ObjectStore::Azure, &field.mapping(&AZURE))?;
            Some(WatchSource::Azure { conn, bucket, objects })
        }
        WatchKind::File => file(&field.mapping(&FILE)),
        WatchKind::Sql => Some(WatchSource::Sql(sql_watch(&field.mapping(&SQL)))),
        WatchKind::Http => Some(http_watch(&field.mapping(&HTTP))),
    }
}

fn file(fields: &Fields) -> Option<WatchSource> {
    let path = fields.required("path", Field::fixed_text);
    let quiet_for = fields.optional("quiet_for", Field::delay).unwrap_or(DEFAULT_QUIET_FOR);
    let objects = filter(fields, "path", &path, Match::Glob)?;
    // A path that is missing or wrong has been reported, and an empty one stands in for it.
    let written = fields.get("path").filter(|field| !path.is_empty() || field.node.text() == Some(""))?;
    claim_in_yaml(written, &objects.path, objects.matching);
    Some(WatchSource::File { objects, quiet_for })
}

fn http_watch(fields: &Fields) -> WatchSource {
    let value = fields.optional("value", |value| value.fixed_text().and_then(|_| value.reply_expression()));
    WatchSource::Http { request: http::request(fields), value: value.map(|value| value.0) }
}

fn s3(fields: &Fields) -> Option<WatchSource> {
    let queue_url = |text: &str| (text.starts_with("https://") || text.starts_with("http://")).then(|| text.to_owned());
    let sqs = fields.optional("sqs", |queue| queue.parsed("the queue's URL", queue_url));
    let (conn, bucket, objects) = in_bucket(ObjectStore::S3, fields)?;
    Some(WatchSource::S3 { conn, bucket, objects, sqs })
}

/// Reads the connection, the bucket and the objects of a watch of a bucket.
fn in_bucket(store: ObjectStore, fields: &Fields) -> Option<(Option<String>, String, ObjectFilter)> {
    let bucket = fields.optional("bucket", Field::fixed_text);
    let (bucket, key) = fields.required("key", |field| {
        let url = objects::join_url(field, store, bucket.as_deref(), field.fixed_text()?)?;
        objects::split(field, store, &url).map(|(bucket, key)| (bucket.to_owned(), key.to_owned()))
    });
    let conn = fields.optional("conn", Field::fixed_name);
    Some((conn, bucket, filter(fields, "key", &key, Match::Exact)?))
}

/// Reads which objects or files a watch matches. `path` is the value of `key`, without any bucket.
fn filter(fields: &Fields, key: &str, path: &str, default: Match) -> Option<ObjectFilter> {
    let matching = fields.optional("match", Field::choice).unwrap_or(default);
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

fn sql_watch(fields: &Fields) -> SqlWatch {
    let text = |key| fields.optional(key, Field::fixed_text);
    let query = |field: Field| match field.fixed_text()? {
        table if field.key == "table" => Some(format!("select * from {table}")),
        query => Some(query),
    };
    if fields.get("cursor").is_none() {
        fields.refuse_without("cursor", &["table", "key", "lookback"]);
    }
    SqlWatch {
        conn: fields.required("conn", Field::fixed_name),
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
            // Only the error's last line names the cause. The lines before it draw the pattern.
            let text = error.to_string();
            let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Err(Diagnostic::new(format!("bad pattern in `partition`: {cause}")))
        }
    });
    field.check(compiled).map(|()| pattern)
}
