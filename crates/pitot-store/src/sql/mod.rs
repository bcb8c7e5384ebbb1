//! One way to talk to both databases. SQL is written with `?`.

mod checkpoints;
mod clients;
mod disk;
mod limits;
pub mod postgres;
mod space;
pub mod sqlite;
mod values;

use std::sync::Arc;

pub use clients::ClientShare;
use futures::StreamExt;
use futures::stream::LocalBoxStream;
pub use limits::{LimitedDatabase, Visible};
pub use space::SLACK;
use space::{LEFT_BY_OTHERS, LEFT_BY_SCHEDULER};
use tokio::sync::OwnedSemaphorePermit;
pub(crate) use values::params;
pub use values::{Column, Param, Row, json, map_index};

use crate::Result;

const ROWS_PER_STATEMENT: usize = 256;
/// Past this many rows, statements come in powers of two, so that few need preparing.
const FEW_ROWS: usize = 8;
const PREPARED_STATEMENTS: usize = 256;

pub enum Database {
    Sqlite(sqlite::File),
    Postgres(postgres::Pool),
}

impl Database {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub fn file(&self) -> Option<&sqlite::File> {
        match self {
            Self::Sqlite(file) => Some(file),
            Self::Postgres(_) => None,
        }
    }

    /// Whether logs may still be written. PostgreSQL does not tell how much room its disk has, so there they always
    /// may.
    pub async fn has_room_for_logs(&self) -> Result<bool> {
        match self {
            Self::Sqlite(file) => file.has_room_for_logs().await,
            Self::Postgres(_) => Ok(true),
        }
    }

    pub async fn read(&self) -> Result<Session> {
        Ok(match self {
            Self::Sqlite(file) => Session::sqlite(file.readers.acquire().await?),
            Self::Postgres(pool) => Session::postgres(postgres::Link::acquire(pool).await?),
        })
    }

    /// Like `read`, for statements that find few rows by their keys.
    pub async fn look_up(&self) -> Result<Session> {
        Ok(match self.read().await?.link {
            Link::Sqlite(link) => Session::sqlite(link.briefly()),
            Link::Postgres(link) => Session::postgres(link),
        })
    }

    /// Begins a transaction of the scheduler with `query`, which takes no parameters. Also returns that query's rows.
    pub async fn write_after(&self, query: &str) -> Result<(Session, Vec<Row>)> {
        Ok(match self {
            Self::Sqlite(file) => {
                let mut session = Session::sqlite(file.begin(LEFT_BY_SCHEDULER).await?);
                let rows = session.rows(query, Vec::new()).await?;
                (session, rows)
            }
            Self::Postgres(pool) => {
                let (link, rows) = postgres::Link::begin(pool, &format!("BEGIN; {query}")).await?;
                (Session::postgres(link), rows)
            }
        })
    }

    /// A transaction, which must be committed.
    pub async fn write(&self) -> Result<Session> {
        Ok(match self {
            Self::Sqlite(file) => Session::sqlite(file.begin(LEFT_BY_OTHERS).await?),
            Self::Postgres(pool) => Session::postgres(postgres::Link::begin(pool, "BEGIN").await?.0),
        })
    }

    /// A transaction that reads the store as it is at one moment.
    pub async fn snapshot(&self) -> Result<Session> {
        const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        Ok(match self {
            Self::Sqlite(file) => Session::sqlite(file.readers.acquire().await?.begin("BEGIN")?),
            Self::Postgres(pool) => Session::postgres(postgres::Link::begin(pool, BEGIN).await?.0),
        })
    }

