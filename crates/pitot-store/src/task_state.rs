//! Task state: the values that Python tasks store while they run, such as XComs. Unlike an output, such a value can be
//! read at once, and survives a failed try. The table is named `stash`, and its column `shelf` holds the namespace.

use std::collections::BTreeMap;

use pitot_model::JsonMap;
use pitot_model::record::{Attempt, RunKey};
use pitot_model::scheduling::OutputKey;
use serde_json::Value;

use crate::sql::{Param, Row, Session, json, listed, map_index, params};
use crate::{Result, Store};

/// A write counts only while its attempt is under way.
const IS_CURRENT: &str = "EXISTS (SELECT 1 FROM tasks t WHERE t.run = ? AND t.slot = ? AND t.serial = ? \
    AND t.state IN ('running', 'deferred'))";
/// A write by the callbacks of a try counts until the next try begins, which would have dropped that try's XComs.
const IS_LATEST_TRY: &str = "EXISTS (SELECT 1 FROM tasks t WHERE t.run = ? AND t.slot = ? AND t.try_number = ?)";
const IN_NAMESPACE: &str = "run = ? AND task = ? AND shelf = ?";
const OF_TASKS: &str = "FROM stash WHERE run = ? AND shelf = ? AND task IN ({})";
/// The name of the namespace that holds a task instance's XComs.
pub const XCOM: &str = "xcom";
/// The key of the XCom that holds what a task has returned.
pub const RETURN_VALUE: &str = "return_value";

/// One kind of entry of one task instance.
#[derive(Clone, Copy)]
pub struct Namespace<'a> {
    /// The run that the instance belongs to.
    pub run: RunKey,
    /// The task's id. It is empty for entries of the run as a whole.
    pub task: &'a str,
    /// Set for an instance of a mapped task.
    pub map_index: Option<u32>,
    /// The kind of entry, such as [`XCOM`].
    pub name: &'a str,
}

impl Namespace<'_> {
    fn params(&self) -> Vec<Param> {
        params![self.run, self.task, self.name]
    }
}

/// Returns the condition on a write by this attempt, and its parameters. A write by no attempt always counts.
fn current(by: Option<Attempt>) -> (&'static str, Vec<Param>) {
    let Some(by) = by else { return ("true", Vec::new()) };
    match by.try_called_back() {
        Some(try_number) => (IS_LATEST_TRY, params![by.run, by.instance_index, try_number]),
        None => (IS_CURRENT, params![by.run, by.instance_index, by.serial]),
    }
}

impl Store {
    /// Stores or replaces an entry. It does nothing if the attempt `by` is no longer under way.
    pub async fn set_task_state(
        &self,
        by: impl Into<Option<Attempt>>,
        namespace: Namespace<'_>,
        key: &str,
        value: &Value,
    ) -> Result<()> {
        let (is_current, attempt) = current(by.into());
        let sql = format!(
            "INSERT INTO stash SELECT ?, ?, ?, ?, ?, ? WHERE {is_current} \
             ON CONFLICT (run, task, shelf, key, map_index) DO UPDATE SET value = excluded.value"
        );
        let params = [namespace.params(), params![key, map_index(namespace.map_index), json(value)], attempt];
        self.database.write_one(&sql, params.concat()).await.map(drop)
    }

    /// Deletes one entry or, without `key`, all in the namespace. It does nothing if the attempt `by` is no longer
    /// under way.
    pub async fn discard(
        &self,
        by: impl Into<Option<Attempt>>,
        namespace: Namespace<'_>,
        key: Option<&str>,
    ) -> Result<()> {
        let (is_current, attempt) = current(by.into());
        let sql = format!(
            "DELETE FROM stash WHERE {IN_NAMESPACE} AND map_index = ? AND key = coalesce(?, key) AND {is_current}"
        );
        let params = [namespace.params(), params![map_index(namespace.map_index), key], attempt];
        self.database.write_one(&sql, params.concat()).await.map(drop)
    }

    /// Returns the value of one entry, or `None` if it is not set.
    pub async fn task_state(&self, namespace: Namespace<'_>, key: &str) -> Result<Option<Value>> {
        let sql = format!("SELECT value FROM stash WHERE {IN_NAMESPACE} AND key = ? AND map_index = ?");
        let params = [namespace.params(), params![key, map_index(namespace.map_index)]];
        Ok(self.database.read().await?.all(&sql, params.concat(), Row::json).await?.pop())
    }

    /// Returns the entry of every instance of the namespace's task, by map index.
    pub async fn task_state_of_all(&self, namespace: Namespace<'_>, key: &str) -> Result<Vec<Value>> {
        let sql = format!("SELECT value FROM stash WHERE {IN_NAMESPACE} AND key = ? ORDER BY map_index");
        self.database.read().await?.all(&sql, [namespace.params(), params![key]].concat(), Row::json).await
    }

