//! The kinds of task that talk to a database.

use pitot_model::ObjectStore;
use pitot_model::definition::{CopySource, FileFormat, Match, ObjectSource, SqlCheck, SqlCopy, SqlQuery};
use pitot_model::text::{JsonTemplate, Template};
use serde_json::{Value, json};

use super::objects;
use crate::read::{Field, Fields};
use crate::report::Diagnostic;
use crate::schema::{Definitions, Key, Keys, Shape, Type};

pub const CONN: Key = Key::new("conn", Type::Text, "A PostgreSQL, MySQL or SQLite connection.").required();
/// The keys that [`query`] reads.
pub const QUERY: Keys = Keys::List(&[
    CONN,
    Key::new("query", Type::Text, "The SQL, as a template."),
    Key::new("file", Type::Text, "A file that holds the SQL, in place of `query`."),
    Key::new(
        "parameters",
        Type::Custom(parameters_schema),
        "A list for `?`, `%s` or `$1`; a mapping for `:name` or `%(name)s`.",
    ),
]);
pub const SQL: Shape = Shape::new("sql", &[QUERY]);
pub const CHECK: Shape = Shape::new("sqlCheck", &[QUERY, Keys::List(CHECK_KEYS)]);
const CHECK_KEYS: &[Key] = &[
    Key::new("equals", Type::Text, "Passes when the first cell has this value."),
    Key::new("min", Type::Text, "The least that the first cell may be."),
    Key::new("max", Type::Text, "The most that the first cell may be."),
    Key::new("no_rows", Type::Flag, "Passes when the query returns no rows."),
];

pub const COPY: Shape = Shape::new("sqlCopy", &[Keys::List(COPY_KEYS)]);
const COPY_KEYS: &[Key] = &[
    Key::new(
        "from",
        Type::Custom(source_schema),
        "The source: the keys of `sql`, or a store such as `s3` and its keys.",
    )
    .required(),
    Key::new("to", Type::Mapping(&TO), "The table to fill.").required(),
];
const S3_URL: Key = Key::new("s3", Type::Text, "An `s3://` URL.");
const GCS_URL: Key = Key::new("gcs", Type::Text, "A `gs://` URL.");
const AZURE_URL: Key = Key::new("azure", Type::Text, "A URL such as `az://container/key`.");
/// A source without a store. The table still lists the stores, so that the help for a misspelt key can offer them.
const FROM_QUERY: Shape = Shape::new("copyFromQuery", &[QUERY, Keys::List(&[S3_URL, GCS_URL, AZURE_URL])]);
const FROM_S3: Shape = Shape::new("copyFromS3", &[Keys::List(&[S3_URL]), Keys::List(OBJECT_KEYS)]);
const FROM_GCS: Shape = Shape::new("copyFromGcs", &[Keys::List(&[GCS_URL]), Keys::List(OBJECT_KEYS)]);
const FROM_AZURE: Shape = Shape::new("copyFromAzure", &[Keys::List(&[AZURE_URL]), Keys::List(OBJECT_KEYS)]);
const OBJECT_KEYS: &[Key] = &[
    objects::STORE_CONN,
    objects::MATCH_KEY,
    Key::new("format", Type::choice::<FileFormat>("format"), "Default: by each key's extension."),
    Key::new("delimiter", Type::Text, "One ASCII character. Default: a comma."),
    Key::new("header", Type::Flag, "Whether a CSV file's first row names its columns. Default: true."),
];
const TO: Shape = Shape::new("copyTo", &[Keys::List(TO_KEYS)]);
const TO_KEYS: &[Key] = &[
    Key::new("conn", Type::Text, "The database's connection.").required(),
    Key::new("table", Type::Text, "`table` or `schema.table`, which must exist.").required(),
    Key::new("columns", Type::Texts, "The columns to fill. Default: the source's, by name."),
    Key::new("before", Type::Text, "Statements that run first, in the same transaction."),
];

fn parameters_schema(definitions: &mut Definitions) -> Value {
    let mapping = definitions.schema_of(Type::MappingTemplate);
    json!({"anyOf": [mapping, {"type": "array"}]})
}

