//! `sql`: statements in one transaction.

use pitot_connect::{Database, Executed, Row, Statement};
use pitot_core::definition::SqlQuery;
use pitot_core::limits::OUTPUT_BYTES;
use serde_json::Value;

use super::{Job, Result};

/// As many as a transaction gives back.
const OUTPUT_ROWS: usize = 1_000;

pub async fn run(job: &Job<'_>, query: &SqlQuery) -> Result<Value> {
    let (database, statement) = prepare(job, query).await?;
    let mut transaction = database.begin().await?;
    let Executed { mut rows, affected } = transaction.execute(&statement).await?;
    transaction.commit().await?;
    job.log.note(format!("Committed; rows changed: {affected}")).await;
    let output = match &mut rows[..] {
        [Row { values, .. }] if values.len() == 1 => values.remove(0),
        _ => {
            let kept = rows_that_fit(&rows);
            if kept.len() < rows.len() || kept.len() == OUTPUT_ROWS {
                job.log.note(format!("The output holds only the first {} rows", kept.len())).await;
            }
            kept.into()
        }
    };
    Ok(job.if_it_fits("the result", output).await)
}

/// Renders a query for its database, and logs it.
pub async fn prepare(job: &Job<'_>, query: &SqlQuery) -> Result<(Database, Statement)> {
    let database = job.clients().sql(&query.conn).await?;
    let parameters = query.parameters.as_ref().map(|parameters| job.scope.json(parameters)).transpose()?;
    let statement = Statement::new(&job.scope.pieces(&query.query)?, parameters.as_ref(), database.dialect())?;
    job.log.note(format!("On {}: {statement}", query.conn)).await;
    Ok((database, statement))
}

fn rows_that_fit(rows: &[Row]) -> Vec<Value> {
    let mut bytes = "[".len();
    let fits = |row: &Value| {
        bytes += row.to_string().len() + ",".len();
        bytes <= OUTPUT_BYTES
    };
    rows.iter().map(|row| Value::Object(row.to_object())).take_while(fits).collect()
}
