//! A connection to PostgreSQL that is closed when its network link dies or a statement on it is abandoned.

mod pool;

use std::borrow::Cow;
use std::time::Duration;

use futures::Stream;
use pitot_postgres::{Cell, Connection, Parameter, Reply, Type};
use tokio::time::timeout;

use super::{Param, Row};
use crate::{Error, Result};
pub use pool::Pool;
use pool::{CONNECT_TIMEOUT, CONNECTIONS, Loan};

/// A link that drops packets gives no error of its own for many minutes.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Link {
    pool: Pool,
    /// Missing only while a closed one is being replaced.
    loan: Option<Loan>,
    /// The server may have closed a connection while it lay in the pool. To spare a round trip that would only test
    /// for this, the first statement is one that can be sent again on another.
    is_untested: bool,
    awaits_answer: bool,
    in_transaction: bool,
    inserts: Vec<(String, Vec<Param>)>,
}

impl Link {
    /// Borrows a connection for reading, outside a transaction.
    pub async fn acquire(pool: &Pool) -> Result<Self> {
        let loan = Some(pool.lend().await?);
        Ok(Self {
            pool: pool.clone(),
            loan,
            is_untested: true,
            awaits_answer: false,
            in_transaction: false,
            inserts: Vec::new(),
        })
    }

    pub async fn tested(pool: &Pool) -> Result<Self> {
        Ok(Self::after(pool, "SELECT 1").await?.0)
    }

    /// `script` may go on with a query, whose rows then cost no round trip of their own.
    pub async fn begin(pool: &Pool, script: &str) -> Result<(Self, Vec<Row>)> {
        // Set for each transaction, since a pooler may give each another session.
        let idle_limit = pool.idle_limit().as_millis();
        let script = format!("{script}; SET LOCAL idle_in_transaction_session_timeout = {idle_limit}");
        let (mut link, rows) = Self::after(pool, &script).await?;
        link.in_transaction = true;
        Ok((link, rows))
    }

    async fn after(pool: &Pool, script: &str) -> Result<(Self, Vec<Row>)> {
        let mut link = Self::acquire(pool).await?;
        let rows = timeout(CONNECT_TIMEOUT, link.send(script, None)).await.map_err(|_| Error::Unreachable)??;
        Ok((link, rows))
    }

    pub async fn commit(mut self) -> Result<()> {
        self.rows("COMMIT", Vec::new()).await?;
        self.in_transaction = false;
        Ok(())
    }

    pub async fn rows(&mut self, sql: &str, params: Vec<Param>) -> Result<Vec<Row>> {
        self.send_inserts().await?;
        self.send(sql, Some(&params)).await
    }

    /// Inserts into different tables go as one statement, since a round trip costs more than a few rows do.
    pub async fn insert_later(&mut self, sql: String, params: Vec<Param>) -> Result<()> {
        let has_its_table = |(earlier, _): &(String, _)| earlier.split(' ').take(3).eq(sql.split(' ').take(3));
        if self.inserts.iter().any(has_its_table) {
            self.send_inserts().await?;
        }
        self.inserts.push((sql, params));
        Ok(())
    }

    async fn send_inserts(&mut self) -> Result<()> {
        let (inserts, params): (Vec<_>, Vec<_>) = std::mem::take(&mut self.inserts).into_iter().unzip();
        let parts = Vec::from_iter(inserts.iter().enumerate().map(|(number, sql)| format!("i{number} AS ({sql})")));
        if !parts.is_empty() {
            self.send(&format!("WITH {} SELECT", parts.join(", ")), Some(&params.concat())).await?;
        }
        Ok(())
    }

    /// Without `params`, `sql` may hold several statements.
    async fn send(&mut self, sql: &str, params: Option<&[Param]>) -> Result<Vec<Row>> {
        let mut repeats = if std::mem::take(&mut self.is_untested) { CONNECTIONS } else { 0 };
        loop {
            self.awaits_answer = true;
            let answer = timeout(ANSWER_TIMEOUT, query(self.connection()?, sql, params)).await;
            self.awaits_answer = !matches!(answer, Ok(Ok(_)));
            match answer.map_err(|_| Error::Unreachable)? {
                Err(error) if repeats > 0 && is_closed(&error) => {
                    self.loan = None;
                    self.loan = Some(self.pool.lend().await?);
                    repeats -= 1;
                }
                answer => return answer?.iter().map(read).collect(),
            }
        }
    }

    /// Runs several statements. Like `stream`, this has no time limit, and must be called within a transaction.
    pub async fn script(&mut self, sql: &'static str) -> Result<()> {
        self.send_inserts().await?;
        self.connection()?.script(sql).await?;
        Ok(())
    }

    pub fn stream(&mut self, sql: String) -> Result<impl Stream<Item = Result<Row>>> {
        Ok(stream_rows(self.connection()?, sql))
    }

    fn connection(&mut self) -> Result<&mut Connection> {
        self.loan.as_mut().map(Loan::connection).ok_or(Error::Unreachable)
    }
}

impl Drop for Link {
    /// A loan that is not given back closes its connection. That rolls back, and also leaves behind a server that has
    /// turned read-only in a failover.
    fn drop(&mut self) {
        if let Some(loan) = self.loan.take()
            && !self.awaits_answer
            && !self.in_transaction
        {
            self.pool.take_back(loan);
        }
    }
}

async fn query(
    connection: &mut Connection,
    sql: &str,
    params: Option<&[Param]>,
) -> pitot_postgres::Result<Vec<pitot_postgres::Row>> {
    let Some(params) = params else { return connection.script(sql).await };
    let parameters: Vec<Parameter<'_>> = params.iter().map(parameter).collect();
    connection.send_statement(&numbered(sql), &parameters, &[]).await?;
    connection.rows().await
}

fn stream_rows(connection: &mut Connection, sql: String) -> impl Stream<Item = Result<Row>> {
    async_stream::try_stream! {
        connection.send_script(&sql).await?;
        while let Some(reply) = connection.reply().await? {
            if let Reply::Row(row) = reply {
                yield read(&row)?;
            }
        }
    }
}

/// With class 57P the server says that it is ending the connection, and with class 08 a pooler does.
fn is_closed(error: &pitot_postgres::Error) -> bool {
    error.code().is_none_or(|code| code.starts_with("57P") || code.starts_with("08"))
}

fn parameter(param: &Param) -> Parameter<'_> {
    match param {
        Param::Integer(value) => {
            Parameter { type_id: Some(Type::INT8.oid()), text: value.map(|value| Cow::Owned(value.to_string())) }
        }
        Param::Text(value) => Parameter { type_id: Some(Type::TEXT.oid()), text: value.as_deref().map(Cow::Borrowed) },
    }
}

fn numbered(sql: &str) -> String {
    let parts = sql.split('?').enumerate();
    parts.map(|(number, part)| if number == 0 { part.to_owned() } else { format!("${number}{part}") }).collect()
}

fn read(row: &pitot_postgres::Row) -> Result<Row> {
    Ok(Row::of(row.cells()?.into_iter().map(read_cell).collect::<Result<_>>()?))
}

fn read_cell((column, bytes): Cell<'_>) -> Result<Param> {
    let text = bytes.map(|bytes| column.text(bytes)).transpose()?;
    if ![Type::INT2.oid(), Type::INT4.oid(), Type::INT8.oid()].contains(&column.type_id) {
        return Ok(Param::Text(text.map(str::to_owned)));
    }
    let number = text.map(str::parse::<i64>).transpose();
    number.map(Param::Integer).map_err(|error| Error::Unreadable(error.to_string()))
}
