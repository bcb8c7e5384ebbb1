//! Which scheduler leads. The database owns the lease and its clock. Each taking of the lead starts a new term, and
//! every write of the scheduler names its term, so a deposed leader can write nothing.

use std::time::Duration;

use crate::sql::{Database, Session, params};
use crate::{Error, Result, Store};

const POSTGRES_NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)";

/// One scheduler's period as leader. A write that names an ended term fails with [`Error::Deposed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term(i64);

impl Store {
    /// Takes the lead if it is free, or if `node` held it: only one process at a time runs as a node. On SQLite it is
    /// always free, since no other scheduler has the store open.
    pub async fn lead(&self, node: &str, lease: Duration) -> Result<Option<Term>> {
        let now = self.database.clock();
        let free = if self.is_shared() { format!("expires_at <= {now}") } else { "true".to_owned() };
        let sql = format!(
            "UPDATE lease SET holder = ?, term = term + 1, expires_at = {now} + ? WHERE holder = ? OR {free} RETURNING term"
        );
        let mut rows = self.database.write_one(&sql, params![node, lease, node]).await?;
        rows.first_mut().map(|row| row.get().map(Term)).transpose()
    }

    /// Extends the leader's lease, which only a shared store needs. A late renewal counts as long as nobody has taken
    /// over.
    pub async fn renew(&self, term: Term, lease: Duration) -> Result<()> {
        let sql = format!("UPDATE lease SET expires_at = {} + ? WHERE term = ? RETURNING term", self.database.clock());
        let rows = self.database.write_one(&sql, params![lease, term.0]).await?;
        if rows.is_empty() { Err(Error::Deposed) } else { Ok(()) }
    }

    /// Ends `term` now, so that another scheduler need not wait for the lease to run out.
    pub async fn resign(&self, term: Term) -> Result<()> {
        let sql = "UPDATE lease SET expires_at = 0, term = term + 1 WHERE term = ?";
        self.database.write_one(sql, params![term.0]).await.map(drop)
    }

    /// Fails if `term` is over.
    pub(crate) async fn check_term(&self, term: Term) -> Result<()> {
        let current = self.database.read().await?.value("SELECT term FROM lease", params![]).await?;
        if current == Some(term.0) { Ok(()) } else { Err(Error::Deposed) }
    }

    /// A transaction during which `term` is sure to last.
    pub(crate) async fn fenced(&self, term: Term) -> Result<Session> {
        Ok(self.fenced_at_feed_end(term).await?.0)
    }

    /// Like [`Self::fenced`], and also returns the feed's position, which only the leader's commits move.
    pub(crate) async fn fenced_at_feed_end(&self, term: Term) -> Result<(Session, u64)> {
        // The weakest lock that a change of term waits for, so that a long commit does not hold up renewal.
        let lock = if self.is_shared() { "FOR KEY SHARE" } else { "" };
        let sql = format!("SELECT term, (SELECT value FROM counters WHERE name = 'feed') FROM lease {lock}");
        let (session, mut rows) = self.database.write_after(&sql).await?;
        let mut lease = rows.pop().ok_or(Error::Deposed)?;
        if lease.get::<i64>()? == term.0 { Ok((session, lease.get()?)) } else { Err(Error::Deposed) }
    }
}

impl Database {
    /// SQL for the database's own time, by which leases end.
    pub fn clock(&self) -> &'static str {
        if self.is_postgres() { POSTGRES_NOW } else { "0" }
    }
}
