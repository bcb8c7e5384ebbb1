//! The pool of sessions for short reads.
//!
//! sqlx's pool retries a refused connection until it times out, which hides the cause; this one reports it at once.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::TryStreamExt;
use pitot_model::time::show_duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::driver::{Access, Address, Fetch, Session, Step};
use super::row::{CellFormat, Row};
use super::statement::{Part, Purpose};
use crate::{Fault, lock};

/// An idle session is closed after this long. It exceeds the usual interval between checks, so that a steady wait keeps
/// its session.
const IDLE: Duration = Duration::from_secs(90);
/// How long a server has to answer something trivial, or to report its own timeout.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct ReadPool {
    address: Arc<Address>,
    permits: Arc<Semaphore>,
    timeout: Duration,
    cells: CellFormat,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// The idle sessions, each with the time when it is to be closed, soonest first.
    sessions: Vec<(Instant, Session)>,
    is_watched: bool,
}

impl ReadPool {
    pub fn new(address: Arc<Address>, size: usize, timeout: Duration, cells: CellFormat) -> Arc<Self> {
        Arc::new(Self { address, permits: Arc::new(Semaphore::new(size)), timeout, cells, idle: Mutex::default() })
    }

    /// Once begun, a read keeps its place in the pool until the server is done with it, even if the caller has left.
    pub async fn read(self: &Arc<Self>, part: Part, max_rows: usize) -> Result<Vec<Row>, Fault> {
        let permit = self.permits.clone().acquire_owned().await.map_err(|error| Fault::transient(error.to_string()))?;
        let read_pool = self.clone();
        let reading = tokio::spawn(async move {
            let rows = read_pool.read_now(&part, max_rows).await;
            drop(permit);
            rows
        });
        reading.await.map_err(|error| Fault::transient(error.to_string()))?
    }

    async fn read_now(self: &Arc<Self>, part: &Part, max_rows: usize) -> Result<Vec<Row>, Fault> {
        let mut session = self.begin(max_rows).await?;
        // SQLite has no timeout of its own. It is also opened anew each time, so that a replaced file is seen.
        let is_file = matches!(session, Session::Sqlite(_));
        let time_limit = if is_file { self.timeout } else { self.timeout + GRACE };
        let Ok(fetched) = timeout(time_limit, fetch(&mut session, part, max_rows, self.cells, !is_file)).await else {
            return Err(Fault::transient(format!("the query timed out after {}", show_duration(self.timeout))));
        };
        match &fetched {
            _ if is_file => session.close().await,
            Ok((_, FetchEnd::Abandoned)) => drop(session),
            _ if may_leave_state(part) => session.close().await,
            _ if matches!(timeout(GRACE, session.command("ROLLBACK")).await, Ok(Ok(()))) => self.keep(session),
            _ => drop(session),
        }
        fetched.map(|(rows, _)| rows)
    }

    /// Returns a session in a new transaction. If an idle session has been disconnected, a new one takes its place.
    async fn begin(&self, max_rows: usize) -> Result<Session, Fault> {
        let access = Access::Read { timeout: Some(self.timeout) };
        let idle = lock(&self.idle).sessions.pop();
        if let Some((_, mut session)) = idle
            && matches!(timeout(GRACE, session.begin(access, Some(max_rows))).await, Ok(Ok(())))
        {
            return Ok(session);
        }
        let mut session = self.address.connect(access).await?;
        let begun = timeout(GRACE, session.begin(access, Some(max_rows))).await;
        begun.unwrap_or_else(|_| Err(Fault::transient("the database does not answer"))).map(|()| session)
    }

    fn keep(self: &Arc<Self>, session: Session) {
        let mut idle = lock(&self.idle);
        idle.sessions.push((Instant::now() + IDLE, session));
        if !std::mem::replace(&mut idle.is_watched, true) {
            tokio::spawn(close_idle(Arc::downgrade(self)));
        }
    }
}

/// Whether a statement may leave something in its session that a rollback does not undo: a setting or a variable of
/// MySQL, a prepared statement, or a named lock. What a stored function does cannot be seen here.
fn may_leave_state(part: &Part) -> bool {
    let sql = part.sql.to_ascii_lowercase();
    part.purpose != Purpose::Query || ["advisory_lock", "get_lock", ":="].into_iter().any(|sign| sql.contains(sign))
}

enum FetchEnd {
    Complete,
    /// The read stopped while more rows may have been on their way, so the session cannot be reused.
    Abandoned,
}

async fn fetch(
    session: &mut Session,
    part: &Part,
    max_rows: usize,
    cells: CellFormat,
    drains: bool,
) -> Result<(Vec<Row>, FetchEnd), Fault> {
    let mut steps = session.run(part, Fetch { limit: Some(max_rows), completes: false, cells });
    let mut rows = Vec::new();
    while drains || rows.len() < max_rows {
        match steps.try_next().await? {
            Some(Step::Row(row)) if rows.len() < max_rows => rows.push(row),
            Some(Step::Row(_)) => break,
            Some(Step::Done(_)) => {}
            None => return Ok((rows, FetchEnd::Complete)),
        }
    }
    Ok((rows, FetchEnd::Abandoned))
}

/// Closes each idle session when its time is up, and ends once none is left.
async fn close_idle(read_pool: Weak<ReadPool>) {
    while let Some(read_pool) = read_pool.upgrade() {
        let (expired, next) = {
            let mut idle = lock(&read_pool.idle);
            let due = idle.sessions.partition_point(|(closing, _)| *closing <= Instant::now());
            let expired: Vec<_> = idle.sessions.drain(..due).collect();
            idle.is_watched = !idle.sessions.is_empty();
            (expired, idle.sessions.first().map(|(closing, _)| *closing))
        };
        drop(read_pool);
        for (_, session) in expired {
            session.close().await;
        }
        let Some(next) = next else { return };
        tokio::time::sleep_until(next).await;
    }
}
