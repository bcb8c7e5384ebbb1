//! Connections and variables. The store sees them encrypted only.

use std::collections::BTreeMap;

use pitot_core::record::{Sealed, SecretKind};

use crate::sql::{Row, params};
use crate::{Result, Store};

impl Store {
    pub async fn secrets(&self) -> Result<Vec<Sealed>> {
        let read = |row: &mut Row| Ok(Sealed { kind: row.parsed()?, key: row.get()?, sealed: row.get()? });
        self.database
            .read()
            .await?
            .all("SELECT kind, key, sealed FROM secrets ORDER BY kind, key", params![], read)
            .await
    }

    /// Stores all or none. Of two with the same key, the later wins.
    pub async fn put_secrets(&self, secrets: &[Sealed]) -> Result<()> {
        let latest = BTreeMap::from_iter(
            secrets.iter().map(|secret| ((<&str>::from(secret.kind), &*secret.key), &*secret.sealed)),
        );
        let rows = latest.into_iter().map(|((kind, key), sealed)| params![kind, key, sealed]).collect();
        let mut session = self.database.write().await?;
        let sql = "INSERT INTO secrets VALUES {} ON CONFLICT (kind, key) DO UPDATE SET sealed = excluded.sealed";
        session.each(sql, params![], rows).await?;
        session.commit().await
    }

    /// Gives whether there was one.
    pub async fn delete_secret(&self, kind: SecretKind, key: &str) -> Result<bool> {
        let sql = "DELETE FROM secrets WHERE kind = ? AND key = ? RETURNING key";
        Ok(!self.database.write_one(sql, params![<&str>::from(kind), key]).await?.is_empty())
    }
}
