//! The `counters` table. It holds positions, such as how far events have been read, the number of runs and of task
//! instances in each state, and the number of each owner's open standalone waits.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use pitot_model::scheduling::{Changes, Counts};

use crate::sql::{Items, Session, params};
use crate::{Result, Store};

/// The row that counts the runs in a state is named by this prefix and the state.
const RUNS_PREFIX: &str = "runs.";
/// The row that counts the task instances in a state is named by this prefix and the state.
const TASKS_PREFIX: &str = "tasks.";
/// The row that counts an owner's open standalone waits is named by this prefix and the owner.
const OPEN_WAITS_PREFIX: &str = "open_waits.";

/// A row that holds a position.
#[derive(Clone, Copy)]
pub(crate) enum Position {
    /// The last event number that has been given out.
    LastEvent,
    /// The last event that the scheduler has given its fates.
    Folded,
    /// The last run key that has been given out.
    LastRun,
    /// The newest entry of the feed.
    Feed,
    /// The last entry of the feed that has been sent to NATS.
    Relayed,
    /// The epoch of the triggerers' membership.
    Epoch,
    /// The last key that has been given to a standalone wait.
    LastWait,
    /// The number of the latest end of a standalone wait.
    LastWaitEnd,
}

impl Position {
    /// The positions that a commit of the scheduler overwrites.
    const SET_BY_COMMIT: [Self; 3] = [Self::Folded, Self::LastRun, Self::Feed];

    /// Returns the row's stored name.
    fn name(self) -> &'static str {
        match self {
            Self::LastEvent => "last_event",
            Self::Folded => "folded",
            Self::LastRun => "last_run",
            Self::Feed => "feed",
            Self::Relayed => "relayed",
            Self::Epoch => "epoch",
            Self::LastWait => "last_wait",
            Self::LastWaitEnd => "last_wait_end",
        }
    }
}

/// Overwrites the rows of [`Position::SET_BY_COMMIT`], and adds to any other. One statement does both, since a second
/// would cost each commit another round trip to PostgreSQL.
static UPSERT: LazyLock<String> = LazyLock::new(|| {
    let overwritten = Position::SET_BY_COMMIT.map(|position| format!("'{}'", position.name())).join(", ");
    format!(
        "INSERT INTO counters VALUES {{}} ON CONFLICT (name) DO UPDATE \
         SET value = excluded.value + CASE WHEN counters.name IN ({overwritten}) THEN 0 ELSE counters.value END"
    )
});

impl Store {
    /// Returns the number of runs and tasks in each state, from counters that every commit keeps up to date.
    pub async fn counts(&self) -> Result<Counts> {
        let sql = match self.visible() {
            None => "SELECT name, value FROM counters".to_owned(),
            // No counters are kept by project.
            Some(_) => format!(
                "SELECT '{RUNS_PREFIX}' || state, count(*) FROM runs GROUP BY state UNION ALL \
                 SELECT '{TASKS_PREFIX}' || t.state, count(*) FROM runs r CROSS JOIN tasks t \
                 WHERE t.run = r.key AND t.state <> 'none' GROUP BY t.state"
            ),
        };
        let mut counts = Counts::default();
        for mut row in self.database.read().await?.rows(&sql, params![]).await? {
            let name: String = row.get()?;
            let value: i64 = row.get()?;
            if let Some(state) = name.strip_prefix(RUNS_PREFIX) {
                counts.runs.extend(state.parse().ok().map(|state| (state, value)));
            } else if let Some(state) = name.strip_prefix(TASKS_PREFIX) {
                counts.tasks.extend(state.parse().ok().map(|state| (state, value)));
            }
        }
        Ok(counts)
    }
}

/// Writes the positions and counts of one commit. `feed_end` is the feed's position before that commit.
pub(crate) async fn write(session: &mut Session, changes: &Changes, feed_end: u64) -> Result<()> {
    let mut items = Vec::new();
    if let Some(cursor) = changes.cursor {
        items.push(params![Position::Folded.name(), cursor.folded]);
        items.push(params![Position::LastRun.name(), cursor.last_run]);
    }
    if !changes.feed.is_empty() {
        items.push(params![Position::Feed.name(), feed_end + changes.feed.len() as u64]);
    }
    items.extend(count_rows(&changes.counts));
    session.insert(UPSERT.as_str(), items).await
}

/// Adds `counts`, which may be negative, to the stored ones.
pub(crate) async fn add_counts(session: &mut Session, counts: &Counts) -> Result<()> {
    session.insert(UPSERT.as_str(), count_rows(counts)).await
}

fn count_rows(counts: &Counts) -> Items {
    let runs = counts.runs.iter().map(|(state, by)| params![format!("{RUNS_PREFIX}{state}"), *by]);
    let tasks = counts.tasks.iter().map(|(state, by)| params![format!("{TASKS_PREFIX}{state}"), *by]);
    runs.chain(tasks).collect()
}

/// Returns how many standalone waits of `owner` have not ended.
pub(crate) async fn open_waits(session: &mut Session, owner: &str) -> Result<i64> {
    let name = format!("{OPEN_WAITS_PREFIX}{owner}");
    Ok(session.value("SELECT value FROM counters WHERE name = ?", params![name]).await?.unwrap_or_default())
}

/// Adds to each owner's number of open standalone waits. The rows are locked in the order of the owners' names.
pub(crate) async fn add_open_waits(session: &mut Session, changes: BTreeMap<String, i64>) -> Result<()> {
    let rows = changes.into_iter().map(|(owner, by)| params![format!("{OPEN_WAITS_PREFIX}{owner}"), by]);
    session.insert(UPSERT.as_str(), rows.collect()).await
}

/// Advances a position by `count`, and returns the value that it had. Its row stays locked until the commit, so that
/// numbers become visible in their order.
pub(crate) async fn reserve(session: &mut Session, position: Position, count: usize) -> Result<u64> {
    let sql = "UPDATE counters SET value = value + ? WHERE name = ? RETURNING value";
    let end = session.value::<u64>(sql, params![count, position.name()]).await?.unwrap_or_default();
    Ok(end.saturating_sub(count as u64))
}

/// Returns a position, which is 0 until it is first written.
pub(crate) async fn read(session: &mut Session, position: Position) -> Result<u64> {
    Ok(session.value("SELECT value FROM counters WHERE name = ?", params![position.name()]).await?.unwrap_or_default())
}
