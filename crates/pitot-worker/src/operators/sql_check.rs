//! The `sql_check` operator, which fails unless a query's result passes a test.

use std::cmp::Ordering;

use chrono_tz::Tz;
use futures::{StreamExt, TryStreamExt};
use pitot_connect::Row;
use pitot_model::definition::SqlCheck;
use pitot_model::text::is_truthy;
use pitot_model::time;
use serde_json::Value;

use super::{Job, Result, sql};

/// How many rows a failure of `no_rows` shows.
const SAMPLE_ROWS: usize = 5;

#[derive(Clone, Copy)]
enum Bound {
    Equals,
    Min,
    Max,
}

pub async fn run(job: &Job<'_>, check: &SqlCheck) -> Result<Value> {
    let mut bounds = Vec::new();
    for (bound, template) in [(Bound::Equals, &check.equals), (Bound::Min, &check.min), (Bound::Max, &check.max)] {
        if let Some(template) = template {
            bounds.push((bound, job.scope.json(template)?));
        }
    }
    let (database, statement) = sql::prepare(job, &check.sql).await?;
    let rows: Vec<Row> = database.stream(&statement).take(SAMPLE_ROWS).try_collect().await?;
    let output = evaluate(&rows, check.no_rows, &bounds).map_err(|cause| format!("the check failed: {cause}"))?;
    job.log.note(format!("The check passed with {output}")).await;
    Ok(job.if_it_fits("the result", output).await)
}

/// Returns the result that passed, in the form of a `sql` task's output, or else why the check failed.
fn evaluate(rows: &[Row], no_rows: bool, bounds: &[(Bound, Value)]) -> std::result::Result<Value, String> {
    let Some(row) = rows.first() else {
        return if no_rows { Ok(Value::Array(Vec::new())) } else { Err("the query returned no rows".to_owned()) };
    };
    if no_rows {
        return Err(format!("the query returned rows, first {}", Value::from_iter(rows.iter().map(Row::to_object))));
    }
    let mut cells = row.columns.iter().zip(&row.values);
    if bounds.is_empty() {
        let false_cells = cells.filter(|(_, cell)| !is_truthy(cell)).map(|(name, cell)| format!("{name} is {cell}"));
        return match (&Vec::from_iter(false_cells)[..], &row.values[..]) {
            ([], [cell]) => Ok(cell.clone()),
            ([], _) => Ok(Value::from_iter([row.to_object()])),
            (false_cells, _) => Err(false_cells.join(", ")),
        };
    }
    let (name, cell) = cells.next().ok_or("the query returned no columns")?;
    for (bound, value) in bounds {
        let (holds, wanted) = match bound {
            Bound::Equals => (cell == value || compare(cell, value).is_some_and(Ordering::is_eq), "equal"),
            Bound::Min => (compare(cell, value).is_some_and(Ordering::is_ge), "be at least"),
            Bound::Max => (compare(cell, value).is_some_and(Ordering::is_le), "be at most"),
        };
        if !holds {
            return Err(format!("{name} is {cell}, but must {wanted} {value}"));
        }
    }
    Ok(cell.clone())
}

/// Compares two values as numbers if both are or spell one, else as instants, else as text. Returns `None` for null,
/// and for a number and a word.
fn compare(cell: &Value, bound: &Value) -> Option<Ordering> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(u8::from(*flag).to_string()),
        _ => None,
    };
    let a = text(cell)?;
    let b = text(bound)?;
    if let (Ok(a), Ok(b)) = (a.parse::<i128>(), b.parse::<i128>()) {
        return Some(a.cmp(&b));
    }
    if let (Ok(a), Ok(b)) = (a.parse::<f64>(), b.parse::<f64>()) {
        return a.partial_cmp(&b);
    }
    if let (Ok(a), Ok(b)) = (time::parse(&a, Tz::UTC), time::parse(&b, Tz::UTC)) {
        return Some(a.cmp(&b));
    }
    (cell.is_string() && bound.is_string()).then(|| a.cmp(&b))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(values: Value) -> [Row; 1] {
        [Row { columns: ["a", "b"].map(String::from).into(), values: serde_json::from_value(values).unwrap() }]
    }

    #[test]
    fn a_failure_names_the_value_and_the_bound() {
        let bounds = [(Bound::Min, json!("9")), (Bound::Max, json!(10.5))];
        assert_eq!(evaluate(&row(json!([10])), false, &bounds), Ok(json!(10)));
        assert_eq!(evaluate(&row(json!([11])), false, &bounds).unwrap_err(), "a is 11, but must be at most 10.5");
        assert_eq!(evaluate(&row(json!([null])), false, &bounds).unwrap_err(), "a is null, but must be at least \"9\"");
        assert_eq!(evaluate(&row(json!([1, 0])), false, &[]).unwrap_err(), "b is 0");
        assert_eq!(evaluate(&[], false, &[]).unwrap_err(), "the query returned no rows");
        assert_eq!(evaluate(&row(json!([1])), true, &[]).unwrap_err(), r#"the query returned rows, first [{"a":1}]"#);
    }

    #[test]
    fn values_compare_by_their_meaning() {
        assert_eq!(compare(&json!(9007199254740993_u64), &json!("9007199254740992")), Some(Ordering::Greater));
        assert_eq!(compare(&json!(1), &json!(true)), Some(Ordering::Equal));
        assert_eq!(compare(&json!("2026-01-31T00:00:00Z"), &json!("2026-01-31")), Some(Ordering::Equal));
        assert_eq!(compare(&json!("many"), &json!(1)), None);
    }
}
