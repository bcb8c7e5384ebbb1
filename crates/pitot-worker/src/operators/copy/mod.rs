//! The `sql_copy` operator, which streams rows into a table in one transaction.

mod columns;
mod csv;
mod csv_fields;
mod download;
mod json_lines;
mod loader;
mod objects;
mod records;

use futures::TryStreamExt;
use loader::Loader;
use pitot_connect::{Dialect, Statement};
use pitot_model::ObjectStore;
use pitot_model::definition::{CopySource, SqlCopy, SqlQuery};
use pitot_model::text::{Piece, join};
use serde_json::{Value, json};

use super::{Job, Result, sql};

pub async fn run(job: &Job<'_>, copy: &SqlCopy) -> Result<Value> {
    let database = job.clients().sql(&copy.conn).await?;
    let pieces = job.scope.pieces(&copy.table)?;
    let mut transaction = database.begin().await?;
    if database.dialect() == Dialect::Postgres {
        // The server's own order says nothing about the source. So 01/02/2026 is refused, unless `before` chooses one.
        transaction.execute(&Statement::plain("SET LOCAL datestyle TO YMD", Dialect::Postgres)?).await?;
    }
    if let Some(before) = &copy.before {
        let statement = Statement::new(&job.scope.pieces(before)?, None, database.dialect())?;
        job.log.note(format!("On {}: {statement}", copy.conn)).await;
        transaction.execute(&statement).await.map_err(|fault| fault.context("before"))?;
    }
    let unit = if matches!(copy.from, CopySource::Query(_)) { "row" } else { "line" };
    let mut loader = Loader::open(transaction, &table_name(&pieces), unit).await?;
    let objects = match &copy.from {
        CopySource::Query(query) => {
            from_query(job, query, &copy.columns, &mut loader).await?;
            None
        }
        CopySource::S3(source) => Some(objects::copy(job, ObjectStore::S3, source, &copy.columns, &mut loader).await?),
        CopySource::Gcs(source) => {
            Some(objects::copy(job, ObjectStore::Gcs, source, &copy.columns, &mut loader).await?)
        }
        CopySource::Azure(source) => {
            Some(objects::copy(job, ObjectStore::Azure, source, &copy.columns, &mut loader).await?)
        }
    };
    let rows = loader.commit().await?;
    job.log.note(format!("Committed; rows copied into {}: {rows}", join(&pieces, str::to_owned))).await;
    Ok(objects.map_or_else(|| json!({"rows": rows}), |objects| json!({"rows": rows, "objects": objects})))
}

async fn from_query(job: &Job<'_>, query: &SqlQuery, wanted: &[String], loader: &mut Loader) -> Result<()> {
    let (database, statement) = sql::prepare(job, query).await?;
    let mut rows = database.stream_cells(&statement);
    let mut selection = None;
    let mut number = 0;
    while let Some(row) = rows.try_next().await.map_err(|fault| fault.context(format_args!("on {}", query.conn)))? {
        let selection = match &selection {
            Some(selection) => selection,
            None => {
                let found = columns::Selection::new(&row.columns, wanted)?;
                loader.use_columns(&found.names).await?;
                selection.insert(found)
            }
        };
        number += 1;
        loader.add(number, selection.pick(row.cells)).await?;
    }
    Ok(loader.flush().await?)
}

/// Quotes each part of `schema.table`, so that a dot or quote in outside text is only part of a name.
fn table_name(pieces: &[Piece]) -> String {
    if pieces.iter().all(|piece| matches!(piece, Piece::Own(_))) {
        return join(pieces, str::to_owned);
    }
    let mut name = String::new();
    let mut is_quoted = false;
    for piece in pieces {
        match piece {
            Piece::Outside { text, .. } => name += &text.replace('"', "\"\""),
            Piece::Own(text) => {
                for letter in text.chars() {
                    match letter {
                        '"' | '`' => is_quoted = !is_quoted,
                        '.' if !is_quoted => name += "\".\"",
                        _ => name.push(letter),
                    }
                }
            }
        }
    }
    format!("\"{name}\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_stays_within_one_name() {
        let named = |before: &str, text: &str, after: &str| {
            let outside = Piece::Outside { text: text.into(), value: Value::Null };
            table_name(&[Piece::Own(before.into()), outside, Piece::Own(after.into())])
        };
        assert_eq!(named("stage.t_", r#"a"."b"#, ""), r#""stage"."t_a"".""b""#);
        assert_eq!(named("\"a.b\".`", "c.d", "`"), r#""a.b"."c.d""#);
    }
}
