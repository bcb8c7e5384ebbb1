//! SQLite, called on the caller's own thread. A hop to another thread and back costs more than most statements.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::Stream;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OpenFlags, ToSql, params_from_iter};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::checkpoints::Checkpoints;
use super::clients::CONNECTIONS_FOR_CLIENTS;
use super::disk::Disk;
use super::{PREPARED_STATEMENTS, Param, Row};
use crate::{Error, Result};

/// Each is opened only once all the others are in use.
const READERS: u32 = 4 + CONNECTIONS_FOR_CLIENTS;
const DURABLE: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864";
/// How long brief work may keep a thread of the runtime from its other tasks.
const BRIEF: Duration = Duration::from_millis(2);
/// SQLite's own limit.
const MOST_PAGES: u64 = 4_294_967_294;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct File {
    /// One connection writes, so that writers queue fairly here and not on SQLite's lock.
    writer: Arc<Pool>,
    pub readers: Arc<Pool>,
    /// The one connection that makes checkpoints.
    pub(super) checkpointer: Arc<Pool>,
    pub(super) checkpoints: Arc<Checkpoints>,
    /// The task that makes them, which ends when this is dropped.
    checkpointing: JoinSet<()>,
    pub(super) disk: Disk,
    pub lock: Option<std::fs::File>,
}

impl File {
    /// Opens the store's file, creating it if it is missing, and locks other processes out.
    pub async fn open(path: &Path) -> Result<Self> {
        let lock =
            std::fs::File::create(path.with_added_extension("lock")).map_err(|error| cannot_open(path, &error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => cannot_open(path, &"another Pitot is already using it"),
            TryLockError::Error(error) => cannot_open(path, &error),
        })?;
        Self::open_with(path, Some(lock)).await
    }

    /// Opens the store's file. Without `lock`, another process must hold the lock on this one's behalf.
    pub async fn open_with(path: &Path, lock: Option<std::fs::File>) -> Result<Self> {
        let checkpoints = Checkpoints::of(path);
        let pool = |access, size| Pool::new(path, access, size, checkpoints.clone());
        let mut file = Self {
            writer: pool(OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE, 1),
            readers: pool(OpenFlags::SQLITE_OPEN_READ_ONLY, READERS),
            checkpointer: pool(OpenFlags::SQLITE_OPEN_READ_WRITE, 1),
            checkpoints: checkpoints.clone(),
            checkpointing: JoinSet::new(),
            disk: Disk::under(path),
            lock,
        };
        file.checkpointing.spawn(checkpoints.run(Arc::downgrade(&file.checkpointer), Arc::downgrade(&file.writer)));
        let writer = file.writer(0).await?;
        // A store that cannot shrink works all the same, and this is tried again when it has space to give back.
        _ = file.enable_shrinking(&writer);
        Ok(file)
    }

    pub fn open_to_read(path: &Path) -> Result<Self> {
        std::fs::metadata(path).map_err(|error| cannot_open(path, &error))?;
        let checkpoints = Checkpoints::of(path);
        let readers = Pool::new(path, OpenFlags::SQLITE_OPEN_READ_ONLY, 1, checkpoints.clone());
        Ok(Self {
            writer: readers.clone(),
            checkpointer: readers.clone(),
            readers,
            checkpoints,
            checkpointing: JoinSet::new(),
            disk: Disk::under(path),
            lock: None,
        })
    }

    /// The one connection that writes. It must leave `left` bytes of the disk free.
    pub async fn writer(&self, left: u64) -> Result<Link> {
        // Connecting takes some room too.
        self.disk.tend_spare();
        let writer = self.writer.acquire().await?;
        self.limit_growth(&writer, left)?;
        Ok(writer)
    }

    pub async fn begin(&self, left: u64) -> Result<Link> {
        self.writer(left).await?.briefly().begin("BEGIN IMMEDIATE")
    }

    /// Leaves all data in the file itself, so that the file alone can be copied or renamed.
    pub async fn close(&self) {
        self.readers.close().await;
        self.checkpointer.close().await;
        // Only a connection that writes folds the log into the file, and a transaction that was given up has closed
        // the writer's. So this may open a new one.
        if let Ok(writer) = self.writer.acquire().await {
            _ = writer.script("PRAGMA wal_checkpoint(TRUNCATE)");
        }
        self.writer.close().await;
    }
}

fn cannot_open(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::Refused(format!("cannot open {}: {cause}", path.display()))
}

/// Runs `work` on this thread, while the runtime's other tasks move to another.
pub(super) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}

pub struct Pool {
    path: PathBuf,
    access: OpenFlags,
    size: u32,
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
    /// Whether the writer may have a limit on the file's size.
    has_page_limit: AtomicBool,
    /// It comes after the connections, so that it is dropped after them.
    checkpoints: Arc<Checkpoints>,
}

