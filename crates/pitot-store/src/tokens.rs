//! API tokens, each under the digest of its secret.

use pitot_model::record::Token;

use crate::sql::{Row, json, params};
use crate::{Result, Store};

impl Store {
    /// Stores a token. Returns false, and changes nothing, if the name is taken.
    pub async fn add_token(&self, token: &Token, digest: &str) -> Result<bool> {
        let sql = "INSERT INTO tokens VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING name";
        Ok(!self.database.write_one(sql, params![&*token.name, digest, json(token)]).await?.is_empty())
    }

    /// Returns the token whose secret has this digest, even if it has expired.
    pub async fn token(&self, digest: &str) -> Result<Option<Token>> {
        let sql = "SELECT record FROM tokens WHERE digest = ?";
        Ok(self.database.read().await?.all(sql, params![digest], Row::json).await?.pop())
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
