//! The transaction in which a task runs its statements or fills a table.

use futures::TryStreamExt;
use pitot_model::limits::{MAPPED_INSTANCES, OUTPUT_BYTES, OUTPUT_VALUES};

use super::driver::{Fetch, Session, Step};
use super::insert::{Batch, Table};
use super::row::{CellFormat, Row};
use super::statement::{Part, Purpose};
use super::task_session::TaskSession;
use crate::{Database, Dialect, Fault, Statement};

/// How many rows `execute` asks for. It is one more than an output may hold, which shows whether there were too many.
const FETCHED_ROWS: usize = MAPPED_INSTANCES + 1;

/// An open transaction, whose changes are kept only if it is committed. A failure rolls it back. So does dropping it or
/// the future of one of its calls, which also stops the running statement on the server.
pub struct Transaction {
    database: Database,
    task_session: Option<TaskSession>,
}

/// The result of [`Transaction::execute`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Executed {
    /// The first rows of the last statement, about as many as an output may hold.
    pub rows: Vec<Row>,
    /// Whether that statement has returned further rows.
    pub is_cut: bool,
    /// The number of rows that all the statements inserted, updated or deleted.
    pub affected: u64,
}

impl Transaction {
    pub(super) fn new(database: Database, task_session: TaskSession) -> Self {
        Self { database, task_session: Some(task_session) }
    }

    /// Runs the statements in order. If there are several, a fault says which of them failed.
    pub async fn execute(&mut self, statement: &Statement) -> Result<Executed, Fault> {
        self.database.check_dialect(statement)?;
        let mut task_session = self.take_session()?;
        let outcome = execute_all(task_session.session(), &statement.parts).await;
        self.finish_call(task_session, outcome).await
    }

    /// Looks up a table in order to fill it. `name` may be `schema.table`.
    pub async fn table(&mut self, name: &str) -> Result<Table, Fault> {
        let mut task_session = self.take_session()?;
        let outcome = Table::open(task_session.session(), self.database.dialect(), name).await;
        self.finish_call(task_session, outcome).await
    }

    /// Inserts the rows of a batch, which is then empty.
    pub async fn insert(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        let mut task_session = self.take_session()?;
        let outcome = self.insert_with(task_session.session(), batch).await;
        self.finish_call(task_session, outcome).await
    }

    /// Commits, and closes the session whether or not that succeeds.
    pub async fn commit(mut self) -> Result<(), Fault> {
        let mut task_session = self.take_session()?;
        let outcome = task_session.session().command("COMMIT").await;
        task_session.close().await;
        outcome.map_err(|fault| self.database.mask(fault))
    }

    async fn insert_with(&mut self, session: &mut Session, batch: &mut Batch) -> Result<(), Fault> {
        let dialect = self.database.dialect();
        if dialect == Dialect::Sqlite && self.database.is_streaming() {
            // Writing changed pages out early would wait in vain for the lock that the copy's own reader holds.
            session.command(format!("PRAGMA cache_spill = {}", i32::MAX)).await?;
        }
        batch.insert(session).await
    }

    /// Moves the session into the call's future while a statement runs, so that dropping the future drops the session.
    fn take_session(&mut self) -> Result<TaskSession, Fault> {
        let mut task_session =
            self.task_session.take().ok_or_else(|| Fault::permanent("the transaction has been rolled back"))?;
        task_session.is_busy = true;
        Ok(task_session)
    }

    async fn finish_call<T>(&mut self, mut task_session: TaskSession, outcome: Result<T, Fault>) -> Result<T, Fault> {
        task_session.is_busy = false;
        if outcome.is_ok() {
            self.task_session = Some(task_session)
        } else {
            task_session.close().await
        }
        outcome.map_err(|fault| self.database.mask(fault))
    }
}

async fn execute_all(session: &mut Session, parts: &[Part]) -> Result<Executed, Fault> {
    let mut all = Executed::default();
    for (number, part) in (1..).zip(parts) {
        let last = execute_one(session, part).await.map_err(|fault| match parts.len() {
            1 => fault,
            count => fault.context(format_args!("statement {number} of {count}")),
        })?;
        all = Executed { affected: all.affected + last.affected, ..last };
    }
    Ok(all)
}

async fn execute_one(session: &mut Session, part: &Part) -> Result<Executed, Fault> {
    let mut steps = session.run(part, Fetch { limit: Some(FETCHED_ROWS), completes: true, cells: CellFormat::Natural });
    let mut rows = Vec::new();
    let mut kept_cells = 0;
    let mut kept_bytes = 0;
    let mut returned = 0;
    let mut affected = 0;
    while let Some(step) = steps.try_next().await? {
        match step {
            Step::Row(row) => {
                returned += 1;
                if rows.len() < MAPPED_INSTANCES && kept_cells <= OUTPUT_VALUES && kept_bytes <= OUTPUT_BYTES {
                    kept_cells += row.values.len();
                    kept_bytes += row.values.iter().filter_map(|cell| cell.as_str()).map(str::len).sum::<usize>();
                    rows.push(row);
                }
            }
            Step::Done(count) => affected += count,
        }
    }
    let is_cut = returned > rows.len() as u64;
    // MariaDB reports no count for a change that returns its rows.
    Ok(Executed { rows, is_cut, affected: if part.purpose == Purpose::Change { affected.max(returned) } else { 0 } })
}