    /// Returns the length of what [`Self::task_state_of_all`] would return, and its entry at `position`.
    pub async fn task_state_at(
        &self,
        namespace: Namespace<'_>,
        key: &str,
        position: u32,
    ) -> Result<(u64, Option<Value>)> {
        let mut session = self.database.read().await?;
        let of_key = [namespace.params(), params![key]].concat();
        let sql = format!("SELECT count(*) FROM stash WHERE {IN_NAMESPACE} AND key = ?");
        let count = session.value::<u64>(&sql, of_key.clone()).await?.unwrap_or(0);
        let sql =
            format!("SELECT value FROM stash WHERE {IN_NAMESPACE} AND key = ? ORDER BY map_index LIMIT 1 OFFSET ?");
        let params = [of_key, params![position]].concat();
        Ok((count, session.all(&sql, params, Row::json).await?.pop()))
    }

    /// Returns the stored form of a run's XComs that take at most `bytes` each. Each has its task, map index and key.
    pub async fn small_xcoms(&self, run: RunKey, bytes: usize) -> Result<Vec<(String, Option<u32>, String, Value)>> {
        let sql =
            "SELECT task, map_index, key, value FROM stash WHERE run = ? AND shelf = ? AND octet_length(value) <= ?";
        let read = |row: &mut Row| Ok((row.get()?, row.optional()?, row.get()?, row.json()?));
        self.database.read().await?.all(sql, params![run, XCOM, bytes], read).await
    }

    /// One instance's XComs, by key.
    pub async fn xcoms_of(&self, run: RunKey, task: &str, index: Option<u32>) -> Result<Vec<(String, Value)>> {
        let sql = format!("SELECT key, value FROM stash WHERE {IN_NAMESPACE} AND map_index = ? ORDER BY key");
        let read = |row: &mut Row| Ok((row.get()?, plain(row.json()?)));
        self.database.read().await?.all(&sql, params![run, task, XCOM, map_index(index)], read).await
    }
}

/// An XCom that is no plain JSON in Python comes with a form that is, for people to read.
fn plain(mut value: Value) -> Value {
    value.get_mut("__plain__").map(Value::take).unwrap_or(value)
}

/// Returns the XComs of some tasks of a run. Each is named `task:key`, and comes with its map index, in that order.
pub(crate) async fn xcoms(
    session: &mut Session,
    run: RunKey,
    tasks: &[&str],
) -> Result<Vec<(String, Option<u32>, Value)>> {
    let sql = format!("SELECT task || ':' || key, map_index, value {OF_TASKS} ORDER BY map_index");
    let items = listed(tasks.iter().copied());
    let mut rows = session.each(&sql, params![run, XCOM], items).await?;
    rows.iter_mut().map(|row| Ok((row.get()?, row.optional()?, row.json()?))).collect()
}

/// Returns how many bytes [`xcoms`] would read.
pub(crate) async fn xcom_bytes(session: &mut Session, run: RunKey, tasks: &[&str]) -> Result<u64> {
    let sql = format!("SELECT coalesce(sum(octet_length(value)), 0) {OF_TASKS}");
    let items = listed(tasks.iter().copied());
    let mut rows = session.each(&sql, params![run, XCOM], items).await?;
    rows.iter_mut().map(Row::get::<u64>).sum()
}

/// Replaces all XComs and outputs of the runs that `copied` names. An instance's output is its return value.
pub(crate) async fn replace_xcoms(session: &mut Session, copied: &BTreeMap<OutputKey, JsonMap>) -> Result<()> {
    let mut runs = Vec::from_iter(copied.keys().map(|instance| instance.run));
    runs.dedup();
    session.each("DELETE FROM stash WHERE shelf = ? AND run IN ({})", params![XCOM], listed(runs.clone())).await?;
    session.each("DELETE FROM outputs WHERE is_item = 0 AND run IN ({})", params![], listed(runs)).await?;
    let mut entries = Vec::new();
    let mut outputs = Vec::new();
    for (OutputKey { run, task, map_index: index, .. }, xcoms) in copied {
        for (key, value) in xcoms {
            entries.push(params![*run, &**task, XCOM, &**key, map_index(*index), json(value)]);
        }
        if let Some(value) = xcoms.get(RETURN_VALUE) {
            outputs.push(params![*run, &**task, map_index(*index), 0_i64, json(&plain(value.clone()))]);
        }
    }
    session.insert("INSERT INTO stash VALUES {}", entries).await?;
    session.insert("INSERT INTO outputs VALUES {}", outputs).await
}

/// An instance's XComs go with its output: when a new try begins, or it is removed.
pub(crate) async fn forget(session: &mut Session, run: RunKey, task: &str, index: Option<u32>) -> Result<()> {
    let sql = format!("DELETE FROM stash WHERE {IN_NAMESPACE} AND map_index = ?");
    session.rows(&sql, params![run, task, XCOM, map_index(index)]).await.map(drop)
}
