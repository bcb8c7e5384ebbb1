//! PostgreSQL, MySQL and SQLite behind one interface.

mod array;
mod as_in_airflow;
mod convert;
mod dialect;
mod driver;
mod insert;
mod listen;
mod read_pool;
mod row;
mod statement;
mod task_session;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use pitot_model::text::is_truthy;
use serde_json::Value;
use tokio::sync::Semaphore;

pub(crate) use as_in_airflow::check_as_in_airflow;
pub use convert::{Cell, CellRow};
pub use dialect::Dialect;
use driver::{Access, Address, Fetch, Step};
pub use insert::{Batch, Table};
use read_pool::ReadPool;
use row::CellFormat;
pub use row::Row;
pub use statement::Statement;
use statement::{Part, Purpose, check_read_only};
use task_session::TaskSession;
pub use transaction::{Executed, Transaction};

use crate::{Connection, Fault, Vault};

const DEFAULT_POOL_SIZE: u16 = 4;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// Airflow gives a sensor's query any time, which a service cannot afford.
const DEFAULT_SENSOR_TIMEOUT: Duration = Duration::from_secs(3_600);
/// The query behind [`Database::transaction_horizon`]. A snapshot's `xmax` follows the newest finished transaction, and
/// running ones can lie above it. So the query adds `age`, which counts from the next id to be assigned.
const HORIZON: &str = "SELECT txid_snapshot_xmin(s), txid_snapshot_xmax(s) \
                       + age((txid_snapshot_xmax(s) % 4294967296)::text::xid) FROM txid_current_snapshot() AS s";

/// A handle to one database, which is cheap to clone. Reads, streams and transactions each have their own limit on
/// sessions, so that long tasks cannot starve waits, and a copy within one database cannot wait for itself.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    dialect: Dialect,
    address: Arc<Address>,
    read_pool: Arc<ReadPool>,
    /// The sessions of Airflow's sensors, whose queries may take long.
    sensor_pool: Arc<ReadPool>,
    task_pool_size: usize,
    streams: Arc<Semaphore>,
    transactions: Arc<Semaphore>,
    vault: Arc<Vault>,
}

impl Database {
    pub(crate) fn new(connection: &Connection, vault: Arc<Vault>) -> Result<Self, Fault> {
        let dialect = Dialect::of(connection)?;
        let address = Arc::new(Address::new(connection, dialect)?);
        let size = |extra| connection.count(extra).map(|size| usize::from(size.unwrap_or(DEFAULT_POOL_SIZE)));
        let timeout = connection.duration("statement_timeout")?;
        let pool_size = size("pool_size")?;
        let pool = |default, cells| ReadPool::new(address.clone(), pool_size, timeout.unwrap_or(default), cells);
        let task_pool_size = size("task_pool_size")?;
        // SQLite has one writer at a time, and queueing here has no deadline.
        let writers = if dialect == Dialect::Sqlite { 1 } else { task_pool_size };
        Ok(Self(Arc::new(Shared {
            dialect,
            read_pool: pool(DEFAULT_TIMEOUT, CellFormat::Natural),
            sensor_pool: pool(DEFAULT_SENSOR_TIMEOUT, CellFormat::Truth),
            address,
            task_pool_size,
            streams: Arc::new(Semaphore::new(task_pool_size)),
            transactions: Arc::new(Semaphore::new(writers)),
            vault,
        })))
    }

    /// Returns the dialect for which a [`Statement`] must be built to run here.
    pub fn dialect(&self) -> Dialect {
        self.0.dialect
    }

    /// Returns the first `max_rows` rows of one query. It runs read-only, within the connection's `statement_timeout`.
    pub async fn read(&self, statement: &Statement, max_rows: usize) -> Result<Vec<Row>, Fault> {
        self.0.read_pool.read(self.only_query(statement)?, max_rows).await.map_err(|fault| self.mask(fault))
    }

    /// Returns whether Python would find the first cell of a query true, or `None` if there is no row.
    pub async fn truth_of_first_cell(&self, statement: &Statement) -> Result<Option<bool>, Fault> {
        let rows = self.0.sensor_pool.read(self.only_query(statement)?, 1).await.map_err(|fault| self.mask(fault))?;
        Ok(rows.first().map(|row| row.values.first().is_some_and(is_truthy)))
    }

