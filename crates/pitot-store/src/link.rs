//! How far the link to a running Airflow has come.

use pitot_model::record::LinkProgress;

use crate::sql::{Row, json, params};
use crate::{Result, Store, Term};

impl Store {
    /// Returns what [`Self::set_link_progress`] last stored.
    pub async fn link_progress(&self) -> Result<Option<LinkProgress>> {
        let sql = "SELECT value FROM meta WHERE name = 'airflow_link'";
        Ok(self.database.read().await?.all(sql, params![], Row::json).await?.pop())
    }

    /// Records the link's progress. It fails if another scheduler has taken the lead.
    pub async fn set_link_progress(&self, term: Term, progress: &LinkProgress) -> Result<()> {
        let mut session = self.fenced(term).await?;
        let sql = "INSERT INTO meta VALUES ('airflow_link', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        session.rows(sql, params![json(progress)]).await?;
        session.commit().await
    }
}
