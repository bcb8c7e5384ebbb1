//! A connection to PostgreSQL that outlasts neither a dead link nor a statement that was given up.

use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, PgPool, Postgres};

use crate::{Error, Result};

/// A link that drops packets gives no error of its own for many minutes.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Link {
    connection: PoolConnection<Postgres>,
    awaits_answer: bool,
    in_transaction: bool,
}

impl Link {
    pub async fn acquire(pool: &PgPool) -> Result<Self> {
        Ok(Self { connection: pool.acquire().await?, awaits_answer: false, in_transaction: false })
    }

    pub async fn begin(mut self, statement: &'static str) -> Result<Self> {
        self.in_transaction = true;
        self.script(statement).await?;
        Ok(self)
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.in_transaction {
            self.script("COMMIT").await?;
            self.in_transaction = false;
        }
        Ok(())
    }

    pub async fn fetch(&mut self, query: Query<'_>) -> Result<Vec<sqlx::postgres::PgRow>> {
        self.awaits_answer = true;
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, query.fetch_all(&mut *self.connection)).await;
        self.awaits_answer = !matches!(answer, Ok(Ok(_)));
        Ok(answer.map_err(|_| Error::Unreachable)??)
    }

    async fn script(&mut self, sql: &'static str) -> Result<()> {
        self.fetch(sqlx::query(sql)).await.map(drop)
    }

    /// For work that may rightly take long. It must be within a transaction.
    pub fn unlimited(&mut self) -> &mut PgConnection {
        &mut self.connection
    }
}

type Query<'a> = sqlx::query::Query<'a, Postgres, sqlx::postgres::PgArguments>;

impl Drop for Link {
    /// Closing rolls back, and also leaves behind a server that has turned read-only in a failover.
    fn drop(&mut self) {
        if self.awaits_answer || self.in_transaction {
            self.connection.close_on_drop();
        }
    }
}