fn source_schema(definitions: &mut Definitions) -> Value {
    let mut schema = definitions.schema_of(Type::Mapping(&SQL));
    for (key, shape) in [("azure", &FROM_AZURE), ("gcs", &FROM_GCS), ("s3", &FROM_S3)] {
        let from_store = definitions.schema_of(Type::Mapping(shape));
        schema = json!({"if": {"required": [key]}, "then": from_store, "else": schema});
    }
    schema
}

pub fn query(fields: &Fields) -> SqlQuery {
    let text = |field: Field| if field.key == "file" { field.template_file() } else { inline(field) };
    SqlQuery {
        conn: fields.required("conn", Field::fixed_name),
        query: fields.exactly_one(&["query", "file"]).and_then(text).unwrap_or_default(),
        parameters: fields.optional("parameters", parameters),
    }
}

fn inline(field: Field) -> Option<Template> {
    match field.template()? {
        Template(text) if text.ends_with(".sql") && !text.contains(char::is_whitespace) => {
            field.fail(Diagnostic::new("`query` holds a file's name").help("use `file` in place of `query`"))
        }
        query => Some(query),
    }
}

fn parameters(field: Field) -> Option<JsonTemplate> {
    match field.is_list() || field.is_mapping() || field.is_template() {
        true => field.json_template(),
        false => field.expected("a list or a mapping"),
    }
}

pub fn check(field: Field) -> SqlCheck {
    let fields = field.mapping(&CHECK);
    let bound = |key| fields.optional(key, |bound| bound.written().and_then(|_| bound.json_template()));
    let check = SqlCheck {
        sql: query(&fields),
        equals: bound("equals"),
        min: bound("min"),
        max: bound("max"),
        no_rows: fields.or_default("no_rows", Field::flag),
    };
    let number = |bound: &Option<JsonTemplate>| bound.as_ref()?.0.as_f64();
    if number(&check.min).zip(number(&check.max)).is_some_and(|(min, max)| min > max) {
        field.key_error(Diagnostic::new("`min` is above `max`, so the check can never pass"));
    }
    if check.no_rows {
        fields.at_most_one(&["no_rows", "equals", "min", "max"]);
    }
    check
}

pub fn copy(field: Field) -> Option<SqlCopy> {
    let fields = field.mapping(&COPY);
    let from = fields.required("from", |from| Some(Some(source(from))));
    fields.need(&["to"]);
    let to = fields.get("to")?.mapping(&TO);
    Some(SqlCopy {
        conn: to.required("conn", Field::fixed_name),
        table: to.required("table", Field::template),
        columns: to.or_default("columns", |columns| columns.each(Field::fixed_text)),
        before: to.optional("before", Field::template),
        from: from?,
    })
}

fn source(from: Field) -> CopySource {
    if from.peek("s3").is_some() {
        CopySource::S3(object_source(ObjectStore::S3, &from.mapping(&FROM_S3)))
    } else if from.peek("gcs").is_some() {
        CopySource::Gcs(object_source(ObjectStore::Gcs, &from.mapping(&FROM_GCS)))
    } else if from.peek("azure").is_some() {
        CopySource::Azure(object_source(ObjectStore::Azure, &from.mapping(&FROM_AZURE)))
    } else {
        CopySource::Query(query(&from.mapping(&FROM_QUERY)))
    }
}

fn object_source(store: ObjectStore, fields: &Fields) -> ObjectSource {
    let matching = fields.optional("match", Field::choice).unwrap_or(Match::Exact);
    ObjectSource {
        conn: fields.optional("conn", Field::fixed_name),
        key: fields.required(store.name(), |key| objects::url(key, store, None, matching)),
        matching,
        format: fields.optional("format", Field::choice),
        delimiter: fields.optional("delimiter", delimiter).unwrap_or(','),
        header: fields.optional("header", Field::flag).unwrap_or(true),
    }
}

fn delimiter(field: Field) -> Option<char> {
    match field.written()?.as_bytes() {
        br"\t" => Some('\t'),
        [byte] if !b"\"\r\n".contains(byte) => Some(char::from(*byte)),
        _ => field.expected("one ASCII character other than a quote or a line end"),
    }
}
