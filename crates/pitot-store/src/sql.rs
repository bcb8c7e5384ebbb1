//! The little that differs between the two drivers. Every column is an integer or text, and SQL is written with `?`.

use std::str::FromStr;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use pitot_core::Name;
use pitot_core::time::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, PgPool, Postgres, Row as _, Sqlite, SqlitePool, Transaction};

use crate::postgres::Link;
use crate::{Error, Result};

/// The most rows in one statement. Statements come in powers of two, so that few need preparing.
const ROWS_PER_STATEMENT: usize = 256;

pub enum Database {
    /// One connection writes, so that writers queue fairly here and not on SQLite's lock.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
        _lock: Option<std::fs::File>,
    },
    Postgres(PgPool),
}

impl Database {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub async fn read(&self) -> Result<Session> {
        Ok(match self {
            Self::Sqlite { readers, .. } => Session::Sqlite(readers.acquire().await?),
            Self::Postgres(pool) => Session::Postgres(Link::acquire(pool).await?),
        })
    }

    /// A transaction, which must be committed.
    pub async fn write(&self) -> Result<Session> {
        Ok(match self {
            Self::Sqlite { writer, .. } => Session::SqliteTransaction(writer.begin_with("BEGIN IMMEDIATE").await?),
            Self::Postgres(pool) => Session::Postgres(Link::acquire(pool).await?.begin("BEGIN").await?),
        })
    }

    /// A transaction that reads the store as it is at one moment.
    pub async fn snapshot(&self) -> Result<Session> {
        const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        Ok(match self {
            Self::Sqlite { readers, .. } => Session::SqliteTransaction(readers.begin().await?),
            Self::Postgres(pool) => Session::Postgres(Link::acquire(pool).await?.begin(BEGIN).await?),
        })
    }

    /// Runs one statement in a transaction of its own.
    pub async fn write_one(&self, sql: &str, params: Vec<Param>) -> Result<Vec<Row>> {
        // PostgreSQL commits it unasked, so a process that freezes here holds no lock.
        let mut session = if self.is_postgres() { self.read().await? } else { self.write().await? };
        let rows = session.rows(sql, params).await?;
        session.commit().await?;
        Ok(rows)
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite { writer, readers, .. } => {
                readers.close().await;
                writer.close().await;
            }
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

pub enum Session {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(Transaction<'static, Sqlite>),
    Postgres(Link),
}

macro_rules! bound {
    ($sql:expr, $params:expr) => {
        $params.into_iter().fold(sqlx::query(AssertSqlSafe($sql)), |query, param| match param {
            Param::Integer(value) => query.bind(value),
            Param::Text(value) => query.bind(value),
        })
    };
}

impl Session {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub async fn rows(&mut self, sql: &str, params: Vec<Param>) -> Result<Vec<Row>> {
        let connection = match self {
            Self::Sqlite(connection) => &mut **connection,
            Self::SqliteTransaction(transaction) => &mut **transaction,
            Self::Postgres(link) => {
                let rows = link.fetch(bound!(numbered(sql), params)).await?;
                return Ok(rows.into_iter().map(Cells::Postgres).map(Row::of).collect());
            }
        };
        Ok(bound!(sql, params).fetch_all(connection).await?.into_iter().map(Cells::Sqlite).map(Row::of).collect())
    }

    /// For more rows than memory should hold.
    pub fn stream(&mut self, sql: String) -> BoxStream<'_, Result<Row>> {
        let sql = AssertSqlSafe(sql);
        let cells = match self {
            Self::Sqlite(connection) => sqlx::query(sql).fetch(&mut **connection).map_ok(Cells::Sqlite).boxed(),
            Self::SqliteTransaction(open) => sqlx::query(sql).fetch(&mut **open).map_ok(Cells::Sqlite).boxed(),
            Self::Postgres(link) => sqlx::query(sql).fetch(link.unlimited()).map_ok(Cells::Postgres).boxed(),
        };
        cells.map_ok(Row::of).err_into().boxed()
    }

    /// Lets this transaction pause for as long as it likes.
    pub async fn take_its_time(&mut self) -> Result<()> {
        if self.is_postgres() {
            self.script("SET LOCAL idle_in_transaction_session_timeout = 0").await?;
        }
        Ok(())
    }

    pub async fn all<T>(
        &mut self,
        sql: &str,
        params: Vec<Param>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.rows(sql, params).await?.iter_mut().map(read).collect()
    }

    /// The first cell of the first row, if there is a row.
    pub async fn value<T: Column>(&mut self, sql: &str, params: Vec<Param>) -> Result<Option<T>> {
        self.rows(sql, params).await?.first_mut().map(Row::get).transpose()
    }

    /// Runs `sql` over all `items`, many to a statement. `{}` in it stands for the items, and comes after the `leading`
    /// parameters; an item is one value, or a row of them in brackets.
    pub async fn each(&mut self, sql: &str, leading: Vec<Param>, items: Items) -> Result<Vec<Row>> {
        let (mut items, mut rows) = (items.into_iter(), Vec::new());
        while items.len() > 0 {
            let count = 1 << items.len().min(ROWS_PER_STATEMENT).ilog2();
            let mut params = leading.clone();
            params.extend(items.by_ref().take(count).flatten());
            let item = match (params.len() - leading.len()) / count {
                1 => "?".to_owned(),
                width => format!("({})", vec!["?"; width].join(",")),
            };
            rows.extend(self.rows(&sql.replace("{}", &vec![item; count].join(",")), params).await?);
        }
        Ok(rows)
    }

    /// Runs several statements that take no parameters.
    pub async fn script(&mut self, sql: &'static str) -> Result<()> {
        match self {
            Self::Sqlite(connection) => _ = sqlx::raw_sql(sql).execute(&mut **connection).await?,
            Self::SqliteTransaction(open) => _ = sqlx::raw_sql(sql).execute(&mut **open).await?,
            Self::Postgres(link) => _ = sqlx::raw_sql(sql).execute(link.unlimited()).await?,
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::SqliteTransaction(transaction) => Ok(transaction.commit().await?),
            Self::Postgres(link) => link.commit().await,
        }
    }
}

/// The items of [`Session::each`].
pub type Items = Vec<Vec<Param>>;

/// One item for each of `values`.
pub fn listed<T: Into<Param>>(values: impl IntoIterator<Item = T>) -> Items {
    values.into_iter().map(|value| vec![value.into()]).collect()
}

fn numbered(sql: &str) -> String {
    let parts = sql.split('?').enumerate();
    parts.map(|(number, part)| if number == 0 { part.to_owned() } else { format!("${number}{part}") }).collect()
}

#[derive(Clone)]
pub enum Param {
    Integer(Option<i64>),
    Text(Option<String>),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::sql::Param::from($value)),*] };
}
pub(crate) use params;

