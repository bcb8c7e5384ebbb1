//! API tokens, each under the digest of its secret.

use pitot_model::record::Token;

use crate::sql::{Row, json, params};
use crate::{Result, Store};

impl Store {
    /// Stores a token. Returns false, and changes nothing, if the name is taken.
    pub async fn add_token(&self, token: &Token, digest: &str) -> Result<bool> {
        let sql = "INSERT INTO tokens (name, digest, record) VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING name";
        Ok(!self.database.write_one(sql, params![&*token.name, digest, json(token)]).await?.is_empty())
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

    /// Revokes a token. Returns whether there was one.
    pub async fn delete_token(&self, name: &str) -> Result<bool> {
        let sql = "DELETE FROM tokens WHERE name = ? RETURNING name";
        Ok(!self.database.write_one(sql, params![name]).await?.is_empty())
    }
}
