//! Searches for runs and XComs by any combination of their fields, as Python code that queries Airflow's tables does.

use pitot_model::record::{Run, RunKey, RunState};
use pitot_model::time::Time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::events::all_of;
use crate::runs::{SELECT, read};
use crate::sql::{Param, Row};
use crate::{Result, Store, XCOM};

/// Selects runs. Every field that is set must match.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSearch {
    /// The id of the runs' DAG.
    pub dag: Option<String>,
    /// The id of the runs.
    pub run_id: Option<String>,
    /// The earliest logical date.
    pub from: Option<Time>,
    /// The latest logical date.
    pub to: Option<Time>,
    /// The runs' present state.
    pub state: Option<RunState>,
}

/// Selects XComs within one run. Every field that is set must match.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct XcomSearch {
    /// The task that has pushed them.
    pub task: Option<String>,
    /// The instance that has pushed them. A task that is not mapped has -1.
    pub map_index: Option<i64>,
    /// The key under which they were pushed.
    pub key: Option<String>,
}

/// A value that a Python task has pushed.
#[derive(Debug, Serialize)]
pub struct Xcom {
    /// The task that has pushed it.
    pub task: String,
    /// The instance that has pushed it. A task that is not mapped has -1.
    pub map_index: i64,
    /// The key under which it was pushed.
    pub key: String,
    /// The value as it is stored, with its secrets sealed.
    pub value: Value,
}

impl Store {
    /// Returns up to `limit` runs that match, with the latest logical date first.
    pub async fn search_runs(&self, search: &RunSearch, limit: usize) -> Result<Vec<Run>> {
        let (conditions, mut params) = all_of([
            ("dag = ?", search.dag.clone().map(Param::from)),
            ("run_id = ?", search.run_id.clone().map(Param::from)),
            ("logical_date >= ?", search.from.map(Param::from)),
            ("logical_date <= ?", search.to.map(Param::from)),
            ("state = ?", search.state.map(|state| Param::from(state.to_string()))),
        ]);
        params.push(limit.into());
        // The indexes begin with the DAG, so a search through all DAGs names each of them.
        let of_any_dag = if search.dag.is_none() { "AND dag IN (SELECT id FROM dags)" } else { "" };
        let sql = format!("{SELECT} WHERE {conditions} {of_any_dag} ORDER BY logical_date DESC, key DESC LIMIT ?");
        self.database.read().await?.all(&sql, params, read).await
    }

    /// Returns up to `limit` XComs of a run that match.
    pub async fn search_xcoms(&self, run: RunKey, search: &XcomSearch, limit: usize) -> Result<Vec<Xcom>> {
        let (conditions, mut params) = all_of([
            ("run = ?", Some(Param::from(run))),
            ("shelf = ?", Some(Param::from(XCOM.to_owned()))),
            ("task = ?", search.task.clone().map(Param::from)),
            ("map_index = ?", search.map_index.map(Param::from)),
            ("key = ?", search.key.clone().map(Param::from)),
        ]);
        params.push(limit.into());
        let sql = format!("SELECT task, map_index, key, value FROM stash WHERE {conditions} LIMIT ?");
        let read_xcom =
            |row: &mut Row| Ok(Xcom { task: row.get()?, map_index: row.get()?, key: row.get()?, value: row.json()? });
        self.database.read().await?.all(&sql, params, read_xcom).await
    }
}