macro_rules! param_from {
    ($($type:ty => $variant:ident($convert:expr)),* $(,)?) => {$(
        impl From<Option<$type>> for Param {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
        impl From<$type> for Param {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
    )*};
}

param_from! {
    i64 => Integer(std::convert::identity),
    u32 => Integer(i64::from),
    u64 => Integer(|value| value.try_into().unwrap_or(i64::MAX)),
    usize => Integer(|value| value.try_into().unwrap_or(i64::MAX)),
    Time => Integer(|time| time.timestamp_micros()),
    std::time::Duration => Integer(|span| span.as_micros().try_into().unwrap_or(i64::MAX)),
    String => Text(std::convert::identity),
    &str => Text(str::to_owned),
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records are made of what JSON can hold")
}

/// How the tables that need it in their key write the absence of a map index.
pub fn map_index(index: Option<u32>) -> i64 {
    index.map_or(-1, i64::from)
}

enum Cells {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

/// A row whose cells are read from left to right.
pub struct Row {
    cells: Cells,
    next: usize,
}

impl Row {
    fn cell<T>(&mut self) -> Result<Option<T>>
    where
        T: for<'r> sqlx::Decode<'r, Sqlite> + for<'r> sqlx::Decode<'r, Postgres>,
        T: sqlx::Type<Sqlite> + sqlx::Type<Postgres>,
    {
        self.next += 1;
        Ok(match &self.cells {
            Cells::Sqlite(row) => row.try_get_unchecked(self.next - 1)?,
            Cells::Postgres(row) => row.try_get(self.next - 1)?,
        })
    }

    fn of(cells: Cells) -> Self {
        Self { cells, next: 0 }
    }

    pub fn optional<T: Column>(&mut self) -> Result<Option<T>> {
        T::read(self)
    }

    pub fn get<T: Column>(&mut self) -> Result<T> {
        T::read(self)?.ok_or_else(|| Error::Unreadable(format!("column {} is null", self.next)))
    }

    pub fn parsed<T: FromStr>(&mut self) -> Result<T> {
        let text: String = self.get()?;
        text.parse().map_err(|_| Error::Unreadable(format!("{text:?} is not known")))
    }

    /// Null reads as the default.
    pub fn json_or_default<T: DeserializeOwned + Default>(&mut self) -> Result<T> {
        Ok(self.optional::<String>()?.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(&self.get::<String>()?)?)
    }
}

pub trait Column: Sized {
    fn read(row: &mut Row) -> Result<Option<Self>>;
}

macro_rules! column_from {
    ($($type:ty => $stored:ty: $convert:expr),* $(,)?) => {$(
        impl Column for $type {
            fn read(row: &mut Row) -> Result<Option<Self>> {
                Ok(row.cell::<$stored>()?.and_then($convert))
            }
        }
    )*};
}

column_from! {
    i64 => i64: Some,
    u32 => i64: |value| value.try_into().ok(),
    u64 => i64: |value| value.try_into().ok(),
    Time => i64: Time::from_timestamp_micros,
    String => String: Some,
    Name => String: |text| Some(text.into()),
    Box<str> => String: |text| Some(text.into()),
}
