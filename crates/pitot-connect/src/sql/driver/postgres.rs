//! PostgreSQL. Every value is read from the server's own text, so that a column of any type works.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArgumentBuffer, PgColumn, PgConnectOptions, PgQueryResult, PgRow, PgTypeInfo};
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Either, Encode, Executor, PgConnection, Postgres, Row as _, Type, TypeInfo,
};
use url::Url;

use super::postgres_params::describe;
use super::{Access, Fetch, Step, Steps, steps};
use crate::fault::root_cause;
use crate::sql::array;
use crate::sql::row::{self, Cells, Row};
use crate::sql::statement::{MAX_PARAMS, Part, Purpose};
use crate::{Connection, Fault};

/// The extras that are passed on. They have libpq's names.
const SETTINGS: &str =
    "host hostaddr port dbname user password sslmode sslrootcert sslcert sslkey options application_name";

pub(in crate::sql) struct Session {
    pub(super) connection: PgConnection,
}

pub(super) fn options(connection: &Connection) -> Result<PgConnectOptions, Fault> {
    let fields = [
        ("application_name", Some("pitot".into())),
        ("host", connection.host.clone()),
        ("port", connection.port.map(|port| port.to_string())),
        ("user", connection.login.clone()),
        ("password", connection.password.clone()),
        ("dbname", connection.schema.clone()),
    ];
    let settings = fields.into_iter().chain(SETTINGS.split(' ').map(|name| (name, connection.text(name))));
    let url = Url::parse_with_params("postgres://", settings.filter_map(|(name, value)| Some((name, value?))));
    let options = url.map_err(sqlx::Error::config).and_then(|url| PgConnectOptions::from_url(&url));
    let options = options.map_err(|error| connection.fault(format_args!("is not valid: {}", root_cause(&error))))?;
    // PgBouncer refuses unknown start-up settings, and may not keep a named statement.
    Ok(options.extra_float_digits(None).statement_cache_capacity(0).disable_statement_logging())
}

pub(super) fn begin(access: Access) -> String {
    match access {
        Access::Read { timeout: Some(timeout) } => {
            format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {}", timeout.as_millis())
        }
        Access::Read { timeout: None } => "BEGIN READ ONLY".into(),
        Access::Write => "BEGIN".into(),
    }
}

impl Session {
    pub async fn open(options: &PgConnectOptions) -> Result<Self, sqlx::Error> {
        Ok(Self { connection: options.connect().await? })
    }

    pub(super) async fn copy(&mut self, statement: &str, rows: String) -> Result<(), sqlx::Error> {
        let mut copy = self.connection.copy_in_raw(statement).await?;
        copy.send(rows.into_bytes()).await?;
        copy.finish().await.map(drop)
    }

    pub(super) fn run<'a>(&'a mut self, part: &'a Part, fetch: Fetch) -> Steps<'a> {
        let limit = fetch.limit.filter(|_| part.purpose == Purpose::Query && !fetch.completes);
        let limit = limit.map(|limit| format!(" LIMIT {}", limit.min(i64::MAX as usize)));
        if !part.params.is_empty() {
            return self.run_bound(part, fetch, limit.unwrap_or_default());
        }
        // Without parameters the simple protocol serves, and its rows are text.
        let sql = limit.map_or(part.sql.clone(), |limit| format!("SELECT * FROM ({}\n) AS q{limit}", part.sql));
        let results = self.connection.fetch_many(AssertSqlSafe(sql));
        steps(results, PgQueryResult::rows_affected, move |row, index| cell(row, &row.columns()[index], fetch.cells))
    }