    /// Runs one statement in a transaction of its own.
    pub async fn write_one(&self, sql: &str, params: Vec<Param>) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(file) => file.writer(LEFT_BY_OTHERS).await?.rows(sql, &params),
            // The server commits it without a `COMMIT`, so a process that freezes here holds no lock.
            Self::Postgres(pool) => postgres::Link::tested(pool).await?.rows(sql, params).await,
        }
    }

    /// For statements that each commit by themselves, and are safe to repeat. SQLite does not sync them to disk.
    pub async fn write_unsynced(&self, is_brief: bool) -> Result<Session> {
        let Self::Sqlite(file) = self else { return self.read().await };
        let writer = file.writer(LEFT_BY_OTHERS).await?.unsynced()?;
        Ok(Session::sqlite(if is_brief { writer.briefly() } else { writer }))
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(file) => file.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

pub struct Session {
    link: Link,
    /// With `None`, queries see every row.
    visible: Option<Arc<Visible>>,
    /// The place that a client's read holds in the [`ClientShare`].
    _place: Option<OwnedSemaphorePermit>,
}

enum Link {
    Sqlite(sqlite::Link),
    Postgres(postgres::Link),
}

impl Session {
    fn sqlite(link: sqlite::Link) -> Self {
        Self { link: Link::Sqlite(link), visible: None, _place: None }
    }

    fn postgres(link: postgres::Link) -> Self {
        Self { link: Link::Postgres(link), visible: None, _place: None }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.link, Link::Postgres(_))
    }

    pub async fn rows(&mut self, sql: &str, params: Vec<Param>) -> Result<Vec<Row>> {
        let limited;
        let (sql, params) = match &self.visible {
            Some(visible) => {
                limited = visible.limit(sql, params, self.is_postgres());
                (&*limited.0, limited.1)
            }
            None => (sql, params),
        };
        match &mut self.link {
            Link::Sqlite(link) => link.rows(sql, &params),
            Link::Postgres(link) => link.rows(sql, params).await,
        }
    }

    /// Returns a query's rows one by one, for results that are too large to hold in memory.
    pub fn stream(&mut self, sql: String) -> Result<LocalBoxStream<'_, Result<Row>>> {
        Ok(match &mut self.link {
            Link::Sqlite(link) => link.stream(sql).boxed_local(),
            Link::Postgres(link) => link.stream(sql)?.boxed_local(),
        })
    }

    /// Lets this transaction use the room on the disk that all others must leave.
    pub fn use_reserved_space(&self) -> Result<()> {
        match &self.link {
            Link::Sqlite(link) => link.set_page_limit(None),
            Link::Postgres(_) => Ok(()),
        }
    }

    /// Lets this transaction pause for as long as it likes.
    pub async fn disable_idle_timeout(&mut self) -> Result<()> {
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
        let mut rows = Vec::new();
        for (sql, params) in statements(sql, leading, items) {
            rows.extend(self.rows(&sql, params).await?);
        }
        Ok(rows)
    }

    /// Like `each` within a transaction, for an `INSERT` that reads nothing. A failure may show only at a later call.
    pub async fn insert(&mut self, sql: &str, items: Items) -> Result<()> {
        match &mut self.link {
            Link::Postgres(link) if items.len() <= FEW_ROWS => {
                for (sql, params) in statements(sql, Vec::new(), items) {
                    link.insert_later(sql, params).await?;
                }
                Ok(())
            }
            _ => self.each(sql, Vec::new(), items).await.map(drop),
        }
    }

    /// Runs several statements that take no parameters.
    pub async fn script(&mut self, sql: &'static str) -> Result<()> {
        match &mut self.link {
            Link::Sqlite(link) => link.script(sql),
            Link::Postgres(link) => link.script(sql).await,
        }
    }

    pub async fn commit(self) -> Result<()> {
        match self.link {
            Link::Sqlite(link) => link.script("COMMIT"),
            Link::Postgres(link) => link.commit().await,
        }
    }
}

fn statements(sql: &str, leading: Vec<Param>, items: Items) -> impl Iterator<Item = (String, Vec<Param>)> {
    let mut items = items.into_iter();
    std::iter::from_fn(move || {
        let count = match items.len() {
            0 => return None,
            few @ ..=FEW_ROWS => few,
            many => 1 << many.min(ROWS_PER_STATEMENT).ilog2(),
        };
        let mut params = leading.clone();
        params.extend(items.by_ref().take(count).flatten());
        let item = match (params.len() - leading.len()) / count {
            1 if !sql.contains("VALUES {}") => "?".to_owned(),
            width => format!("({})", vec!["?"; width].join(",")),
        };
        Some((sql.replace("{}", &vec![item; count].join(",")), params))
    })
}

/// The items of [`Session::each`].
pub type Items = Vec<Vec<Param>>;

/// One item for each of `values`.
pub fn listed<T: Into<Param>>(values: impl IntoIterator<Item = T>) -> Items {
    values.into_iter().map(|value| vec![value.into()]).collect()
}
