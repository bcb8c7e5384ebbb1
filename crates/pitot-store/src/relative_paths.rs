//! The part of the migration to format 2 that SQL cannot do: it makes the absolute paths of format 1 relative to the
//! DAG folder. A version keeps its name, although its digest would now be another.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use pitot_model::definition::{DEFAULT_PROJECT, Dag, DagFolder};
use pitot_model::record::{DagRecord, DatasetRecord};

use crate::Result;
use crate::sql::{Row, Session, json, params};

/// How many versions are held in memory at once.
const PAGE: usize = 256;

pub async fn migrate(session: &mut Session) -> Result<()> {
    let records: Vec<DagRecord> = session.all("SELECT record FROM dags", params![], Row::json).await?;
    let mut roots = HashMap::new();
    let mut root_in_force = None;
    for record in &records {
        let sql = "SELECT definition FROM versions WHERE version = ?";
        let Some(dag) = session.all(sql, params![&*record.version], Row::json::<Dag>).await?.pop() else { continue };
        let root = root_of(&dag.folder, &record.file);
        if record.missing_since.is_none() {
            root_in_force = Some(root.clone());
        }
        roots.insert(record.id.clone(), (root, folder_of(&record.file)));
    }

    let mut after = String::new();
    loop {
        let sql = "SELECT version, definition FROM versions WHERE version > ? ORDER BY version LIMIT ?";
        let read = |row: &mut Row| Ok((row.get::<String>()?, row.json::<Dag>()?));
        let page = session.all(sql, params![after.as_str(), PAGE], read).await?;
        if page.is_empty() {
            break;
        }
        for (version, mut dag) in page {
            dag.folder = match (&dag.airflow, roots.get(&dag.id)) {
                (Some(file), _) => folder_of(&file.path),
                // A version from an earlier DAG folder is taken to lie where the DAG's file lies now.
                (None, Some((root, latest))) => dag.folder.strip_prefix(root).unwrap_or(latest).to_owned(),
                (None, None) => PathBuf::new(),
            };
            let sql = "UPDATE versions SET definition = ? WHERE version = ?";
            session.rows(sql, params![json(&dag), version.as_str()]).await?;
            after = version;
        }
    }

    for record in session.all("SELECT record FROM datasets", params![], Row::json).await? {
        migrate_dataset(session, record).await?;
    }
    if let Some(root) = root_in_force {
        let folder = DagFolder { root: root.to_string_lossy().into_owned(), ..DagFolder::default() };
        crate::projects::write_dag_folder(session, DEFAULT_PROJECT, &folder).await?;
    }
    Ok(())
}

/// Also rewrites the digests in the watcher's memory, so that the watcher does not take the change for an edit.
async fn migrate_dataset(session: &mut Session, mut record: DatasetRecord) -> Result<()> {
    let dataset = std::sync::Arc::make_mut(&mut record.definition);
    let absolute = std::mem::replace(&mut dataset.folder, folder_of(&record.file));
    let name = dataset.name.clone();
    if let Some(watch) = &dataset.watch {
        let old = watch.digests(&absolute);
        let new = watch.digests(&dataset.folder);
        let sql = "UPDATE watch_memory SET value = ? WHERE dataset = ? AND value = ?";
        session.rows(sql, params![new.source, &*name, old.source]).await?;
        let sql = format!(
            "UPDATE watch_memory SET value = CAST(? AS TEXT) || substr(value, {}) WHERE dataset = ? AND value LIKE ?",
            old.rejected_mark.len() + 1
        );
        session.rows(&sql, params![new.rejected_mark, &*name, format!("{}%", old.rejected_mark)]).await?;
    }
    session.rows("UPDATE datasets SET record = ? WHERE name = ?", params![json(&record), &*name]).await.map(drop)
}

fn folder_of(file: &str) -> PathBuf {
    Path::new(file).parent().map(Path::to_owned).unwrap_or_default()
}

/// Returns the DAG folder, given a file's absolute `folder` and its path relative to the DAG folder.
fn root_of(folder: &Path, file: &str) -> PathBuf {
    folder.ancestors().nth(file.matches('/').count()).unwrap_or(folder).to_owned()
}
