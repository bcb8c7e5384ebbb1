//! Alerts that are still to be sent.

use pitot_model::record::Delivery;
use pitot_model::time::Time;

use crate::sql::{Row, Session, json, params};
use crate::{Result, Store};

/// A delivery that the caller has claimed, and must delete or postpone.
#[derive(Clone, Debug, PartialEq)]
pub struct DueDelivery {
    /// Names the delivery to [`Store::delete_delivery`] and [`Store::postpone_delivery`].
    pub id: u64,
    /// How often the delivery has been claimed, this time included.
    pub tries: u32,
    /// The alert and its destination.
    pub delivery: Delivery,
}

impl Store {
    /// Takes deliveries that are due. They fall due again at `retry_at`, in case whoever took them dies.
    pub async fn claim_deliveries(&self, now: Time, retry_at: Time, limit: usize) -> Result<Vec<DueDelivery>> {
        let sql = "UPDATE deliveries SET due_at = ?, tries = tries + 1 WHERE due_at <= ? \
            AND id IN (SELECT id FROM deliveries WHERE due_at <= ? ORDER BY due_at, id LIMIT ?) RETURNING id, tries, body";
        let read = |row: &mut Row| Ok(DueDelivery { id: row.get()?, tries: row.get()?, delivery: row.json()? });
        let mut rows = self.database.write_one(sql, params![retry_at, now, now, limit]).await?;
        let mut due = rows.iter_mut().map(read).collect::<Result<Vec<_>>>()?;
        due.sort_by_key(|delivery| delivery.id);
        Ok(due)
    }

    /// Returns when the earliest delivery is due, or `None` if there is none.
    pub async fn next_delivery_due(&self) -> Result<Option<Time>> {
        self.database.read().await?.value("SELECT due_at FROM deliveries ORDER BY due_at LIMIT 1", params![]).await
    }

    /// Sets when a delivery that has failed is tried again.
    pub async fn postpone_delivery(&self, id: u64, until: Time) -> Result<()> {
        self.database.write_one("UPDATE deliveries SET due_at = ? WHERE id = ?", params![until, id]).await.map(drop)
    }

    /// Removes a delivery that has been sent or given up.
    pub async fn delete_delivery(&self, id: u64) -> Result<()> {
        self.database.write_one("DELETE FROM deliveries WHERE id = ?", params![id]).await.map(drop)
    }
}

pub(crate) async fn write(session: &mut Session, deliveries: &[Delivery], now: Time) -> Result<()> {
    let rows = deliveries.iter().map(|delivery| params![now, 0i64, json(delivery)]).collect();
    session.insert("INSERT INTO deliveries (due_at, tries, body) VALUES {}", rows).await
}