    /// Streams all the rows of one query, read-only, in bounded memory and without a timeout. JSON, arrays and decimals
    /// that a double would round stay the database's own text.
    pub fn stream(&self, statement: &Statement) -> BoxStream<'static, Result<Row, Fault>> {
        self.stream_as(statement, CellFormat::Exact)
    }

    /// Streams rows as [`Self::stream`] does, but for a copy: each value keeps its type.
    pub fn stream_cells(&self, statement: &Statement) -> BoxStream<'static, Result<CellRow, Fault>> {
        self.stream_as(statement, CellFormat::Typed).map_ok(CellRow::from_typed).boxed()
    }

    fn stream_as(&self, statement: &Statement, cells: CellFormat) -> BoxStream<'static, Result<Row, Fault>> {
        let part = self.only_query(statement);
        let shared = self.0.clone();
        let database = self.clone();
        let rows = async_stream::try_stream! {
            let part = part?;
            let access = Access::Read { timeout: None };
            let mut task_session = TaskSession::begin(&shared.address, &shared.streams, access).await?;
            if cells == CellFormat::Typed {
                task_session.session().prepare_copy_source().await?;
            }
            task_session.is_busy = true;
            let mut steps = task_session.session().run(&part, Fetch { limit: None, completes: true, cells });
            while let Some(step) = steps.try_next().await? {
                if let Step::Row(row) = step {
                    yield row;
                }
            }
            drop(steps);
            task_session.close().await;
        };
        rows.map_err(move |fault| database.mask(fault)).boxed()
    }

    /// Waits for a free session, and begins a transaction. Every copy must begin its transaction before its stream, so
    /// that no two copies wait for each other's sessions.
    pub async fn begin(&self) -> Result<Transaction, Fault> {
        let task_session = TaskSession::begin(&self.0.address, &self.0.transactions, Access::Write).await;
        Ok(Transaction::new(self.clone(), task_session.map_err(|fault| self.mask(fault))?))
    }

    /// Yields when `channel` is notified, and each time that listening starts or resumes. It has a session of its own.
    pub fn listen(&self, channel: &str) -> Result<BoxStream<'static, ()>, Fault> {
        match &*self.0.address {
            Address::Postgres(settings) => Ok(listen::listen(*settings.clone(), channel.to_owned())),
            Address::MySql(_) | Address::Sqlite(_) => Err(Fault::permanent("listen needs a PostgreSQL connection")),
        }
    }

    /// On PostgreSQL, returns the id of the oldest running transaction, and the next id to be assigned. Every
    /// transaction that had written something at one call has ended once a later call's first number reaches this
    /// call's second.
    pub async fn transaction_horizon(&self) -> Result<Option<(u64, u64)>, Fault> {
        if self.dialect() != Dialect::Postgres {
            return Ok(None);
        }
        let values = self.first_row(HORIZON).await?;
        Ok(values.first().and_then(Value::as_u64).zip(values.get(1).and_then(Value::as_u64)))
    }

    pub(crate) async fn test(&self) -> Result<String, Fault> {
        let query = match self.dialect() {
            Dialect::Postgres => "SELECT 'PostgreSQL ' || current_setting('server_version')",
            Dialect::MySql => "SELECT CONCAT('MySQL ', VERSION())",
            // Only reading the schema shows that the file is a database.
            Dialect::Sqlite => "SELECT 'SQLite ' || sqlite_version(), count(*) FROM sqlite_master",
        };
        let values = self.first_row(query).await?;
        Ok(format!("connected to {}", values.first().and_then(Value::as_str).unwrap_or("the database")))
    }

    async fn first_row(&self, sql: &str) -> Result<Vec<Value>, Fault> {
        let mut rows = self.read(&Statement::plain(sql, self.dialect())?, 1).await?;
        Ok(rows.pop().map(|row| row.values).unwrap_or_default())
    }

    fn only_query(&self, statement: &Statement) -> Result<Part, Fault> {
        self.check_dialect(statement)?;
        match &statement.parts[..] {
            [part] if part.purpose != Purpose::Change => {
                if self.dialect() == Dialect::Sqlite {
                    check_read_only(part).map_err(Fault::permanent)?;
                }
                Ok(part.clone())
            }
            [_] => {
                Err(Fault::permanent("this SQL runs read-only, so it must be a query; use a sql task to change data"))
            }
            parts => {
                Err(Fault::permanent(format!("this SQL must be one query, but it has {} statements", parts.len())))
            }
        }
    }

    /// The connection can change between reading a statement and running it, and quotes differ between dialects.
    fn check_dialect(&self, statement: &Statement) -> Result<(), Fault> {
        if statement.dialect != self.dialect() {
            return Err(Fault::permanent("the connection now names another kind of database"));
        }
        Ok(())
    }

    fn is_streaming(&self) -> bool {
        self.0.streams.available_permits() < self.0.task_pool_size
    }

    fn mask(&self, fault: Fault) -> Fault {
        self.0.vault.mask_fault(fault)
    }
}
