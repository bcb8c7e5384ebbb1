//! Makes a parameter on PostgreSQL behave like a literal, whose type comes from where it stands.
//!
//! sqlx sends parameters in binary, so text cannot stand for a date. The server is therefore asked which type it
//! expects in each place, and each parameter is sent as text and cast to that type.

use std::collections::HashMap;

use sqlx::postgres::{PgColumn, PgStatement};
use sqlx::{AssertSqlSafe, Executor, PgConnection, Row, SqlSafeStr, Statement};

use crate::sql::statement::{Param, Part};

const INDETERMINATE_TYPE: &str = "42P18";

pub(super) struct Typed {
    /// Takes every parameter as text.
    pub sql: String,
    pub columns: Vec<PgColumn>,
}

pub(super) async fn describe(connection: &mut PgConnection, part: &Part) -> Result<Typed, sqlx::Error> {
    let mut types: Vec<Option<String>> = part.params.iter().map(|(_, param)| own_type(param).map(Into::into)).collect();
    let described = prepare(connection, part, &mut types).await?;
    let expected = described.parameters().and_then(|parameters| parameters.left()).unwrap_or_default();
    let oids: Vec<i64> = expected.iter().map(|kind| kind.oid().map_or(0, |oid| oid.0.into())).collect();
    // With -1 the name is of the unbounded type: `bpchar` and not `character`, which would cut to one letter.
    let query = sqlx::query("SELECT DISTINCT id, format_type(id::oid, -1) FROM unnest($1) AS id").persistent(false);
    let mut names = HashMap::<i64, String>::new();
    for row in connection.fetch_all(query.bind(&oids)).await? {
        names.insert(row.try_get(0)?, row.try_get(1)?);
    }
    for (kind, oid) in types.iter_mut().zip(oids).filter(|(kind, _)| kind.is_none()) {
        *kind = names.get(&oid).cloned();
    }
    Ok(Typed { sql: render(part, &types), columns: described.columns().to_vec() })
}

/// Where any type will do, as in `concat(…)`, the server refuses to choose. A literal there is text.
async fn prepare(
    connection: &mut PgConnection,
    part: &Part,
    types: &mut [Option<String>],
) -> Result<PgStatement, sqlx::Error> {
    connection.execute("SAVEPOINT pitot_describe").await?;
    loop {
        let error = match connection.prepare(AssertSqlSafe(render(part, types)).into_sql_str()).await {
            Ok(described) => return connection.execute("RELEASE pitot_describe").await.map(|_| described),
            Err(error) => error,
        };
        match indeterminate(&error).and_then(|index| types.get_mut(index)) {
            Some(kind @ None) => *kind = Some("text".into()),
            _ => return Err(error),
        }
        connection.execute("ROLLBACK TO pitot_describe").await?;
    }
}

/// The index of the parameter whose type the server could not determine. Its message has `$1` in every language.
fn indeterminate(error: &sqlx::Error) -> Option<usize> {
    let error = error.as_database_error().filter(|error| error.code().as_deref() == Some(INDETERMINATE_TYPE))?;
    let digits = error.message().split_once('$')?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse::<usize>().ok()?.checked_sub(1)
}

fn own_type(param: &Param) -> Option<&'static str> {
    match param {
        Param::Null | Param::Text(_) => None,
        Param::Bool(_) => Some("bool"),
        Param::Integer(number) if i32::try_from(*number).is_ok() => Some("int4"),
        Param::Integer(_) => Some("int8"),
        Param::Number(_) => Some("numeric"),
        Param::Bytes(_) => Some("bytea"),
    }
}

fn render(part: &Part, types: &[Option<String>]) -> String {
    part.render(|index, _| match &types[index] {
        Some(kind) => format!("(${}::text::{kind})", index + 1),
        None => format!("(${})", index + 1),
    })
}
