//! Limits what statements read to the rows of some projects.
//!
//! Each table that a statement names is replaced by a common table expression of the same name, which has only the
//! visible rows. So the limit holds for every query, also for one that is written later.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use pitot_model::{DagId, DatasetName};
use tokio::sync::OwnedSemaphorePermit;

use super::{ClientShare, Database, Param, Session, json};
use crate::{Result, migrate};

/// The tables whose rows belong to no project. The routes' rights guard them.
const SHARED: [&str; 8] = ["counters", "known_secrets", "lease", "meta", "pools", "secrets", "tokens", "triggerers"];

/// What someone who has rights in only some projects may see.
#[derive(Clone, Debug, Default)]
pub struct Visible {
    /// The names of the projects.
    pub projects: BTreeSet<String>,
    /// The DAGs of those projects.
    pub dags: BTreeSet<DagId>,
    /// The datasets that those projects declare, or that their DAGs name.
    pub datasets: BTreeSet<DatasetName>,
}

/// How to tell whether a row of a table is visible.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    /// This column holds the id of a DAG.
    Dag(&'static str),
    /// This column holds the name of a dataset.
    Dataset(&'static str),
    /// The column `run` holds the key of a run.
    Run,
    /// An event is visible if its dataset is, or if it has reached a visible DAG.
    Event,
    /// Nothing tells whose a row is, so none is visible.
    Hidden,
}

/// The rule of each table that is not shared. It follows from the table's columns.
static RULES: LazyLock<Vec<(&str, Rule)>> = LazyLock::new(|| {
    let rule_of = |table: &str, definition: &str| {
        let words = Vec::from_iter(words(definition));
        let has = |column: [&str; 2]| words.windows(2).any(|pair| pair == column);
        match table {
            "dags" => Rule::Dag("id"),
            "datasets" => Rule::Dataset("name"),
            "events" => Rule::Event,
            _ if has(["dag", "TEXT"]) => Rule::Dag("dag"),
            _ if has(["run", "BIGINT"]) => Rule::Run,
            _ if has(["dataset", "TEXT"]) => Rule::Dataset("dataset"),
            _ => Rule::Hidden,
        }
    };
    let tables = migrate::table_definitions(migrate::SQLITE.len()).filter(|(table, _)| !SHARED.contains(table));
    tables.map(|(table, definition)| (table, rule_of(table, definition))).collect()
});

fn words(sql: &str) -> impl Iterator<Item = &str> {
    sql.split(|character: char| !character.is_ascii_alphanumeric() && character != '_').filter(|word| !word.is_empty())
}

impl Rule {
    /// Returns the condition that a visible row `t` meets.
    fn condition(self, is_postgres: bool) -> String {
        // In SQLite, the plus keeps the condition from changing which index a query uses.
        let (schema, plus) = if is_postgres { ("", "") } else { ("main.", "+") };
        let is_dag = |column: &str| format!("{plus}{column} IN (SELECT value FROM visible_dags)");
        let is_dataset = |column: &str| format!("{plus}t.{column} IN (SELECT value FROM visible_datasets)");
        match self {
            Self::Dag(column) => is_dag(&format!("t.{column}")),
            Self::Dataset(column) => is_dataset(column),
            Self::Run => format!("EXISTS (SELECT 1 FROM {schema}runs r WHERE r.key = t.run AND {})", is_dag("r.dag")),
            Self::Event => format!(
                "{} OR EXISTS (SELECT 1 FROM {schema}fates f WHERE f.seq = t.seq AND {})",
                is_dataset("dataset"),
                is_dag("f.dag")
            ),
            Self::Hidden => "false".to_owned(),
        }
    }
}

impl Visible {
    /// Returns a query that is like `sql`, but sees only the visible rows.
    pub(super) fn limit(&self, sql: &str, params: Vec<Param>, is_postgres: bool) -> (String, Vec<Param>) {
        let named = BTreeSet::from_iter(words(sql));
        let tables = Vec::from_iter(RULES.iter().filter(|(table, _)| named.contains(table)));
        if tables.is_empty() {
            return (sql.to_owned(), params);
        }
        // In SQLite, a table needs its schema's name to be told from the expression that has the same name.
        let (schema, list) =
            if is_postgres { ("", "json_array_elements_text(CAST(? AS json))") } else { ("main.", "json_each(?)") };
        let mut limited =
            format!("WITH visible_dags AS (SELECT value FROM {list}), visible_datasets AS (SELECT value FROM {list})");
        for (table, rule) in tables {
            let condition = rule.condition(is_postgres);
            limited += &format!(", {table} AS NOT MATERIALIZED (SELECT * FROM {schema}{table} t WHERE {condition})");
        }
        // A statement can have only one `WITH`.
        limited += &if sql.starts_with("WITH") { format!(" SELECT * FROM ({sql}) AS own") } else { format!(" {sql}") };
        let lists = [json(&self.dags), json(&self.datasets)].map(Param::from);
        (limited, lists.into_iter().chain(params).collect())
    }
}

/// A database, with the limits that one handle on the store puts on its reads. Writes are not limited.
#[derive(Clone)]
pub struct LimitedDatabase {
    pub whole: Arc<Database>,
    pub visible: Option<Arc<Visible>>,
    pub clients: ClientShare,
}

impl LimitedDatabase {
    pub async fn read(&self) -> Result<Session> {
        let place = self.clients.admit().await?;
        Ok(self.limited(self.whole.read().await?, place))
    }

    pub async fn look_up(&self) -> Result<Session> {
        let place = self.clients.admit().await?;
        Ok(self.limited(self.whole.look_up().await?, place))
    }

    pub async fn snapshot(&self) -> Result<Session> {
        let place = self.clients.admit().await?;
        Ok(self.limited(self.whole.snapshot().await?, place))
    }

    fn limited(&self, session: Session, place: Option<OwnedSemaphorePermit>) -> Session {
        Session { visible: self.visible.clone(), _place: place, ..session }
    }
}

impl Deref for LimitedDatabase {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.whole
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_of_a_table_follows_from_its_columns() {
        let expected = [
            ("runs", Some(Rule::Dag("dag"))),
            ("fates", Some(Rule::Dag("dag"))),
            ("logs", Some(Rule::Run)),
            ("activity", Some(Rule::Dataset("dataset"))),
            ("dead_letters", Some(Rule::Hidden)),
            ("feed", Some(Rule::Hidden)),
            ("pools", None),
        ];
        for (table, rule) in expected {
            assert_eq!(RULES.iter().find(|(name, _)| *name == table).map(|(_, rule)| *rule), rule, "{table}");
        }
    }
}
