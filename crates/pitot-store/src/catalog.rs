//! DAGs and their versions, datasets, pools, and the problems of the DAG folder.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pitot_model::definition::{Dag, Problem};
use pitot_model::record::{DagRecord, DatasetRecord};
use pitot_model::scheduling::{Activity, Changes};
use pitot_model::{DatasetName, Name};

use crate::sql::{Row, Session, json, listed, params};
use crate::{Error, Result, Store};

/// Versions never change, so all who use one in this process share one copy.
#[derive(Default)]
pub(crate) struct VersionCache(Mutex<HashMap<Name, Arc<Dag>>>);

impl VersionCache {
    const UNUSED_KEPT: usize = 4096;

    fn lock(&self) -> MutexGuard<'_, HashMap<Name, Arc<Dag>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn insert(&self, version: Name, dag: Arc<Dag>) {
        let mut versions = self.lock();
        // Only when the map would have to grow, which keeps the cost of an insertion constant.
        if versions.len() >= Self::UNUSED_KEPT && versions.len() == versions.capacity() {
            versions.retain(|_, dag| Arc::strong_count(dag) > 1);
            let room = versions.len();
            versions.reserve(room);
        }
        versions.insert(version, dag);
    }
}

/// What the store knows of one dataset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DatasetListing {
    /// It is `None` if the dataset was never declared.
    pub record: Option<DatasetRecord>,
    /// The totals of its events. It is `None` if it has had none.
    pub activity: Option<Activity>,
}

impl Store {
    /// Returns the definition that has this version, from the cache if it is there. A missing one is an error.
    pub async fn version(&self, version: &Name) -> Result<Arc<Dag>> {
        let cached = self.versions.lock().get(version).cloned();
        match cached {
            Some(dag) => Ok(dag),
            None => self.version_on(&mut self.database.read().await?, version).await,
        }
    }

    pub(crate) async fn version_on(&self, session: &mut Session, version: &Name) -> Result<Arc<Dag>> {
        let cached = self.versions.lock().get(version).cloned();
        if let Some(dag) = cached {
            return Ok(dag);
        }
        let mut found =
            session.all("SELECT definition FROM versions WHERE version = ?", params![&**version], Row::json).await?;
        let dag: Arc<Dag> =
            found.pop().ok_or_else(|| Error::Unreadable(format!("DAG version {version} is missing")))?;
        self.versions.insert(version.clone(), dag.clone());
        Ok(dag)
    }

    /// A DAG with its version in force.
    pub async fn dag(&self, id: &str) -> Result<Option<(DagRecord, Arc<Dag>)>> {
        let mut session = self.database.read().await?;
        let mut found =
            session.all("SELECT record FROM dags WHERE id = ?", params![id], Row::json::<DagRecord>).await?;
        let Some(record) = found.pop() else { return Ok(None) };
        let dag = self.version_on(&mut session, &record.version).await?;
        Ok(Some((record, dag)))
    }

    /// DAGs by id, from after `after`.
    pub async fn dags(&self, after: &str, limit: usize) -> Result<Vec<(DagRecord, Arc<Dag>)>> {
        let mut session = self.database.read().await?;
        let sql = "SELECT record FROM dags WHERE id > ? ORDER BY id LIMIT ?";
        let records: Vec<DagRecord> = session.all(sql, params![after, limit], Row::json).await?;
        let mut known = {
            let cache = self.versions.lock();
            let cached = records.iter().filter_map(|record| cache.get_key_value(&record.version));
            HashMap::<_, _>::from_iter(cached.map(|(version, dag)| (version.clone(), dag.clone())))
        };
        let unknown = records.iter().map(|record| &*record.version).filter(|version| !known.contains_key(*version));
        let sql = "SELECT version, definition FROM versions WHERE version IN ({})";
        let unknown = listed(unknown);
        for mut row in session.each(sql, params![], unknown).await? {
            let version: Name = row.get()?;
            let dag: Arc<Dag> = row.json()?;
            self.versions.insert(version.clone(), dag.clone());
            known.insert(version, dag);
        }
        Ok(records.into_iter().filter_map(|record| known.remove(&record.version).map(|dag| (record, dag))).collect())
    }

