//! The look-ups that Airflow's assets need: a dataset by its URI, and the events that a paused DAG has missed.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use pitot_model::DatasetName;
use pitot_model::record::{DROPPED_WHILE_PAUSED, DatasetRecord, Event, EventSeq, NewEvent, Run};

use crate::events::{COLUMNS, read};
use crate::sql::{Row, listed, params};
use crate::{Result, Store};

/// Returns the value of the column `uri`, which is set only while it differs from the dataset's name.
pub(crate) fn uri_of(record: &DatasetRecord) -> Option<&str> {
    let uri = record.definition.asset.as_ref()?.uri.as_str();
    (record.declared && uri != &*record.definition.name).then_some(uri)
}

impl Store {
    /// Returns the declared dataset that has this text as its name or as its URI.
    pub async fn declared_dataset(&self, name_or_uri: &str) -> Result<Option<DatasetRecord>> {
        let sql = "SELECT record FROM datasets WHERE name = ? OR uri = ?";
        let mut session = self.database.look_up().await?;
        let records: Vec<DatasetRecord> = session.all(sql, params![name_or_uri, name_or_uri], Row::json).await?;
        Ok(records.into_iter().find(|record| record.declared))
    }

    /// Gives each event that is addressed to an asset's URI the name of that asset. Only text with a colon or a slash
    /// is looked up, so that publishing to a plain name costs no query.
    pub(crate) async fn addressed_by_name<'a>(&self, events: &'a [NewEvent]) -> Result<Cow<'a, [NewEvent]>> {
        let mut uris = BTreeSet::from_iter(events.iter().map(|event| event.dataset.trim()));
        uris.retain(|address| address.contains([':', '/']));
        let mut addressed = Cow::Borrowed(events);
        if uris.is_empty() {
            return Ok(addressed);
        }
        let sql = "SELECT uri, name FROM datasets WHERE uri IN ({})";
        let uris = listed(uris);
        let mut names = HashMap::<String, DatasetName>::new();
        for mut row in self.database.look_up().await?.each(sql, params![], uris).await? {
            names.insert(row.get()?, row.get()?);
        }
        for (index, event) in events.iter().enumerate() {
            if let Some(name) = names.get(event.dataset.trim()) {
                addressed.to_mut()[index].dataset = name.clone();
            }
        }
        Ok(addressed)
    }

    /// Returns the events of `dataset` that were dropped because the DAG of `run` was paused, and that came after those
    /// of its previous run for datasets. Their numbers lie strictly between `after` and `before`, oldest first.
    pub async fn events_missed_while_paused(
        &self,
        run: &Run,
        dataset: &str,
        (after, before): (EventSeq, EventSeq),
        limit: usize,
    ) -> Result<Vec<Event>> {
        let mut session = self.database.read().await?;
        let sql = "SELECT seq FROM fates WHERE run = \
            (SELECT key FROM runs WHERE dag = ? AND kind = 'dataset' AND key < ? ORDER BY key DESC LIMIT 1) \
            ORDER BY seq DESC LIMIT 1";
        let last_claimed: Option<EventSeq> = session.value(sql, params![&*run.dag, run.key]).await?;
        let after = after.max(last_claimed.unwrap_or_default());
        let sql = format!(
            "SELECT {COLUMNS} FROM events e JOIN fates f ON f.seq = e.seq \
             WHERE e.dataset = ? AND e.seq > ? AND e.seq < ? AND f.dag = ? AND f.dropped = ? ORDER BY e.seq LIMIT ?"
        );
        session.all(&sql, params![dataset, after, before, &*run.dag, DROPPED_WHILE_PAUSED, limit], read).await
    }
}
