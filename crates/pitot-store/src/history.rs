//! What tasks leave behind: outputs and superseded tries.

use std::collections::BTreeMap;

use pitot_model::Name;
use pitot_model::record::{RunKey, TaskInstance};
use pitot_model::scheduling::{Changes, OutputKey, TaskRow};
use serde_json::Value;

use crate::sql::{Param, Row, Session, json, map_index, params};
use crate::{Result, Store};

pub(crate) const OF_INSTANCE: &str = "run = ? AND task = ? AND map_index = ?";

impl Store {
    /// What a run's instances returned, by task and map index.
    pub async fn outputs(&self, run: RunKey) -> Result<BTreeMap<(Name, Option<u32>), Value>> {
        let sql = "SELECT task, map_index, value FROM outputs WHERE run = ? AND is_item = 0";
        let read = |row: &mut Row| Ok(((row.get()?, row.optional()?), row.json()?));
        Ok(self.database.read().await?.all(sql, params![run], read).await?.into_iter().collect())
    }

    /// What the instances of one task returned, by map index.
    pub async fn outputs_of_task(&self, run: RunKey, task: &str) -> Result<Vec<Value>> {
        let sql = "SELECT value FROM outputs WHERE run = ? AND task = ? AND is_item = 0 ORDER BY map_index";
        self.database.read().await?.all(sql, params![run, task], Row::json).await
    }

    /// Like [`Self::outputs`], with `None` for the larger ones if together they hold more than `bytes`.
    pub async fn outputs_within(
        &self,
        run: RunKey,
        bytes: u64,
    ) -> Result<BTreeMap<(Name, Option<u32>), Option<Value>>> {
        let mut session = self.database.read().await?;
        let sql = "SELECT octet_length(value) FROM outputs WHERE run = ? AND is_item = 0";
        let sizes = session.all(sql, params![run], Row::get::<u64>).await?;
        let largest = if sizes.iter().sum::<u64>() <= bytes { bytes } else { bytes / sizes.len() as u64 };
        let sql = "SELECT task, map_index, CASE WHEN octet_length(value) <= ? THEN value END FROM outputs \
            WHERE run = ? AND is_item = 0";
        let read = |row: &mut Row| Ok(((row.get()?, row.optional()?), row.json_or_default()?));
        Ok(session.all(sql, params![largest, run], read).await?.into_iter().collect())
    }

    /// What one instance returned.
    pub async fn output(&self, run: RunKey, task: Name, map_index: Option<u32>) -> Result<Option<Value>> {
        output(&mut self.database.read().await?, &OutputKey { run, task, map_index, is_item: false }).await
    }

    /// The tries that a retry or a clear has superseded, oldest first.
    pub async fn past_tries(&self, run: RunKey, task: &str, index: Option<u32>) -> Result<Vec<TaskInstance>> {
        let sql = format!("SELECT record FROM past_tries WHERE {OF_INSTANCE} ORDER BY try_number");
        self.database.read().await?.all(&sql, params![run, task, map_index(index)], Row::json).await
    }

    /// Up to `limit` superseded tries of a run, each with its task's id. They are in the order of task and try.
    pub async fn past_tries_of_run(&self, run: RunKey, limit: usize) -> Result<Vec<(Name, TaskInstance)>> {
        let sql = "SELECT task, record FROM past_tries WHERE run = ? ORDER BY task, map_index, try_number LIMIT ?";
        self.database.read().await?.all(sql, params![run, limit], |row| Ok((row.get()?, row.json()?))).await
    }
}

pub(crate) async fn output(session: &mut Session, key: &OutputKey) -> Result<Option<Value>> {
    let sql = format!("SELECT value FROM outputs WHERE {OF_INSTANCE} AND is_item = ?");
    Ok(session.all(&sql, key_params(key), Row::json).await?.pop())
}

fn key_params(key: &OutputKey) -> Vec<Param> {
    params![key.run, &*key.task, map_index(key.map_index), i64::from(key.is_item)]
}

pub(crate) async fn write(session: &mut Session, changes: &Changes) -> Result<()> {
    crate::task_state::replace_xcoms(session, &changes.copied_xcoms).await?;
    let mut outputs = Vec::new();
    for (key, value) in &changes.outputs {
        match value {
            Some(value) => outputs.push([key_params(key), params![json(value)]].concat()),
            None => {
                crate::task_state::forget(session, key.run, &key.task, key.map_index).await?;
                let sql = format!("DELETE FROM outputs WHERE {OF_INSTANCE} AND is_item = ?");
                session.rows(&sql, key_params(key)).await?;
            }
        }
    }
    let sql = "INSERT INTO outputs VALUES {} ON CONFLICT (run, task, map_index, is_item) DO UPDATE SET value = excluded.value";
    session.insert(sql, outputs).await?;

    let tries = changes.past_tries.iter().map(|TaskRow { run, id, instance, .. }| {
        params![*run, &**id, map_index(instance.map_index), instance.try_number, json(instance)]
    });
    session.insert("INSERT INTO past_tries VALUES {} ON CONFLICT DO NOTHING", tries.collect()).await
}
