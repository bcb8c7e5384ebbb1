//! The kinds of task that talk to a database.

use pitot_model::definition::{CopySource, Match, SqlCheck, SqlCopy, SqlQuery};
use pitot_model::text::{JsonTemplate, Template};

use super::objects;
use crate::read::{Field, Fields, Shape};
use crate::report::Diagnostic;

pub const QUERY: &[&str] = &["conn", "query", "file", "parameters"];
const CHECK: Shape = &[QUERY, &["equals", "min", "max", "no_rows"]];
const COPY: Shape = &[&["from", "to"]];
const FROM_S3: Shape = &[&["s3", "conn", "match", "format", "delimiter", "header"]];
const TO: Shape = &[&["conn", "table", "columns", "before"]];

pub fn query(fields: &Fields) -> SqlQuery {
    let text = |field: Field| if field.key == "file" { field.template_file() } else { inline(field) };
    SqlQuery {
        conn: fields.required("conn", Field::fixed_text),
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
    let fields = field.mapping(CHECK);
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
    let fields = field.mapping(COPY);
    let from = fields.required("from", |from| Some(Some(source(from))));
    fields.need(&["to"]);
    let to = fields.get("to")?.mapping(TO);
    Some(SqlCopy {
        conn: to.required("conn", Field::fixed_text),
        table: to.required("table", Field::template),
        columns: to.or_default("columns", |columns| columns.each(Field::fixed_text)),
        before: to.optional("before", Field::template),
        from: from?,
    })
}

fn source(from: Field) -> CopySource {
    if from.peek("s3").is_none() {
        return CopySource::Query(query(&from.mapping(&[QUERY, &["s3"]])));
    }
    let fields = from.mapping(FROM_S3);
    let matching = fields.optional("match", Field::choice).unwrap_or(Match::Exact);
    CopySource::S3 {
        conn: fields.optional("conn", Field::fixed_text),
        key: fields.required("s3", |key| objects::s3_url(key, None, matching)),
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