    /// Counts the stored DAGs, including those whose file is gone.
    pub async fn dag_count(&self) -> Result<u64> {
        Ok(self.database.read().await?.value("SELECT count(*) FROM dags", params![]).await?.unwrap_or_default())
    }

    /// Returns the ids of all stored DAGs, in no particular order.
    pub async fn dag_ids(&self) -> Result<Vec<String>> {
        self.database.read().await?.all("SELECT id FROM dags", params![], Row::get).await
    }

    /// Every dataset that is or was declared.
    pub async fn dataset_records(&self) -> Result<Vec<DatasetRecord>> {
        self.database.read().await?.all("SELECT record FROM datasets ORDER BY name", params![], Row::json).await
    }

    /// Datasets that are declared or have had events, by name, from after `after`.
    pub async fn datasets(&self, after: &str, limit: usize) -> Result<Vec<(DatasetName, DatasetListing)>> {
        let mut session = self.database.read().await?;
        let mut listings = BTreeMap::<DatasetName, DatasetListing>::new();
        let declared = "SELECT name, record FROM datasets WHERE name > ? ORDER BY name LIMIT ?";
        for mut row in session.rows(declared, params![after, limit]).await? {
            let listing = listings.entry(row.get()?).or_default();
            listing.record = Some(row.json()?);
        }
        let active =
            "SELECT dataset, events, last_seq, last_at FROM activity WHERE dataset > ? ORDER BY dataset LIMIT ?";
        for mut row in session.rows(active, params![after, limit]).await? {
            let listing = listings.entry(row.get()?).or_default();
            listing.activity = Some(Activity { events: row.get()?, last_seq: row.get()?, last_at: row.get()? });
        }
        Ok(listings.into_iter().take(limit).collect())
    }

    /// Returns the errors and warnings from the latest load of the projects.
    pub async fn problems(&self) -> Result<Vec<Problem>> {
        let sql = "SELECT value FROM meta WHERE name = 'problems'";
        let stored = self.database.read().await?.all(sql, params![], Row::json).await?.pop();
        let mut problems: Vec<Problem> = stored.unwrap_or_default();
        problems.retain(|problem| self.shows_project(&problem.project));
        Ok(problems)
    }
}

pub(crate) async fn write(session: &mut Session, changes: &Changes, problems: Option<Vec<Problem>>) -> Result<()> {
    let versions = changes.versions.iter().map(|(version, dag)| params![&**version, &*dag.id, json(dag)]).collect();
    session.insert("INSERT INTO versions VALUES {} ON CONFLICT DO NOTHING", versions).await?;

    let dags = changes.dags.iter().map(|dag| params![&*dag.id, &*dag.version, json(dag)]).collect();
    let sql = "INSERT INTO dags VALUES {} ON CONFLICT (id) DO UPDATE SET version = excluded.version, record = excluded.record";
    session.insert(sql, dags).await?;

    let datasets = changes
        .datasets
        .iter()
        .map(|dataset| params![&*dataset.definition.name, json(dataset), crate::assets::uri_of(dataset)])
        .collect();
    let sql =
        "INSERT INTO datasets VALUES {} ON CONFLICT (name) DO UPDATE SET record = excluded.record, uri = excluded.uri";
    session.insert(sql, datasets).await?;

    crate::projects::write(session, changes.projects.as_ref()).await?;

    let activity =
        changes.activity.iter().map(|(name, new)| params![&**name, new.events, new.last_seq, new.last_at]).collect();
    let sql = "INSERT INTO activity VALUES {} ON CONFLICT (dataset) DO UPDATE \
        SET events = activity.events + excluded.events, last_seq = excluded.last_seq, last_at = excluded.last_at";
    session.insert(sql, activity).await?;

    session
        .each("DELETE FROM pools WHERE name IN ({})", params![], listed(changes.pools.keys().map(|name| &**name)))
        .await?;
    let pools = changes.pools.values().flatten().map(|pool| params![&*pool.name, json(pool)]).collect();
    session.insert("INSERT INTO pools VALUES {}", pools).await?;

    let problems = problems.iter().map(|problems| params!["problems", json(problems)]).collect();
    let sql = "INSERT INTO meta VALUES {} ON CONFLICT (name) DO UPDATE SET value = excluded.value";
    session.insert(sql, problems).await
}
