//! What each try's templates gave. Workers write this beside their logs, so no decision of the scheduler waits for it.

use std::collections::BTreeMap;

use pitot_model::record::{Rendering, RunKey, TryRendering};

use crate::history::OF_INSTANCE;
use crate::logs::BRIEF_BYTES;
use crate::sql::{Row, json, map_index, params};
use crate::{Error, Result, Store};

const SQLITE_CONDITION: &str = "EXISTS (SELECT 1 FROM runs WHERE key = column1)";
/// The lock makes a deletion of the run wait, so that it finds these rows too.
const POSTGRES_CONDITION: &str = "EXISTS (SELECT 1 FROM runs WHERE key = column1 FOR KEY SHARE) \
    AND set_config('synchronous_commit', 'off', true) = 'off'";

impl Store {
    /// Stores each rendering in place of its try's earlier one, unless its run has been deleted. As with logs, the rows
    /// reach the disk with the next commit, and the call fails with [`Error::Full`] while the scheduler still has room.
    pub async fn save_renderings(&self, renderings: &[TryRendering]) -> Result<()> {
        if !self.database.has_room_for_logs().await? {
            return Err(Error::Full);
        }
        // PostgreSQL lets one statement change a row only once.
        let mut latest = BTreeMap::new();
        for one in renderings {
            let kept = latest.entry((one.attempt.run, &*one.task, one.map_index, one.try_number)).or_insert(one);
            if kept.attempt.serial <= one.attempt.serial {
                *kept = one;
            }
        }
        let mut rows = Vec::new();
        for ((run, task, index, try_number), one) in latest {
            rows.push(params![run, task, map_index(index), try_number, one.attempt.serial, json(&one.rendering)]);
        }
        let condition = if self.is_shared() { POSTGRES_CONDITION } else { SQLITE_CONDITION };
        let sql = format!(
            "INSERT INTO renderings SELECT * FROM (VALUES {{}}) AS given WHERE {condition} \
             ON CONFLICT (run, task, map_index, try_number) DO UPDATE \
             SET serial = excluded.serial, record = excluded.record WHERE excluded.serial >= renderings.serial"
        );
        let is_brief = renderings.iter().map(|one| one.rendering.bytes()).sum::<usize>() <= BRIEF_BYTES;
        self.database.write_unsynced(is_brief).await?.each(&sql, params![], rows).await.map(drop)
    }

    /// Returns what one try's templates gave, if that was recorded.
    pub async fn rendering(
        &self,
        run: RunKey,
        task: &str,
        index: Option<u32>,
        try_number: u32,
    ) -> Result<Option<Rendering>> {
        let sql = format!("SELECT record FROM renderings WHERE {OF_INSTANCE} AND try_number = ?");
        let params = params![run, task, map_index(index), try_number];
        Ok(self.database.read().await?.all(&sql, params, Row::json).await?.pop())
    }

    /// Returns the numbers of an instance's tries that have a rendering, in order.
    pub async fn rendered_tries(&self, run: RunKey, task: &str, index: Option<u32>) -> Result<Vec<u32>> {
        let sql = format!("SELECT try_number FROM renderings WHERE {OF_INSTANCE} ORDER BY try_number");
        self.database.read().await?.all(&sql, params![run, task, map_index(index)], Row::get).await
    }
}
