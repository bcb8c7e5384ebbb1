//! The triggerers' leases, which the database's clock measures. Each change of who holds one starts a new epoch.

use std::time::Duration;

use pitot_model::cluster::{MemberId, Membership};

use crate::commit::reserve;
use crate::sql::{Session, params};
use crate::{Result, Store};

impl Store {
    /// Takes a new seat, in place of any that `node` had. Leases that have ended go too.
    pub async fn join(&self, node: &str, lease: Duration) -> Result<MemberId> {
        let mut session = self.database.write().await?;
        let now = self.database.clock();
        let member_id = next_epoch(&mut session).await?;
        session.rows(&format!("DELETE FROM triggerers WHERE node = ? OR expires_at <= {now}"), params![node]).await?;
        session
            .rows(&format!("INSERT INTO triggerers VALUES (?, ?, {now} + ?)"), params![member_id, node, lease])
            .await?;
        session.commit().await?;
        Ok(member_id)
    }

    /// A late renewal counts as long as nobody has expelled the seat.
    pub async fn keep_member_lease(&self, member_id: MemberId, lease: Duration) -> Result<()> {
        let sql = format!("UPDATE triggerers SET expires_at = {} + ? WHERE seat = ?", self.database.clock());
        self.database.write_one(&sql, params![lease, member_id]).await.map(drop)
    }

    /// Ends a seat's lease now, for the others to notice.
    pub async fn leave(&self, member_id: MemberId) -> Result<()> {
        self.vacate(&format!("seat = {member_id}")).await.map(drop)
    }

    /// Gives whether any lease had ended.
    pub async fn expel_silent(&self) -> Result<bool> {
        let silent = format!("expires_at <= {}", self.database.clock());
        let sql = format!("SELECT seat FROM triggerers WHERE {silent}");
        let found = self.database.read().await?.rows(&sql, params![]).await?;
        Ok(!found.is_empty() && self.vacate(&silent).await?)
    }

    async fn vacate(&self, condition: &str) -> Result<bool> {
        let mut session = self.database.write().await?;
        next_epoch(&mut session).await?;
        let gone = session.rows(&format!("DELETE FROM triggerers WHERE {condition} RETURNING seat"), params![]).await?;
        if gone.is_empty() { Ok(false) } else { session.commit().await.map(|()| true) }
    }

    pub async fn membership(&self) -> Result<Membership> {
        // One statement, so that the epoch is that of these very seats.
        let sql =
            "SELECT value, seat, node FROM counters LEFT JOIN triggerers ON true WHERE name = 'epoch' ORDER BY seat";
        let mut epoch = 0;
        let mut members = Vec::new();
        for mut row in self.database.read().await?.rows(sql, params![]).await? {
            epoch = row.get()?;
            members.extend(row.optional()?.zip(row.optional()?));
        }
        Ok(Membership::new(epoch, members))
    }
}

async fn next_epoch(session: &mut Session) -> Result<u64> {
    Ok(reserve(session, "epoch", 1).await? + 1)
}