impl Pool {
    fn new(path: &Path, access: OpenFlags, size: u32, checkpoints: Arc<Checkpoints>) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(size as usize));
        Arc::new(Self {
            path: path.to_owned(),
            access,
            size,
            permits,
            idle: Mutex::default(),
            has_page_limit: AtomicBool::new(false),
            checkpoints,
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps one connection from being used, for as long as the result lives.
    pub(super) async fn reserve(&self) -> Result<OwnedSemaphorePermit> {
        let permit = tokio::time::timeout(ACQUIRE_TIMEOUT, self.permits.clone().acquire_owned()).await;
        permit.ok().and_then(|permit| permit.ok()).ok_or(Error::Unreachable)
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<Link> {
        let permit = self.reserve().await?;
        let idle = self.idle().pop();
        let connection = idle.map_or_else(|| blocking(|| self.connect()), Ok);
        let connection = Some(connection.map_err(|error| cannot_open(&self.path, &error))?);
        Ok(Link { connection, pool: self.clone(), brief_until: None, is_unsynced: false, _permit: permit })
    }

    async fn close(&self) {
        let _all_returned = self.permits.acquire_many(self.size).await;
        self.permits.close();
        blocking(|| self.idle().clear());
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let mut connection = Connection::open_with_flags(&self.path, self.access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
        if self.access.contains(OpenFlags::SQLITE_OPEN_READ_WRITE) {
            connection.execute_batch(DURABLE)?;
            self.checkpoints.follow(&mut connection)?;
        }
        Ok(connection)
    }
}

pub struct Link {
    connection: Option<Connection>,
    pool: Arc<Pool>,
    brief_until: Option<Instant>,
    is_unsynced: bool,
    _permit: OwnedSemaphorePermit,
}

impl Link {
    fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("it is taken only when the link is dropped")
    }

    /// Marks this link as used for statements that each touch few rows, and so need not wake another thread.
    pub fn briefly(mut self) -> Self {
        self.brief_until = Some(Instant::now() + BRIEF);
        self
    }

    /// Stops syncing this link's commits, which then reach the disk with the next commit that is synced. A power cut
    /// may lose them, but damages nothing.
    pub fn unsynced(mut self) -> Result<Self> {
        self.is_unsynced = true;
        self.connection().execute_batch("PRAGMA synchronous = NORMAL")?;
        Ok(self)
    }

    /// Past the limit, a write that needs a new page fails as on a full disk. The file's free pages are still used.
    pub fn set_page_limit(&self, limit: Option<u64>) -> Result<()> {
        if limit.is_some() || self.pool.has_page_limit.load(Ordering::Relaxed) {
            let pages = limit.unwrap_or(MOST_PAGES).clamp(1, MOST_PAGES);
            self.connection().execute_batch(&format!("PRAGMA max_page_count = {pages}"))?;
            self.pool.has_page_limit.store(limit.is_some(), Ordering::Relaxed);
        }
        Ok(())
    }

    /// The answer of a pragma that gives one number.
    pub fn number(&self, pragma: &str) -> Result<u64> {
        Ok(self.connection().query_row(pragma, [], |row| row.get::<_, i64>(0))?.unsigned_abs())
    }

    pub fn begin(self, statement: &str) -> Result<Self> {
        self.rows(statement, &[]).map(|_| self)
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        Ok(blocking(|| self.connection().execute_batch(sql))?)
    }

    pub fn rows(&self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        let query = || self.connection().prepare_cached(sql)?.query_and_then(params_from_iter(params), read)?.collect();
        if self.brief_until.is_some_and(|end| Instant::now() < end) { query() } else { blocking(query) }
    }

    pub fn stream(&self, sql: String) -> impl Stream<Item = Result<Row>> {
        async_stream::try_stream! {
            let mut statement = self.connection().prepare(&sql)?;
            for row in statement.query_and_then([], read)? {
                yield row?;
            }
        }
    }
}

impl Drop for Link {
    /// Closing rolls back what was not committed.
    fn drop(&mut self) {
        let mut reusable = self.connection.take().filter(Connection::is_autocommit);
        if self.is_unsynced {
            reusable = reusable.filter(|connection| connection.execute_batch("PRAGMA synchronous = FULL").is_ok());
        }
        self.pool.idle().extend(reusable);
    }
}

impl ToSql for Param {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Self::Integer(value) => value.to_sql(),
            Self::Text(value) => value.to_sql(),
        }
    }
}

fn read(row: &rusqlite::Row<'_>) -> Result<Row> {
    let width = row.as_ref().column_count();
    let mut cells = Vec::with_capacity(width);
    for at in 0..width {
        cells.push(match row.get_ref(at)? {
            ValueRef::Null => Param::Integer(None),
            ValueRef::Integer(number) => number.into(),
            text => text.as_str().map_err(|error| Error::Unreadable(error.to_string()))?.into(),
        });
    }
    Ok(Row::of(cells))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn closing_leaves_everything_in_the_file_even_after_a_transaction_was_given_up() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        let file = File::open(&path).await.unwrap();
        file.writer(0).await.unwrap().script("CREATE TABLE kept (number INTEGER)").unwrap();
        file.readers.acquire().await.unwrap().rows("SELECT * FROM kept", &[]).unwrap();
        drop(file.begin(0).await.unwrap());

        file.close().await;

        let copy = folder.path().join("copy.db");
        std::fs::copy(&path, &copy).unwrap();
        Connection::open(&copy).unwrap().prepare("SELECT * FROM kept").unwrap();
    }

    #[tokio::test]
    async fn the_write_ahead_log_stays_short_while_commits_go_on() {
        const MIB: u64 = 1024 * 1024;
        let folder = tempfile::tempdir().unwrap();
        let file = File::open(&folder.path().join("store.db")).await.unwrap();
        file.writer(0).await.unwrap().script("CREATE TABLE kept (bytes BLOB)").unwrap();

        for _ in 0..40 {
            file.writer(0).await.unwrap().script("INSERT INTO kept VALUES (zeroblob(1048576))").unwrap();
            tokio::task::yield_now().await;
        }

        assert!(std::fs::metadata(folder.path().join("store.db-wal")).unwrap().len() < 24 * MIB);
        assert!(file.disk.store_bytes() > 30 * MIB);
        assert_eq!(file.readers.acquire().await.unwrap().number("SELECT count(*) FROM kept").unwrap(), 40);
    }
}
