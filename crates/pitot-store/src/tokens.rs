//! API tokens, each under the digest of its secret.

use std::collections::BTreeMap;

use pitot_model::record::{AuditEntry, Token};

use crate::sql::{Row, json, params};
use crate::{Result, Store, audit, counters};

impl Store {
    /// Stores a token. Returns false, and changes nothing, if the name is taken.
    pub async fn add_token(&self, token: &Token, digest: &str, entry: &AuditEntry) -> Result<bool> {
        let sql = "INSERT INTO tokens (name, digest, record) VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING name";
        self.write_audited(sql, params![&*token.name, digest, json(token)], Some(entry)).await
    }

    /// Returns the token whose secret has this digest, even if it has expired.
    pub async fn token(&self, digest: &str) -> Result<Option<Token>> {
        let sql = "SELECT record FROM tokens WHERE digest = ?";
        Ok(self.database.read().await?.all(sql, params![digest], Row::json).await?.pop())
    }

    /// Like [`Self::token`], with the text in which the server keeps what a session rests on. That text is empty for a
    /// token that stands alone.
    pub async fn token_with_basis(&self, digest: &str) -> Result<Option<(Token, String)>> {
        let sql = "SELECT record, basis FROM tokens WHERE digest = ?";
        let read = |row: &mut Row| Ok((row.json()?, row.get()?));
        Ok(self.database.read().await?.all(sql, params![digest], read).await?.pop())
    }

    /// Replaces a session's record and basis. Returns false, and changes nothing, unless its basis is still `old`.
    pub async fn update_session(&self, token: &Token, digest: &str, old: &str, new: &str) -> Result<bool> {
        let sql = "UPDATE tokens SET record = ?, basis = ? WHERE digest = ? AND basis = ? RETURNING name";
        Ok(!self.database.write_one(sql, params![json(token), new, digest, old]).await?.is_empty())
    }

    /// Returns all stored tokens, by name.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.database.read().await?.all("SELECT record FROM tokens ORDER BY name", params![], Row::json).await
    }

    /// Revokes a token, and in the same commit gives its standalone waits the owner `heir`. So a later token of the same
    /// name has none of them. Returns whether there was a token.
    pub async fn revoke_token(&self, name: &str, heir: &str, entry: &AuditEntry) -> Result<bool> {
        let mut session = self.database.write().await?;
        let sql = "DELETE FROM tokens WHERE name = ? RETURNING name";
        let was_token = !session.rows(sql, params![name]).await?.is_empty();
        if was_token {
            let sql = "UPDATE standalone_waits SET owner = ? WHERE owner = ? AND state = 'waiting' RETURNING key";
            let open = session.rows(sql, params![heir, name]).await?.len() as i64;
            let sql = "UPDATE standalone_waits SET owner = ? WHERE owner = ? AND state <> 'waiting'";
            session.rows(sql, params![heir, name]).await?;
            let changes = BTreeMap::from([(name.to_owned(), -open), (heir.to_owned(), open)]);
            counters::add_open_waits(&mut session, changes).await?;
            audit::write(&mut session, std::slice::from_ref(entry)).await?;
        }
        session.commit().await?;
        Ok(was_token)
    }

    /// Deletes a session or a code. Returns whether there was one. Only a token that Pitot tidies away needs no `entry`.
    pub async fn delete_token(&self, name: &str, entry: Option<&AuditEntry>) -> Result<bool> {
        let sql = "DELETE FROM tokens WHERE name = ? RETURNING name";
        self.write_audited(sql, params![name], entry).await
    }
}
