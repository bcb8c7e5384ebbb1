//! The `sql` operator, which runs statements in one transaction.

use pitot_connect::{Database, Executed, Row, Statement};
use pitot_model::definition::SqlQuery;
use pitot_model::limits::MAPPED_INSTANCES;
use serde_json::Value;

use super::{Job, Result};

pub async fn run(job: &Job<'_>, query: &SqlQuery) -> Result<Value> {
    let (database, statement) = prepare(job, query).await?;
    let mut transaction = database.begin().await?;
    let Executed { rows, is_cut, affected } = transaction.execute(&statement).await?;
    transaction.commit().await?;
    job.log.note(format!("Committed; rows changed: {affected}")).await;
    let output = match &rows[..] {
        rows if job.context.task().decides.is_some() => decision(rows),
        // Downstream tasks would mistake a part of the rows for all of them.
        _ if is_cut => {
            job.no_output(format!("the result has more than {MAPPED_INSTANCES} rows, or is too large")).await
        }
        rows => rows.iter().map(Row::to_object).collect(),
    };
    Ok(job.if_it_fits("the result", output).await)
}

/// Returns the value on which a branch decides: the first cell or, from several rows, the list of their first cells.
fn decision(rows: &[Row]) -> Value {
    let first_cell = |row: &Row| row.values.first().cloned().unwrap_or_default();
    if let [row] = rows { first_cell(row) } else { rows.iter().map(first_cell).collect() }
}

/// Renders a query for its database, and logs it.
pub async fn prepare(job: &Job<'_>, query: &SqlQuery) -> Result<(Database, Statement)> {
    let database = job.clients().sql(&query.conn).await?;
    let statement = Statement::of(query, &job.scope, database.dialect())?;
    job.log.note(format!("On {}: {statement}", query.conn)).await;
    Ok((database, statement))
}
