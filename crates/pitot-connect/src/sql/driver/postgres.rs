//! The driver for PostgreSQL. Values travel as text, so a column of any type works and a parameter behaves like a
//! literal.

use std::borrow::Cow;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use pitot_postgres::{Column, Connection, Error, Format, Oid, Parameter, Reply, Result, Settings, Type};

use super::postgres_values::{self, Reader};
use super::{Access, Fetch, Step};
use crate::sql::row::CellFormat;
use crate::sql::statement::{Param, Part, Purpose};

const INDETERMINATE_TYPE: &str = "42P18";

pub(in crate::sql) struct Session {
    pub(super) connection: Connection,
    /// The statements that began the transaction, for as long as nothing else has run in it.
    fresh_start: Option<String>,
}

/// The statements to run around a describe request, so that the transaction stays usable if the request fails.
#[derive(Default)]
struct DescribeGuard {
    enter: Option<String>,
    recover: Option<String>,
    leave: Option<String>,
}

impl Session {
    pub async fn open(settings: &Settings) -> Result<Self> {
        Ok(Self { connection: Connection::open(settings).await?, fresh_start: None })
    }

    pub(super) async fn begin(&mut self, access: Access) -> Result<()> {
        let sql = match access {
            Access::Read { timeout: Some(timeout) } => {
                format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {}", timeout.as_millis())
            }
            Access::Read { timeout: None } => "BEGIN READ ONLY".to_owned(),
            Access::Write => "BEGIN".to_owned(),
        };
        self.connection.script(&sql).await?;
        self.fresh_start = Some(sql);
        Ok(())
    }

    /// Has floats written with all their digits, and bytes in hex, until the transaction ends.
    pub(super) async fn pin_output_settings(&mut self) -> Result<()> {
        let sql = if self.is_redshift() {
            "SET LOCAL extra_float_digits = 2"
        } else {
            "SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex"
        };
        self.connection.script(sql).await?;
        if let Some(start) = &mut self.fresh_start {
            *start += &format!("; {sql}");
        }
        Ok(())
    }

    pub(super) async fn kill_statement(&mut self) -> Result<String> {
        let process_id = self.connection.value("SELECT pg_backend_pid()").await?;
        Ok(format!("SELECT pg_terminate_backend({process_id})"))
    }

    pub(super) async fn copy(&mut self, statement: &str, rows: &str) -> Result<()> {
        self.fresh_start = None;
        self.connection.copy_in(statement, rows.as_bytes()).await
    }

    pub(super) fn run<'a>(&'a mut self, part: &'a Part, fetch: Fetch) -> BoxStream<'a, Result<Step>> {
        let steps = async_stream::try_stream! {
            let style_to_restore = self.send(part, fetch).await?;
            let mut reader = Reader::new(fetch.cells);
            // Only the catalog says whether a user's type is an array, and it can be asked only after the last row.
            let mut held: Vec<pitot_postgres::Row> = Vec::new();
            while let Some(reply) = self.connection.reply().await? {
                match reply {
                    Reply::Done(count) => yield Step::Done(count),
                    Reply::Row(row) if held.is_empty() && !reader.has_unknown_types(&row) => {
                        yield Step::Row(reader.read(&row)?);
                    }
                    Reply::Row(row) if fetch.limit.is_none_or(|limit| held.len() < limit) => held.push(row),
                    Reply::Row(_) => {}
                }
            }
            if let Some(style) = style_to_restore {
                self.connection.script(&format!("SET LOCAL DateStyle = '{style}'")).await?;
            }
            if let Some(row) = held.first() {
                reader.learn_arrays(&mut self.connection, row.columns()).await?;
            }
            for row in held {
                yield Step::Row(reader.read(&row)?);
            }
        };
        steps.boxed()
    }