    /// With parameters rows come in binary, so a query is wrapped in casts to text.
    fn run_bound<'a>(&'a mut self, part: &'a Part, fetch: Fetch, limit: String) -> Steps<'a> {
        let steps = async_stream::try_stream! {
            let typed = describe(&mut self.connection, part).await?;
            let names: Arc<[String]> = typed.columns.iter().map(|column| column.name().into()).collect();
            let convert = |row: &PgRow| -> Result<Step, sqlx::Error> {
                let values = typed.columns.iter().map(|column| cell(row, column, fetch.cells));
                Ok(Step::Row(Row { columns: names.clone(), values: values.collect::<Result<_, _>>()? }))
            };
            let is_wrapped = part.purpose == Purpose::Query && !names.is_empty();
            let sql = if is_wrapped { cast_to_text(&typed.sql, names.len()) + &limit } else { typed.sql.clone() };
            let query = sqlx::query(AssertSqlSafe(sql)).persistent(false);
            let query = part.params.iter().fold(query, |query, (_, param)| query.bind(param.text()));
            let (mut results, mut binary) = (self.connection.fetch_many(query), Vec::new());
            while let Some(result) = results.try_next().await? {
                match result {
                    Either::Left(done) => yield Step::Done(done.rows_affected()),
                    Either::Right(row) if is_wrapped => yield convert(&row)?,
                    Either::Right(row) if fetch.limit.is_none_or(|limit| binary.len() < limit) => binary.push(row),
                    Either::Right(_) => {}
                }
            }
            drop(results);
            for row in echo_as_text(&mut self.connection, &binary).await? {
                yield convert(&row)?;
            }
        };
        steps.boxed()
    }
}

fn cast_to_text(query: &str, columns: usize) -> String {
    let list = |suffix: &str| (0..columns).map(|index| format!("c{index}{suffix}")).collect::<Vec<_>>().join(", ");
    format!("SELECT {} FROM ({query}\n) AS q({})", list("::text"), list(""))
}

/// Has the server write as text the rows of a statement that cannot be wrapped, such as `INSERT … RETURNING`.
async fn echo_as_text(connection: &mut PgConnection, rows: &[PgRow]) -> Result<Vec<PgRow>, sqlx::Error> {
    let Some(width) = rows.first().map(PgRow::len).filter(|width| *width > 0) else { return Ok(Vec::new()) };
    let mut texts = Vec::new();
    for batch in rows.chunks(MAX_PARAMS / width) {
        let tuple =
            |row: usize| (1..=width).map(|n| format!("${}::text", row * width + n)).collect::<Vec<_>>().join(",");
        let sql = format!("VALUES ({})", (0..batch.len()).map(tuple).collect::<Vec<_>>().join("),("));
        let mut query = sqlx::query(AssertSqlSafe(sql)).persistent(false);
        for row in batch {
            for column in row.columns() {
                query = query.bind(Binary(column.type_info().clone(), row.try_get_unchecked(column.ordinal())?));
            }
        }
        texts.extend(connection.fetch_all(query).await?);
    }
    Ok(texts)
}

/// A value of any type, as the server sent it.
struct Binary<'a>(PgTypeInfo, Option<&'a [u8]>);

impl Type<Postgres> for Binary<'_> {
    fn type_info() -> PgTypeInfo {
        <[u8] as Type<Postgres>>::type_info()
    }
}

impl Encode<'_, Postgres> for Binary<'_> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        buffer.extend_from_slice(self.1.unwrap_or_default());
        Ok(if self.1.is_some() { IsNull::No } else { IsNull::Yes })
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(self.0.clone())
    }
}

/// `row` holds text, and `column` tells of which type.
fn cell(row: &PgRow, column: &PgColumn, cells: Cells) -> Result<Value, sqlx::Error> {
    let text: Option<&str> = row.try_get_unchecked(column.ordinal())?;
    Ok(text.map_or(Value::Null, |text| value(text, column.type_info().name(), cells)))
}

fn value(text: &str, kind: &str, cells: Cells) -> Value {
    match kind {
        "BOOL" => text.starts_with('t').into(),
        "INT2" | "INT4" | "INT8" | "OID" | "NUMERIC" => row::decimal(text, cells),
        "FLOAT4" | "FLOAT8" => text.parse().map_or_else(|_| text.into(), row::float),
        "JSON" | "JSONB" => row::json(text, cells),
        "BYTEA" if text == "\\x" => "".into(),
        "TIMESTAMP" => text.replacen(' ', "T", 1).into(),
        // The server leaves out an offset's minutes when they are zero.
        "TIMESTAMPTZ" if text.rfind(['+', '-']).is_some_and(|sign| sign > 0 && text.len() - sign == 3) => {
            format!("{}:00", text.replacen(' ', "T", 1)).into()
        }
        "TIMESTAMPTZ" => text.replacen(' ', "T", 1).into(),
        _ => {
            let item_kind = kind.strip_suffix("[]").filter(|_| cells == Cells::Natural);
            let items = item_kind.and_then(|kind| array::read(text, &|item| value(item, kind, cells)));
            items.unwrap_or_else(|| text.into())
        }
    }
}
