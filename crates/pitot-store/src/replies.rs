//! The replies to requests that may be repeated. Each is stored in the transaction that carries out its request.

use std::collections::BTreeMap;
use std::time::Duration;

use pitot_model::Name;
use pitot_model::scheduling::Reply;
use pitot_model::time::{Time, earlier};

use crate::sql::{Row, Session, json, params};
use crate::{Result, Store};

const KEPT_FOR: Duration = Duration::from_secs(86_400);

impl Store {
    /// Returns the reply that a request got, if it was carried out. A reply is kept for at least a day.
    pub async fn kept_reply(&self, request: &str) -> Result<Option<Reply>> {
        let sql = "SELECT reply FROM replies WHERE request = ?";
        Ok(self.database.read().await?.all(sql, params![request], Row::json).await?.pop())
    }
}

/// Stores new replies, and deletes the old ones.
pub(crate) async fn write(session: &mut Session, replies: &BTreeMap<Name, Reply>, now: Time) -> Result<()> {
    if replies.is_empty() {
        return Ok(());
    }
    session.rows("DELETE FROM replies WHERE time < ?", params![earlier(now, KEPT_FOR)]).await?;
    let rows = replies.iter().map(|(request, reply)| params![&**request, now, json(reply)]);
    session.insert("INSERT INTO replies VALUES {} ON CONFLICT DO NOTHING", rows.collect()).await
}
