//! Finds the runs that only wait. The scheduler leaves them in the store until something names them.

use pitot_model::record::{Run, RunKey};
use pitot_model::scheduling::{Resting, RestingCount, StoredRun};
use pitot_model::time::Time;

use crate::runs::{SELECT, read};
use crate::sql::{Row, Session, params};
use crate::{Result, Store};

impl Store {
    /// Returns the resting runs that `which` names, by key.
    pub async fn resting_runs(&self, which: Resting<'_>) -> Result<Vec<StoredRun>> {
        let mut session = self.database.look_up().await?;
        let runs: Vec<Run> = match which {
            Resting::Among(keys) => {
                let runs = crate::runs::by_keys(&mut session, keys).await?;
                runs.into_iter().filter(|run| run.rests_until.is_some()).collect()
            }
            Resting::OfDag { dag, after, limit } => {
                let sql =
                    format!("{SELECT} WHERE dag = ? AND rests_until IS NOT NULL AND key > ? ORDER BY key LIMIT ?");
                session.all(&sql, params![dag, after, limit], read).await?
            }
        };
        self.with_tasks_on(&mut session, runs).await
    }

    /// Returns the resting runs whose deadlines come first, each with its deadline.
    pub async fn first_ends_of_rest(&self, limit: usize) -> Result<Vec<(Time, RunKey)>> {
        let sql = "SELECT rests_until, key FROM runs WHERE ended_at IS NULL AND rests_until IS NOT NULL \
            ORDER BY rests_until, key LIMIT ?";
        self.database.look_up().await?.all(sql, params![limit], |row| Ok((row.get()?, row.get()?))).await
    }
}

/// Returns the next unfinished runs that do not rest, by key.
pub(crate) async fn awake(session: &mut Session, after: RunKey, limit: usize) -> Result<Vec<Run>> {
    let sql = format!(
        "{SELECT} WHERE ended_at IS NULL AND rests_until IS NULL AND key > ? ORDER BY rests_until, key LIMIT ?"
    );
    session.all(&sql, params![after, limit], read).await
}

pub(crate) async fn counts(session: &mut Session) -> Result<Vec<RestingCount>> {
    let sql = "SELECT dag, count(*), count(*) FILTER (WHERE kind = 'scheduled') FROM runs \
        WHERE rests_until IS NOT NULL GROUP BY dag";
    let read = |row: &mut Row| Ok(RestingCount { dag: row.get()?, runs: row.get()?, scheduled: row.get()? });
    session.all(sql, params![], read).await
}
