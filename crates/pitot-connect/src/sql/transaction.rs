//! A task's transaction.

use futures::TryStreamExt;

use super::driver::{Fetch, Session, Step};
use super::insert::{Batch, Table};
use super::lease::Lease;
use super::row::{Cells, Row};
use super::statement::{Part, Purpose};
use crate::{Database, Dialect, Fault, Statement};

/// How many rows `execute` keeps.
/// One more than an output may hold, which shows whether there were too many.
const KEPT_ROWS: usize = pitot_model::limits::MAPPED_INSTANCES + 1;

/// Nothing lasts unless it is committed. A failure ends it, and so does dropping it or one of its calls, which also
/// stops the running statement on the server.
pub struct Transaction {
    database: Database,
    lease: Option<Lease>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Executed {
    /// The first 10,001 rows of the last statement.
    pub rows: Vec<Row>,
    /// The rows that all the statements inserted, updated or deleted.
    pub affected: u64,
}

impl Transaction {
    pub(super) fn new(database: Database, lease: Lease) -> Self {
        Self { database, lease: Some(lease) }
    }

    pub async fn execute(&mut self, statement: &Statement) -> Result<Executed, Fault> {
        self.database.check_dialect(statement)?;
        let mut lease = self.take_lease()?;
        let outcome = execute_all(lease.session(), &statement.parts).await;
        self.settle(lease, outcome).await
    }

    /// Looks up a table in order to fill it. `name` may be `schema.table`.
    pub async fn table(&mut self, name: &str) -> Result<Table, Fault> {
        let mut lease = self.take_lease()?;
        let outcome = Table::open(lease.session(), self.database.dialect(), name).await;
        self.settle(lease, outcome).await
    }

    /// Inserts the rows of a batch, which is then empty.
    pub async fn insert(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        let mut lease = self.take_lease()?;
        let outcome = self.insert_with(lease.session(), batch).await;
        self.settle(lease, outcome).await
    }

    pub async fn commit(mut self) -> Result<(), Fault> {
        let mut lease = self.take_lease()?;
        let outcome = lease.session().command("COMMIT").await;
        lease.close().await;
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

    /// The lease lives in the call's future while a statement runs, so that dropping the future drops it.
    fn take_lease(&mut self) -> Result<Lease, Fault> {
        let mut lease = self.lease.take().ok_or_else(|| Fault::permanent("the transaction has been rolled back"))?;
        lease.is_busy = true;
        Ok(lease)
    }

    async fn settle<T>(&mut self, mut lease: Lease, outcome: Result<T, Fault>) -> Result<T, Fault> {
        lease.is_busy = false;
        if outcome.is_ok() {
            self.lease = Some(lease)
        } else {
            lease.close().await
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
    let mut steps = session.run(part, Fetch { limit: Some(KEPT_ROWS), completes: true, cells: Cells::Natural });
    let mut rows = Vec::new();
    let mut returned = 0;
    let mut affected = 0;
    while let Some(step) = steps.try_next().await? {
        match step {
            Step::Row(row) => {
                returned += 1;
                rows.extend((rows.len() < KEPT_ROWS).then_some(row));
            }
            Step::Done(count) => affected += count,
        }
    }
    // MariaDB gives no count for a change that returns its rows.
    Ok(Executed { rows, affected: if part.purpose == Purpose::Change { affected.max(returned) } else { 0 } })
}
