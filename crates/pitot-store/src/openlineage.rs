//! How far the feed has been reported to an OpenLineage collector, and the look-ups that those reports need.

use std::time::Duration;

use pitot_model::DatasetName;
use pitot_model::record::{OUTLET_SOURCE, RunKey};
use pitot_model::time::{self, Interval, Time};
use serde::{Deserialize, Serialize};

use crate::projects::{GET_META, SET_META};
use crate::sql::{Row, json, params};
use crate::{Result, Store, Term};

const PROGRESS: &str = "openlineage";
/// Events that have waited for longer than this are a trouble, even while the collector takes others.
const TOLERATED_LAG: Duration = Duration::from_secs(5 * 60);
/// How long a loss counts as a trouble.
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(3_600);

/// The state of the reports to an OpenLineage collector. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LineageProgress {
    /// No entry of the feed up to this position is still to be reported.
    pub position: u64,
    /// When the oldest entry that is still to be reported was committed, if there is one.
    pub waiting_since: Option<Time>,
    /// Why events cannot be sent at present.
    pub setback: Option<String>,
    /// When events were last given up, and why.
    pub last_loss: Option<(Time, String)>,
}

impl LineageProgress {
    /// Returns a sentence for each trouble.
    pub fn describe_troubles(&self, now: Time) -> Vec<String> {
        let mut troubles = Vec::new();
        if let Some(cause) = &self.setback {
            troubles.push(format!("OpenLineage events are kept for later: {cause}"));
        }
        if let Some(since) = self.waiting_since.filter(|since| time::between(*since, now) > TOLERATED_LAG) {
            troubles.push(format!("OpenLineage events since {} have yet to be sent", time::show(since)));
        }
        if let Some((at, cause)) = &self.last_loss
            && time::between(*at, now) < LOSS_SHOWN_FOR
        {
            troubles.push(format!("OpenLineage events were lost at {}: {cause}", time::show(*at)));
        }
        troubles
    }
}

impl Store {
    /// Returns what [`Self::set_lineage_progress`] has stored, or `None` if this store has never reported lineage.
    pub async fn lineage_progress(&self) -> Result<Option<LineageProgress>> {
        Ok(self.database.look_up().await?.all(GET_META, params![PROGRESS], Row::json).await?.pop())
    }

    /// Records the state of the reports, which the next leader goes on from.
    pub async fn set_lineage_progress(&self, term: Term, progress: &LineageProgress) -> Result<()> {
        let mut session = self.fenced(term).await?;
        session.rows(SET_META, params![PROGRESS, json(progress)]).await?;
        session.commit().await
    }

    /// Clears the troubles of earlier reports, for a leader that makes none. The position stays for one that does.
    pub async fn forget_lineage_troubles(&self, term: Term) -> Result<()> {
        let Some(stored) = self.lineage_progress().await? else { return Ok(()) };
        let calm = LineageProgress { position: stored.position, ..LineageProgress::default() };
        if stored == calm { Ok(()) } else { self.set_lineage_progress(term, &calm).await }
    }

    /// Returns up to `limit` datasets of the events that `run` has claimed, by name.
    pub async fn datasets_claimed_by(&self, run: RunKey, limit: usize) -> Result<Vec<DatasetName>> {
        // Appending nothing keeps the database from walking through all events in the order of their datasets.
        let sql = "SELECT DISTINCT e.dataset || '' FROM fates f JOIN events e ON e.seq = f.seq WHERE f.run = ? \
            ORDER BY 1 LIMIT ?";
        self.database.read().await?.all(sql, params![run, limit], Row::get).await
    }

    /// Returns up to `limit` datasets of the events that the outlets of `run` have emitted within `stored`, by name.
    pub async fn datasets_produced_by(&self, run: RunKey, stored: Interval, limit: usize) -> Result<Vec<DatasetName>> {
        // The character `/` follows `.`. Nothing is appended for the same reason as above.
        let sql = format!(
            "SELECT DISTINCT dataset || '' FROM events WHERE source = '{OUTLET_SOURCE}' AND id > ? AND id < ? \
             AND stored_at >= ? AND stored_at < ? ORDER BY 1 LIMIT ?"
        );
        let values = params![format!("{run}."), format!("{run}/"), stored.start, stored.end, limit];
        self.database.read().await?.all(&sql, values, Row::get).await
    }
}