    /// Starts a statement. Returns the session's `DateStyle` if it was changed for the statement and must be restored.
    async fn send(&mut self, part: &Part, fetch: Fetch) -> Result<Option<String>> {
        let sql = limited_sql(part, fetch);
        let mut parameters = parameters_of(part);
        let fresh_start = self.fresh_start.take();
        let has_untyped = parameters.iter().any(|parameter| parameter.type_id.is_none());
        let may_give_dates = fetch.cells == CellFormat::Natural || part.purpose == Purpose::Query;
        let style = self.style_other_than_iso().filter(|_| may_give_dates);
        let mut columns: Arc<[Column]> = Arc::default();
        let has_other_interval_style = fetch.cells == CellFormat::Typed
            && self.connection.reported("IntervalStyle").is_some_and(|style| style != "postgres");
        if has_untyped || style.is_some() || has_other_interval_style {
            let guard = if has_untyped { self.guard(fresh_start) } else { DescribeGuard::default() };
            columns = self.describe(&sql, &mut parameters, guard).await?;
        }
        // A style also decides how the query's own literals are read. So dates and intervals come in binary, and a
        // style is changed only for those within other values, which must come as text.
        let must_be_iso = style.is_some() && postgres_values::may_nest_dates(&columns, fetch.cells);
        if must_be_iso {
            self.connection.script("SET LOCAL DateStyle = ISO").await?;
        }
        if has_other_interval_style && postgres_values::may_nest_intervals(&columns) {
            // The session of a copy's query runs nothing else, so this need not be undone.
            self.connection.script("SET LOCAL IntervalStyle = postgres").await?;
        }
        let has_binary_dates = style.is_some() && !must_be_iso;
        let format = |column: &Column| postgres_values::format_of(column, has_binary_dates, has_other_interval_style);
        let mut formats: Vec<Format> = columns.iter().map(format).collect();
        if !formats.contains(&Format::Binary) {
            formats.clear();
        }
        if parameters.is_empty() && formats.is_empty() {
            self.connection.send_script(&sql).await?;
        } else {
            self.connection.send_statement(&sql, &parameters, &formats).await?;
        }
        Ok(style.filter(|_| must_be_iso))
    }

    /// Returns the statement's columns, and makes each parameter text whose type the server cannot infer. That happens
    /// where any type will do, as in `concat(…)`, and a literal there would be text too.
    async fn describe(
        &mut self,
        sql: &str,
        parameters: &mut [Parameter<'_>],
        guard: DescribeGuard,
    ) -> Result<Arc<[Column]>> {
        if let Some(enter) = &guard.enter {
            self.connection.script(enter).await?;
        }
        let columns = loop {
            let error = match self.connection.describe(sql, parameters).await {
                Ok(columns) => break columns,
                Err(error) => error,
            };
            let (Some(index), Some(recover)) = (indeterminate(&error, parameters), &guard.recover) else {
                return Err(error);
            };
            parameters[index].type_id = Some(Type::TEXT.oid());
            self.connection.script(recover).await?;
        };
        if let Some(leave) = &guard.leave {
            self.connection.script(leave).await?;
        }
        Ok(columns)
    }

    fn guard(&self, fresh_start: Option<String>) -> DescribeGuard {
        match fresh_start {
            // The rollback and the new start are one request, so that a pooler keeps to the same server process.
            Some(start) => DescribeGuard { recover: Some(format!("ROLLBACK; {start}")), ..DescribeGuard::default() },
            // Redshift has no savepoints.
            None if self.is_redshift() => DescribeGuard::default(),
            None => DescribeGuard {
                enter: Some("SAVEPOINT pitot_describe".into()),
                recover: Some("ROLLBACK TO pitot_describe".into()),
                leave: Some("RELEASE pitot_describe".into()),
            },
        }
    }

    /// Redshift calls itself PostgreSQL 8.0.
    fn is_redshift(&self) -> bool {
        self.connection.reported("server_version").is_some_and(|version| version.starts_with("8.0"))
    }

    fn style_other_than_iso(&self) -> Option<String> {
        self.connection.reported("DateStyle").filter(|style| !style.starts_with("ISO")).map(str::to_owned)
    }
}

/// Returns the SQL with numbered parameters. A query is wrapped so that it returns no more rows than are wanted.
fn limited_sql(part: &Part, fetch: Fetch) -> String {
    let sql = part.render(|index, _| format!("(${})", index + 1));
    match fetch.limit.filter(|_| part.purpose == Purpose::Query && !fetch.completes) {
        Some(limit) => format!("SELECT * FROM ({sql}\n) AS q LIMIT {}", limit.min(i64::MAX as usize)),
        None => sql,
    }
}

fn parameters_of(part: &Part) -> Vec<Parameter<'static>> {
    let params = part.params.iter();
    params.map(|(_, param)| Parameter { type_id: own_type(param), text: param.text().map(Cow::Owned) }).collect()
}

fn own_type(param: &Param) -> Option<Oid> {
    match param {
        Param::Null | Param::Text(_) => None,
        Param::Bool(_) => Some(Type::BOOL.oid()),
        Param::Integer(number) if i32::try_from(*number).is_ok() => Some(Type::INT4.oid()),
        Param::Integer(_) => Some(Type::INT8.oid()),
        Param::Number(_) => Some(Type::NUMERIC.oid()),
        Param::Bytes(_) => Some(Type::BYTEA.oid()),
    }
}

/// Returns the index of the parameter whose type the server could not determine. The error names it as `$1` in every
/// language.
fn indeterminate(error: &Error, parameters: &[Parameter<'_>]) -> Option<usize> {
    if error.code() != Some(INDETERMINATE_TYPE) {
        return None;
    }
    let message = error.to_string();
    let digits = message.split_once('$')?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    let index = digits.parse::<usize>().ok()?.checked_sub(1)?;
    parameters.get(index)?.type_id.is_none().then_some(index)
}
