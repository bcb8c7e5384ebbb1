//! The triggerers' leases, which the database's clock measures. Each change of who holds one starts a new epoch.

use std::time::Duration;

use pitot_model::cluster::{MemberId, Membership};

use crate::counters::{self, Position};
use crate::sql::{Session, params};
use crate::{Result, Store};

impl Store {
    /// Adds a triggerer to the membership, in place of any member that `node` had. Members whose leases have ended are
    /// removed too.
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

    /// Extends a member's lease. A late renewal counts as long as nobody has expelled the member.
    pub async fn keep_member_lease(&self, member_id: MemberId, lease: Duration) -> Result<()> {
        let sql = format!("UPDATE triggerers SET expires_at = {} + ? WHERE seat = ?", self.database.clock());
        self.database.write_one(&sql, params![lease, member_id]).await.map(drop)
    }

    /// Ends a member's lease now, for the others to notice.
    pub async fn leave(&self, member_id: MemberId) -> Result<()> {
        self.remove_members(&format!("seat = {member_id}")).await.map(drop)
    }

    /// Removes the members whose leases have ended. Returns whether there were any.
    pub async fn expel_silent(&self) -> Result<bool> {
        let silent = format!("expires_at <= {}", self.database.clock());
        let sql = format!("SELECT seat FROM triggerers WHERE {silent}");
        let found = self.database.read().await?.rows(&sql, params![]).await?;
        Ok(!found.is_empty() && self.remove_members(&silent).await?)
    }

    async fn remove_members(&self, condition: &str) -> Result<bool> {
        let mut session = self.database.write().await?;
        next_epoch(&mut session).await?;
        let gone = session.rows(&format!("DELETE FROM triggerers WHERE {condition} RETURNING seat"), params![]).await?;
        if gone.is_empty() { Ok(false) } else { session.commit().await.map(|()| true) }
    }

    /// Returns the triggerers that have joined and have neither left nor been expelled.
    pub async fn membership(&self) -> Result<Membership> {
        // One statement reads both, so that the epoch belongs to exactly these members.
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
    Ok(counters::reserve(session, Position::Epoch, 1).await? + 1)
}
